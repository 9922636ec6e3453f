//! What the debug endpoints say of a plugin. It names objects, and holds none of their content.

mod answers;
pub(crate) mod explain;
pub(crate) mod survey;

pub use self::answers::{Holding, Owners, Standing, Survey, Trouble};
