//! Finding the cluster. kube reads and merges the files; this evens out where it is stricter than kubectl.

use std::{env, path::PathBuf};

use kube::config::{KubeConfigOptions, Kubeconfig, KubeconfigError};

use super::ConnectError;
use crate::{Proxy, error::first_line};

/// Which cluster. By default: `KUBECONFIG`, `~/.kube/config`, and then the pod's own account.
#[derive(Clone, Debug, Default)]
pub struct Target {
    pub kubeconfig: Option<PathBuf>,
    pub context: Option<String>,
}

/// One reading of the kubeconfig, or of the pod's own account.
#[derive(Clone)]
pub(super) struct Settings {
    /// With the context that was current at this reading.
    pub target: Target,
    pub config: kube::Config,
    /// A pod reaches its own cluster directly, whatever proxy it has for the outside.
    pub proxy: Option<Proxy>,
}

impl Settings {
    pub async fn read(target: &Target) -> Result<Self, ConnectError> {
        let is_named = target.kubeconfig.is_some() || target.context.is_some() || !listed_files().is_empty();
        match Self::from_files(target).await {
            Err(error) if !is_named => match kube::Config::incluster() {
                Ok(config) => Ok(Self { target: target.clone(), config, proxy: None }),
                Err(_) => Err(error),
            },
            read => read,
        }
    }

    async fn from_files(target: &Target) -> Result<Self, ConnectError> {
        let mut kubeconfig = merged(target)?;
        let context = target.context.clone().or(kubeconfig.current_context.clone());
        let proxy_url = take_proxy_url(&mut kubeconfig, context.as_deref());
        let options = KubeConfigOptions { context: context.clone(), ..KubeConfigOptions::default() };
        let mut config = kube::Config::from_custom_kubeconfig(kubeconfig, &options).await.map_err(unusable)?;
        let server = &config.cluster_url;
        if !matches!(server.scheme_str(), Some("http" | "https")) {
            let why = "the kubeconfig's server must start with https://".to_owned();
            return Err(ConnectError::Client(server.to_string(), why));
        }
        let proxy = match &proxy_url {
            Some(url) => Proxy::parse(url, "the kubeconfig's proxy-url").map(Some),
            None => Proxy::for_url(server),
        };
        let proxy = proxy.map_err(|error| ConnectError::Client(server.to_string(), error.to_string()))?;
        if let Some(cluster) = config.auth_info.exec.as_mut().and_then(|exec| exec.cluster.as_mut()) {
            cluster.proxy_url = proxy_url;
        }
        Ok(Self { target: Target { context, ..target.clone() }, config, proxy })
    }
}

fn unusable(error: impl ToString) -> ConnectError {
    ConnectError::Kubeconfig(first_line(&error))
}

fn listed_files() -> Vec<PathBuf> {
    let list = env::var_os("KUBECONFIG").unwrap_or_default();
    env::split_paths(&list).filter(|file| !file.as_os_str().is_empty()).collect()
}

/// A file of `KUBECONFIG` may be missing, unless all are.
fn merged(target: &Target) -> Result<Kubeconfig, ConnectError> {
    let mut files = target.kubeconfig.clone().map_or_else(listed_files, |file| vec![file]);
    if files.is_empty() {
        return Kubeconfig::read().map(tidied).map_err(|error| unreadable("~/.kube/config", error));
    }
    if files.iter().any(|file| file.exists()) {
        files.retain(|file| file.exists());
    }
    files.iter().try_fold(Kubeconfig::default(), |all, file| {
        let next = Kubeconfig::read_from(file).map_err(|error| unreadable(&file.display().to_string(), error))?;
        all.merge(tidied(next)).map_err(unusable)
    })
}

/// kube refuses a whole file for an incomplete entry that no context uses.
fn unreadable(file: &str, error: KubeconfigError) -> ConnectError {
    let KubeconfigError::Parse(why) = error else { return unusable(error) };
    let cure = "if kubectl accepts it, use the output of `kubectl config view --minify --flatten`";
    ConnectError::Kubeconfig(format!("{file} cannot be parsed: {}; {cure}", first_line(&why)))
}

/// To kubectl an empty field is an absent one, and base64 may be wrapped.
fn tidied(mut kubeconfig: Kubeconfig) -> Kubeconfig {
    fn unset_if_empty(field: &mut Option<String>) {
        field.take_if(|text| text.is_empty());
    }
    /// kube has already joined the path to the kubeconfig's folder.
    fn unset_if_no_file(field: &mut Option<String>) {
        field.take_if(|path| path.is_empty() || path.ends_with('/'));
    }
    fn unwrap_lines(field: &mut Option<String>) {
        *field = field.take().map(|text| text.split_whitespace().collect());
        unset_if_empty(field);
    }
    unset_if_empty(&mut kubeconfig.current_context);
    for context in kubeconfig.contexts.iter_mut().filter_map(|named| named.context.as_mut()) {
        unset_if_empty(&mut context.namespace);
    }
    for cluster in kubeconfig.clusters.iter_mut().filter_map(|named| named.cluster.as_mut()) {
        unwrap_lines(&mut cluster.certificate_authority_data);
        unset_if_no_file(&mut cluster.certificate_authority);
        unset_if_empty(&mut cluster.proxy_url);
        unset_if_empty(&mut cluster.tls_server_name);
    }
    for user in kubeconfig.auth_infos.iter_mut().filter_map(|named| named.auth_info.as_mut()) {
        unwrap_lines(&mut user.client_certificate_data);
        unset_if_empty(&mut user.impersonate);
        for path in [&mut user.client_certificate, &mut user.client_key, &mut user.token_file] {
            unset_if_no_file(path);
        }
        // kubectl runs no exec plugin for a user who has a certificate.
        if user.client_certificate.is_some() || user.client_certificate_data.is_some() {
            user.exec = None;
        }
        let mut key = super::login::exposed(user.client_key_data.as_ref());
        unwrap_lines(&mut key);
        user.client_key_data = key.map(Into::into);
        // kube will not refresh an OIDC token without a secret, which a public client does not have.
        if let Some(provider) = user.auth_provider.as_mut().filter(|provider| provider.name == "oidc") {
            provider.config.entry("client-secret".to_owned()).or_default();
        }
    }
    kubeconfig
}

/// Leaves a placeholder, so that kube does not read the environment's proxy and fail on what Go accepts.
fn take_proxy_url(kubeconfig: &mut Kubeconfig, context: Option<&str>) -> Option<String> {
    let context = kubeconfig.contexts.iter().find(|named| Some(&*named.name) == context)?.context.as_ref()?;
    let cluster = kubeconfig.clusters.iter_mut().find(|named| named.name == context.cluster)?.cluster.as_mut()?;
    cluster.proxy_url.replace("http://unused.invalid".to_owned())
}
