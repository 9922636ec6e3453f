//! The comment that says which Database a role or a database belongs to. It is stored on servers, so its form is fixed.

use wopf::prelude::*;

const PREFIX: &str = "wopf-postgres ";
/// It ends the comment of the login that the Secret names, so that this is known after the Secret is lost.
pub const IN_USE: &str = " in-use";

pub struct Mark {
    /// `NAMESPACE/NAME`.
    pub object: String,
    /// The same namespace and name may exist in another cluster that uses the same server.
    pub uid: String,
    pub adopts: Option<String>,
}

impl Mark {
    pub fn comment(&self) -> String {
        format!("{PREFIX}{} {}", self.object, self.uid)
    }

    pub fn claims(&self, comment: &str) -> bool {
        self.uid_of_namesake(comment).is_some_and(|uid| uid == self.uid || Some(uid) == self.adopts.as_deref())
    }

    /// The error for `what`, which has this comment and is not ours. It names no other tenant.
    pub fn refusal(&self, what: &str, comment: &str) -> Error {
        let message = match self.uid_of_namesake(comment) {
            Some(uid) => format!(
                "{what} belongs to an earlier Database of this name, or to one in another cluster; to take it over, \
                 add the annotation {}={uid}",
                crate::ADOPT
            ),
            None => format!(
                "{what} exists without this Database's mark; use another name, or if only its comment was changed, set \
                 that to {:?}",
                self.comment()
            ),
        };
        Error::msg(message).with_reason("NameTaken")
    }

    fn uid_of_namesake<'a>(&self, comment: &'a str) -> Option<&'a str> {
        comment.trim_end_matches(IN_USE).strip_prefix(PREFIX)?.strip_prefix(&self.object)?.strip_prefix(' ')
    }
}
