//! The WasmOperator kind. Its comments are the descriptions in the CRD.

use schemars::{JsonSchema, generate::SchemaSettings};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};
use wopf_contract::{Kind, duration};
use wopf_object::Object;
use wopf_runtime::{KopfPrefix, Settings, ShardCount};

use crate::parse_instance_limit;

pub fn kind() -> Kind {
    Kind::new("wopf.dev/v1alpha1", "WasmOperator")
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Spec {
    /// oci://REGISTRY/REPOSITORY with a tag or a digest, or file:///PATH under the host's --module-dir.
    pub module: String,
    /// A Secret of type kubernetes.io/dockerconfigjson in this namespace.
    #[serde(default, skip_serializing_if = "is_default")]
    pub pull_secret: Option<String>,
    /// The ServiceAccount of this namespace whose rights the plugin has.
    pub service_account_name: String,
    /// The plugin's config.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(schema_with = "any_object")]
    pub config: Map<String, Value>,
    /// Strings from Secrets of this namespace, set in the config.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(length(max = 64))]
    pub config_from: Vec<ConfigFrom>,
    /// The namespaces to watch. All by default.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(length(max = 256))]
    pub namespaces: Vec<String>,
    /// Replaces the host's defaults for this plugin.
    #[serde(default, skip_serializing_if = "is_default")]
    pub limits: Limits,
    /// Where the plugin may make HTTP requests or open TCP connections. Nowhere by default.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(length(max = 64))]
    pub allowed_hosts: Vec<AllowedHost>,
    /// The audiences for which the plugin may get tokens of its ServiceAccount. None by default.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(length(max = 16))]
    pub token_audiences: Vec<String>,
    /// Carries on from what a Kopf operator has stored on the objects. {} stands for Kopf's default settings.
    #[serde(default, skip_serializing_if = "is_default")]
    pub take_over_kopf: Option<TakeOverKopf>,
    /// Keeps this many of its latest failed calls on each replica, for `wopf recordings` and `wopf replay`.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(range(min = 0, max = 100))]
    pub record_failures: Option<i32>,
    /// Divides its objects into so many shards, which the replicas share. Without it, it runs on the leader.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(range(min = 1, max = 256))]
    pub shards: Option<i64>,
    /// Stops the plugin. Its finalizers and state stay.
    #[serde(default, skip_serializing_if = "is_default")]
    pub suspend: bool,
}

/// Each error names its field.
impl Spec {
    pub fn checked_hosts(&self) -> Result<Vec<wopf_runtime::AllowedHost>, String> {
        self.allowed_hosts.iter().map(AllowedHost::checked).collect()
    }

    pub fn shard_count(&self) -> Result<Option<ShardCount>, String> {
        self.shards.map(ShardCount::try_from).transpose().map_err(|why| format!("spec.shards: {why}"))
    }

    pub fn kopf_prefix(&self) -> Result<Option<KopfPrefix>, String> {
        let prefix = self.take_over_kopf.as_ref().map(|kopf| KopfPrefix::new(kopf.prefix.as_deref()));
        prefix.transpose().map_err(|why| format!("spec.takeOverKopf.prefix: {why}"))
    }
}

#[derive(Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct TakeOverKopf {
    /// The prefix of its annotations; kopf.zalando.org by default.
    #[serde(default, skip_serializing_if = "is_default")]
    pub prefix: Option<String>,
}

fn any_object(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
    schemars::json_schema!({"type": "object", "x-kubernetes-preserve-unknown-fields": true})
}

#[derive(Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ConfigFrom {
    /// Where in the config, such as webhook.token.
    pub path: String,
    pub secret_key_ref: SecretKey,
}

#[derive(Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct SecretKey {
    pub name: String,
    pub key: String,
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Limits {
    /// For one instance, such as 64Mi.
    instance_memory: Option<String>,
    /// For all its live instances.
    memory: Option<String>,
    /// Live daemons.
    #[schemars(range(min = 1))]
    daemons: Option<i32>,
    /// CPU time for one call, such as 10s.
    cpu_time: Option<String>,
    /// Wall time for one call.
    wall_time: Option<String>,
}

impl Limits {
    pub fn over(&self, host: Settings) -> Result<Settings, String> {
        fn field<T>(
            name: &str,
            text: &Option<String>,
            parse: fn(&str) -> Result<T, String>,
            default: T,
        ) -> Result<T, String> {
            text.as_deref().map_or(Ok(default), parse).map_err(|error| format!("spec.limits.{name}: {error}"))
        }
        Ok(Settings {
            instance_memory: field(
                "instanceMemory",
                &self.instance_memory,
                parse_instance_limit,
                host.instance_memory,
            )?,
            plugin_memory: field("memory", &self.memory, parse_instance_limit, host.plugin_memory)?,
            plugin_daemons: self.daemons.and_then(|count| count.try_into().ok()).unwrap_or(host.plugin_daemons),
            cpu: field("cpuTime", &self.cpu_time, duration::parse, host.cpu)?,
            wall: field("wallTime", &self.wall_time, duration::parse, host.wall)?,
            ..host
        })
    }
}

#[derive(Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct AllowedHost {
    /// A name, a glob of names, or an IP address.
    host: String,
    /// http, which is the default and covers HTTPS, or tcp.
    #[serde(default, skip_serializing_if = "is_default")]
    protocol: Option<Protocol>,
    /// For http, the scheme's own by default.
    #[serde(default, skip_serializing_if = "is_default")]
    port: Option<u16>,
    /// PEM certificates to trust in place of the system's.
    #[serde(default, skip_serializing_if = "is_default")]
    ca: Option<String>,
    /// Requests or connections a second.
    #[serde(default, skip_serializing_if = "is_default")]
    rate: Option<f64>,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Protocol {
    Http,
    Tcp,
}

impl From<&wopf_runtime::AllowedHost> for AllowedHost {
    fn from(allowed: &wopf_runtime::AllowedHost) -> Self {
        let wopf_runtime::AllowedHost { protocol, host, port, ca, rate } = allowed.clone();
        let protocol = (protocol == wopf_runtime::Protocol::Tcp).then_some(Protocol::Tcp);
        Self { host, protocol, port, ca, rate }
    }
}

impl AllowedHost {
    pub fn checked(&self) -> Result<wopf_runtime::AllowedHost, String> {
        let Self { host, protocol, port, ca, rate } = self.clone();
        let protocol = match protocol {
            Some(Protocol::Tcp) => wopf_runtime::Protocol::Tcp,
            Some(Protocol::Http) | None => wopf_runtime::Protocol::Http,
        };
        wopf_runtime::AllowedHost { protocol, host, port, ca, rate }
            .checked()
            .map_err(|error| format!("spec.allowedHosts: {error}"))
    }
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct Status {
    /// Of the running module: its OCI manifest, or its file.
    pub digest: Option<String>,
    /// The generation of the spec that is running.
    pub running_generation: Option<i64>,
    /// The version that the plugin gives itself.
    pub version: Option<String>,
    /// The objects that it has a record of. The counts are up to half a minute old.
    pub objects: i64,
    /// Those on which the last run or write failed.
    pub failing: i64,
    /// Live instances.
    pub instances: i64,
    pub timers: i64,
    /// With spec.shards, the replicas that hold some. The counts above are their sums.
    pub replicas: Option<Vec<Holder>>,
    /// The last version that became ready. A host that starts runs it if the present spec cannot run.
    pub last_good: Option<LastGood>,
}

impl Status {
    /// Whoever may write the status may have put anything there.
    pub fn of(operator: &Object) -> Self {
        operator.field(&["status"]).and_then(|status| serde_json::from_str(status).ok()).unwrap_or_default()
    }
}

#[derive(Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Holder {
    /// The name of its Pod, and a random suffix.
    pub name: String,
    pub shards: i64,
    pub objects: i64,
}

#[derive(Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct LastGood {
    pub generation: i64,
    pub digest: String,
    /// The spec of that generation, as JSON.
    pub spec: String,
}

fn schema_of<T: JsonSchema>() -> Value {
    /// Kubernetes knows neither Rust's number formats nor a title, and would store every default.
    fn tidy(schema: &mut schemars::Schema) {
        for key in ["$schema", "title", "format", "default", "nullable"] {
            schema.remove(key);
        }
        schemars::transform::transform_subschemas(&mut tidy, schema);
    }
    let mut schema = SchemaSettings::openapi3()
        .with(|settings| settings.inline_subschemas = true)
        .into_generator()
        .into_root_schema_for::<T>();
    tidy(&mut schema);
    schema.to_value()
}

pub fn crd() -> Value {
    let (mut status, text) = (schema_of::<Status>(), json!({"type": "string"}));
    let condition = json!({
        "type": text, "status": text, "reason": text, "message": text, "lastTransitionTime": text,
        "observedGeneration": {"type": "integer"},
    });
    status["properties"]["conditions"] = json!({"type": "array", "items": {"type": "object", "properties": condition}});
    // The name becomes part of a finalizer and of annotations.
    let name = json!({"type": "string", "maxLength": 40, "pattern": "^[a-z0-9]([-a-z0-9]*[a-z0-9])?$"});
    let ready = |field: &str| format!(".status.conditions[?(@.type=='Ready')].{field}");
    let column = |name: &str, r#type: &str, path: &str, priority: u8| json!({"name": name, "type": r#type, "jsonPath": path, "priority": priority});
    json!({
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": "wasmoperators.wopf.dev"},
        "spec": {
            "group": "wopf.dev",
            "scope": "Namespaced",
            "names": {"kind": "WasmOperator", "plural": "wasmoperators", "singular": "wasmoperator", "shortNames": ["wop"]},
            "versions": [{
                "name": "v1alpha1",
                "served": true,
                "storage": true,
                "subresources": {"status": {}},
                "additionalPrinterColumns": [
                    column("Ready", "string", &ready("status"), 0),
                    column("Reason", "string", &ready("reason"), 0),
                    column("Version", "string", ".status.version", 0),
                    column("Objects", "integer", ".status.objects", 0),
                    column("Failing", "integer", ".status.failing", 0),
                    column("Age", "date", ".metadata.creationTimestamp", 0),
                    column("Digest", "string", ".status.digest", 1),
                    column("Message", "string", &ready("message"), 1),
                ],
                "schema": {"openAPIV3Schema": {
                    "type": "object",
                    "description": "An operator that the wopf host of this namespace runs as a WebAssembly plugin.",
                    "required": ["spec"],
                    "properties": {
                        "metadata": {"type": "object", "properties": {"name": name}},
                        "spec": schema_of::<Spec>(),
                        "status": status,
                    },
                }},
            }],
        },
    })
}

#[test]
fn the_deployed_crd_is_the_generated_one() {
    let file = std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join("../../deploy/crd.yaml");
    let deployed: Vec<_> =
        wopf_loader::files::documents(&file).unwrap().into_iter().map(|(_, document)| document).collect();
    assert!(deployed == [crd()], "run: cargo run -- operator-crd > deploy/crd.yaml");
}
