//! The names that wopf puts on objects.

use wopf_object::Digest;

pub const STATE_PREFIX: &str = "state.wopf.dev/";
/// Makes Kopf operators ignore every annotation under [`STATE_PREFIX`].
pub const KOPF_MARKER: &str = "state.wopf.dev/kopf-managed";
/// An owned child has one such annotation for each handler that applies it, so that each prunes only its own.
pub const APPLIED_PREFIX: &str = "applied.wopf.dev/";
/// Beside it, one such annotation has the digest of what the handler applied last.
pub const CONTENT_PREFIX: &str = "content.wopf.dev/";
/// A label on a child that cannot have an owner reference. It has the owner's UID, so that a list can find the child.
pub const OWNER_LABEL: &str = "owned.wopf.dev/uid";
/// Stands for the owner's UID in a field set that several children share.
pub const OWNER_UID: &str = "$owner";

/// Names a child's owner and the child itself, so that a restored child can be told from a copy of one.
pub const OWNED_BY: &str = "owned.wopf.dev/by";

const MAX_NAME: usize = 40;
const MAX_ANNOTATION_NAME: usize = 63;

pub fn finalizer(plugin: &str) -> String {
    format!("wopf.dev/{plugin}")
}

pub fn field_manager(plugin: &str, handler: &str) -> String {
    format!("wopf/{plugin}/{handler}")
}

/// A field manager can be too long for an annotation's name.
pub fn applied_by(manager: &str) -> String {
    format!("{APPLIED_PREFIX}{}", Digest::of([manager]))
}

pub fn content_of(manager: &str) -> String {
    format!("{CONTENT_PREFIX}{}", Digest::of([manager]))
}

/// What all of a plugin's state annotations start with.
pub fn state_prefix(plugin: &str) -> String {
    format!("{STATE_PREFIX}{plugin}.")
}

/// A kind that is too long for an annotation's name is shortened with its digest.
pub fn state_annotation(plugin: &str, kind: &str) -> String {
    let kind = kind.to_ascii_lowercase();
    let room = MAX_ANNOTATION_NAME - plugin.len() - 1;
    if kind.len() <= room {
        return state_prefix(plugin) + &kind;
    }
    let digest = Digest::of([&kind]).to_string();
    format!("{}{}-{digest}", state_prefix(plugin), &kind[..kind.floor_char_boundary(room - digest.len() - 1)])
}

pub fn check_plugin(name: &str) -> Result<(), String> {
    let inner = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-';
    if (1..=MAX_NAME).contains(&name.len()) && name.chars().all(inner) && name.trim_matches('-') == name {
        return Ok(());
    }
    Err(format!("the plugin name {name:?} must be 1 to {MAX_NAME} of a-z, 0-9 and inner hyphens"))
}

pub fn check_handler(id: &str) -> Result<(), String> {
    if (1..=MAX_NAME).contains(&id.len()) && id.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c)) {
        return Ok(());
    }
    Err(format!("the handler id {id:?} must be 1 to {MAX_NAME} ASCII letters, digits, hyphens and underscores"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn long_kinds_get_distinct_names_that_fit() {
        let plugin = "p".repeat(MAX_NAME);
        let [a, b] = ["A", "B"].map(|end| state_annotation(&plugin, &format!("{}{end}", "Long".repeat(15))));
        assert_ne!(a, b);
        assert_eq!(a.len(), STATE_PREFIX.len() + MAX_ANNOTATION_NAME);
        assert_eq!(state_annotation("audit", "ConfigMap"), "state.wopf.dev/audit.configmap");
    }

    #[test]
    fn long_and_non_ascii_names_are_refused() {
        for name in ["", "-a", "a-", "A", "a.b", "größe", &"a".repeat(41)] {
            assert!(check_plugin(name).is_err(), "{name}");
        }
        for id in ["", "a/b", "größe", &"a".repeat(41)] {
            assert!(check_handler(id).is_err(), "{id}");
        }
    }
}
