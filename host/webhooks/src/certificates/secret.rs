//! A Secret whose values are text.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use base64::prelude::*;
use serde_json::{Value, json};
use wopf_cluster::Cluster;
use wopf_contract::{CallError, Kind, Request, Verb};
use wopf_object::Meta;

use crate::SecretName;

pub struct Secret {
    pub meta: Meta,
    pub data: BTreeMap<String, String>,
}

pub fn request(verb: Verb, secret: &SecretName) -> Request {
    let name = Some(&*secret.name).filter(|_| verb != Verb::Create);
    let mut request = Request::new(verb, Kind::new("v1", "Secret"), Some(&secret.namespace), name);
    request.field_manager = Some("wopf".to_owned());
    request
}

/// `None` if there is none.
pub async fn read(cluster: &Cluster, secret: &SecretName) -> Result<Option<Secret>> {
    let found = match cluster.object(&request(Verb::Get, secret), None).await {
        Err(error) if error.is(CallError::NOT_FOUND) => return Ok(None),
        found => found.with_context(|| format!("cannot read {secret}"))?,
    };
    let mut data: BTreeMap<String, String> = serde_json::from_str(found.field(&["data"]).unwrap_or("{}"))?;
    for value in data.values_mut() {
        *value = String::from_utf8_lossy(&BASE64_STANDARD.decode(&value)?).into_owned();
    }
    Ok(Some(Secret { meta: found.meta, data }))
}

/// The `data` of a merge patch.
pub fn encode(data: BTreeMap<&str, Option<String>>) -> Value {
    data.into_iter().map(|(key, value)| (key, json!(value.map(|value| BASE64_STANDARD.encode(value))))).collect()
}
