//! Generated from the WIT. It is public only for the macros, and may change in any version.
#![allow(missing_docs, unsafe_code, clippy::all, clippy::restriction)]

wit_bindgen::generate!({ path: "wit", world: "plugin", pub_export_macro: true });
