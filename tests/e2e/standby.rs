//! The host's libraries in this process: a plugin can be called on a replica that handles no objects.

use wopf_cluster::{Cluster, Target};
use wopf_contract::Kind;
use wopf_loader::Loader;
use wopf_object::Object;
use wopf_runtime::{Deployment, Query, Runtime, Settings, query};

use crate::*;

#[tokio::test]
async fn a_plugin_without_a_reconciler_answers_calls_and_watches_nothing() {
    let (scene, settings) = (Scene::default(), Settings::default());
    let loader = Loader::with_program(wopf().get_program().into(), cache(), &settings).unwrap();
    let described = loader.describe_file(&plugin("probe"), &settings).await.unwrap();
    let loaded = loader.configure(described, "probe", &json!({"enable": ["by_key"]}), &settings).await.unwrap();
    let cluster = Cluster::connect(&Target { kubeconfig: Some(plane().kubeconfig()), context: None }).await.unwrap();
    let runtime = Runtime::new(&settings);
    let deployment = Deployment { cluster, settings, namespaces: vec![scene.namespace], allowed_hosts: Vec::new() };
    let plugin = runtime.deploy(loaded, deployment);

    let map = Object::decode(&Kind::new("v1", "ConfigMap"), &child("a", "value").to_string(), true).unwrap();
    let answer = query(&plugin, Query { handler: "by_key", function: "by_key", input: &map }).await.unwrap();
    assert_contains(&answer, r#""key","value""#);
    assert!(runtime.report().await.is_empty());
}
