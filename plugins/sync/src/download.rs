//! The content at a Stack's URL.

use sha2::{Digest, Sha256};
use wopf::{http::Request, prelude::*};

pub struct Download {
    pub body: Vec<u8>,
    /// The digest of the body.
    pub revision: String,
    /// False if the server did not say where the body ends, so that a broken connection would look like its end.
    pub is_whole: bool,
}

impl Download {
    pub fn get(request: Request) -> Result<Self> {
        let response = request.send()?.ok()?;
        if response.status != 200 || response.header("content-range").is_some() {
            let status = response.status;
            return Err(Error::msg(format!(
                "the server answered with status {status}, which may be a part of the file"
            )));
        }
        let revision = format!("sha256:{:x}", Sha256::digest(&response.body));
        Ok(Self { is_whole: response.is_whole(), body: response.body, revision })
    }
}
