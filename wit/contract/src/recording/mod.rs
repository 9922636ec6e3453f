//! A failed call with all of its inputs, and how a replay finds the answers in it. The host and the SDK's test kit share this.

mod format;
mod masks;
mod tape;

pub use self::{
    format::{End, Exchange, FORMAT, Limits, Payload, Piece, Recording, Reply},
    masks::{REDACTED, is_about_secret, mask_secret, mask_secrets_in},
    tape::{Fit, Tape, origin_of},
};
