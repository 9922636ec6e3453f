//! Validating and mutating handlers.

use std::{cell::RefCell, fmt, marker::PhantomData};

use serde::{Serialize, de::DeserializeOwned};
use serde_json::value::RawValue;
use wopf_contract::{AdmissionAnswer, AdmissionRequest, CallError, Operation, Rejection, User};

use crate::{Context, Error, Result, host, input::decode, mutation};

/// The request that a validate or a mutate handler is asked about, and the handler's answer so far.
///
/// ```
/// use wopf::{Admission, k8s_openapi::api::apps::v1::Deployment, prelude::*};
///
/// #[wopf::validate]
/// fn keep_team(deployment: &Deployment, admission: &Admission<Deployment>) -> Result<()> {
///     if admission.old()?.is_some_and(|old| old.labels().get("team") != deployment.labels().get("team")) {
///         admission.reject("metadata.labels[team]", "cannot be changed");
///     }
///     Ok(())
/// }
/// ```
pub struct Admission<K> {
    request: AdmissionRequest<Box<RawValue>>,
    answer: RefCell<AdmissionAnswer>,
    object: PhantomData<K>,
}

impl<K: DeserializeOwned> Admission<K> {
    /// Whether the object is created, updated or deleted.
    pub fn operation(&self) -> Operation {
        self.request.operation
    }

    /// For an update, the object as it is stored now. It is decoded only here, so that a handler which does not need it
    /// lets users mend an object that no longer fits the type.
    pub fn old(&self) -> Result<Option<K>> {
        self.request.old_object.as_ref().map(|old| decode(old.get())).transpose()
    }

    /// Who has sent the request.
    pub fn user(&self) -> &User {
        &self.request.user
    }

    /// Whether nothing will be stored, as with `kubectl apply --dry-run=server`.
    pub fn is_dry_run(&self) -> bool {
        self.request.dry_run
    }

    /// Refuses the request because of one field, such as `spec.replicas`. The handler goes on, so that the user learns
    /// of all faults at once.
    pub fn reject(&self, field: impl fmt::Display, message: impl fmt::Display) {
        self.answer.borrow_mut().rejections.push(Rejection::new(field.to_string(), message.to_string()));
    }

    /// Shows the user a warning, whether or not the request is admitted.
    pub fn warn(&self, message: impl fmt::Display) {
        self.answer.borrow_mut().warnings.push(message.to_string());
    }

    fn take() -> Result<(Self, K)> {
        let input = host::context::take_object().ok_or_else(|| Error::permanent("the host gave no request"))?;
        let request: AdmissionRequest<Box<RawValue>> = serde_json::from_str(&input)?;
        let object = decode(request.object.get())?;
        Ok((Self { request, answer: RefCell::default(), object: PhantomData }, object))
    }

    /// The handler's own error refuses the request. A failed call to the host says nothing of the object, so that is
    /// a failure of the webhook, on which its failure policy decides.
    fn answer(self, result: Result<()>) -> Result<String> {
        match result {
            Err(error) if error.is_of_call() && !error.is(CallError::NOT_FOUND) => return Err(error),
            Err(error) => self.reject("", error),
            Ok(()) => {}
        }
        Ok(serde_json::to_string(&self.answer.into_inner())?)
    }
}

#[doc(hidden)]
pub fn validate<K: DeserializeOwned>(handler: impl FnOnce(K, &Admission<K>) -> Result<()>) -> Result<String> {
    let (admission, object) = Admission::take()?;
    let result = handler(object, &admission);
    admission.answer(result)
}

#[doc(hidden)]
pub fn mutate<K: Serialize + DeserializeOwned>(
    handler: impl FnOnce(&mut K, &Admission<K>) -> Result<()>,
) -> Result<String> {
    let (mut admission, mut object) = Admission::take()?;
    let before = serde_json::to_value(&object)?;
    let result = handler(&mut object, &admission);
    let after = serde_json::to_value(&object)?;
    if result.is_ok() && after != before {
        let sent = serde_json::from_str(admission.request.object.get())?;
        admission.answer.get_mut().patch = mutation::patch(&sent, &before, &after);
    }
    admission.answer(result)
}

#[doc(hidden)]
#[diagnostic::on_unimplemented(message = "after its object, a webhook takes `&Admission<{K}>` and `&Context`")]
pub trait Argument<K> {
    fn pick<'a>(admission: &'a Admission<K>, cx: &'a Context) -> &'a Self;
}

impl<K> Argument<K> for Admission<K> {
    fn pick<'a>(admission: &'a Self, _: &'a Context) -> &'a Self {
        admission
    }
}

impl<K> Argument<K> for Context {
    fn pick<'a>(_: &'a Admission<K>, cx: &'a Self) -> &'a Self {
        cx
    }
}

#[doc(hidden)]
#[diagnostic::on_unimplemented(message = "a validate or mutate handler returns `Result<()>` or nothing, not `{Self}`")]
pub trait Verdict {
    fn end(self) -> Result<()>;
}

impl Verdict for () {
    fn end(self) -> Result<()> {
        Ok(())
    }
}

impl Verdict for Result<()> {
    fn end(self) -> Result<()> {
        self
    }
}
