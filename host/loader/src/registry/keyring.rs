//! Which logins of a pull Secret are sent for a reference. The rules are the kubelet's.

use anyhow::{Context, Result};
use base64::prelude::*;
use oci_client::Reference;
use serde_json::Value;
use wildmatch::WildMatch;

use super::{
    Login,
    docker_login::{TOKEN_USER, parse},
};

/// Each costs a request.
const MAX_LOGINS: usize = 16;

/// From a Secret's `.dockerconfigjson`, in the order in which to try them. No helper that it names is run.
pub fn of_secret(config: &[u8], reference: &Reference) -> Result<Vec<Login>> {
    let config = parse(config)?;
    let entries = config.get("auths").and_then(Value::as_object).context("it has no \"auths\"")?;
    let entries = entries.iter().map(|(name, entry)| (Scope::of(name), entry));
    let mut matching: Vec<_> = entries.filter(|(scope, _)| scope.covers(reference)).collect();
    // A longer path comes before a shorter one, and a name before a glob.
    matching.sort_by_key(|(scope, _)| std::cmp::Reverse((scope.host, scope.path)));
    let logins: Vec<_> = matching.iter().filter_map(|(_, entry)| login_of(entry)).take(MAX_LOGINS).collect();
    anyhow::ensure!(matching.is_empty() || !logins.is_empty(), "its login has no user name and password");
    Ok(logins)
}

/// The key of an entry.
struct Scope<'a> {
    /// With its port.
    host: &'a str,
    path: &'a str,
}

impl<'a> Scope<'a> {
    fn of(key: &'a str) -> Self {
        let key = key.split_once("://").map_or(key, |(_, rest)| rest);
        let (host, path) = key.split_once('/').unwrap_or((key, ""));
        let path = ["v1/", "v2/"].iter().find_map(|api| path.strip_prefix(api)).unwrap_or(path);
        Self { host: if host == "index.docker.io" { "docker.io" } else { host }, path }
    }

    fn covers(&self, reference: &Reference) -> bool {
        let split = |host: &str| {
            let (name, port) = host.split_once(':').unwrap_or((host, ""));
            (name.split('.').map(str::to_owned).collect::<Vec<_>>(), port.to_owned())
        };
        let ((globs, port), (labels, wanted_port)) = (split(self.host), split(reference.registry()));
        port == wanted_port
            && globs.len() == labels.len()
            && globs.iter().zip(&labels).all(|(glob, label)| WildMatch::new(glob).matches(label))
            && reference.repository().starts_with(self.path)
    }
}

fn login_of(entry: &Value) -> Option<Login> {
    if let Some(token) = entry["identitytoken"].as_str().filter(|token| !token.is_empty()) {
        return Some((TOKEN_USER.to_owned(), token.to_owned()));
    }
    let joined = entry["auth"].as_str().and_then(|auth| {
        let unwrapped: String = auth.split_whitespace().collect();
        String::from_utf8(BASE64_STANDARD_NO_PAD.decode(unwrapped.trim_end_matches('=')).ok()?).ok()
    });
    let pair = joined.as_deref().and_then(|joined| joined.split_once(':'));
    let (user, password) = pair.or(entry["username"].as_str().zip(entry["password"].as_str()))?;
    Some((user.to_owned(), password.to_owned()))
}

#[test]
fn the_most_specific_login_comes_first_and_another_teams_is_never_sent() {
    let keys = [
        "*.example.com",
        "https://a.example.com/v2/",
        "a.example.com/blue",
        "a.example.com/red",
        "a.example.com:5000",
        "*.com",
        "https://index.docker.io/v1/",
    ];
    let auths: serde_json::Map<_, _> =
        keys.iter().map(|key| (key.to_string(), serde_json::json!({"username": key, "password": ""}))).collect();
    let config = serde_json::json!({"auths": auths}).to_string();
    let users = |name: &str| {
        let logins = of_secret(config.as_bytes(), &name.parse().unwrap()).unwrap();
        logins.into_iter().map(|(user, _)| user).collect::<Vec<_>>()
    };
    assert_eq!(users("a.example.com/red/plugin:v1"), [keys[3], keys[1], keys[0]]);
    assert_eq!(users("b.example.com/red/plugin:v1"), [keys[0]]);
    assert_eq!(users("a.example.com:5000/red/plugin:v1"), [keys[4]]);
    assert_eq!(users("team/plugin:v1"), [keys[6]]);
    assert!(users("deep.a.example.com/red/plugin:v1").is_empty());
}
