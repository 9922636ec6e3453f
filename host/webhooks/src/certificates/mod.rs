//! The certificate that this replica shows, and the CAs that the API server must trust for it.

mod authority;
mod brought;
mod own;
mod rotation;
mod secret;
mod source;

pub use self::source::{Certificates, Progress};
