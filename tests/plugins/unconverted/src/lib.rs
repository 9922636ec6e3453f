//! A plugin that `wopf build` must refuse: its two versions differ, and nothing converts them.

mod v1 {
    #[wopf::resource(group = "probe.wopf.dev", version = "v1", kind = "Crate", namespaced)]
    pub struct Spec {
        size: u32,
    }
}

mod v2 {
    #[wopf::resource(group = "probe.wopf.dev", version = "v2", kind = "Crate", namespaced, storage = false)]
    pub struct Spec {
        size: String,
    }
}

#[wopf::reconcile]
fn reconcile(_: v1::Crate) {}

wopf::plugin! { handlers: [reconcile], crds: [v1::Crate, v2::Crate] }
