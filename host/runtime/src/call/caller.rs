//! Who makes a call, and for which object.

use std::sync::{Arc, Mutex, MutexGuard};

use serde::de::DeserializeOwned;
use wopf_cluster::NOT_REHEARSED;
use wopf_contract::{CallError, Event, Kind, ObjectRef};
use wopf_decisions::{
    Key, Scheduler, Secrets, names,
    plan::{HandlerId, HandlerPlan, KindPlan, covers, is_secret},
};
use wopf_object::{Now, lock};
use wopf_sandbox::{HostResult, Level};

use super::{absences::Absences, access::Access, gap::Gap};
use crate::{Plugin, account::Tab, trace::Trace};

/// The object that a handler runs for.
pub struct Subject {
    pub reference: ObjectRef,
    pub key: Key,
    pub kind: Arc<KindPlan>,
}

pub struct Caller {
    pub plugin: Arc<Plugin>,
    /// All memory that is taken for the call is charged here first.
    pub tab: Arc<Tab>,
    handler: HandlerId,
    /// `None` for a handler of the plugin as a whole.
    subject: Option<Subject>,
    pub access: Access,
    /// The values of the Secrets that the call has read or written.
    secrets: Mutex<Secrets>,
    absences: Mutex<Absences>,
    /// Only in a plan.
    pub gap: Option<Arc<Gap>>,
    pub trace: Option<Box<Trace>>,
}

impl Caller {
    pub fn new(
        plugin: Arc<Plugin>,
        tab: Arc<Tab>,
        handler: HandlerId,
        subject: Option<Subject>,
        access: Access,
    ) -> Self {
        let gap = plugin.findings.as_ref().filter(|_| access == Access::ReadWrite).map(|_| Arc::default());
        let mut secrets = Secrets::default();
        if plugin.findings.is_some() || plugin.recordings.is_some() {
            for value in plugin.secret_config.iter() {
                secrets.note_bytes(value.as_bytes());
            }
        }
        Self {
            plugin,
            tab,
            handler,
            subject,
            access,
            secrets: Mutex::new(secrets),
            absences: Mutex::default(),
            gap,
            trace: None,
        }
    }

    pub fn trace_id(&self) -> Option<&str> {
        self.trace.as_ref().map(|trace| trace.id())
    }

    pub fn log(&self, level: Level, line: &str) {
        self.plugin.log.write(&self.handler().name, self.object(), self.trace_id(), level, line);
    }

    pub fn secrets(&self) -> MutexGuard<'_, Secrets> {
        lock(&self.secrets)
    }

    /// Prepares an error for the guest or for the log. In a plan, one that comes only of the rehearsal ends the call.
    pub fn pass_on(&self, error: CallError) -> CallError {
        let error = self.secrets().hide_in_error(error);
        match &self.gap {
            Some(gap) if error.is(NOT_REHEARSED) => gap.open(error.message),
            _ => error,
        }
    }

    pub fn handler(&self) -> &HandlerPlan {
        self.plugin.plan.handler(self.handler)
    }

    pub fn field_manager(&self) -> String {
        names::field_manager(self.plugin.name(), &self.handler().name)
    }

    /// The handler's object, for the capabilities that need one.
    pub fn subject(&self) -> HostResult<&Subject> {
        self.subject.as_ref().ok_or_else(|| match self.access {
            Access::Admission | Access::Conversion => CallError::bad_call("a webhook has no stored object of its own"),
            _ => CallError::bad_call("a handler of the plugin as a whole has no object"),
        })
    }

    pub fn object(&self) -> Option<&ObjectRef> {
        self.subject.as_ref().map(|subject| &subject.reference)
    }

    /// The key of the record that the call runs for.
    pub fn key(&self) -> Key {
        self.subject.as_ref().map_or(Key::PLUGIN, |subject| subject.key)
    }

    pub fn check_may_write(&self) -> HostResult<()> {
        self.access.check_may_write()
    }

    pub fn check_owns(&self, kind: &Kind) -> HostResult<()> {
        if !covers(&self.handler().owns, kind) {
            let message = format!("the handler {} does not declare that it owns {kind}", self.handler().name);
            return Err(CallError::new(CallError::UNDECLARED, message));
        }
        Ok(())
    }

    /// Runs a function on the scheduler. It is given the key of the call's record.
    pub async fn ask<T: Send + 'static>(
        &self,
        ask: impl FnOnce(&mut Scheduler, Key, Now) -> T + Send + 'static,
    ) -> HostResult<T> {
        let key = self.key();
        self.plugin.scheduler.ask(move |scheduler, now| ask(scheduler, key, now)).await
    }

    /// The same without a result, and without waiting.
    pub fn tell(&self, tell: impl FnOnce(&mut Scheduler, Key, Now) + Send + 'static) {
        let key = self.key();
        self.plugin.scheduler.tell(move |scheduler, now| tell(scheduler, key, now));
    }

    pub fn absences(&self) -> MutexGuard<'_, Absences> {
        lock(&self.absences)
    }

    /// If this is a Secret, or a list of them, its values are hidden from now on.
    pub fn note_content(&self, kind: &Kind, json: &str) {
        if is_secret(kind) {
            lock(&self.secrets).note(json);
        }
    }

    /// The same for one value, such as a token.
    pub fn note_secret(&self, value: &str) {
        lock(&self.secrets).note_bytes(value.as_bytes());
    }

    pub fn hide_secrets(&self, message: String) -> String {
        lock(&self.secrets).hide(message)
    }

    /// Tells users what the host has done for the handler's object, in the log and in an Event.
    pub fn inform(&self, reason: &str, message: String) {
        let Some(object) = self.object() else { return };
        tracing::info!(plugin = self.plugin.name(), handler = self.handler().name, %object, reason, trace_id = self.trace_id(), "{message}");
        self.plugin.events.record(object.clone(), Event::normal(reason, message));
    }

    /// Tells users of a problem with the handler's object, in the log and in an Event.
    pub fn warn(&self, reason: &str, message: &str) {
        if let Some(object) = self.object() {
            self.plugin.events.warn(object.clone(), reason, message);
        }
    }
}

/// Reads one of a guest's arguments. `what` names it in the error.
pub fn parse<T: DeserializeOwned>(what: &str, json: &str) -> HostResult<T> {
    serde_json::from_str(json).map_err(|error| CallError::bad_call(format!("the {what} cannot be read: {error}")))
}
