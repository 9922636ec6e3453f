//! A client that follows the rotation of its credentials and of the cluster's CA.

use std::{
    sync::{Arc, Mutex},
    time::{Duration, Instant},
};

use jiff::Timestamp;
use serde_json::json;
use wopf_object::{guard_is_off, lock};

use super::{
    ConnectError, Target,
    clients::{Clients, Identity},
    kubeconfig::Settings,
    login::{Login, has_passed},
};

/// The least time between two renewals.
const RENEWAL_PAUSE: Duration = Duration::from_secs(2);

pub(super) struct Connection {
    /// With the context that was current at the start, so that `kubectl config use-context` does not move the host.
    pub target: Target,
    pub server: String,
    pub default_namespace: String,
    /// With the time at which their login expires.
    clients: Mutex<(Clients, Option<Timestamp>)>,
    /// Locked for the length of a renewal, so that there is one at a time.
    source: tokio::sync::Mutex<Source>,
}

/// What the present clients were made from.
struct Source {
    settings: Settings,
    login: Login,
    renewed_at: Instant,
    /// How the last renewal ended.
    outcome: Result<(), String>,
}

/// Why the config and the credentials are read again.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Cause {
    Expired,
    /// The server answered 401, so the token may have been replaced.
    Refused,
    /// No connection could be made, so the CA may have been replaced.
    Unreachable,
}

impl Connection {
    pub async fn open(target: &Target) -> Result<Self, ConnectError> {
        let settings = Settings::read(target).await?;
        let server = settings.config.cluster_url.to_string();
        let failed = |why| ConnectError::Client(server.clone(), why);
        let login = Login::get(&settings.config.auth_info, None).await.map_err(failed)?;
        let clients = build(&settings, &login).await.map_err(failed)?;
        Ok(Self {
            target: settings.target.clone(),
            server,
            default_namespace: settings.config.default_namespace.clone(),
            clients: Mutex::new((clients, login.expires)),
            source: Source { settings, login, renewed_at: Instant::now(), outcome: Ok(()) }.into(),
        })
    }

    /// Waits for a new login if the last one has expired.
    pub async fn client(self: &Arc<Self>, identity: Identity) -> Result<kube::Client, String> {
        let expires = lock(&self.clients).1;
        if has_passed(expires) {
            self.renew(Cause::Expired).await?;
        }
        Ok(lock(&self.clients).0.of(identity))
    }

    /// It goes on in a task of its own if the request that needs it is cancelled, since a login can outlast a request.
    pub async fn renew(self: &Arc<Self>, cause: Cause) -> Result<(), String> {
        if guard_is_off("6") {
            return Ok(());
        }
        let connection = self.clone();
        let renewal = tokio::spawn(async move {
            let mut source = connection.source.lock().await;
            let is_needed = cause != Cause::Expired || has_passed(source.login.expires);
            if is_needed && source.renewed_at.elapsed() >= RENEWAL_PAUSE {
                source.outcome = connection.replace_clients(&mut source, cause).await;
                source.renewed_at = Instant::now();
            }
            source.outcome.clone()
        });
        renewal.await.map_err(|error| error.to_string())?
    }

    async fn replace_clients(&self, source: &mut Source, cause: Cause) -> Result<(), String> {
        let fresh = Settings::read(&self.target).await.ok();
        let fresh = fresh.filter(|fresh| fresh.config.cluster_url == source.settings.config.cluster_url);
        let settings = fresh.unwrap_or_else(|| source.settings.clone());
        let (before, user) = (&source.settings.config, &settings.config.auth_info);
        let is_same_user = json!(before.auth_info) == json!(user);

        let login = if cause == Cause::Unreachable && is_same_user && source.login.is_cached_for(user) {
            source.login.clone()
        } else {
            Login::get(user, Some(&source.login)).await?
        };
        let is_unchanged =
            is_same_user && before.root_cert == settings.config.root_cert && login.has_credentials_of(&source.login);
        // After a failure, files that the config names are read again. But an auth provider's refreshed token lives
        // only in its client.
        if !is_unchanged || (cause != Cause::Expired && user.auth_provider.is_none()) {
            let clients = build(&settings, &login).await?;
            lock(&self.clients).0 = clients;
        }
        lock(&self.clients).1 = login.expires;
        source.settings = settings;
        source.login = login;
        Ok(())
    }
}

async fn build(settings: &Settings, login: &Login) -> Result<Clients, String> {
    let (settings, login) = (settings.clone(), login.clone());
    tokio::task::spawn_blocking(move || Clients::new(settings, &login)).await.map_err(|error| error.to_string())?
}
