//! Makes a PostgreSQL database for each Database, with its roles and a Secret to log in with.

mod catalog;
mod credentials;
mod mark;
mod server;

use wopf::{k8s_openapi::api::core::v1::Secret, manifest::Manifest, net::block_on, prelude::*};

use self::{
    catalog::Catalog,
    credentials::Credentials,
    mark::Mark,
    server::{Login, Server},
};

/// Each new value of this annotation asks for one rotation.
const ROTATE: &str = "examples.wopf.dev/rotate";
/// Holds the UID of an earlier Database of this namespace and name, whose data this one is to have.
const ADOPT: &str = "examples.wopf.dev/adopt";

#[wopf::resource(
    group = "examples.wopf.dev",
    version = "v1",
    kind = "Database",
    namespaced,
    status = "Status",
    doc = "A PostgreSQL database with its roles, and a Secret to log in with.",
    printcolumn(name = "Ready", type_ = "string", json_path = ".status.conditions[?(@.type=='Ready')].status"),
    printcolumn(name = "Database", type_ = "string", json_path = ".spec.name"),
    printcolumn(name = "User", type_ = "string", json_path = ".status.username"),
    printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp")
)]
struct Spec {
    /// A Secret with the `url` of an administrator, and optionally the server's `ca.crt`.
    #[schemars(length(min = 1, max = 253))]
    #[x_kube(validation = Rule::new("self == oldSelf").message("the server cannot be changed"))]
    server: String,
    /// The name of the database and of the role that owns it. The login roles add `_a` and `_b`.
    #[schemars(length(min = 1, max = 61))]
    #[x_kube(validation = Rule::new("self == oldSelf").message("the name cannot be changed"))]
    name: String,
    /// The Secret to write.
    #[schemars(length(min = 1, max = 253))]
    secret_name: String,
    /// What happens to the database and its roles when this object is deleted.
    #[serde(default)]
    deletion_policy: DeletionPolicy,
}

#[wopf::data]
#[derive(Default)]
enum DeletionPolicy {
    #[default]
    Retain,
    Delete,
}

#[wopf::data]
#[derive(Default)]
#[serde(default)]
struct Status {
    /// The login role that the Secret names.
    username: Option<String>,
    /// The last request for a rotation that has been carried out.
    rotation: Option<String>,
    conditions: wopf::ConditionList,
}

#[wopf::config]
struct Config {
    /// How often each database is checked on its server; 5m by default.
    check_interval: Option<String>,
    /// The namespace of the Secrets that `spec.server` names; by default that of each Database.
    server_namespace: Option<String>,
}

#[wopf::reconcile(
    owns(Secret),
    reads(Secret),
    condition = "Ready",
    interval = "5m",
    max_backoff = "1m",
    concurrency = 16
)]
fn provide(database: Database, cx: &Context) -> Result<()> {
    let (spec, server) = (&database.spec, server_of(&database, cx)?);
    let request = database.annotations().get(ROTATE).map(String::as_str);
    let published = Credentials::find(cx.owned()?, &spec.secret_name, &spec.name);
    let credentials = block_on(server.as_administrator(cx, async |client| {
        let catalog = Catalog::lock(client, &spec.name, mark_of(&database)).await?;
        let noted = catalog.provide(cx).await?;
        let credentials = match published.clone() {
            Some(present) if !present.is_superseded_by(request) => present,
            // Running applications keep the login that they have, so the other one gets the new password.
            present => Credentials::after(present.map(|old| old.username).or(noted.clone()), &spec.name, request)?,
        };
        // No crash can leave a password in the Secret that the server does not know, since the server learns it first.
        let try_login = async || server.try_login(cx, &credentials, &spec.name).await;
        if published.as_ref() != Some(&credentials) || try_login().await? != Login::Works {
            catalog.set_password(&credentials).await?;
            if let Login::Refused(why) = try_login().await? {
                cx.not_ready("LoginRefused", format!("the application cannot log in: {why}"))?;
            }
        }
        cx.ensure(&credentials.to_secret(&spec.secret_name, &spec.name, &server))?;
        if noted.as_ref() != Some(&credentials.username) {
            catalog.note_in_use(&credentials.username).await?;
        }
        Ok(credentials)
    }))?;
    if published.is_some_and(|before| before.username != credentials.username) {
        _ = cx.emit(Event::normal("Rotated", format!("the Secret now names the role {}", credentials.username)));
    }
    cx.prune_owned()?;
    cx.set_status(&Status { username: Some(credentials.username), rotation: credentials.rotation, ..Status::default() })
}

#[wopf::delete(fields = "spec.deletionPolicy=Delete", reads(Secret), max_backoff = "1m", concurrency = 8)]
fn remove(database: Database, cx: &Context) -> Result<()> {
    let dropped = server_of(&database, cx).and_then(|server| {
        block_on(server.as_administrator(cx, async |client| {
            Catalog::lock(client, &database.spec.name, mark_of(&database)).await?.remove(cx).await
        }))
    });
    let advice = "cannot drop the database and its roles (deletionPolicy: Retain lets the object go without that)";
    dropped.context(advice).inspect_err(|error| {
        _ = cx.set_condition(Condition::new("Ready", false, "DeletionBlocked", error.to_string()));
    })
}

fn server_of(database: &Database, cx: &Context) -> Result<Server> {
    let namespace = cx.config::<Config>()?.server_namespace.or(database.namespace()).unwrap_or_default();
    let secret = cx.cached::<Secret>().namespace(&namespace).require(&database.spec.server);
    let server = Server::read(secret.with_reason("ServerSecretMissing")?);
    server.context(format!("the Secret {}", database.spec.server)).with_reason("InvalidServerSecret")
}

fn mark_of(database: &Database) -> Mark {
    Mark {
        object: format!("{}/{}", database.namespace().unwrap_or_default(), database.name_any()),
        uid: database.uid().unwrap_or_default(),
        adopts: database.annotations().get(ADOPT).map(|uid| uid.trim().to_owned()),
    }
}

fn apply_config(config: &Config, manifest: &mut Manifest) -> Result<()> {
    if let Some(interval) = &config.check_interval {
        manifest.handlers[0].interval = Some(wopf::parse_duration(interval).context("checkInterval")?.into());
    }
    Ok(())
}

wopf::plugin! { handlers: [provide, remove], crds: [Database], config: Config, manifest: apply_config }

#[cfg(test)]
mod tests;
