//! Keeps a ConfigMap with a greeting for each Greeting.

use wopf::{k8s_openapi::api::core::v1::ConfigMap, prelude::*};

#[wopf::resource(
    group = "greeter.example.com",
    version = "v1",
    kind = "Greeting",
    namespaced,
    status = "Status",
    printcolumn(name = "Text", type_ = "string", json_path = ".status.text")
)]
struct Spec {
    /// Whom to greet.
    whom: String,
}

#[wopf::data]
#[derive(Default)]
#[serde(default)]
struct Status {
    text: String,
    conditions: wopf::Conditions,
}

/// Runs when a Greeting or its ConfigMap changes. An error is retried with backoff.
#[wopf::reconcile(owns(ConfigMap))]
fn greet(greeting: Greeting, cx: &Context) -> Result<()> {
    let text = format!("Hello, {}!", greeting.spec.whom);
    cx.apply_owned(&json!({
        "apiVersion": "v1",
        "kind": "ConfigMap",
        "metadata": {"name": greeting.name_any()},
        "data": {"text": text},
    }))?;
    cx.update_status(&json!({"text": text}), [Condition::new("Ready", true, "Greeted", "the ConfigMap is written")])
}

wopf::plugin! { handlers: [greet], crds: [Greeting] }

#[cfg(test)]
mod tests {
    use wopf::testing::Test;

    use super::*;

    #[test]
    fn it_writes_the_greeting() {
        let test = Test::of(Greeting::new("hello", Spec { whom: "world".into() }));
        greet(test.object(), &test.cx()).unwrap();
        assert_eq!(test.applied()[0]["data"]["text"], "Hello, world!");
        assert_eq!(test.status()["conditions"][0]["status"], "True");
    }
}
