//! What a plugin says of itself.

use std::path::PathBuf;

use anyhow::Result;
use serde_json::{Value, json};
use wopf_contract::{Handler, Millis};
use wopf_decisions::plan::{Plan, Stance};
use wopf_loader::Loader;
use wopf_runtime::{Loaded, Settings};

use super::output;

const DURATIONS: [&str; 8] =
    ["timeout", "debounce", "interval", "initialDelay", "idle", "backoff", "maxBackoff", "deadline"];

#[derive(clap::Args)]
pub struct Plugin {
    /// The plugin, as `wopf build` made it
    file: PathBuf,
    /// Its config, on which handlers and permissions may depend
    #[arg(long, value_name = "YAML_FILE")]
    config: Option<PathBuf>,
}

impl Plugin {
    /// With its config schema. By default it has its own name.
    pub async fn load(&self, name: Option<String>) -> Result<(Loaded, Value)> {
        let settings = Settings::default();
        let loader = Loader::new(&settings)?;
        let plugin = loader.describe_file(&self.file, &settings).await?;
        let (name, schema) = (name.unwrap_or_else(|| plugin.name.clone()), plugin.config_schema.clone());
        Ok((loader.configure_file(plugin, &self.file, &name, self.config.as_deref(), &settings).await?, schema))
    }

    pub async fn inspect(self, as_json: bool) -> Result<()> {
        let (plugin, schema) = self.load(None).await?;
        if !as_json {
            return output::print_lines(&summary(&plugin, &schema));
        }
        let mut all = json!(plugin.plan.manifest);
        let permissions = plugin
            .plan
            .permissions
            .iter()
            .map(|(grant, verbs)| json!({"kind": grant.kind, "subresource": grant.subresource, "verbs": verbs}));
        all["permissions"] = permissions.collect();
        if !plugin.plan.webhooks.is_empty() {
            all["webhookRights"] = webhook_rights(&plugin.plan).into();
        }
        all["digest"] = plugin.module.digest.clone().into();
        all["configSchema"] = schema;
        output::print(&format!("{all:#}\n"))
    }
}

fn summary(plugin: &Loaded, schema: &Value) -> Vec<String> {
    let manifest = &plugin.plan.manifest;
    let permissions = plugin.plan.permissions.iter().map(|(grant, verbs)| {
        let subresource = grant.subresource.as_ref().map(|name| format!("/{name}")).unwrap_or_default();
        format!("{}{subresource}: {}", grant.kind, list(verbs))
    });
    let config = schema["properties"].as_object().into_iter().flatten().map(|(key, property)| {
        let default = property.get("default").map(|default| format!(" (default {default})")).unwrap_or_default();
        format!("{key}{default}: {}", property["description"].as_str().unwrap_or_default().replace('\n', " "))
    });
    let names = manifest.crds.iter().filter_map(|crd| crd["metadata"]["name"].as_str());
    let mut crds: Vec<_> = names.map(str::to_owned).collect();
    crds.dedup();
    let mut lines = vec![format!("{} {} ({})", manifest.name, manifest.version, plugin.module.digest)];
    for (title, entries) in [
        ("Handlers", manifest.handlers.iter().flat_map(handler).collect::<Vec<_>>()),
        ("Permissions", permissions.collect()),
        ("Rights of its webhooks, whatever RBAC says", webhook_rights(&plugin.plan)),
        ("CRDs", crds),
        ("Finalizers taken over", manifest.takes_over.clone()),
        ("Config", config.collect()),
    ] {
        if !entries.is_empty() {
            lines.extend(
                [String::new(), format!("{title}:")]
                    .into_iter()
                    .chain(entries.iter().map(|entry| format!("  {entry}"))),
            );
        }
    }
    lines
}

/// What the API server shows and allows a plugin through its webhooks, a sentence for each.
pub fn webhook_rights(plan: &Plan) -> Vec<String> {
    let admission = plan.webhooks.admission.iter().map(|webhook| {
        let power = if webhook.stance == Stance::Mutating { "refuse or change" } else { "refuse" };
        let (operations, kinds) = (list(&webhook.operations), list(webhook.kinds.iter().map(|(kind, _)| kind)));
        format!(
            "{} sees and can {power} each {operations} of {kinds} (failurePolicy: {:?})",
            webhook.handler, webhook.failure_policy
        )
    });
    let conversions = plan.webhooks.converted_crds.iter();
    admission.chain(conversions.map(|crd| format!("it sees and converts all {crd}, in every namespace"))).collect()
}

fn handler(handler: &Handler) -> Vec<String> {
    let of = if handler.kinds.is_empty() { "the plugin".to_owned() } else { list(&handler.kinds) };
    let to = handler.to.as_ref().map(|to| format!(" to {to}")).unwrap_or_default();
    let mut lines = vec![format!("{}: {} of {of}{to}", handler.id, handler.r#type)];
    let related: Vec<_> = handler.related.iter().flat_map(|related| related.kinds.clone()).collect();
    for (name, kinds) in [
        ("owns", &handler.owns),
        ("owns anywhere", &handler.owns_anywhere),
        ("reads", &handler.reads),
        ("watches", &handler.watches),
        ("related", &related),
    ] {
        lines.extend((!kinds.is_empty()).then(|| format!("  {name}: {}", list(kinds))));
    }
    for group in [json!(handler.filter), json!(handler.retry), json!(handler)] {
        let shown_above = |key: &str| {
            ["id", "type", "kinds", "to", "owns", "ownsAnywhere", "reads", "watches", "related", "filter", "retry"]
                .contains(&key)
        };
        for (key, value) in group.as_object().into_iter().flatten().filter(|(key, _)| !shown_above(key)) {
            let duration =
                value.as_u64().filter(|_| DURATIONS.contains(&key.as_str())).map(|millis| Millis(millis).to_string());
            lines.push(format!(
                "  {key}: {}",
                duration.or(value.as_str().map(str::to_owned)).unwrap_or_else(|| value.to_string())
            ));
        }
    }
    lines
}

fn list<T: ToString>(items: impl IntoIterator<Item = T>) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(", ")
}
