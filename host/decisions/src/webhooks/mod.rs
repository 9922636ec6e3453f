//! The Kubernetes objects that make the API server call a plugin's webhooks, and that let the host keep them trusted.

mod cel;
mod configuration;
mod destination;
mod exemption;
mod policy;
mod selection;

pub use self::{
    configuration::{PLUGIN_LABEL, Registration, configuration_kind, conversion, crd_kind, printable_crds},
    destination::{Destination, Route},
    policy::{confinement, confinement_kinds},
};
