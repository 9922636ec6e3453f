mod build;
mod crds;
mod dev;
mod explain;
mod inspect;
mod manifests;
mod migrate;
mod new;
mod output;
mod plan;
mod push;
mod recordings;
mod release;
mod replay;
mod run;
mod sdk;
mod serve;
mod template;
mod top;

use std::{path::PathBuf, process::ExitCode};

use anyhow::Result;
use wopf_loader::ChildTask;

use self::output::{print, print_documents};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Make a new plugin project, with a sample and tests
    #[command(after_help = "Examples:\n  wopf new hello && cd hello && wopf dev .")]
    New(new::Arguments),
    /// Say which SDK a project has, or give it that of this wopf
    #[command(after_help = "Examples:\n  wopf sdk\n  wopf sdk --upgrade")]
    Sdk(sdk::Arguments),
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
    #[command(after_help = "Examples:\n  wopf crds hello.wasm | kubectl apply --server-side -f -")]
    Crds(crds::Arguments),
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
    /// Print the CRDs, ServiceAccount, RBAC, webhooks and WasmOperator that a plugin needs, as YAML
    #[command(
        after_help = "Examples:\n  wopf manifests hello.wasm --module oci://example.com/team/hello:v1 | kubectl apply --server-side -f -"
    )]
    Manifests(manifests::Arguments),
    /// Show what a plugin would do to the live cluster, and change nothing
    #[command(
        after_help = "Examples:\n  wopf plan hello.wasm --deployed\n  wopf plan hello.wasm --config hello.yaml -n team-a --json\n\n\
        It exits with 0 if nothing would happen, with 3 if something would, and with 4 if the plan is incomplete."
    )]
    Plan(plan::Arguments),
    /// Copy a plugin's recorded failures from a running host
    #[command(after_help = "Examples:\n  wopf recordings hello -o failures")]
    Recordings(recordings::Arguments),
    /// Run a recorded call again, with no cluster; it exits with 0 if the handler now succeeds
    #[command(
        after_help = "Examples:\n  wopf replay hello.wasm failures/hello.20300101T120000000000Z.reconcile.shop.recording.json"
    )]
    Replay(replay::Arguments),
    /// Upload a plugin to an OCI registry, and print its reference by digest
    #[command(after_help = "Examples:\n  wopf push hello.wasm example.com/team/hello:v1")]
    Push(push::Arguments),
    /// Show who holds a running host's memory, what it does, and which objects are in trouble
    #[command(after_help = "Examples:\n  wopf top 127.0.0.1:9673 --once")]
    Top(top::Arguments),
    /// Ask a running host which handlers match an object, how their last runs ended, and when they run next
    #[command(after_help = "Examples:\n  wopf explain configmap/settings -n team-a")]
    Explain(explain::Arguments),
    /// Rewrite a custom resource's objects in its storage version, so that older versions can be removed
    #[command(after_help = "Examples:\n  wopf migrate cronjobs.examples.wopf.dev --dry-run")]
    Migrate(migrate::Arguments),
    /// Remove a retired plugin's webhooks, and its finalizers and state from every object
    #[command(after_help = "Examples:\n  wopf release hello --dry-run")]
    Release(release::Arguments),
    /// Print a script that completes commands and flags
    #[command(after_help = "Examples:\n  wopf completions bash > ~/.local/share/bash-completion/completions/wopf")]
    Completions { shell: clap_complete::Shell },
    /// The host runs this in a child process, with the component on stdin
    #[command(hide = true)]
    CompileModule { digest: String, to: PathBuf },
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
    /// `syntax` describes the whole command line, for completions.
    pub async fn run(self, syntax: fn() -> clap::Command) -> Result<ExitCode> {
        let done = match self {
            Self::Plan(arguments) => return arguments.run().await,
            Self::Replay(arguments) => return arguments.run().await,
            Self::Recordings(arguments) => arguments.run(),
            Self::New(arguments) => arguments.run(),
            Self::Sdk(arguments) => arguments.run(),
            Self::Completions { shell } => {
                let mut script = Vec::new();
                clap_complete::generate(shell, &mut syntax(), "wopf", &mut script);
                print(&String::from_utf8_lossy(&script))
            }
            Self::Build(arguments) => arguments.run().await,
            Self::Inspect { plugin, json } => plugin.inspect(json).await,
            Self::Crds(arguments) => arguments.run().await,
            Self::Run(arguments) => arguments.run().await,
            Self::Dev(arguments) => arguments.run().await,
            Self::Serve(arguments) => arguments.run().await,
            Self::Manifests(arguments) => arguments.run().await,
            Self::Push(arguments) => arguments.run().await,
            Self::Top(arguments) => arguments.run().await,
            Self::Explain(arguments) => arguments.run(),
            Self::Migrate(arguments) => arguments.run().await,
            Self::Release(arguments) => arguments.run().await,
            Self::CompileModule { digest, to } => print(&ChildTask::Compile { digest, to }.run().await?),
            Self::DownloadModule => print(&ChildTask::Download.run().await?),
            Self::CheckConfig => print(&ChildTask::CheckConfig.run().await?),
            Self::OperatorCrd => print_documents(&[wopf_server::operator::crd()]),
        };
        done.map(|()| ExitCode::SUCCESS)
    }
}
