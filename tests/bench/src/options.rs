//! A benchmark's command line: the names of parts, and flags as `--name value` or `--name=value`.

use std::collections::BTreeMap;

pub struct Options {
    parts: Vec<String>,
    flags: BTreeMap<String, String>,
}

fn refuse(problem: String) -> ! {
    eprintln!("{problem}");
    std::process::exit(2)
}

impl Options {
    /// Ends the program if an argument is neither one of the parts nor one of the flags.
    pub fn parse(arguments: &[String], parts: &[&str], flags: &[&str]) -> Self {
        let mut options = Self { parts: Vec::new(), flags: BTreeMap::new() };
        let mut words = arguments.iter().flat_map(|argument| argument.splitn(2, '='));
        while let Some(word) = words.next() {
            match word.strip_prefix("--") {
                Some(flag) if flags.contains(&flag) => {
                    let value = words.next().unwrap_or_else(|| refuse(format!("{word} needs a value")));
                    options.flags.insert(flag.to_owned(), value.to_owned());
                }
                None if parts.contains(&word) => options.parts.push(word.to_owned()),
                _ => refuse(format!("{word} is none of {}, --{}", parts.join(", "), flags.join(", --"))),
            }
        }
        options
    }

    /// If no part is named, all are run.
    pub fn has_part(&self, name: &str) -> bool {
        self.parts.is_empty() || self.parts.iter().any(|part| part == name)
    }

    pub fn number(&self, flag: &str, default: usize) -> usize {
        let Some(value) = self.flags.get(flag) else { return default };
        value.parse().unwrap_or_else(|_| refuse(format!("--{flag} takes a whole number, not {value}")))
    }

    pub fn text(&self, flag: &str) -> Option<&str> {
        self.flags.get(flag).map(String::as_str)
    }

    /// Those of `all` that the flag names, separated by commas. Without the flag, all of them.
    pub fn list(&self, flag: &str, all: &[&'static str]) -> Vec<&'static str> {
        let Some(value) = self.flags.get(flag) else { return all.to_vec() };
        let named: Vec<_> = value.split(',').collect();
        if let Some(unknown) = named.iter().find(|name| !all.contains(name)) {
            refuse(format!("--{flag} takes some of {}, not {unknown}", all.join(",")));
        }
        all.iter().copied().filter(|name| named.contains(name)).collect()
    }
}
