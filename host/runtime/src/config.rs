//! A config, checked against the plugin's schema. No error quotes a value, since a config may hold credentials.

use jsonschema::error::ValidationErrorKind;
use serde_json::Value;
use wopf_contract::Path;

use crate::LoadError;

pub fn check(schema: &Value, config: &Value) -> Result<(), LoadError> {
    // The validator's meta-schemas stay in memory for good, which a host without any config need not pay for.
    let demands_more =
        ["required", "$ref", "allOf", "anyOf", "oneOf", "minProperties"].iter().any(|key| schema.get(key).is_some());
    if !demands_more && config.as_object().is_some_and(|config| config.is_empty()) {
        return Ok(());
    }
    let validator = jsonschema::validator_for(schema).map_err(|error| LoadError::Schema(error.to_string()))?;
    let describe = |error: jsonschema::ValidationError| {
        let segments = error.instance_path().as_str().split('/').skip(1);
        let mut path: Vec<_> = segments.map(|segment| segment.replace("~1", "/").replace("~0", "~")).collect();
        let unknown = match error.kind() {
            ValidationErrorKind::AdditionalProperties { unexpected } => unexpected.first().cloned(),
            _ => None,
        };
        let what = match (&unknown, unknown.as_deref().and_then(|key| nearest(schema, key))) {
            (Some(_), Some(known)) => format!("there is no such key; did you mean {known}?"),
            (Some(_), None) => "there is no such key; `wopf inspect` lists them".to_owned(),
            _ => error.masked().to_string(),
        };
        path.extend(unknown.clone());
        let message = if path.is_empty() { what } else { format!("{}: {what}", Path::new(path.clone())) };
        (unknown.is_none(), LoadError::Config(message, path))
    };
    // A misspelt key also shows as a missing one, which helps less.
    validator
        .iter_errors(config)
        .take(100)
        .map(describe)
        .min_by_key(|(other, _)| *other)
        .map_or(Ok(()), |(_, error)| Err(error))
}

fn nearest<'a>(schema: &'a Value, key: &str) -> Option<&'a str> {
    let (mut open, mut known) = (vec![schema], Vec::new());
    while let Some(schema) = open.pop() {
        known.extend(schema["properties"].as_object().into_iter().flatten().map(|(name, _)| name.as_str()));
        open.extend(
            schema
                .as_object()
                .into_iter()
                .flatten()
                .map(|(_, inner)| inner)
                .chain(schema.as_array().into_iter().flatten()),
        );
    }
    let plain = |name: &str| format!("{:.64}", name.to_lowercase().replace(['_', '-'], ""));
    let distances = known
        .into_iter()
        .filter(|name| *name != key)
        .map(|name| (strsim::damerau_levenshtein(&plain(name), &plain(key)), name));
    distances.min().filter(|(distance, name)| *distance <= 1 + name.len() / 4).map(|(_, name)| name)
}
