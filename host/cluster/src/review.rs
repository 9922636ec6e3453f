//! The AdmissionReviews and ConversionReviews that the API server sends to a webhook, and their replies.
//!
//! The objects in them stay text, as everywhere in the host.

use std::borrow::Cow;

use kube::core::{
    ObjectMeta, Resource, Status, TypeMeta,
    admission::{self, AdmissionResponse, AdmissionReview},
    conversion::ConversionResponse,
    response::{StatusCause, StatusDetails},
};
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::{json, value::RawValue};
use wopf_contract::{AdmissionAnswer, AdmissionRequest, CallError, Kind, ObjectRef, Operation, Rejection};
use wopf_object::Object;

const CONVERSION_API_VERSION: &str = "apiextensions.k8s.io/v1";
const CONVERSION_KIND: &str = "ConversionReview";

/// An AdmissionReview that awaits its answer.
pub struct Admission {
    pub request: AdmissionRequest<Object>,
    /// Its name and UID are empty if the server has yet to make them.
    pub subject: ObjectRef,
    response: AdmissionResponse,
}

impl Admission {
    /// The error says what is wrong with the review.
    pub fn parse(body: &[u8]) -> Result<Self, String> {
        let review: AdmissionReview<Text> = serde_json::from_slice(body).map_err(|error| error.to_string())?;
        check_type(&review.types, admission::META_API_VERSION_V1, admission::META_KIND)?;
        let sent: admission::AdmissionRequest<Text> = review.try_into().map_err(|_| "it has no request")?;
        let response = AdmissionResponse::from(&sent);
        let (operation, object, old_object) = match sent.operation {
            admission::Operation::Create => (Operation::Create, sent.object, None),
            admission::Operation::Update => (Operation::Update, sent.object, sent.old_object),
            admission::Operation::Delete => (Operation::Delete, sent.old_object, None),
            admission::Operation::Connect => return Err("wopf does not review CONNECT".to_owned()),
        };
        let kind = Kind::new(sent.kind.api_version(), &sent.kind.kind);
        let decode = |text: Text| Object::decode(&kind, text.json.get(), true).map_err(|error| error.to_string());
        let mut request = AdmissionRequest::new(operation, decode(object.ok_or("it has no object")?)?);
        request.old_object = old_object.map(decode).transpose()?;
        request.dry_run = sent.dry_run;
        request.user.username = sent.user_info.username.unwrap_or_default();
        request.user.uid = sent.user_info.uid.unwrap_or_default();
        request.user.groups = sent.user_info.groups.unwrap_or_default();
        request.user.extra = sent.user_info.extra.unwrap_or_default();
        Ok(Self { subject: request.object.reference(&kind), request, response })
    }

    /// The AdmissionReview to send back. Fails if the answer's patch is no JSON Patch.
    pub fn reply(&self, answer: AdmissionAnswer) -> Result<Vec<u8>, String> {
        let mut response = self.response.clone();
        response.warnings = Some(answer.warnings).filter(|warnings| !warnings.is_empty());
        if !answer.rejections.is_empty() {
            response.allowed = false;
            response.result = self.refusal(answer.rejections);
        } else if !answer.patch.is_empty() {
            let patch = serde_json::from_value(answer.patch.into());
            let patch = patch.map_err(|error| format!("its patch is no JSON Patch: {error}"))?;
            response = response.with_patch(patch).map_err(|error| error.to_string())?;
        }
        serde_json::to_vec(&response.into_review()).map_err(|error| error.to_string())
    }

    /// With a field among the reasons, clients show it as they do the server's own validation.
    fn refusal(&self, rejections: Vec<Rejection>) -> Status {
        let message = rejections.iter().map(Rejection::to_string).collect::<Vec<_>>().join("; ");
        if rejections.iter().all(|rejection| rejection.field.is_empty()) {
            return Status::failure(&message, CallError::FORBIDDEN).with_code(403);
        }
        let cause =
            |Rejection { field, message, .. }| StatusCause { reason: "FieldValueInvalid".into(), field, message };
        Status::failure(&message, CallError::INVALID).with_code(422).with_details(StatusDetails {
            name: self.subject.name.clone(),
            group: self.subject.to_kind().group().to_owned(),
            kind: self.subject.kind.clone(),
            uid: String::new(),
            causes: rejections.into_iter().map(cause).collect(),
            retry_after_seconds: 0,
        })
    }
}

/// A ConversionReview that awaits its answer. kube's request would parse a whole list of objects into trees.
#[derive(Deserialize)]
pub struct Conversion<'a> {
    uid: String,
    #[serde(rename = "desiredAPIVersion")]
    pub desired_api_version: String,
    #[serde(borrow)]
    pub objects: Vec<&'a RawValue>,
}

impl<'a> Conversion<'a> {
    /// The error says what is wrong with the review.
    pub fn parse(body: &'a [u8]) -> Result<Self, String> {
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Review<'a> {
            api_version: String,
            kind: String,
            #[serde(borrow)]
            request: Conversion<'a>,
        }
        let Review { api_version, kind, request } = serde_json::from_slice(body).map_err(|error| error.to_string())?;
        check_type(&TypeMeta { api_version, kind }, CONVERSION_API_VERSION, CONVERSION_KIND)?;
        Ok(request)
    }

    /// The ConversionReview to send back, with each object's JSON in the order of the request.
    pub fn reply(&self, converted: &[Box<RawValue>]) -> Vec<u8> {
        let types = format!(r#""apiVersion":"{}","kind":"{}""#, CONVERSION_API_VERSION, CONVERSION_KIND);
        let (uid, result) = (json!(self.uid), json!(Status::success()));
        let mut reply =
            format!(r#"{{{types},"response":{{"uid":{uid},"result":{result},"convertedObjects":"#).into_bytes();
        reply.reserve_exact(converted.iter().map(|object| object.get().len() + 1).sum::<usize>() + 4);
        // Writing text to a vector cannot fail.
        _ = serde_json::to_writer(&mut reply, converted);
        reply.extend(b"}}");
        reply
    }

    /// The same for a conversion that has failed.
    pub fn refuse(&self, message: &str) -> Vec<u8> {
        let mut response = ConversionResponse::invalid(Status::failure(message, "ConversionFailed"));
        response.uid.clone_from(&self.uid);
        json!(response.into_review()).to_string().into_bytes()
    }
}

/// The body of an HTTP error. The API server passes the message of such a Status on to its own client.
pub fn failure(code: u16, message: &str) -> Vec<u8> {
    let mut status = json!(Status::failure(message, "").with_code(code));
    status["apiVersion"] = "v1".into();
    status["kind"] = "Status".into();
    status.to_string().into_bytes()
}

fn check_type(found: &TypeMeta, api_version: &str, kind: &str) -> Result<(), String> {
    if found.api_version == api_version && found.kind == kind {
        return Ok(());
    }
    Err(format!("it is not of the kind {kind} in {api_version}"))
}

/// An object in a review. kube's types hold only what is a `Resource`, and never ask it anything.
#[derive(Serialize)]
#[serde(transparent)]
struct Text {
    json: Box<RawValue>,
    #[serde(skip)]
    metadata: ObjectMeta,
}

impl<'de> Deserialize<'de> for Text {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Ok(Self { json: Deserialize::deserialize(deserializer)?, metadata: ObjectMeta::default() })
    }
}

impl Resource for Text {
    type DynamicType = ();
    type Scope = ();

    fn kind((): &()) -> Cow<'_, str> {
        Cow::default()
    }

    fn group((): &()) -> Cow<'_, str> {
        Cow::default()
    }

    fn version((): &()) -> Cow<'_, str> {
        Cow::default()
    }

    fn plural((): &()) -> Cow<'_, str> {
        Cow::default()
    }

    fn meta(&self) -> &ObjectMeta {
        &self.metadata
    }

    fn meta_mut(&mut self) -> &mut ObjectMeta {
        &mut self.metadata
    }
}
