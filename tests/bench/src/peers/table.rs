//! Medians, spreads and targets, as Markdown.

use wopf_test_kit::Value;

use super::ALL;

/// The figures of each run of one operator.
pub type Runs = Vec<Value>;

pub enum Target {
    AtMost(f64),
    /// The figure of the operator at this position.
    Times(f64, usize),
}

#[derive(Default)]
pub struct Table {
    work: String,
    /// The work is named in its first row only.
    named: String,
    runs: Vec<Runs>,
    last: (String, Vec<f64>),
    pub bars: Vec<(String, Vec<f64>)>,
    pub missed: bool,
}

/// Three digits, or all of a larger number.
pub fn number(value: f64) -> String {
    let decimals = if value == 0.0 { 0.0 } else { (2.0 - value.abs().log10().floor()).clamp(0.0, 3.0) };
    format!("{value:.*}", decimals as usize)
}

impl Table {
    pub fn new() -> Self {
        println!("| Work | Figure | {} | Target |\n|---|---|---|---|---|---|", ALL.join(" | "));
        Self::default()
    }

    pub fn work(&mut self, name: &str, runs: Vec<Runs>) {
        (self.work, self.runs) = (name.to_owned(), runs);
    }

    pub fn row(&mut self, figure: &str, key: &str, targets: &[Target]) -> &mut Self {
        let (mut medians, mut cells) = (Vec::new(), vec![String::new(); ALL.len()]);
        for (runs, cell) in self.runs.iter().zip(&mut cells) {
            let mut values: Vec<_> = runs.iter().map(|run| run[key].as_f64().unwrap()).collect();
            values.sort_by(f64::total_cmp);
            let [least, median, most] =
                [0, values.len() / 2, values.len() - 1].map(|position| number(values[position]));
            *cell = if least == most { median } else { format!("{median} ({least}–{most})") };
            medians.push(values[values.len() / 2]);
        }
        let judge = |target: &Target| {
            let (holds, said) = match *target {
                Target::AtMost(most) => (medians[0] <= most, format!("≤ {most}")),
                Target::Times(most, other) => {
                    let ratio = medians[0] / medians[other];
                    (ratio <= most, format!("≤ {most} × {}, is {ratio:.2}", ALL[other]))
                }
            };
            self.missed |= !holds;
            if holds { said } else { format!("**missed: {said}**") }
        };
        let verdicts: Vec<_> = targets.iter().map(judge).collect();
        let work = if std::mem::replace(&mut self.named, self.work.clone()) == self.work { "" } else { &self.work };
        println!("| {work} | {figure} | {} | {} |", cells.join(" | "), verdicts.join("; "));
        self.last = (format!("{}: {figure}", self.work), medians);
        self
    }

    /// Puts the last row in the chart.
    pub fn chart(&mut self) {
        self.bars.push(self.last.clone());
    }
}
