//! Medians, spreads and targets, as Markdown.

use std::collections::BTreeMap;

use wopf_test_kit::Value;

/// The figures of each run, by operator.
pub type Runs = BTreeMap<&'static str, Vec<Value>>;

/// What wopf's median must meet. A target is left out if the operators that it needs were not run.
pub enum Target {
    AtMost(f64),
    /// A multiple of the lowest median among these operators.
    Times(f64, &'static [&'static str]),
    /// This operator's median must meet the target, in place of wopf's.
    Of(&'static str, &'static Target),
}

#[derive(Default)]
pub struct Table {
    /// There is a column for each.
    operators: Vec<&'static str>,
    work: String,
    /// The work is named in its first row only.
    named: String,
    runs: Runs,
    pub missed: bool,
}

/// Three digits, or all of a larger number.
pub fn number(value: f64) -> String {
    let decimals = if value == 0.0 { 0.0 } else { (2.0 - value.abs().log10().floor()).clamp(0.0, 3.0) };
    format!("{value:.*}", decimals as usize)
}

impl Target {
    /// Whether the target is met, and its description.
    fn judge(&self, who: &str, medians: &BTreeMap<&str, f64>) -> Option<(bool, String)> {
        match (self, medians.get(who).copied()) {
            (Self::Of(other, target), _) => {
                target.judge(other, medians).map(|(holds, said)| (holds, format!("{other} {said}")))
            }
            (_, None) => None,
            (&Self::AtMost(most), Some(own)) if own <= most => Some((true, format!("≤ {most}"))),
            (&Self::AtMost(most), Some(own)) => Some((false, format!("≤ {most}, is {own:.4}"))),
            (&Self::Times(most, others), Some(own)) => {
                let measured = others.iter().filter_map(|other| medians.get_key_value(other));
                let (best, median) = measured.min_by(|a, b| a.1.total_cmp(b.1))?;
                let ratio = own / median;
                Some((ratio <= most, format!("≤ {most} × {best}, is {ratio:.2}")))
            }
        }
    }
}

impl Table {
    pub fn new(operators: &[&'static str]) -> Self {
        println!("| Work | Figure | {} | Target |", operators.join(" | "));
        println!("{}|", "|---".repeat(operators.len() + 3));
        Self { operators: operators.to_vec(), ..Self::default() }
    }

    pub fn work(&mut self, name: &str, runs: Runs) {
        self.work = name.to_owned();
        self.runs = runs;
    }

    pub fn row(&mut self, figure: &str, key: &str, targets: &[Target]) {
        let mut medians = BTreeMap::new();
        let mut cells = vec![String::new(); self.operators.len()];
        for (operator, cell) in self.operators.iter().zip(&mut cells) {
            let Some(runs) = self.runs.get(operator) else { continue };
            let mut values: Vec<_> = runs.iter().map(|run| run[key].as_f64().unwrap()).collect();
            values.sort_by(f64::total_cmp);
            let [least, median, most] =
                [0, values.len() / 2, values.len() - 1].map(|position| number(values[position]));
            *cell = if least == most { median } else { format!("{median} ({least}–{most})") };
            medians.insert(*operator, values[values.len() / 2]);
        }
        let mut verdicts = Vec::new();
        for (holds, said) in targets.iter().filter_map(|target| target.judge("wopf", &medians)) {
            self.missed |= !holds;
            verdicts.push(if holds { said } else { format!("**missed: {said}**") });
        }
        let work = if std::mem::replace(&mut self.named, self.work.clone()) == self.work { "" } else { &self.work };
        println!("| {work} | {figure} | {} | {} |", cells.join(" | "), verdicts.join("; "));
    }
}
