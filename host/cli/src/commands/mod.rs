mod build;
mod dev;
mod explain;
mod inspect;
mod manifests;
mod new;
mod push;
mod release;
mod run;
mod serve;
mod top;

use std::{
    io::{self, Read, Write},
    path::PathBuf,
};

use anyhow::Result;
use wopf_cluster::{Cluster, Target};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Make a new plugin project, with a sample and tests
    #[command(after_help = "Examples:\n  wopf new hello && cd hello && wopf dev .")]
    New(new::Arguments),
    /// Build a plugin, and print the path of its file
    #[command(after_help = "Examples:\n  wopf build . -o hello.wasm")]
    Build(build::Arguments),
    /// Show a plugin's handlers, permissions and config
    #[command(after_help = "Examples:\n  wopf inspect audit.wasm --config audit.yaml")]
    Inspect {
        #[command(flatten)]
        plugin: inspect::Plugin,
        /// As JSON
        #[arg(long)]
        json: bool,
    },
    /// Print a plugin's CustomResourceDefinitions as YAML
    #[command(after_help = "Examples:\n  wopf crds hello.wasm | kubectl apply -f -")]
    Crds(inspect::Plugin),
    /// Run plugins against the cluster of the current kubeconfig
    #[command(
        after_help = "Examples:\n  wopf run hello.wasm --namespace team-a\n  wopf run audit.wasm --config audit=audit.yaml --allow-host audit=hooks.example.com"
    )]
    Run(run::Arguments),
    /// Build plugins and run them, with their samples, on a throwaway local control plane; reload on save
    #[command(after_help = "Examples:\n  wopf dev .\n  wopf dev . --context staging --namespace scratch")]
    Dev(dev::Arguments),
    /// Run the WasmOperators of one namespace, as the active host or a standby
    #[command(after_help = "Examples:\n  wopf serve --namespace wopf-system --module-dir /modules")]
    Serve(serve::Arguments),
    /// Print the CRDs, ServiceAccount, RBAC and WasmOperator that a plugin needs, as YAML
    #[command(
        after_help = "Examples:\n  wopf manifests hello.wasm --module oci://example.com/team/hello:v1 | kubectl apply -f -"
    )]
    Manifests(manifests::Arguments),
    /// Upload a plugin to an OCI registry, and print its reference by digest
    #[command(after_help = "Examples:\n  wopf push hello.wasm example.com/team/hello:v1")]
    Push(push::Arguments),
    /// Show who holds a running host's memory, what it does, and which objects are in trouble
    #[command(after_help = "Examples:\n  wopf top 127.0.0.1:9673 --once")]
    Top(top::Arguments),
    /// Ask a running host which handlers match an object, how their last runs ended, and when they run next
    #[command(after_help = "Examples:\n  wopf explain configmap/settings -n team-a")]
    Explain(explain::Arguments),
    /// Remove a retired plugin's finalizers and state from every object
    #[command(after_help = "Examples:\n  wopf release hello --dry-run")]
    Release(release::Arguments),
    /// Print a script that completes commands and flags
    #[command(after_help = "Examples:\n  wopf completions bash > ~/.local/share/bash-completion/completions/wopf")]
    Completions { shell: clap_complete::Shell },
    /// The host runs this in a child process, with the component on stdin
    #[command(hide = true)]
    CompileModule { to: PathBuf },
    /// The host runs this in a child process, with what to pull on stdin
    #[command(hide = true)]
    DownloadModule,
    /// The host runs this in a child process, with a schema and a config on stdin
    #[command(hide = true)]
    CheckConfig,
    /// Print deploy/crd.yaml
    #[command(hide = true)]
    OperatorCrd,
}

impl Command {
    pub async fn run(self) -> Result<()> {
        match self {
            Self::New(arguments) => arguments.run(),
            Self::Completions { shell } => {
                let mut script = Vec::new();
                clap_complete::generate(
                    shell,
                    &mut <crate::Arguments as clap::CommandFactory>::command(),
                    "wopf",
                    &mut script,
                );
                print(&String::from_utf8_lossy(&script))
            }
            Self::Build(arguments) => arguments.run(),
            Self::Inspect { plugin, json } => plugin.inspect(json).await,
            Self::Crds(plugin) => plugin.crds().await,
            Self::Run(arguments) => arguments.run().await,
            Self::Dev(arguments) => arguments.run().await,
            Self::Serve(arguments) => arguments.run().await,
            Self::Manifests(arguments) => arguments.run().await,
            Self::Push(arguments) => arguments.run().await,
            Self::DownloadModule => print(&crate::registry::download(serde_json::from_reader(io::stdin())?).await?),
            Self::CheckConfig => {
                print(&serde_json::to_string(&crate::config::check(serde_json::from_reader(io::stdin().lock())?)?)?)
            }
            Self::OperatorCrd => print_documents(&[crate::operator::crd()]),
            Self::Top(arguments) => arguments.run().await,
            Self::Explain(arguments) => arguments.run(),
            Self::Release(arguments) => arguments.run().await,
            Self::CompileModule { to } => {
                let mut component = Vec::new();
                io::stdin().read_to_end(&mut component)?;
                wopf_sandbox::compile(&component, &to).map_err(anyhow::Error::msg)
            }
        }
    }
}

#[derive(clap::Args)]
struct Connection {
    /// The kubeconfig [default: $KUBECONFIG, ~/.kube/config, or the pod's own account]
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// A context of the kubeconfig, in place of its current one
    #[arg(long)]
    context: Option<String>,
}

impl Connection {
    fn is_named(&self) -> bool {
        self.kubeconfig.is_some() || self.context.is_some()
    }

    async fn connect(&self) -> Result<Cluster> {
        Ok(Cluster::connect(&Target { kubeconfig: self.kubeconfig.clone(), context: self.context.clone() }).await?)
    }
}

fn print_documents(documents: &[serde_json::Value]) -> Result<()> {
    documents.iter().try_for_each(|document| print(&format!("---\n{}", serde_saphyr::to_string(document)?)))
}

/// Text from objects and plugins stays on its line, and cannot steer the terminal.
fn print_lines(lines: &[String]) -> Result<()> {
    print(&lines.iter().map(|line| format!("{}\n", wopf_decisions::text::one_line(line))).collect::<String>())
}

/// Unlike `print!`, this lets a reader such as `head` close the pipe.
fn print(text: &str) -> Result<()> {
    match io::stdout().write_all(text.as_bytes()).and_then(|()| io::stdout().flush()) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(error.into()),
        _ => Ok(()),
    }
}
