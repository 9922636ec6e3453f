//! The pages' examples, with the imports and the helpers that they take for granted.

use wopf::k8s_openapi::api::{
    apps::v1::Deployment,
    batch::v1::Job,
    core::v1::{ConfigMap, Node, PersistentVolumeClaim, Pod, Secret, Service},
    networking::v1::Ingress,
};

macro_rules! examples_of {
    ($page:literal) => {
        include!(concat!(env!("OUT_DIR"), "/", $page, ".rs"));
    };
}

/// A module for each page, which sees all that this one has.
macro_rules! pages {
    ($($module:ident { $($content:tt)* })*) => {$(
        mod $module {
            use super::*;

            $($content)*
        }
    )*};
}

// This page imports wopf's prelude, and declares the `Site` that the others use.
examples_of!("crds");

fn deployment(_: &Site) -> Deployment {
    Deployment::default()
}

#[test]
fn the_site_has_the_schema_that_its_page_describes() {
    let crd = json!(<Site as wopf::kube::CustomResourceExt>::crd());
    let fields = &crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"];
    assert_eq!(fields["spec"]["required"], json!(["image", "settings"]));
    assert_eq!(fields["spec"]["properties"]["replicas"]["default"], 1);
    assert!(fields["status"]["required"].is_null());
}

pages! {
    api { examples_of!("api"); }
    capabilities { examples_of!("capabilities"); }
    children { examples_of!("children"); }
    from_controller_runtime { examples_of!("from-controller-runtime"); }
    handlers { examples_of!("handlers"); }
    identity { examples_of!("identity"); }
    options { examples_of!("options"); }
    pods { examples_of!("pods"); }
    reading { examples_of!("reading"); }
    reconciling { examples_of!("reconciling"); }
    tcp { examples_of!("tcp"); }
    tls { examples_of!("tls"); }
    testing { examples_of!("testing"); }
    versions { examples_of!("versions"); }
    webhooks { examples_of!("webhooks"); }
}

/// The tutorial is a whole program, and takes nothing for granted.
#[allow(clippy::items_after_test_module, reason = "the page shows two files")]
mod tutorial {
    examples_of!("tutorial");
}

mod readme {
    use super::*;

    examples_of!("README");

    #[wopf::resource(group = "examples.wopf.dev", version = "v1", kind = "WebApp", namespaced)]
    struct WebAppSpec {
        replicas: i32,
        settings: String,
    }

    fn config_map(_: &WebApp, settings: ConfigMap) -> ConfigMap {
        settings
    }

    fn service(_: &WebApp) -> Service {
        Service::default()
    }

    fn deployment(_: &WebApp) -> Deployment {
        Deployment::default()
    }
}
