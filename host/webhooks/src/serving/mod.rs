//! The HTTPS server of the webhooks.

mod connection;
mod crowd;
mod listener;
mod routes;

pub use self::{connection::Life, listener::Listener};
