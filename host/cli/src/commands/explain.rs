use anyhow::{Result, bail};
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
        for Explanation { plugin, object, handlers } in remote::get::<Vec<_>>(&self.address, "/debug/explain", &query)?
        {
            lines.push(format!("{object}, in the plugin {plugin}:"));
            for standing in handlers {
                let verdict = standing.mismatch.map_or("matches".to_owned(), |why| format!("does not match: {why}"));
                lines.push(format!("  {} ({}) {verdict}", standing.handler, standing.r#type));
                lines.extend(standing.last.map(|last| format!("    last run: {last}")));
                lines.extend(standing.next.map(|next| format!("    next run: {next}")));
            }
        }
        output::print_lines(&lines)
    }
}
