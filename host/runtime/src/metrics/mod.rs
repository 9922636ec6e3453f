//! The series at `/metrics`. They are read from each plugin when asked for, so they end when the plugin does.

mod families;
mod own;
mod render;
mod reviews;
mod stats;
mod watches;

pub use self::render::HostGauge;
pub(crate) use self::{
    render::render,
    reviews::{CONVERSION, Reviewed},
    stats::Stats,
};
