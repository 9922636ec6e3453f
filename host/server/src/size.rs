/// Reads a size as Kubernetes spells it: `64Mi`, `1.5Gi`, `500M`, or plain bytes.
pub fn parse_size(text: &str) -> Result<usize, String> {
    const UNITS: [(&str, u64); 9] = [
        ("", 1),
        ("k", 1000),
        ("M", 1_000_000),
        ("G", 1_000_000_000),
        ("T", 1_000_000_000_000),
        ("Ki", 1 << 10),
        ("Mi", 1 << 20),
        ("Gi", 1 << 30),
        ("Ti", 1 << 40),
    ];
    let (number, unit) =
        text.split_at(text.find(|c: char| !c.is_ascii_digit() && !matches!(c, '.' | 'e')).unwrap_or(text.len()));
    match (number.parse::<f64>(), UNITS.iter().find(|(name, _)| *name == unit)) {
        (Ok(number), Some((_, scale))) => Ok((number * *scale as f64) as usize),
        _ => Err("write a size such as 64Mi or 1.5Gi".to_owned()),
    }
}

/// As `parse_size`, for a limit on instances. It refuses one under which none could start, as when the unit is forgotten.
pub fn parse_instance_limit(text: &str) -> Result<usize, String> {
    let too_small = || "no instance fits into less than 128Ki; a size without a unit is in bytes".to_owned();
    Some(parse_size(text)?).filter(|size| *size >= 128 * 1024).ok_or_else(too_small)
}

#[test]
fn sizes_are_spelled_as_in_kubernetes() {
    assert_eq!(["64Mi", "1.5Ki", "2k", "7", "2e3"].map(parse_size), [64 << 20, 1536, 2000, 7, 2000].map(Ok));
    assert!(["", "Mi", "64MB", "-1", "1 Gi"].iter().all(|text| parse_size(text).is_err()));
    assert!(parse_instance_limit("512").is_err() && parse_instance_limit("512Mi").is_ok());
}
