//! Makes a storage bucket for each Bucket. It holds no key: it trades a token of its ServiceAccount for one of the cloud's.

use wopf::prelude::*;

#[wopf::resource(group = "examples.wopf.dev", version = "v1", kind = "Bucket", namespaced, status = "Status")]
struct Spec {
    region: String,
}

#[wopf::data]
struct Status {
    conditions: wopf::ConditionList,
}

#[wopf::config]
struct Config {
    /// The audience that the token service expects.
    audience: String,
    /// Where it exchanges tokens, as in RFC 8693.
    token_url: String,
    storage_url: String,
}

#[wopf::reconcile(condition = "Ready")]
fn reconcile(bucket: Bucket, cx: &Context) -> Result<()> {
    let config: Config = cx.config()?;
    let url = format!("{}/buckets/{}", config.storage_url, bucket.uid().unwrap_or_default());
    let request = cx.http("PUT", &url).header("authorization", &format!("Bearer {}", access_token(&config, cx)?));
    request.json(&json!({"region": bucket.spec.region}))?.send()?.ok()?;
    Ok(())
}

/// The cloud's token, which all objects share for half of its life.
fn access_token(config: &Config, cx: &Context) -> Result<String> {
    if let Some(token) = cx.plugin_memo().get("access-token")? {
        return Ok(token);
    }
    // A JWT has only characters that a form can hold as they are.
    let form = format!(
        "grant_type=urn:ietf:params:oauth:grant-type:token-exchange\
         &subject_token_type=urn:ietf:params:oauth:token-type:jwt&subject_token={}",
        cx.token(&config.audience)?
    );
    let request = cx.http("POST", &config.token_url).header("content-type", "application/x-www-form-urlencoded");
    let reply: Value = request.body(form).send()?.ok().context("the token exchange")?.json()?;
    let token = reply["access_token"].as_str().context("the token service gave no access_token")?;
    let life = Duration::from_secs(reply["expires_in"].as_u64().unwrap_or(120));
    cx.plugin_memo().expiring(life / 2).set("access-token", &token)?;
    Ok(token.to_owned())
}

wopf::plugin! { handlers: [reconcile], crds: [Bucket], config: Config }

#[test]
fn one_exchange_serves_many_runs() {
    let config =
        json!({"audience": "cloud", "tokenUrl": "https://sts.test/token", "storageUrl": "https://storage.test"});
    let host = wopf::testing::TestHost::with_config(WopfPlugin, config);
    host.given(Bucket::new("a", Spec { region: "north".into() })).token("cloud", "a.b.c");
    host.http_reply(200, r#"{"access_token": "t", "expires_in": 3600}"#).http_reply(200, "").http_reply(200, "");
    let runs = [(); 2].map(|()| host.run::<reconcile>("Bucket/a"));
    assert!(runs[0].http_requests[0].body.ends_with(b"subject_token=a.b.c"));
    assert_eq!(runs.map(|run| (run.result.is_ok(), run.http_requests.len())), [(true, 2), (true, 1)]);
}
