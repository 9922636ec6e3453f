//! An input is the name of a target on its first line, and then that target's text. No input may cause a panic.

mod guest;
mod parsers;

/// Whether the text was accepted, and so went deep.
pub fn run(input: &[u8]) -> Option<()> {
    let (target, text) = str::from_utf8(input).ok()?.split_once('\n')?;
    let text = text.trim_end_matches('\n');
    match target {
        "duration" => parsers::duration(text),
        "path" => parsers::path(text),
        "selector" => parsers::selector(text),
        "yaml" => wopf_contract::manifests::objects(text.as_bytes())
            .and(wopf_contract::yaml::documents(text.as_bytes()))
            .ok()
            .map(drop),
        "list" => parsers::list(text),
        "state" => guest::state(text),
        "manifest" => guest::manifest(text),
        "request" => guest::request(text),
        "status" => guest::status(text),
        "child" => guest::child(text),
        "event" => guest::event(text),
        _ => None,
    }
}

#[test]
fn each_seed_is_accepted_and_no_damage_to_one_byte_causes_a_panic() {
    let seeds: Vec<_> = std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/seeds")).unwrap().flatten().collect();
    assert!(seeds.len() >= 11);
    for file in seeds {
        let seed = std::fs::read(file.path()).unwrap();
        assert!(run(&seed).is_some(), "{file:?}");
        for position in 0..seed.len() {
            for with in [&b""[..], b"9", b"\"", "ü".as_bytes()] {
                run(&[&seed[..position], with, &seed[position + 1..]].concat());
            }
        }
    }
}
