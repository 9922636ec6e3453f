//! From a described request to its URL and headers. A plugin chooses neither.

use http::Method;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value, json};
use wopf_contract::{CallError, PatchType, Request, Verb};
use wopf_decisions::Object;

use crate::{
    Cluster, Resource,
    client::{NO_SUCH_PATH, Wire, unreadable},
    discovery::group_path,
};

const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');
const JSON: &str = "application/json";
/// Aggregated APIs may lack the metadata form, so plain JSON is accepted after it.
pub(crate) const METADATA: &str = "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1,application/json";
const METADATA_LIST: &str = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,application/json";
const PAGE: u32 = 500;

impl Cluster {
    /// Sends any request but a list, and returns the reply as it came.
    pub async fn request(&self, request: &Request, body: Option<String>) -> Result<String, CallError> {
        let reply = self.open_request(request, body).await?;
        let reply = self.read(reply).await?;
        if request.verb == Verb::Delete && !confirms_delete(request, &reply) {
            return Err(unreadable("it does not confirm the deletion"));
        }
        Ok(reply)
    }

    /// For requests whose reply is the object.
    pub async fn object(&self, request: &Request, body: Option<String>) -> Result<Object, CallError> {
        let object = decode(request, &self.request(request, body).await?)?;
        // A create names no object, and a review of access or of a token comes back without a name.
        if request.name.as_ref().is_some_and(|name| *name != object.meta.name) {
            return Err(unreadable("it is not the object that was asked for"));
        }
        Ok(object)
    }

    pub(crate) async fn open_request(
        &self,
        request: &Request,
        body: Option<String>,
    ) -> Result<kube::client::Body, CallError> {
        let resource = self.resolve(&request.kind).await?;
        self.open_about(request, &wire(&resource, request, body)?).await
    }

    /// Callers delete things on the strength of `NOT_FOUND` and `UNKNOWN_KIND`, so any other 404 is `UNREACHABLE`.
    pub(crate) async fn open_about(&self, request: &Request, wire: &Wire) -> Result<kube::client::Body, CallError> {
        let mut error = match self.open(wire).await {
            Ok(body) => return Ok(body),
            Err(error) => error,
        };
        if error.is(NO_SUCH_PATH) || (error.is(CallError::NOT_FOUND) && !is_about(request, &error)) {
            self.discovery.forget(&request.kind);
            let resource = self.resolve(&request.kind).await?;
            if let Some(name) = request.subresource.as_ref().filter(|name| !resource.subresources.contains(name)) {
                error.reason = CallError::NOT_FOUND.to_owned();
                error.message = format!("{} has no subresource {name}", request.kind);
            } else {
                error.reason = CallError::UNREACHABLE.to_owned();
            }
        }
        Err(error)
    }
}

/// The server answers a delete with a Status or with the object. A gateway's empty 200 is neither.
fn confirms_delete(request: &Request, reply: &str) -> bool {
    let reply: Value = reply.parse().unwrap_or_default();
    reply["status"] == "Success" || reply["metadata"]["name"].as_str() == request.name.as_deref()
}

/// Whether a NotFound Status can be the API server's answer to this request. A gateway such as Rancher's sends one that
/// names the cluster. A write may also fail for want of another object, such as its namespace.
fn is_about(request: &Request, error: &CallError) -> bool {
    let status: Value = error.status.as_deref().and_then(|status| status.parse().ok()).unwrap_or_default();
    // Some aggregated APIs put the namespace before the name.
    let named = status["details"]["name"].as_str().and_then(|name| name.rsplit('/').next());
    let is_namespace = status["details"]["kind"] == "namespaces" && named == request.namespace.as_deref();
    match request.verb {
        Verb::Get | Verb::Delete => named == request.name.as_deref() || is_namespace,
        Verb::List => false,
        _ => true,
    }
}

/// An object in the form that the request asked for.
pub(crate) fn decode(request: &Request, raw: &str) -> Result<Object, CallError> {
    let decode = if request.managed_fields { Object::decode_with_managed_fields } else { Object::decode };
    decode(&request.kind, raw, !request.metadata_only).map_err(unreadable)
}

fn segment(text: &str) -> Result<String, CallError> {
    if matches!(text, "" | "." | "..") || text.contains(['/', '%']) {
        return Err(CallError::bad_call(format!("{text:?} cannot be the name of an object or a namespace")));
    }
    Ok(format!("/{}", utf8_percent_encode(text, ESCAPED)))
}

pub(crate) fn collection_path(resource: &Resource, namespace: Option<&str>) -> Result<String, CallError> {
    let namespace = namespace.filter(|_| resource.namespaced).map(segment).transpose()?;
    let within = namespace.map(|namespace| format!("/namespaces{namespace}")).unwrap_or_default();
    Ok(group_path(&resource.kind.api_version) + &within + &segment(&resource.plural)?)
}

pub(crate) fn query(pairs: &[(&str, Option<&str>)]) -> String {
    let given =
        pairs.iter().filter_map(|(name, value)| Some(format!("{name}={}", utf8_percent_encode((*value)?, ESCAPED))));
    given.enumerate().map(|(position, pair)| format!("{}{pair}", if position == 0 { '?' } else { '&' })).collect()
}

fn wire(resource: &Resource, request: &Request, body: Option<String>) -> Result<Wire, CallError> {
    let verb = request.verb;
    let bad = |what: &str| Err(CallError::bad_call(format!("to {verb} {} {what}", request.kind)));
    // Without a name, a get would be a list and a delete would take the whole collection.
    let takes_name = verb != Verb::List && (verb != Verb::Create || request.subresource.is_some());
    if takes_name != request.name.is_some() || (verb == Verb::List && request.subresource.is_some()) {
        return bad(if takes_name { "needs a name" } else { "takes no name or subresource" });
    }
    if resource.namespaced && verb != Verb::List && request.namespace.is_none() {
        return bad("needs a namespace");
    }
    let mut path = collection_path(resource, request.namespace.as_deref())?;
    for part in request.name.iter().chain(&request.subresource) {
        path += &segment(part)?;
    }
    let limit = request.limit.unwrap_or(PAGE).clamp(1, PAGE).to_string();
    let applies = verb == Verb::Patch && request.patch_type == PatchType::Apply;
    path += &match verb {
        Verb::Get | Verb::Delete => String::new(),
        Verb::List => query(&[
            ("limit", Some(&limit)),
            ("continue", request.r#continue.as_deref()),
            ("labelSelector", request.label_selector.as_deref()),
            ("fieldSelector", request.field_selector.as_deref()),
        ]),
        _ => query(&[
            ("fieldManager", request.field_manager.as_deref()),
            ("force", (applies && request.force).then_some("true")),
            ("dryRun", request.dry_run.then_some("All")),
        ]),
    };
    let (method, body) = match (verb, body) {
        (Verb::Get | Verb::List, _) => (Method::GET, None),
        (Verb::Delete, _) => (Method::DELETE, Some((JSON, delete_options(request)))),
        (Verb::Create, Some(body)) => (Method::POST, Some((JSON, body))),
        (Verb::Update, Some(body)) => (Method::PUT, Some((JSON, body))),
        (Verb::Patch, Some(body)) if applies => {
            (Method::PATCH, Some((patch_content_type(PatchType::Apply), as_yaml(&body))))
        }
        (Verb::Patch, Some(body)) => (Method::PATCH, Some((patch_content_type(request.patch_type), body))),
        _ => return bad("needs a body"),
    };
    let accept = match verb {
        Verb::List if request.metadata_only => METADATA_LIST,
        _ if request.metadata_only && verb != Verb::Delete => METADATA,
        _ => JSON,
    };
    Ok(Wire { method, path, accept, body: body.map(|(content_type, body)| (content_type, body.into())) })
}

/// The server reads an apply as YAML, which refuses or folds some characters that JSON leaves as they are, and has no
/// surrogate pairs.
fn as_yaml(json: &str) -> String {
    let plain = json.contains(r"\u").then(|| json.parse::<Value>().ok()).flatten().map(|value| value.to_string());
    let mut yaml = String::with_capacity(json.len());
    for c in plain.as_deref().unwrap_or(json).chars() {
        match c {
            '\u{7f}'..='\u{9f}' | '\u{2028}' | '\u{2029}' | '\u{feff}' | '\u{fffe}' | '\u{ffff}' => {
                yaml += &format!(r"\u{:04x}", u32::from(c))
            }
            _ => yaml.push(c),
        }
    }
    yaml
}

fn delete_options(request: &Request) -> String {
    let options = json!({
        "preconditions": {"uid": request.if_uid, "resourceVersion": request.if_version},
        // The server's default orphans a Job's Pods.
        "propagationPolicy": request.propagation.unwrap_or(wopf_contract::Propagation::Background),
        "gracePeriodSeconds": request.grace_period_seconds,
        "dryRun": request.dry_run.then_some(["All"]),
    });
    options.to_string()
}

fn patch_content_type(patch_type: PatchType) -> &'static str {
    match patch_type {
        PatchType::Json => "application/json-patch+json",
        PatchType::Strategic => "application/strategic-merge-patch+json",
        PatchType::Apply => "application/apply-patch+yaml",
        _ => "application/merge-patch+json",
    }
}

#[cfg(test)]
mod tests {
    use wopf_contract::Kind;

    use super::*;

    fn path(verb: Verb, namespace: Option<&str>, name: Option<&str>) -> Result<String, CallError> {
        let kind = Kind::new("v1", "Secret");
        let resource = Resource {
            kind: kind.clone(),
            plural: "secrets".into(),
            short_names: vec![],
            namespaced: true,
            subresources: vec![],
            verbs: vec![],
        };
        let mut request = Request::new(verb, kind, namespace, name);
        request.label_selector = Some("a=b&watch=true".into());
        wire(&resource, &request, None).map(|wire| wire.path)
    }

    #[test]
    fn names_and_selectors_stay_text() {
        assert_eq!(path(Verb::Get, Some("n"), Some("a?b#c")).unwrap(), "/api/v1/namespaces/n/secrets/a%3Fb%23c");
        assert_eq!(
            path(Verb::List, None, None).unwrap(),
            "/api/v1/secrets?limit=500&labelSelector=a%3Db%26watch%3Dtrue"
        );
    }

    #[test]
    fn an_apply_has_no_surrogate_pairs() {
        assert_eq!(as_yaml(r#""\ud83e\udd80\u0085""#), r#""🦀\u0085""#);
    }

    #[test]
    fn no_name_reaches_another_path() {
        for name in [None, Some(""), Some(".."), Some("a/status"), Some("%2e%2e")] {
            assert!(path(Verb::Delete, Some("n"), name).is_err(), "{name:?}");
            assert!(path(Verb::Get, name, Some("a")).is_err(), "{name:?}");
        }
    }
}
