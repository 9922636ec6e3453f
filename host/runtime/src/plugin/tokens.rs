//! Tokens of a plugin's ServiceAccount, for services outside the cluster.

use std::{collections::BTreeMap, time::Duration};

use serde::Deserialize;
use serde_json::json;
use tokio::{sync::Mutex, time::Instant};
use wopf_cluster::Cluster;
use wopf_contract::{CallError, Kind, Request, Verb};

const LIFETIME: Duration = Duration::from_secs(20 * 60);
/// So a token that a plugin gets is valid for at least ten minutes more.
const REUSE: Duration = Duration::from_secs(10 * 60);
/// The least that the API server allows.
const SHORTEST_LIFETIME: Duration = Duration::from_secs(10 * 60);

/// Which tokens the deployer lets a plugin have.
#[derive(Clone)]
pub struct TokenGrant {
    /// With the host's own identity. If the plugin's account could mint tokens, it could choose their audience.
    pub minter: Cluster,
    pub namespace: String,
    pub account: String,
    pub audiences: Vec<String>,
}

pub struct Tokens {
    grant: TokenGrant,
    /// By audience, each with the time of its request. It is locked during a request, so calls share one token.
    minted: Mutex<BTreeMap<String, (String, Instant)>>,
}

#[derive(Deserialize)]
struct TokenRequest {
    spec: Spec,
    status: Status,
}

#[derive(Deserialize)]
struct Spec {
    audiences: Vec<String>,
}

#[derive(Deserialize)]
struct Status {
    token: String,
}

impl Tokens {
    pub fn new(grant: TokenGrant) -> Self {
        Self { grant, minted: Mutex::default() }
    }

    pub async fn get(&self, audience: &str) -> Result<String, CallError> {
        let refused = |why: &str| {
            let audience = wopf_contract::shorten(audience, 256);
            Err(CallError::new(CallError::NOT_ALLOWED, format!("the audience {audience:?} {why}")))
        };
        if audience.is_empty() || !self.grant.audiences.iter().any(|allowed| allowed == audience) {
            return refused("is not allowed; the deployer allows it with --token-audience or spec.tokenAudiences");
        }
        let mut minted = self.minted.lock().await;
        if let Some((token, _)) = minted.get(audience).filter(|(_, asked)| asked.elapsed() < REUSE) {
            return Ok(token.clone());
        }
        // Only a request without audiences shows those of the API server. Its token is dropped.
        if self.mint(&[], SHORTEST_LIFETIME).await?.spec.audiences.iter().any(|own| own == audience) {
            return refused("is the API server's own, and its token would let the plugin go beyond its manifest");
        }
        let asked = Instant::now();
        let token = self.mint(&[audience], LIFETIME).await?.status.token;
        minted.insert(audience.to_owned(), (token.clone(), asked));
        Ok(token)
    }

    async fn mint(&self, audiences: &[&str], lifetime: Duration) -> Result<TokenRequest, CallError> {
        let TokenGrant { minter, namespace, account, .. } = &self.grant;
        let mut request = Request::new(Verb::Create, Kind::new("v1", "ServiceAccount"), Some(namespace), Some(account));
        request.subresource = Some("token".to_owned());
        let body = json!({"spec": {"audiences": audiences, "expirationSeconds": lifetime.as_secs()}});
        let reply = minter.request(&request, Some(body.to_string())).await.map_err(|mut error| {
            let cure =
                if error.is(CallError::FORBIDDEN) { "; `wopf manifests --token-audience` prints the Role" } else { "" };
            error.message = format!("cannot get a token of {namespace}/{account}: {}{cure}", error.message);
            error
        })?;
        serde_json::from_str(&reply).map_err(|_| CallError::new(CallError::UNREACHABLE, "the reply holds no token"))
    }
}
