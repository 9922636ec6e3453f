//! Which options of a handler go together.

use wopf_contract::{Handler, HandlerType, Kind, Millis};

const MAX_MAPPINGS: usize = 4;
/// The limit of `metav1.Condition`.
const MAX_CONDITION_TYPE: usize = 316;

/// The error is a sentence for the plugin's author.
pub(super) fn check(handler: &Handler) -> Result<(), String> {
    if handler.related.len() > MAX_MAPPINGS {
        return Err(format!("it has more than {MAX_MAPPINGS} mappings"));
    }
    use HandlerType::*;
    let r#type = handler.r#type;
    let set = serde_json::to_value(handler).map_err(|error| error.to_string())?;
    if let Some(key) = set.as_object().into_iter().flatten().map(|(key, _)| key).find(|key| !r#type.takes(key)) {
        return Err(format!("a {type} handler has no option {key}"));
    }
    let whole_plugin = handler.kinds.is_empty();
    let has_children = !handler.owns.is_empty() || !handler.owns_anywhere.is_empty();
    let about_objects = handler.filter != Default::default() || has_children || !handler.related.is_empty();
    let scheduled = handler.interval.is_some() || handler.cron.is_some();
    let zero = |millis: Option<Millis>| millis.is_some_and(|millis| millis.0 == 0);
    let faults = [
        (whole_plugin && !matches!(r#type, Reconcile | Timer | Startup | Cleanup), "it names no kind"),
        (whole_plugin && (about_objects || handler.idle.is_some()), "filters, idle, owns and related need a kind"),
        (
            whole_plugin && (handler.condition.is_some() || handler.on_generation),
            "condition and on_generation need a kind",
        ),
        (!handler.condition.as_deref().is_none_or(is_condition_type), "a condition's type is a word such as Ready"),
        (
            handler.reads.iter().chain(&handler.owns_anywhere).any(Kind::is_all),
            "reads and owns_anywhere name each kind",
        ),
        (
            r#type == Convert
                && !matches!((&handler.kinds[..], &handler.to), ([from], Some(to)) if from.covers(to) && from != to),
            "it must convert one version of a kind to another version of the same kind",
        ),
        (handler.no_delete && handler.owns.is_empty(), "no_delete needs owns"),
        (!whole_plugin && !handler.watches.is_empty(), "watches is for handlers without an object; use related"),
        (r#type == Timer && !scheduled && handler.idle.is_none(), "a timer needs an interval, a cron or idle"),
        (handler.interval.is_some() && handler.cron.is_some(), "interval and cron exclude each other"),
        (handler.time_zone.is_some() && handler.cron.is_none(), "a time zone needs a cron schedule"),
        (handler.fixed_rate && handler.interval.is_none(), "a fixed rate needs an interval"),
        (zero(handler.interval) || zero(handler.timeout), "an interval or timeout cannot be zero"),
        (handler.concurrency == Some(0) || handler.retry.attempts == Some(0), "concurrency and attempts start at 1"),
        (handler.optional && handler.on_unmatch, "on_unmatch needs the finalizer, so it cannot be optional"),
        (
            r#type == Delete
                && !handler.optional
                && (handler.retry.attempts.is_some() || handler.retry.deadline.is_some()),
            "a delete handler is retried until it succeeds, so only an optional one takes attempts or a deadline",
        ),
    ];
    faults.into_iter().find(|(found, _)| *found).map_or(Ok(()), |(_, fault)| Err(fault.to_owned()))
}

/// A word, with or without a domain and a slash before it.
fn is_condition_type(text: &str) -> bool {
    let is_word = |word: &str| {
        word.starts_with(|c: char| c.is_ascii_alphanumeric())
            && word.ends_with(|c: char| c.is_ascii_alphanumeric())
            && word.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
    };
    text.len() <= MAX_CONDITION_TYPE && text.splitn(2, '/').all(is_word)
}
