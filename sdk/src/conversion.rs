//! Convert handlers.
//!
//! For a server-side apply, the API server also has parts of objects converted, which lack required fields. These get
//! empty values, as they would in Go.

use kube::{CustomResourceExt, Resource};
use serde::{Serialize, de::DeserializeOwned};
use serde_json::{Value, json};
use wopf_contract::Handler;

use crate::{Error, Object, Result, ResultExt, host, input::decode, kind_of, mutation::without_nulls};

/// Names the two versions in the handler's manifest entry.
pub fn converts<From, To>(_: fn(From) -> Result<To>, handler: &mut Handler)
where
    From: Resource<DynamicType = ()>,
    To: Resource<DynamicType = ()>,
{
    handler.kinds = vec![kind_of::<From>()];
    handler.to = Some(kind_of::<To>());
}

/// Takes a list of objects from the host, and returns the list of their conversions.
pub fn convert<From, To>(function: fn(From) -> Result<To>) -> Result<String>
where
    From: CustomResourceExt + DeserializeOwned,
    To: Resource<DynamicType = ()> + Serialize,
{
    let input = host::context::take_object().ok_or_else(|| Error::permanent("the host gave no objects"))?;
    let mut converted = Vec::new();
    for object in serde_json::from_str::<Vec<Object>>(&input)? {
        converted.push(convert_one(function, &object).context(object.reference())?);
    }
    Ok(serde_json::to_string(&converted)?)
}

fn convert_one<From, To>(function: fn(From) -> Result<To>, sent: &Value) -> Result<Value>
where
    From: CustomResourceExt + DeserializeOwned,
    To: Resource<DynamicType = ()> + Serialize,
{
    let mut lacks_spec = false;
    let typed = decode(&sent.to_string()).or_else(|_| {
        let mut whole = sent.clone();
        fill_required(&mut whole, &json!(From::crd())["spec"]["versions"][0]["schema"]["openAPIV3Schema"]);
        lacks_spec = sent.get("spec").is_none() && whole.get("spec").is_some();
        decode(&whole.to_string())
    });
    let mut result = match typed.and_then(function) {
        Ok(result) => without_nulls(&serde_json::to_value(result)?),
        // No stored object lacks its spec, so this is such a part, and nothing can be lost.
        Err(_) if lacks_spec => json!({"kind": sent["kind"], "metadata": sent["metadata"]}),
        Err(error) => return Err(error),
    };
    let Some(fields) = result.as_object_mut() else { return Err(Error::permanent("the result is no object")) };
    if lacks_spec {
        fields.remove("spec");
    }
    fields.insert("apiVersion".to_owned(), To::api_version(&()).into());
    // Of the metadata, the server lets a conversion change only the labels and the annotations.
    let made = fields.remove("metadata").unwrap_or_default();
    let mut metadata = sent["metadata"].as_object().cloned().unwrap_or_default();
    for name in ["labels", "annotations"] {
        metadata.remove(name);
        metadata.extend(made.get(name).map(|map| (name.to_owned(), map.clone())));
    }
    fields.insert("metadata".to_owned(), metadata.into());
    Ok(result)
}

fn fill_required(value: &mut Value, schema: &Value) {
    match value {
        Value::Object(fields) => {
            for name in schema["required"].as_array().into_iter().flatten().filter_map(Value::as_str) {
                fields.entry(name).or_insert_with(|| empty_value(&schema["properties"][name]));
            }
            for (name, field) in fields {
                fill_required(field, schema["properties"].get(name).unwrap_or(&schema["additionalProperties"]));
            }
        }
        Value::Array(items) => {
            for item in items {
                fill_required(item, &schema["items"]);
            }
        }
        _ => {}
    }
}

fn empty_value(schema: &Value) -> Value {
    if let Some(first) = schema["enum"].get(0) {
        return first.clone();
    }
    match schema["type"].as_str() {
        Some("string") if schema["format"] == "date-time" => json!("1970-01-01T00:00:00Z"),
        Some("object") => json!({}),
        Some("array") => json!([]),
        Some("integer" | "number") => json!(0),
        Some("boolean") => json!(false),
        _ => json!(""),
    }
}
