use anyhow::{Result, ensure};
use wopf_decisions::names;
use wopf_object::text;
use wopf_runtime::Released;

use super::output;
use crate::flags::Connection;

#[derive(clap::Args)]
pub struct Arguments {
    /// The name that the plugin was deployed under. Stop it first, or it puts its finalizers back
    name: String,
    /// Only list the objects
    #[arg(long)]
    dry_run: bool,
    /// Look in this namespace alone, and leave the webhooks; may be repeated
    #[arg(short, long)]
    namespace: Vec<String>,
    #[command(flatten)]
    connection: Connection,
}

impl Arguments {
    pub async fn run(self) -> Result<()> {
        names::check_plugin(&self.name).map_err(anyhow::Error::msg)?;
        let verb = if self.dry_run { "would release" } else { "released" };
        let removal = if self.dry_run { "would delete" } else { "deleted" };
        let (mut objects, mut problems) = (0, 0);
        let report = |released| match released {
            Released::Object(object, deleting) => {
                objects += 1;
                let note = if deleting { ", which is being deleted; its delete handlers do not run" } else { "" };
                _ = output::print(&format!("{verb} {}{note}\n", text::one_line(&object.to_string())));
            }
            Released::Webhooks(object) => _ = output::print(&format!("{removal} {object}\n")),
            Released::StillConverted(crd) => tracing::warn!(
                "the CRD {crd} still has the plugin convert its versions, which blocks requests and garbage collection; \
                 delete it, or take its other versions and its conversion out of it"
            ),
            Released::Problem(problem) => {
                problems += 1;
                tracing::warn!("{problem}");
            }
        };
        wopf_runtime::release(&self.connection.connect().await?, &self.name, &self.namespace, self.dry_run, report)
            .await?;
        output::print(&format!("{verb} {objects} {}\n", if objects == 1 { "object" } else { "objects" }))?;
        ensure!(
            problems == 0,
            "some objects may still hold the finalizer, state or webhooks of {}; the warnings above say why",
            self.name
        );
        Ok(())
    }
}
