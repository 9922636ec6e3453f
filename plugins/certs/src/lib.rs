//! Keeps a self-signed TLS certificate fresh, in a Secret that the Certificate owns.

mod x509;

use wopf::{
    k8s_openapi::{ByteString, api::core::v1::Secret},
    prelude::*,
};

use self::x509::Bundle;

/// X.509 counts whole seconds, so a shorter time could be over when it begins.
const SHORTEST_USE: Duration = Duration::from_secs(2);

#[wopf::resource(
    group = "examples.wopf.dev",
    version = "v1",
    kind = "Certificate",
    namespaced,
    status = "Status",
    doc = "A self-signed TLS certificate that is renewed before it expires.",
    printcolumn(name = "Ready", type_ = "string", json_path = ".status.conditions[?(@.type=='Ready')].status"),
    printcolumn(name = "Secret", type_ = "string", json_path = ".spec.secretName"),
    printcolumn(name = "Renewal", type_ = "string", json_path = ".status.renewalTime"),
    printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp")
)]
struct Spec {
    secret_name: String,
    /// DNS names, each of which may start with `*.`, and IP addresses.
    #[schemars(length(min = 1, max = 100))]
    dns_names: Vec<String>,
    /// How long a certificate is valid; 8760h by default.
    duration: Option<String>,
    /// How long before its end it is renewed; a third of its duration by default.
    renew_before: Option<String>,
}

#[wopf::data]
#[derive(Default)]
#[serde(default)]
struct Status {
    not_after: Option<Timestamp>,
    renewal_time: Option<Timestamp>,
    conditions: wopf::Conditions,
}

#[wopf::reconcile(owns(Secret))]
fn rotate(certificate: Certificate, cx: &Context) -> Result<Next> {
    let (reason, error) = match keep_fresh(&certificate.spec, cx) {
        Ok(renewal) => return Ok(Next::At(renewal)),
        Err(error) if error.is(CallError::NOT_OWNED) => ("SecretNotOwned", error),
        Err(error) if error.is_permanent() => ("InvalidSpec", error),
        Err(error) => ("Failed", error),
    };
    cx.set_condition(Condition::new("Ready", false, reason, error.to_string()))?;
    // The host wakes the handler when that Secret goes.
    if reason == "SecretNotOwned" { Ok(Next::After(Duration::from_secs(600))) } else { Err(error) }
}

/// Returns the time of the next renewal.
fn keep_fresh(spec: &Spec, cx: &Context) -> Result<Timestamp> {
    let duration = wopf::parse_duration(spec.duration.as_deref().unwrap_or("8760h")).context("spec.duration")?;
    let renew_before =
        spec.renew_before.as_deref().map(wopf::parse_duration).transpose().context("spec.renewBefore")?;
    if duration < renew_before.unwrap_or(duration / 3) + SHORTEST_USE {
        return Err(Error::permanent("spec.duration must be at least 2s longer than spec.renewBefore"));
    }
    let names = x509::names(&spec.dns_names).context("spec.dnsNames").permanent()?;
    let renewal = |bundle: &Bundle| bundle.not_after.saturating_sub(renew_before.unwrap_or(bundle.lifetime / 3));

    let mut data = cx.api::<Secret>().get(&spec.secret_name)?.and_then(|secret| secret.data).unwrap_or_default();
    let [certificate, key] = ["tls.crt", "tls.key"].map(|name| data.remove(name).unwrap_or_default().0);
    let (bundle, why) = match Bundle::read(certificate, key) {
        Ok(bundle) if bundle.names != names => (None, "the names changed"),
        Ok(bundle) if renewal(&bundle)? <= cx.now() => (None, "it was due for renewal"),
        Ok(bundle) => (Some(bundle), ""),
        Err(_) => (None, "the Secret was missing or damaged"),
    };
    let bundle = bundle.map_or_else(|| Bundle::issue(&names, cx.now(), duration), Ok)?;

    let [certificate, key] = [&bundle.certificate, &bundle.key].map(|pem| ByteString(pem.clone()));
    cx.apply_owned(&json!({
        "apiVersion": "v1",
        "kind": "Secret",
        "metadata": {"name": spec.secret_name},
        "type": "kubernetes.io/tls",
        "data": {"tls.crt": certificate, "tls.key": key},
    }))?;
    cx.prune_owned()?;
    let ready = Condition::new("Ready", true, "Issued", format!("valid until {}", bundle.not_after));
    cx.update_status(&json!({"notAfter": bundle.not_after, "renewalTime": renewal(&bundle)?}), [ready])?;
    if !why.is_empty() {
        _ = cx.emit(Event::normal("Issued", format!("issued a certificate, because {why}")));
    }
    Ok(renewal(&bundle)?)
}

wopf::plugin! { handlers: [rotate], crds: [Certificate] }

#[cfg(test)]
mod tests;
