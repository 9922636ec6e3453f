use anyhow::{Context, Result, bail};
use wopf_runtime::Migration;

use super::output;
use crate::flags::Connection;

#[derive(clap::Args)]
pub struct Arguments {
    /// The name of a CustomResourceDefinition, such as cronjobs.examples.wopf.dev
    crd: String,
    /// Only count the objects
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    connection: Connection,
}

impl Arguments {
    pub async fn run(self) -> Result<()> {
        let (cluster, crd) = (self.connection.connect().await?, &self.crd);
        let migration = Migration::begin(&cluster, crd).await.with_context(|| format!("cannot migrate {crd}"))?;
        let objects = migration.objects(&cluster).await.with_context(|| format!("cannot list the objects of {crd}"))?;
        let (target, older) = (&migration.storage_version, migration.older_versions.join(", "));
        if objects.is_empty() && older.is_empty() {
            return output::print(&format!("{crd} is stored only as {target}\n"));
        }
        let count = format!("{} {}", objects.len(), if objects.len() == 1 { "object" } else { "objects" });
        let and = |verb: &str| {
            if older.is_empty() { String::new() } else { format!(", and {verb} {older} from storedVersions") }
        };
        if self.dry_run {
            return output::print(&format!("would rewrite {count} as {target}{}\n", and("drop")));
        }
        let failures = migration.rewrite(&cluster, objects).await;
        for (object, error) in &failures {
            tracing::warn!("cannot rewrite {object}: {error}");
        }
        if !failures.is_empty() {
            bail!("{} of {count} could not be rewritten, so storedVersions is left as it is", failures.len());
        }
        migration.finish(&cluster).await.with_context(|| format!("cannot trim the storedVersions of {crd}"))?;
        output::print(&format!("rewrote {count} as {target}{}\n", and("dropped")))
    }
}
