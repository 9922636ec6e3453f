//! Serves the plugins' admission and conversion webhooks, and makes the API server trust them.
//!
//! | Part | Does |
//! |---|---|
//! | `served` | Says which version of each plugin answers |
//! | `serving` | Takes connections, and passes each review to its plugin's `Reviewer` |
//! | `certificates` | Has the CA, rotates it, and makes this replica's certificate |
//! | `publisher` | Puts the CA in the webhook configurations and the CRDs |
//! | `keeper` | Runs those two, again and again |
//! | [`Webhooks`] | The handle that the server holds |

mod certificates;
mod crypto;
mod keeper;
mod options;
mod publisher;
mod served;
mod serving;
mod webhooks;

pub use wopf_decisions::webhooks::Destination;

pub use self::{
    options::{CertificateSource, Options, SecretName},
    served::Scope,
    webhooks::Webhooks,
};
