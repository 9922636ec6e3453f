//! Several API versions of one kind: their one CRD, and the way from one version to another.

use std::collections::{BTreeSet, VecDeque};

use serde_json::Value;

use crate::{Handler, HandlerType, Kind, Manifest};

/// The convert handlers that lead from one version to the other, by the shortest way. `None` if there is no way.
pub fn conversion_steps<'a>(handlers: &'a [Handler], from: &'a Kind, to: &Kind) -> Option<Vec<&'a Handler>> {
    let mut reached = BTreeSet::from([from]);
    let mut ways = VecDeque::from([(from, Vec::new())]);
    while let Some((version, steps)) = ways.pop_front() {
        if version == to {
            return Some(steps);
        }
        for handler in handlers.iter().filter(|handler| is_converter(handler) && handler.kinds.contains(version)) {
            if let Some(next) = handler.to.as_ref().filter(|next| reached.insert(next)) {
                ways.push_back((next, [&steps[..], &[handler]].concat()));
            }
        }
    }
    None
}

/// One CRD for each of the plugin's kinds, with all of its versions. The error is a sentence for the plugin's author.
///
/// A CRD that [`is_converted`] still lacks its `conversion`, which depends on where the host runs.
pub fn merged_crds(manifest: &Manifest) -> Result<Vec<Value>, String> {
    let mut merged: Vec<Value> = Vec::new();
    for crd in &manifest.crds {
        match merged.iter_mut().find(|earlier| earlier["metadata"]["name"] == crd["metadata"]["name"]) {
            Some(earlier) => add_versions(earlier, crd)?,
            None => merged.push(crd.clone()),
        }
    }
    for crd in &merged {
        check_versions(manifest, crd)?;
    }
    let all: Vec<_> = merged.iter().flat_map(versions_of).collect();
    for handler in manifest.handlers.iter().filter(|handler| is_converter(handler)) {
        if let Some(unlisted) = handler.kinds.iter().chain(&handler.to).find(|kind| !all.contains(kind)) {
            return Err(format!("the handler {} converts {unlisted}, which is not among its crds", handler.id));
        }
    }
    Ok(merged)
}

/// Whether the plugin converts between the versions of this CRD.
pub fn is_converted(manifest: &Manifest, crd: &Value) -> bool {
    let versions = versions_of(crd);
    let converts = |handler: &Handler| handler.kinds.iter().any(|kind| versions.contains(kind));
    manifest.handlers.iter().any(|handler| is_converter(handler) && converts(handler))
}

/// The CRD's kind in each of its versions.
pub fn versions_of(crd: &Value) -> Vec<Kind> {
    let (group, kind) = (text(&crd["spec"]["group"]), text(&crd["spec"]["names"]["kind"]));
    entries(crd).iter().map(|version| Kind::new(format!("{group}/{}", text(&version["name"])), kind)).collect()
}

/// The CRD's kind in the version in which it is stored.
pub fn storage_kind(crd: &Value) -> Option<Kind> {
    versions_of(crd).into_iter().zip(entries(crd)).find(|(_, entry)| entry["storage"] == true).map(|(kind, _)| kind)
}

fn is_converter(handler: &Handler) -> bool {
    handler.r#type == HandlerType::Convert
}

fn entries(crd: &Value) -> &[Value] {
    crd["spec"]["versions"].as_array().map_or(&[], Vec::as_slice)
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn add_versions(crd: &mut Value, other: &Value) -> Result<(), String> {
    let name = text(&other["metadata"]["name"]);
    for (what, pointer) in [("kind", "/spec/names/kind"), ("scope", "/spec/scope")] {
        if crd.pointer(pointer) != other.pointer(pointer) {
            return Err(format!("the versions of {name} differ in their {what}"));
        }
    }
    for (pointer, more) in
        ["/spec/versions", "/spec/names/shortNames", "/spec/names/categories"].map(|at| (at, other.pointer(at)))
    {
        let more = more.and_then(Value::as_array).into_iter().flatten();
        if let Some(all) = crd.pointer_mut(pointer).and_then(Value::as_array_mut) {
            let new: Vec<_> = more.filter(|item| !all.contains(item)).cloned().collect();
            all.extend(new);
        }
    }
    Ok(())
}

fn check_versions(manifest: &Manifest, crd: &Value) -> Result<(), String> {
    let (name, versions, entries) = (text(&crd["metadata"]["name"]), versions_of(crd), entries(crd));
    if versions.iter().collect::<BTreeSet<_>>().len() < versions.len() {
        return Err(format!("two different types define the same version of {name}"));
    }
    let stored = entries.iter().filter(|version| version["storage"] == true).count();
    if stored != 1 {
        return Err(format!(
            "{name} has {stored} storage versions, and must have one; give each of the others `storage = false`"
        ));
    }
    let is_alike = |version: &Value| shape(&version["schema"]) == shape(&entries[0]["schema"]);
    // A CRD that names its own conversion is not the plugin's to convert.
    let needs_none = crd["spec"].get("conversion").is_some() || entries.iter().all(is_alike);
    if needs_none && !is_converted(manifest, crd) {
        return Ok(());
    }
    for (from, to) in versions.iter().flat_map(|from| versions.iter().map(move |to| (from, to))) {
        if conversion_steps(&manifest.handlers, from, to).is_none() {
            return Err(format!(
                "the versions of {name} differ, and nothing converts {from} to {to}; add a #[wopf::convert] handler, \
                 and list it in plugin!"
            ));
        }
    }
    Ok(())
}

/// The names and types of a schema's fields. Versions that agree in these can be stored as one another.
fn shape(schema: &Value) -> Value {
    let mut shape = serde_json::Map::new();
    for (key, value) in schema.as_object().into_iter().flatten() {
        let part = match key.as_str() {
            "type" | "x-kubernetes-preserve-unknown-fields" | "x-kubernetes-int-or-string" => value.clone(),
            "openAPIV3Schema" | "items" | "additionalProperties" => self::shape(value),
            "properties" => {
                let fields = value.as_object().into_iter().flatten();
                Value::Object(fields.map(|(name, field)| (name.clone(), self::shape(field))).collect())
            }
            _ => continue,
        };
        shape.insert(key.clone(), part);
    }
    shape.into()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn kind(version: &str) -> Kind {
        Kind::new(format!("example.com/{version}"), "Box")
    }

    fn crd(version: &str, storage: bool, size: Value) -> Value {
        let schema = json!({"openAPIV3Schema": {"type": "object", "properties": {"size": size}}});
        json!({"metadata": {"name": "boxes.example.com"}, "spec": {
            "group": "example.com", "scope": "Namespaced", "names": {"kind": "Box"},
            "versions": [{"name": version, "storage": storage, "schema": schema}],
        }})
    }

    fn manifest(crds: Vec<Value>, conversions: &[(&str, &str)]) -> Manifest {
        let mut manifest = Manifest::new("boxes", "1");
        manifest.crds = crds;
        for (from, to) in conversions {
            let mut handler = Handler::new(&format!("{from}_to_{to}"), HandlerType::Convert);
            handler.kinds = vec![kind(from)];
            handler.to = Some(kind(to));
            manifest.handlers.push(handler);
        }
        manifest
    }

    #[test]
    fn versions_that_differ_only_in_words_and_rules_need_no_conversion() {
        let described = json!({"type": "integer", "description": "How large", "minimum": 1});
        let manifest = manifest(vec![crd("v1", true, json!({"type": "integer"})), crd("v2", false, described)], &[]);
        let merged = merged_crds(&manifest).unwrap();
        assert_eq!((merged.len(), versions_of(&merged[0])), (1, vec![kind("v1"), kind("v2")]));
        assert!(!is_converted(&manifest, &merged[0]));
    }

    #[test]
    fn versions_that_differ_need_a_way_in_each_direction() {
        let crds = vec![crd("v1", true, json!({"type": "integer"})), crd("v2", false, json!({"type": "string"}))];
        let refusal = |conversions| merged_crds(&manifest(crds.clone(), conversions)).err().unwrap_or_default();
        assert!(refusal(&[]).contains("nothing converts example.com/v1/Box to example.com/v2/Box"));
        assert!(refusal(&[("v1", "v2")]).contains("nothing converts example.com/v2/Box to example.com/v1/Box"));
        assert!(refusal(&[("v1", "v2"), ("v2", "v1"), ("v1", "v3")]).contains("not among its crds"));
        assert_eq!(refusal(&[("v1", "v2"), ("v2", "v1")]), "");
    }

    #[test]
    fn exactly_one_version_is_stored() {
        for storage in [true, false] {
            let crds = ["v1", "v2"].map(|version| crd(version, storage, json!({})));
            assert!(merged_crds(&manifest(crds.into(), &[])).unwrap_err().contains("must have one"));
        }
    }

    #[test]
    fn two_spokes_are_converted_through_their_hub() {
        let manifest = manifest(Vec::new(), &[("v1", "v2"), ("v2", "v1"), ("v3", "v2"), ("v2", "v3")]);
        let from = kind("v3");
        let steps = conversion_steps(&manifest.handlers, &from, &kind("v1")).unwrap();
        assert_eq!(steps.iter().map(|step| step.id.as_str()).collect::<Vec<_>>(), ["v3_to_v2", "v2_to_v1"]);
    }
}
