//! A WasmOperator's config, with the values that it takes from Secrets.

use anyhow::{Context, Result};
use base64::prelude::*;
use serde_json::Value;
use wopf_cluster::Cluster;
use wopf_contract::{Kind, Request, Verb};

use super::resource::{SecretKey, Spec};

pub struct Config {
    pub whole: Value,
    pub secret_values: Vec<String>,
}

/// The Secrets are those of `namespace`.
pub async fn config_of(spec: &Spec, cluster: &Cluster, namespace: &str) -> Result<Config> {
    let mut config = Config { whole: spec.config.clone().into(), secret_values: Vec::new() };
    for from in &spec.config_from {
        let SecretKey { name, key } = &from.secret_key_ref;
        let value = String::from_utf8(read_secret(cluster, namespace, name, key).await?).ok();
        let path: wopf_contract::Path = from.path.parse().map_err(anyhow::Error::msg)?;
        let place = path.segments().iter().try_fold(&mut config.whole, |place, segment| match place {
            Value::Array(items) => items.get_mut(segment.parse::<usize>().ok()?),
            Value::Object(_) | Value::Null => Some(&mut place[segment]),
            _ => None,
        });
        let place =
            place.filter(|_| path.segments().len() <= 32).with_context(|| format!("the config has no place {path}"))?;
        let value = value.with_context(|| format!("the key {key} of the Secret {name} is not text"))?;
        *place = value.clone().into();
        config.secret_values.push(value);
    }
    Ok(config)
}

pub async fn read_secret(cluster: &Cluster, namespace: &str, name: &str, key: &str) -> Result<Vec<u8>> {
    let secret =
        cluster.object(&Request::new(Verb::Get, Kind::new("v1", "Secret"), Some(namespace), Some(name)), None).await?;
    let encoded = secret.field(&["data", key]).with_context(|| format!("the Secret {name} has no key {key}"))?;
    Ok(BASE64_STANDARD.decode(serde_json::from_str::<String>(encoded)?)?)
}
