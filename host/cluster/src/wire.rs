//! From a described request to its URL and headers. A plugin chooses neither.

use bytes::Bytes;
use http::{Method, header};
use kube::client::Body;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value, json};
use wopf_contract::{CallError, Container, PatchType, Request, Verb};

use crate::Resource;

const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');
const JSON: &str = "application/json";
/// Aggregated APIs may lack the metadata form, so plain JSON is accepted after it.
const METADATA: &str = "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1,application/json";
const METADATA_LIST: &str = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,application/json";
const ALL_KINDS: &str = "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList,application/json";
/// The most objects in one page of a list.
pub const MAX_PAGE: u32 = 500;

/// One HTTP request, ready to be sent more than once.
pub(crate) struct Wire {
    pub method: Method,
    path: String,
    accept: &'static str,
    /// With its content type.
    body: Option<(&'static str, Bytes)>,
}

impl Wire {
    pub fn get(path: String) -> Self {
        Self { method: Method::GET, path, accept: JSON, body: None }
    }

    /// For `/api` or `/apis`, with the kinds of every group in the answer.
    pub fn aggregated_discovery(path: &str) -> Self {
        Self { accept: ALL_KINDS, ..Self::get(path.to_owned()) }
    }

    pub fn of(resource: &Resource, request: &Request, body: Option<String>) -> Result<Self, CallError> {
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
        let limit = request.limit.unwrap_or(MAX_PAGE).clamp(1, MAX_PAGE).to_string();
        let applies = verb == Verb::Patch && request.patch_type == PatchType::Apply;
        path += &match verb {
            Verb::Get => String::new(),
            // The server goes by the body. This is for the layer that lets only dry runs pass.
            Verb::Delete => query(&[("dryRun", request.dry_run.then_some("All"))]),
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
        Ok(Self { method, path, accept, body: body.map(|(content_type, body)| (content_type, body.into())) })
    }

    /// A watch of the objects that `list` would return, from a version on, which the server is to end after `seconds`.
    pub fn watch(resource: &Resource, list: &Request, from: &str, seconds: u64) -> Result<Self, CallError> {
        let options = query(&[
            ("watch", Some("true")),
            ("allowWatchBookmarks", Some("true")),
            ("resourceVersion", Some(from)),
            ("timeoutSeconds", Some(&seconds.to_string())),
        ]);
        let path = collection_path(resource, list.namespace.as_deref())? + &options;
        Ok(Self { accept: if list.metadata_only { METADATA } else { JSON }, ..Self::get(path) })
    }

    /// A GET of a Pod's `log` or `exec`.
    pub fn of_container(
        container: &Container,
        subresource: &str,
        options: &[(&str, Option<&str>)],
    ) -> Result<Self, CallError> {
        let (namespace, pod) = (segment(&container.namespace)?, segment(&container.pod)?);
        let options = query(&[&[("container", container.name.as_deref())], options].concat());
        Ok(Self {
            accept: "*/*",
            ..Self::get(format!("/api/v1/namespaces{namespace}/pods{pod}/{subresource}{options}"))
        })
    }

    pub fn to_http(&self) -> Result<http::Request<Body>, CallError> {
        let request = http::Request::builder()
            .method(&self.method)
            .uri(&self.path)
            .header(header::ACCEPT, self.accept)
            .header(header::USER_AGENT, concat!("wopf/", env!("CARGO_PKG_VERSION")));
        let request = match &self.body {
            Some((content_type, body)) => request.header(header::CONTENT_TYPE, *content_type).body(body.clone().into()),
            None => request.body(Body::empty()),
        };
        request.map_err(|error| CallError::bad_call(error.to_string()))
    }
}

pub(crate) fn group_path(api_version: &str) -> String {
    format!("/{}/{api_version}", if api_version.contains('/') { "apis" } else { "api" })
}

fn segment(text: &str) -> Result<String, CallError> {
    if matches!(text, "" | "." | "..") || text.contains(['/', '%']) {
        return Err(CallError::bad_call(format!("{text:?} cannot be the name of an object or a namespace")));
    }
    Ok(format!("/{}", utf8_percent_encode(text, ESCAPED)))
}

fn collection_path(resource: &Resource, namespace: Option<&str>) -> Result<String, CallError> {
    let namespace = namespace.filter(|_| resource.namespaced).map(segment).transpose()?;
    let within = namespace.map(|namespace| format!("/namespaces{namespace}")).unwrap_or_default();
    Ok(group_path(&resource.kind.api_version) + &within + &segment(&resource.plural)?)
}

fn query(pairs: &[(&str, Option<&str>)]) -> String {
    let given =
        pairs.iter().filter_map(|(name, value)| Some(format!("{name}={}", utf8_percent_encode((*value)?, ESCAPED))));
    given.enumerate().map(|(position, pair)| format!("{}{pair}", if position == 0 { '?' } else { '&' })).collect()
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
        Wire::of(&resource, &request, None).map(|wire| wire.path)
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
