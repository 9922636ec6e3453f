/// The config cannot be used. Nothing has been sent.
#[derive(Debug, thiserror::Error)]
pub enum ConnectError {
    #[error("cannot use the kubeconfig: {0}; name one with --kubeconfig or KUBECONFIG, or try `wopf dev`")]
    Kubeconfig(String),
    #[error("cannot make a client for {0}: {1}")]
    Client(String, String),
}
