//! Random values that fit a CRD's schema. Patterns and CEL rules are not heeded.

use fastrand::Rng;
use serde_json::{Map, Value, json};

/// Strings that converters tend to lose or to split.
const TEXTS: [&str; 10] =
    ["", "a", "two words", " padded ", "a,b", "a/b:c", "0", "Ünï 🦀", "line\nbreak", "\"quoted\""];
const LONGEST_LIST: u64 = 3;

pub fn value(schema: &Value, rng: &mut Rng) -> Value {
    let choices = schema["enum"].as_array().into_iter().flatten().filter(|choice| !choice.is_null());
    if let Some(choice) = rng.choice(choices.collect::<Vec<_>>()) {
        return choice.clone();
    }
    match schema["type"].as_str() {
        Some("object") => object(schema, rng),
        Some("array") => {
            (0..count(schema, "minItems", "maxItems", rng)).map(|_| value(&schema["items"], rng)).collect()
        }
        Some("integer") => integer(schema, rng).into(),
        Some("number") if schema.get("maximum").is_none() => json!(integer(schema, rng) as f64 + 0.5),
        Some("number") => json!(integer(schema, rng) as f64),
        Some("boolean") => rng.bool().into(),
        _ if schema["x-kubernetes-int-or-string"] == true && rng.bool() => rng.i32(0..100).into(),
        _ => text(schema, rng).into(),
    }
}

fn object(schema: &Value, rng: &mut Rng) -> Value {
    let is_listed = |list: &Value, name: &str| list.as_array().is_some_and(|names| names.contains(&json!(name)));
    // An enum with data is an object of which exactly one variant's fields are present.
    let variants = schema["oneOf"].as_array().map_or(&[][..], Vec::as_slice);
    let variant = rng.choice(variants).unwrap_or(&Value::Null);
    let mut fields = Map::new();
    for (name, field) in schema["properties"].as_object().into_iter().flatten() {
        let is_required = is_listed(&schema["required"], name) || is_listed(&variant["required"], name);
        if is_required || (rng.bool() && !variants.iter().any(|other| is_listed(&other["required"], name))) {
            fields.insert(name.clone(), value(field, rng));
        }
    }
    if schema["additionalProperties"].is_object() || schema["x-kubernetes-preserve-unknown-fields"] == true {
        for position in 0..count(schema, "minProperties", "maxProperties", rng) {
            fields.insert(format!("key{position}"), value(&schema["additionalProperties"], rng));
        }
    }
    fields.into()
}

fn count(schema: &Value, least: &str, most: &str, rng: &mut Rng) -> u64 {
    let least = schema[least].as_u64().unwrap_or(0);
    rng.u64(least..=schema[most].as_u64().unwrap_or(u64::MAX).clamp(least, least + LONGEST_LIST))
}

fn integer(schema: &Value, rng: &mut Rng) -> i64 {
    let widest = match schema["format"].as_str() {
        Some("int8" | "uint8") => i8::MAX.into(),
        Some("int16" | "uint16") => i16::MAX.into(),
        _ => i64::from(i32::MAX),
    };
    let least = schema["minimum"].as_f64().map_or(-widest, |least| least.ceil() as i64);
    let most = schema["maximum"].as_f64().map_or(widest, |most| most as i64).max(least);
    let candidates = [least, most, 0, 1, rng.i64(0..100), rng.i64(least..=most)];
    candidates[rng.usize(..candidates.len())].clamp(least, most)
}

fn text(schema: &Value, rng: &mut Rng) -> String {
    match schema["format"].as_str() {
        Some("date-time") => jiff::Timestamp::from_second(rng.i64(0..4_000_000_000)).unwrap().to_string(),
        Some("byte") => "d29wZg==".to_owned(),
        _ => {
            let (least, most) = (schema["minLength"].as_u64(), schema["maxLength"].as_u64());
            let padded = format!("{:x<1$}", TEXTS[rng.usize(..TEXTS.len())], least.unwrap_or(0) as usize);
            padded.chars().take(most.map_or(usize::MAX, |most| most as usize)).collect()
        }
    }
}
