use wopf_contract::CallError;

/// Whoever pays for the memory of a reply.
#[async_trait::async_trait]
pub trait ReplyMeter: Send + Sync {
    /// Returns when this many more bytes of the reply may be held. An error ends the request.
    async fn admit(&self, bytes: usize) -> Result<(), CallError>;
}
