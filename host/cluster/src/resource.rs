use wopf_contract::{CallError, Kind};

/// One kind, as discovery describes it.
#[derive(Clone, Debug)]
pub struct Resource {
    pub kind: Kind,
    pub plural: String,
    pub short_names: Vec<String>,
    pub namespaced: bool,
    pub subresources: Vec<String>,
    pub verbs: Vec<String>,
}

impl Resource {
    /// Whether this is its plural name, alone or with the API group.
    pub fn has_plural(&self, name: &str) -> bool {
        name == self.plural || name.split_once('.') == Some((&self.plural, self.kind.group()))
    }

    /// Whether kubectl would take this name for it.
    pub fn is_called(&self, name: &str) -> bool {
        let name = name.to_ascii_lowercase();
        let (name, group) = name.split_once('.').unwrap_or((&name, self.kind.group()));
        let mut names = [&self.plural, &self.kind.kind].into_iter().chain(&self.short_names);
        group == self.kind.group() && names.any(|own| own.eq_ignore_ascii_case(name))
    }

    pub fn has_status(&self) -> bool {
        self.subresources.iter().any(|name| name == "status")
    }

    /// Fails for a kind such as PodMetrics, which the server only computes on request.
    pub fn check_watchable(&self) -> Result<(), CallError> {
        if self.supports("list") && self.supports("watch") {
            return Ok(());
        }
        let (kind, verbs) = (&self.kind, self.verbs.join(", "));
        Err(CallError::bad_call(format!(
            "{kind} cannot be watched, since the cluster offers only {verbs} for it; request it from a timer handler instead"
        )))
    }

    pub fn supports(&self, verb: &str) -> bool {
        self.verbs.iter().any(|supported| supported == verb)
    }
}
