//! Small charts as SVG.

use std::fmt::Write;

const COLOURS: [&str; 5] = ["#1f6fb2", "#d9822b", "#6b7280", "#2f9e6e", "#8e5bb5"];
const PANEL: (f64, f64) = (300.0, 200.0);

pub struct Panel {
    pub title: String,
    /// A name, and points of seconds and MiB.
    pub lines: Vec<(&'static str, Vec<(f64, f64)>)>,
}

fn document(width: f64, height: f64, body: &str) -> String {
    format!(
        "<svg xmlns='http://www.w3.org/2000/svg' viewBox='0 0 {width} {height}' font-family='sans-serif' font-size='11'>\n\
         <rect width='100%' height='100%' fill='white'/>\n{body}</svg>\n"
    )
}

/// Three to a row, all on one scale of memory.
pub fn over_time(panels: &[Panel]) -> String {
    let points = |panel: &Panel| panel.lines.iter().flat_map(|(_, points)| points.clone()).collect::<Vec<_>>();
    let top = (panels.iter().flat_map(points).map(|(_, y)| y).fold(1.0, f64::max) / 10.0).ceil() * 10.0;
    let mut body = String::new();
    for (position, panel) in panels.iter().enumerate() {
        let end = points(panel).iter().map(|(x, _)| *x).fold(1.0, f64::max);
        let (left, down) = ((position % 3) as f64 * PANEL.0, (position / 3) as f64 * PANEL.1);
        _ = writeln!(
            body,
            "<g transform='translate({left} {down})'><text x='48' y='18' font-weight='bold'>{}</text>",
            panel.title
        );
        for (y, label) in [(30.0, format!("{top} MiB")), (100.0, format!("{}", top / 2.0)), (170.0, "0".to_owned())] {
            _ = writeln!(
                body,
                "<path d='M48 {y}h240' stroke='#ddd'/><text x='44' y='{}' text-anchor='end'>{label}</text>",
                y + 4.0
            );
        }
        _ = writeln!(body, "<text x='288' y='184' text-anchor='end'>{end:.0} s</text>");
        for (line, ((name, points), colour)) in panel.lines.iter().zip(COLOURS).enumerate() {
            let place = |(x, y): &(f64, f64)| format!("{:.0},{:.1} ", 48.0 + 240.0 * x / end, 170.0 - 140.0 * y / top);
            let points: String = points.iter().step_by(points.len() / 120 + 1).map(place).collect();
            _ = writeln!(body, "<polyline points='{points}' fill='none' stroke='{colour}' stroke-width='1.5'/>");
            _ = writeln!(body, "<text x='{}' y='184' fill='{colour}'>{name}</text>", 48 + 56 * line);
        }
        body += "</g>\n";
    }
    document(3.0 * PANEL.0, panels.len().div_ceil(3) as f64 * PANEL.1, &body)
}
