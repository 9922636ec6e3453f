use rustls::crypto::{CryptoProvider, ring};

/// The one that the rest of the host uses.
#[allow(deprecated, reason = "rustls deprecates ring for its lack of post-quantum key exchange")]
pub fn provider() -> CryptoProvider {
    ring::default_provider()
}
