//! What a request consists of, apart from how it is built and sent.

use std::time::Duration;

use crate::Error;

#[derive(Default)]
pub struct Parts {
    pub method: String,
    pub url: String,
    pub headers: Vec<(String, String)>,
    pub body: Vec<u8>,
    #[cfg_attr(not(target_arch = "wasm32"), allow(dead_code))]
    pub timeout: Option<Duration>,
}

pub fn invalid() -> Error {
    Error::permanent("the URL, the method or a header is not valid")
}
