//! Code that was not written for wopf: kinds from kube's derive and from kopium, and the usual ways to log.

use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(CustomResource, Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[kube(group = "probe.wopf.dev", version = "v1", kind = "Thing", namespaced)]
pub struct ThingSpec {
    size: u32,
}

/// In the shape of kopium's output, which has no schema.
pub mod kopium {
    mod prelude {
        pub use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
        pub use kube::CustomResource;
        pub use serde::{Deserialize, Serialize};
    }
    use self::prelude::*;

    #[derive(CustomResource, Serialize, Deserialize, Clone, Debug)]
    #[kube(group = "probe.wopf.dev", version = "v1", kind = "Thing", plural = "things")]
    #[kube(namespaced)]
    #[kube(status = "ThingStatus")]
    #[kube(schema = "disabled")]
    pub struct ThingSpec {
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub size: Option<i64>,
    }

    #[derive(Serialize, Deserialize, Clone, Debug)]
    pub struct ThingStatus {
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub conditions: Option<Vec<Condition>>,
    }
}

#[wopf::reconcile]
pub fn derived(thing: Thing) {
    log::info!("log says {}", thing.spec.size);
    tracing::info!(size = thing.spec.size, "tracing says so");
    println!("println says {}", thing.spec.size);
}

#[wopf::reconcile]
pub fn generated(thing: kopium::Thing) {
    log::info!("kopium says {:?}", thing.spec.size);
}
