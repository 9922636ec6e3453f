//! A config, checked against the plugin's schema. No error quotes a value, since a config may hold credentials.

use std::time::Duration;

use anyhow::{Result, anyhow};
use jsonschema::error::ValidationErrorKind;
use rustix::process::{Resource, Rlimit, setrlimit};
use serde_json::Value;
use wopf_contract::Path;
use wopf_runtime::LoadError;

use crate::child::Program;

const TIMEOUT: Duration = Duration::from_secs(20);
const MAX_MEMORY: u64 = 256 * 1024 * 1024;

/// What is wrong, and where in the config.
type Mistake = (String, Vec<String>);

/// A small schema can take for ever to apply, and the plugin wrote it, so a child process does that.
pub async fn check(program: &Program, schema: &Value, config: &Value) -> Result<(), LoadError> {
    let demands_more =
        ["required", "$ref", "allOf", "anyOf", "oneOf", "minProperties"].iter().any(|key| schema.get(key).is_some());
    if !demands_more && config.as_object().is_some_and(|config| config.is_empty()) {
        return Ok(());
    }
    let answer = program.ask("check-config", &[schema.to_string(), config.to_string()], TIMEOUT).await;
    let answer = answer.map_err(|error| LoadError::Schema(error.to_string()))?;
    match serde_json::from_str::<Option<Mistake>>(&answer).map_err(|error| LoadError::Schema(error.to_string()))? {
        Some((message, path)) => Err(LoadError::Config(message, path)),
        None => Ok(()),
    }
}

/// The child's side.
pub fn find_mistake([schema, config]: [String; 2]) -> Result<Option<Mistake>> {
    _ = setrlimit(Resource::Data, Rlimit { current: Some(MAX_MEMORY), maximum: Some(MAX_MEMORY) });
    let (schema, config): (&Value, &Value) = (&schema.parse()?, &config.parse()?);
    let validator = jsonschema::validator_for(schema).map_err(|error| anyhow!("{error}"))?;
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
        (unknown.is_none(), (message, path))
    };
    // A misspelt key also shows as a missing one, which helps less.
    Ok(validator.iter_errors(config).take(100).map(describe).min_by_key(|(other, _)| *other).map(|(_, first)| first))
}

/// The key of the schema that this one is probably a misspelling of.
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
