use anyhow::{Result, bail, ensure};
use wopf_runtime::Explanation;
use wopf_server::endpoints::DEFAULT_ADDRESS;

use super::output;
use crate::remote;

#[derive(clap::Args)]
pub struct Arguments {
    /// As for kubectl, or as the log writes it: KIND/NAMESPACE/NAME
    #[arg(value_name = "KIND/NAME")]
    object: String,
    /// The object's namespace
    #[arg(short, long, default_value = "default")]
    namespace: String,
    /// Where the host listens
    #[arg(long, value_name = "ADDR", default_value = DEFAULT_ADDRESS)]
    address: String,
}

impl Arguments {
    pub fn run(self) -> Result<()> {
        let (kind, namespace, name) = match self.object.split('/').collect::<Vec<_>>()[..] {
            [kind, name] => (kind, self.namespace.as_str(), name),
            [kind, namespace, name] => (kind, namespace, name),
            _ => bail!("{:?} is not KIND/NAME, such as configmap/settings", self.object),
        };
        let query = [("kind", kind), ("namespace", namespace), ("name", name)];
        let mut lines = Vec::new();
        for (place, Explanation { plugin, object, handlers }) in self.ask_all(&query)? {
            lines.push(format!("{object}, in the plugin {plugin}{place}:"));
            for standing in handlers {
                let verdict = standing.mismatch.map_or("matches".to_owned(), |why| format!("does not match: {why}"));
                lines.push(format!("  {} ({}) {verdict}", standing.handler, standing.r#type));
                lines.extend(standing.last.map(|last| format!("    last run: {last}")));
                lines.extend(standing.next.map(|next| format!("    next run: {next}")));
            }
        }
        output::print_lines(&lines)
    }

    /// Each explanation comes with the words for its replica. Only the one that holds the object's shard gives any.
    fn ask_all(&self, query: &[(&str, &str)]) -> Result<Vec<(String, Explanation)>> {
        let own = (String::new(), remote::get::<Vec<Explanation>>(&self.address, "/debug/explain", query));
        let others = remote::get_from_others(&self.address, "explain", query).into_iter();
        let (mut all, mut errors) = (Vec::new(), Vec::new());
        for (place, answer) in [own].into_iter().chain(others.map(|(name, answer)| (format!(" on {name}"), answer))) {
            match answer {
                Ok(explanations) => all.extend(explanations.into_iter().map(|one| (place.clone(), one))),
                Err(error) if errors.iter().any(|(_, known)| *known == format!("{error:#}")) => {}
                Err(error) => errors.push((place, format!("{error:#}"))),
            }
        }
        let describe = |(place, error): &(String, String)| {
            if place.is_empty() { error.clone() } else { format!("{}: {error}", place.trim()) }
        };
        ensure!(!all.is_empty(), "{}", errors.iter().map(describe).collect::<Vec<_>>().join("; "));
        Ok(all)
    }
}
