//! Kubeconfigs and proxies, with kubectl as the judge.

use std::{fs, path::PathBuf, process::Command};

use base64::prelude::*;

use crate::*;

const CRD: &str = "things.probe.wopf.dev";

/// A kubeconfig for the tests' control plane, to be changed, and the variables around it.
pub struct Setup {
    pub kubeconfig: Value,
    variables: Vec<(&'static str, String)>,
    directory: tempfile::TempDir,
}

impl Setup {
    pub fn new() -> Self {
        Scene::default();
        let kubeconfig = serde_json::from_slice(&fs::read(plane().kubeconfig()).unwrap()).unwrap();
        Self { kubeconfig, variables: Vec::new(), directory: scratch() }
    }

    pub fn file(&self, name: &str, content: &str) -> PathBuf {
        fs::write(self.directory.path().join(name), content).unwrap();
        self.directory.path().join(name)
    }

    pub fn cluster(mut self, fields: Value) -> Self {
        let cluster = self.kubeconfig["clusters"][0]["cluster"].as_object_mut().unwrap();
        cluster.extend(fields.as_object().unwrap().clone());
        self
    }

    pub fn user(mut self, user: Value) -> Self {
        self.kubeconfig["users"][0]["user"] = user;
        self
    }

    pub fn variable(mut self, name: &'static str, value: impl ToString) -> Self {
        self.variables.push((name, value.to_string()));
        self
    }

    /// Under a name that is not loopback's. Only a proxy reaches `cluster.invalid`, and `0.0.0.0` is this machine.
    fn named(self, host: &str) -> Self {
        let server = plane().client.server.replace("127.0.0.1", host);
        self.cluster(json!({"server": server, "tls-server-name": "localhost"}))
    }

    pub fn apply_to(&self, command: &mut Command) {
        for name in ["HTTPS_PROXY", "HTTP_PROXY", "ALL_PROXY", "NO_PROXY"] {
            command.env_remove(name).env_remove(name.to_lowercase());
        }
        self.file("config", &self.kubeconfig.to_string());
        command.env("KUBECONFIG", "config").envs(self.variables.clone());
        command.env("HOME", self.directory.path()).current_dir(&self.directory);
    }

    /// A command that reads from the cluster, and ends.
    pub fn wopf(&self) -> Command {
        let mut command = wopf();
        self.apply_to(command.args(["migrate", CRD, "--dry-run"]));
        command
    }

    #[track_caller]
    pub fn works_with_kubectl(&self) {
        let mut command = Command::new(plane().programs.kubectl.as_ref().unwrap());
        self.apply_to(command.args(["get", "crd", CRD]));
        printed(&mut command);
    }

    #[track_caller]
    pub fn works(&self) {
        self.works_with_kubectl();
        printed(&mut self.wopf());
    }
}

#[test]
fn a_proxy_is_used_exactly_where_kubectl_uses_it() {
    let tunnel = Tunnel::start();
    let (bare, socks) = (&tunnel.address, format!("socks5://{}", tunnel.address));
    let url = format!("http://{bare}");
    let remote = || Setup::new().named("cluster.invalid");
    let exempt = || Setup::new().named("0.0.0.0").variable("NO_PROXY", "0.0.0.0");
    for (what, setup, is_proxied) in [
        ("loopback", Setup::new().variable("HTTPS_PROXY", &url), false),
        ("a URL", remote().variable("HTTPS_PROXY", &url), true),
        ("no scheme", remote().variable("https_proxy", bare), true),
        ("socks5", remote().cluster(json!({"proxy-url": socks})), true),
        ("NO_PROXY", exempt().variable("HTTPS_PROXY", &url), false),
        ("proxy-url beside NO_PROXY", exempt().cluster(json!({"proxy-url": url})), true),
    ] {
        setup.works_with_kubectl();
        assert_eq!(tunnel.was_used(), is_proxied, "kubectl with {what}");
        printed(&mut setup.wopf());
        assert_eq!(tunnel.was_used(), is_proxied, "{what}");
    }
}

#[test]
fn a_list_of_files_may_have_a_missing_one_and_an_empty_context() {
    Setup::new().variable("KUBECONFIG", "missing:config:").works();
    let setup = Setup::new().variable("KUBECONFIG", "first:config");
    setup.file("first", "apiVersion: v1\nkind: Config\ncurrent-context: \"\"\nclusters: null\npreferences: {}\n");
    setup.works();
}

#[test]
fn line_breaks_in_a_token_file_and_in_base64_are_ignored() {
    let setup = Setup::new().user(json!({"tokenFile": "token"}));
    setup.file("token", &format!("{}\n", plane().client.token));
    setup.works();

    let encoded = BASE64_STANDARD.encode(&plane().client.ca);
    let wrapped: String =
        encoded.as_bytes().chunks(76).flat_map(|line| [str::from_utf8(line).unwrap(), "\n"]).collect();
    Setup::new().cluster(json!({"certificate-authority": null, "certificate-authority-data": wrapped})).works();
}

#[test]
fn an_empty_path_is_an_absent_one() {
    let user = json!({"token": plane().client.token, "client-certificate": "", "client-key": "", "tokenFile": ""});
    let unchecked = json!({"certificate-authority": "", "insecure-skip-tls-verify": true});
    Setup::new().user(user).cluster(unchecked).variable("KUBECONFIG", "./config").works();
}

#[test]
fn a_user_with_a_certificate_runs_no_exec_plugin() {
    let rcgen::CertifiedKey { cert, signing_key } = rcgen::generate_simple_self_signed(["user".to_owned()]).unwrap();
    let exec = json!({
        "apiVersion": "client.authentication.k8s.io/v1", "command": "touch", "args": ["ran"], "interactiveMode": "Never",
    });
    let setup = Setup::new().user(json!({
        "client-certificate-data": BASE64_STANDARD.encode(cert.pem()),
        "client-key-data": BASE64_STANDARD.encode(signing_key.serialize_pem()),
        "exec": exec,
    }));
    // The API server does not know this certificate.
    refused(&mut setup.wopf(), &[]);
    assert!(!setup.directory.path().join("ran").exists());
}

#[test]
fn a_file_that_only_kubectl_can_parse_is_refused_with_a_cure_that_works() {
    let mut setup = Setup::new();
    setup.kubeconfig["contexts"].as_array_mut().unwrap().push(json!({"name": "odd", "context": {"namespace": "a"}}));
    setup.works_with_kubectl();
    refused(&mut setup.wopf(), &["config cannot be parsed", "kubectl config view --minify --flatten"]);

    let mut view = Command::new(plane().programs.kubectl.as_ref().unwrap());
    setup.apply_to(view.args(["config", "view", "--minify", "--flatten"]));
    setup.file("minified", &printed(&mut view));
    setup.variable("KUBECONFIG", "minified").works();
}

#[test]
fn what_the_libraries_cannot_do_is_refused_with_its_cure() {
    let bare = plane().client.server.trim_start_matches("https://");
    refused(&mut Setup::new().cluster(json!({"server": bare})).wopf(), &["must start with https://"]);

    let rcgen::CertifiedKey { cert, signing_key } = rcgen::generate_simple_self_signed(["user".to_owned()]).unwrap();
    // The version is the first field, and counts from zero.
    let mut der = cert.der().to_vec();
    let version = der.windows(5).position(|field| field == [0xa0, 3, 2, 1, 2]).unwrap() + 4;
    der[version] = 0;
    let pem = format!("-----BEGIN CERTIFICATE-----\n{}\n-----END CERTIFICATE-----\n", BASE64_STANDARD.encode(der));
    let user = json!({
        "client-certificate-data": BASE64_STANDARD.encode(pem),
        "client-key-data": BASE64_STANDARD.encode(signing_key.serialize_pem()),
    });
    refused(&mut Setup::new().user(user).wopf(), &["X.509 version 1", "kubectl create token"]);
}
