//! The JSON Schema of every document, for SDKs in other languages.

use schemars::SchemaGenerator;
use serde_json::{Value, json};

use crate::*;

/// One schema whose `$defs` has each type under its name.
pub fn schema() -> Value {
    let mut generator = SchemaGenerator::default();
    macro_rules! define {
        ($($type:ty),*) => { $(generator.subschema_for::<$type>();)* };
    }
    define!(Manifest, Cause, Request, Read, StatusReport, StatusUpdate, ApplyOptions, Event, Sample, Leftover, Target);
    define!(IndexPage<Value>, AdmissionRequest<Value>, AdmissionAnswer, TlsOptions, Fetch, Exec, LogQuery);
    json!({
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": "The JSON documents of wopf's plugin interface",
        "$defs": generator.definitions(),
    })
}
