//! Converting the objects of one review, which may be a whole list, a batch at a time.

use std::sync::Arc;

use serde::Deserialize;
use serde_json::value::RawValue;
use wopf_cluster::review::Conversion;
use wopf_contract::{Kind, versions::conversion_steps};
use wopf_object::Object;

use super::exchange::{Exchange, call_guest};
use crate::Plugin;

/// One instance is given objects up to this size together, or a single larger one.
const BATCH_BYTES: usize = 256 * 1024;

#[derive(Deserialize, PartialEq)]
#[serde(rename_all = "camelCase")]
struct Type {
    api_version: String,
    kind: String,
}

pub async fn convert(
    plugin: &Arc<Plugin>,
    review: &Conversion<'_>,
    exchange: &Exchange,
) -> Result<Vec<Box<RawValue>>, String> {
    let mut converted = Vec::with_capacity(review.objects.len());
    let mut rest = &review.objects[..];
    while let Some((from, length)) = next_batch(rest)? {
        let batch;
        (batch, rest) = rest.split_at(length);
        let to = Kind::new(&review.desired_api_version, &from.kind);
        let steps = conversion_steps(&plugin.plan.manifest.handlers, &from, &to);
        let steps = steps.ok_or_else(|| format!("the plugin has no conversion from {from} to {to}"))?;

        let mut objects = serde_json::to_string(batch).map_err(|error| error.to_string())?;
        let size_before = objects.len();
        for step in steps {
            let answer = call_guest(plugin, &step.id, objects, None, &[]).await;
            objects =
                answer.map_err(|why| format!("the handler {} failed on {}: {why}", step.id, names_of(&from, batch)))?;
        }
        // The objects are held once as they are, and once in the reply.
        exchange.make_room(2 * objects.len().saturating_sub(size_before)).await?;
        let objects: Vec<Box<RawValue>> =
            serde_json::from_str(&objects).map_err(|error| format!("the result cannot be read: {error}"))?;
        if objects.len() != length {
            return Err(format!("the plugin made {} objects of {length}", objects.len()));
        }
        converted.extend(objects);
    }
    Ok(converted)
}

/// A crash does not tell which object caused it.
fn names_of(kind: &Kind, batch: &[&RawValue]) -> String {
    let first = batch.first().and_then(|first| Object::decode(kind, first.get(), false).ok());
    let first = first.map(|first| first.reference(kind).to_string()).unwrap_or_default();
    if batch.len() > 1 { format!("one of {} objects, from {first} on", batch.len()) } else { first }
}

/// The kind and the number of the first objects, which are of one version. `None` if there are no objects.
fn next_batch(objects: &[&RawValue]) -> Result<Option<(Kind, usize)>, String> {
    let type_of = |object: &RawValue| {
        serde_json::from_str::<Type>(object.get()).map_err(|error| format!("an object names no kind: {error}"))
    };
    let Some((first, others)) = objects.split_first() else { return Ok(None) };
    let (r#type, mut bytes, mut length) = (type_of(first)?, first.get().len(), 1);
    for object in others {
        bytes += object.get().len();
        if bytes > BATCH_BYTES || type_of(object)? != r#type {
            break;
        }
        length += 1;
    }
    Ok(Some((Kind::new(r#type.api_version, r#type.kind), length)))
}
