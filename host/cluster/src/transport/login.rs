//! Credentials that are got from outside the kubeconfig, and end: a token file, or what an exec plugin prints.
//!
//! kube can get both, but keeps a file's last newline, and runs a plugin twice for each client and for every request in
//! a token's last minute. So it is given only the result.

use std::{
    io::{IsTerminal, stdin},
    process::Stdio,
    time::Duration,
};

use base64::prelude::*;
use jiff::Timestamp;
use kube::config::{AuthInfo, ExecConfig, ExecInteractiveMode};
use secrecy::{ExposeSecret, SecretString};
use serde::Deserialize;
use serde_json::json;
use tokio::process::Command;

/// The kubelet replaces a pod's token long before it expires.
const TOKEN_FILE_LIFE: Duration = Duration::from_secs(60);
/// A plugin may wait for its user to log in with a browser.
const EXEC_TIMEOUT: Duration = Duration::from_secs(300);

/// It has the fields of an ExecCredential's status.
#[derive(Clone, Default, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Login {
    token: Option<String>,
    client_certificate_data: Option<String>,
    client_key_data: Option<String>,
    #[serde(rename = "expirationTimestamp")]
    pub expires: Option<Timestamp>,
}

pub(super) fn exposed(secret: Option<&SecretString>) -> Option<String> {
    secret.map(|secret| secret.expose_secret().to_owned())
}

impl Login {
    /// `last` stands in for a token file that has been removed.
    pub async fn get(user: &AuthInfo, last: Option<&Self>) -> Result<Self, String> {
        let inline = exposed(user.token.as_ref()).filter(|token| !token.is_empty());
        let mut login = match (&user.token_file, &user.exec) {
            (Some(file), _) => {
                let earlier = last.and_then(|last| last.token.clone()).or(inline);
                let token = std::fs::read_to_string(file).or_else(|error| earlier.ok_or(error));
                let token = token.map_err(|error| format!("cannot read the token file {file}: {error}"))?;
                Self { token: Some(token), expires: Some(Timestamp::now() + TOKEN_FILE_LIFE), ..Self::default() }
            }
            (None, Some(exec)) if inline.is_none() && user.username.is_none() => run(exec).await?,
            (None, _) => Self { token: inline, ..Self::default() },
        };
        login.token = login.token.map(|token| token.trim().to_owned()).filter(|token| !token.is_empty());
        if login.token.as_ref().is_some_and(|token| token.contains(char::is_control)) {
            return Err("the token has a line break or another control character in it".to_owned());
        }
        Ok(login)
    }

    /// Whether it came from an exec plugin, and has not expired.
    pub fn is_cached_for(&self, user: &AuthInfo) -> bool {
        user.exec.is_some() && user.token_file.is_none() && user.token.is_none() && !has_passed(self.expires)
    }

    pub fn has_credentials_of(&self, other: &Self) -> bool {
        self.token == other.token && self.client_certificate_data == other.client_certificate_data
    }

    /// Puts the credentials in place of their sources.
    pub fn apply_to(&self, user: &mut AuthInfo) {
        user.exec = None;
        user.token_file = None;
        user.token = self.token.clone().map(Into::into);
        if let (Some(certificate), Some(key)) = (&self.client_certificate_data, &self.client_key_data) {
            user.client_certificate_data = Some(BASE64_STANDARD.encode(certificate));
            user.client_key_data = Some(BASE64_STANDARD.encode(key).into());
        }
    }
}

pub(super) fn has_passed(time: Option<Timestamp>) -> bool {
    time.is_some_and(|time| time <= Timestamp::now())
}

async fn run(exec: &ExecConfig) -> Result<Login, String> {
    #[derive(Deserialize)]
    struct ExecCredential {
        status: Login,
    }
    let program = exec.command.as_deref().ok_or("the kubeconfig's exec has no command")?;
    let failed = |why: String| format!("the kubeconfig's credential plugin {program} {why}");
    let is_interactive = exec.interactive_mode != Some(ExecInteractiveMode::Never) && stdin().is_terminal();
    if exec.interactive_mode == Some(ExecInteractiveMode::Always) && !is_interactive {
        return Err(failed("needs a terminal, since its interactiveMode is Always".to_owned()));
    }
    let mut spec = json!({"interactive": is_interactive});
    if let Some(cluster) = &exec.cluster {
        spec["cluster"] = json!(cluster);
    }
    let mut command = Command::new(program);
    command.args(exec.args.iter().flatten());
    command.envs(exec.env.iter().flatten().filter_map(|variable| variable.get("name").zip(variable.get("value"))));
    let request = json!({"apiVersion": exec.api_version, "kind": "ExecCredential", "spec": spec});
    command.env("KUBERNETES_EXEC_INFO", request.to_string());
    command.stdin(if is_interactive { Stdio::inherit() } else { Stdio::null() });
    // Its user may have to read a prompt or a device code.
    command.stdout(Stdio::piped()).stderr(Stdio::inherit()).kill_on_drop(true);

    let hint = exec.install_hint.as_ref().map(|hint| format!("; {}", hint.trim())).unwrap_or_default();
    let child = command.spawn().map_err(|error| failed(format!("cannot be run: {error}{hint}")))?;
    let output = tokio::time::timeout(EXEC_TIMEOUT, child.wait_with_output()).await;
    let output = output.map_err(|_| failed(format!("took over {} s", EXEC_TIMEOUT.as_secs())))?;
    let output = output.map_err(|error| failed(format!("cannot be read: {error}")))?;
    if !output.status.success() {
        return Err(failed(format!("ended with {}", output.status)));
    }
    // The parser's message could quote the token.
    let printed = serde_saphyr::from_slice::<ExecCredential>(&output.stdout).ok().map(|printed| printed.status);
    let printed = printed.filter(|login| login.token.is_some() || login.client_certificate_data.is_some());
    printed.ok_or_else(|| failed("printed no ExecCredential with a token or a certificate".to_owned()))
}
