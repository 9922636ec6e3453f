//! Asking a running host.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use serde::de::DeserializeOwned;

/// The largest is a recording.
pub const MAX_ANSWER: u64 = 128 * 1024 * 1024;

const REPLICAS_AT_ONCE: usize = 16;

pub fn get<T: DeserializeOwned>(address: &str, path: &str, query: &[(&str, &str)]) -> Result<T> {
    serde_json::from_str(&get_text(address, path, query)?)
        .with_context(|| format!("the answer from {address} is not a wopf host's"))
}

/// The answer of each other replica that takes part in sharding, with its name. A host from before shards has none.
pub fn get_from_others<T: DeserializeOwned + Send>(
    address: &str,
    route: &str,
    query: &[(&str, &str)],
) -> Vec<(String, Result<T>)> {
    let names: Vec<String> = get(address, "/debug/replicas", &[]).unwrap_or_default();
    let ask = |name: &String| (name.clone(), get(address, &format!("/debug/replicas/{name}/{route}"), query));
    let ask_all = |names: &[String]| {
        std::thread::scope(|scope| {
            let threads: Vec<_> = names.iter().map(|name| scope.spawn(|| ask(name))).collect();
            threads.into_iter().flat_map(|thread| thread.join()).collect::<Vec<_>>()
        })
    };
    names.chunks(REPLICAS_AT_ONCE).flat_map(ask_all).collect()
}

pub fn get_text(address: &str, path: &str, query: &[(&str, &str)]) -> Result<String> {
    let address = address.trim_start_matches("http://").trim_end_matches('/');
    let address = if address.starts_with(':') { format!("127.0.0.1{address}") } else { address.to_owned() };
    let request = ureq::get(format!("http://{address}{path}")).query_pairs(query.iter().copied());
    let config = request.config().proxy(None).http_status_as_error(false).timeout_global(Some(Duration::from_secs(20)));
    let mut response = config.build().call().with_context(|| {
        format!("cannot reach a wopf host at {address}; for one in a cluster, run kubectl port-forward first")
    })?;
    let body = response.body_mut().with_config().limit(MAX_ANSWER).read_to_string()?;
    ensure!(response.status().is_success(), "{:.500}", body.trim());
    Ok(body)
}
