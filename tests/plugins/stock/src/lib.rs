//! Counts the runs of each labelled ConfigMap in the Redis server that it names.

use wopf::{Tls, k8s_openapi::api::core::v1::ConfigMap, net, prelude::*};

#[wopf::reconcile(labels = "redis", attempts = 1)]
fn count(map: ConfigMap, _: &Context) -> Result<()> {
    let data = map.data.clone().unwrap_or_default();
    let port = data["port"].parse()?;
    let client = redis::Client::open(("localhost", port))?;
    let open = || client.get_connection_with_timeout(Duration::from_secs(10));
    let mut connection = match data.get("ca") {
        Some(ca) => net::with_tls("localhost", port, &Tls::new().ca(ca).identity(&data["crt"], &data["key"]), open)?,
        None => net::explained(|| client.get_connection())?,
    };
    let large = "x".repeat(3_000_000);
    redis::cmd("SET").arg("large").arg(&large).exec(&mut connection)?;
    let is_whole = redis::cmd("GET").arg("large").query::<String>(&mut connection)? == large;
    let runs: u32 = redis::cmd("INCR").arg(map.name_any()).query(&mut connection)?;
    wopf::info!("{}", json!({"said": [runs, is_whole]}));
    Ok(())
}

wopf::plugin! { handlers: [count] }
