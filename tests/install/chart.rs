//! The chart, with the real helm, on a control plane of its own.
#![allow(clippy::unwrap_used)]

use std::{collections::BTreeMap, fs, process::Command};

use wopf_test_kit::*;

const CRD: &str = "CustomResourceDefinition/wasmoperators.wopf.dev";

fn helm(arguments: &[&str]) -> Command {
    let mut command = conda_tool("kubernetes-helm=4.2", "helm");
    let home = plane().kubeconfig().with_file_name("helm");
    for name in ["HELM_CACHE_HOME", "HELM_CONFIG_HOME", "HELM_DATA_HOME"] {
        command.env(name, &home);
    }
    command.env("KUBECONFIG", plane().kubeconfig()).current_dir(repository());
    command.arg("--namespace=wopf-system").args(arguments);
    command
}

/// By kind and name.
fn objects(yaml: &str) -> BTreeMap<String, Value> {
    let documents: Vec<Value> = serde_saphyr::from_multiple(yaml).unwrap();
    let name_of = |object: &Value| format!("{}/{}", text(&object["kind"]), text(&object["metadata"]["name"]));
    documents.into_iter().filter(Value::is_object).map(|object| (name_of(&object), object)).collect()
}

fn every_switch() -> Value {
    let authority = rcgen::generate_simple_self_signed(["registry.example".to_owned()]).unwrap();
    let key = rcgen::KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256).unwrap();
    json!({
        "image": {"repository": "example.com:5000/wopf", "pullPolicy": "Always", "digest": format!("sha256:{}", "0".repeat(64))},
        "trustKeys": [{"prefix": "example.com/team", "key": key.public_key_pem()}],
        "registries": {"ca": authority.cert.pem(), "insecure": ["plain.example:5000"]},
        "cache": {"existingClaim": "modules"},
        "monitoring": {"serviceMonitor": true, "rules": true, "dashboard": true, "labels": {"release": "yes"}},
        "networkPolicy": {"enabled": true, "metricsFrom": [{"podSelector": {}}], "egress": [{"ports": [{"port": 443}]}]},
        "podDisruptionBudget": {"enabled": false},
        "extraArgs": ["--log-level=debug"],
        "extraEnv": [{"name": "NO_PROXY", "value": "127.0.0.1"}],
        "podAnnotations": {"note": "a: b # c"},
        "podSecurityContext": {"fsGroup": 65532},
        "tolerations": [{"operator": "Exists"}],
    })
}

#[test]
fn its_defaults_are_the_objects_of_deploy() {
    printed(&mut helm(&["lint", "--strict", "deploy/chart"]));
    let mut rendered = objects(&printed(&mut helm(&["template", "wopf", "deploy/chart"])));
    let mut deployed = objects(&printed(kubectl().args(["kustomize", "deploy"])));
    // Helm makes the namespace itself, and has to be told to keep the CRD.
    deployed.remove("Namespace/wopf-system").unwrap();
    rendered.get_mut(CRD).unwrap()["metadata"].as_object_mut().unwrap().remove("annotations").unwrap();
    assert_eq!(rendered.keys().collect::<Vec<_>>(), deployed.keys().collect::<Vec<_>>());
    deployed.iter().for_each(|(name, object)| assert_eq!(&rendered[name], object));
}

#[test]
fn it_renders_the_same_every_time_and_refuses_mistyped_values() {
    let directory = scratch();
    let values = directory.path().join("values.json");
    fs::write(&values, every_switch().to_string()).unwrap();
    let render = |more: &[&str]| printed(helm(&["template", "wopf", "deploy/chart", "-f"]).arg(&values).args(more));
    assert_eq!(render(&[]), render(&["--is-upgrade"]));
    let (rendered, monitoring) = (objects(&render(&[])), repository().join("deploy/monitoring"));
    let read = |name: &str| fs::read_to_string(monitoring.join(name)).unwrap();
    assert_eq!(rendered["PrometheusRule/wopf"]["spec"], serde_saphyr::from_str::<Value>(&read("alerts.yaml")).unwrap());
    assert_eq!(rendered["ConfigMap/wopf-dashboard"]["data"]["wopf.json"], read("dashboard.json"));

    for (setting, named) in [
        ("trustkeys=1", "trustkeys"),
        ("replicas=two", "replicas"),
        ("trustKeys[0].prefix=a.b", "key"),
        ("trustKeys[0].prefix=a.b,trustKeys[0].key=-----BEGIN PUBLIC KEY----- MIIBIjAN", "/trustKeys/0/key"),
        ("image.repository=a.b/wopf:1", "/image/repository"),
        ("image.tag=sha256:00", "/image/tag"),
        ("cache=null", "missing property 'cache'"),
    ] {
        let output = helm(&["template", "wopf", "deploy/chart", "--set", setting]).output().unwrap();
        assert!(!output.status.success());
        assert_contains(&String::from_utf8(output.stderr).unwrap(), named);
    }
}

/// The Deployment's arguments, for a host on this machine that has the files of the pod's ConfigMap.
fn arguments_of_pod(installation: &Installation) -> Vec<String> {
    fs::create_dir(installation.file("trust")).unwrap();
    for (name, content) in installation.system.get(CONFIG_MAP, "wopf-trust")["data"].as_object().unwrap() {
        fs::write(installation.file("trust").join(name), text(content)).unwrap();
    }
    let pod = installation.system.get(DEPLOYMENT, "wopf")["spec"]["template"]["spec"].take();
    let all = pod["containers"][0]["args"].as_array().unwrap().iter().map(text);
    let added = all.skip_while(|argument| !argument.starts_with("--trust-key"));
    added.map(|argument| argument.replace("/trust", &installation.file("trust").to_string_lossy())).collect()
}

#[test]
fn it_installs_upgrades_and_uninstalls_and_the_operators_stay() {
    printed(kubectl().args(["apply", "-f", "deploy/namespace.yaml"]));
    for kind in ["ServiceMonitor", "PrometheusRule"] {
        install_crd(&format!("monitoring.coreos.com/v1/{kind}"), json!({}));
    }
    // The chart as it would have been with the released CRD.
    let directory = scratch();
    let older = directory.path().join("chart");
    printed(Command::new("cp").arg("-r").arg(repository().join("deploy/chart")).arg(&older));
    fs::copy(repository().join("tests/install/released/crd.yaml"), older.join("files/crd.yaml")).unwrap();
    printed(helm(&["install", "wopf"]).arg(&older));
    let mut installation = Installation::applied_in(Scene { namespace: "wopf-system".to_owned() });
    installation.add("ttl", "ttl", json!({}), &["--module", "oci://elsewhere.invalid/ttl:v1"]);
    let crd = || printed(kubectl().args(["get", CRD, "-o", "json"]));
    assert!(!crd().contains("lastGood"));

    fs::write(installation.file("values.json"), every_switch().to_string()).unwrap();
    printed(helm(&["upgrade", "wopf", "deploy/chart", "-f"]).arg(installation.file("values.json")));
    assert_contains(&crd(), "lastGood");
    let system = installation.system.clone();
    let present = || system.kubectl(&["get", "deployment,service,networkpolicy,pdb,servicemonitor,role", "-o", "name"]);
    assert!(present().contains("networkpolicy") && present().contains("servicemonitor"));
    assert!(!present().contains("poddisruptionbudget"));
    // The namespace enforces the restricted level.
    system.create("v1/Pod", "as-deployed", system.get(DEPLOYMENT, "wopf")["spec"]["template"].clone());

    installation.arguments = arguments_of_pod(&installation);
    let host = installation.serve();
    assert_contains(&installation.await_reason("ttl", "SignatureRefused"), "no --trust-key for elsewhere.invalid");
    host.terminate();

    printed(&mut helm(&["uninstall", "wopf"]));
    assert_eq!(present(), "");
    assert_eq!(system.names(OPERATOR), ["ttl"]);
    printed(&mut helm(&["install", "wopf", "deploy/chart"]));
}
