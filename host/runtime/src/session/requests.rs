//! A guest's own requests to the API server.

use serde_json::Value;
use wopf_contract::{Request, Verb};
use wopf_decisions::writes;
use wopf_sandbox::HostResult;

use super::{Session, deletes::deletes, parse};

impl Session {
    pub(super) async fn send_request(&mut self, mut request: Request, body: Option<String>) -> HostResult<String> {
        self.plugin.plan.permissions.check(&request)?;
        if !request.verb.reads() {
            self.may_write()?;
            request.managed_fields = false;
            request.field_manager.get_or_insert_with(|| self.field_manager());
        }
        let own = self.cause.object.as_ref().filter(|own| {
            request.kind.covers(&self.kind.kind)
                && request.name.as_ref() == Some(&own.name)
                && (own.namespace.is_none() || own.namespace == request.namespace)
        });
        match (own, request.verb, body) {
            (Some(_), Verb::Patch | Verb::Update, Some(body)) => self.write_own(&request, parse("body", &body)?).await,
            (Some(own), Verb::Create, Some(body)) if request.subresource.is_some() => {
                let mut body = parse("body", &body)?;
                writes::guard_create(&request, &mut body, &own.uid)?;
                self.forward(&request, Some(body.to_string()), true).await
            }
            (Some(own), Verb::Delete, _) => {
                request.if_uid = Some(own.uid.clone());
                self.forward(&request, None, true).await
            }
            (_, _, body) => self.forward(&request, body, false).await,
        }
    }

    /// `own` says that the request is about the handler's object.
    async fn forward(&mut self, request: &Request, body: Option<String>, own: bool) -> HostResult<String> {
        if deletes(request) {
            Box::pin(self.delete_for_guest(request, body, own)).await
        } else if replies_with_object(request) {
            Ok(String::from(&*self.object(request, body).await?.text))
        } else {
            self.text(request, body).await
        }
    }

    async fn write_own(&mut self, request: &Request, body: Value) -> HostResult<String> {
        let mut attempt = 0;
        loop {
            attempt += 1;
            let base = self.current(false).await?;
            let mut guarded = body.clone();
            let named = writes::guard(request, &mut guarded, &base.parse().meta)?;
            let guarded = Some(guarded.to_string());
            let sent = if replies_with_object(request) && request.kind == self.kind.kind && !request.dry_run {
                match self.object(request, guarded).await {
                    Ok(written) => self
                        .wrote(named.unwrap_or(base.version()), written)
                        .await
                        .map(|body| String::from(&**body.text())),
                    Err(error) => Err(error),
                }
            } else {
                self.forward(request, guarded, true).await
            };
            match sent {
                Err(error) if named.is_none() => self.recover(error, base.version(), attempt).await?,
                sent => return sent,
            }
        }
    }
}

fn replies_with_object(request: &Request) -> bool {
    !matches!(request.verb, Verb::Delete | Verb::List)
        && request.subresource.as_deref().is_none_or(|name| name == "status")
}
