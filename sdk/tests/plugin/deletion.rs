//! Delete handlers under a `TestHost`, and the Secrets that it is given.

use wopf::{k8s_openapi::api::core::v1::Secret, prelude::*, testing::TestHost};

#[wopf::delete]
fn revoke(secret: Secret) -> Result<()> {
    let data = secret.data.unwrap_or_default();
    data.get("token").filter(|token| token.0 == b"valid").map(drop).context("the token cannot be revoked")
}

wopf::plugin! { handlers: [revoke] }

#[test]
fn the_finalizer_holds_an_object_until_the_delete_handler_has_succeeded() {
    let host = TestHost::new(WopfPlugin);
    host.given(json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "a"}})).delete("Secret/a");
    assert!(host.run::<revoke>("Secret/a").result.is_err());
    assert!(host.get("Secret/a")["metadata"]["deletionTimestamp"].is_string());

    host.patch("Secret/a", json!({"stringData": {"token": "valid"}}));
    host.run::<revoke>("Secret/a").result.unwrap();
    assert!(host.get("Secret/a").is_null());
}
