//! `wopf serve` with a quiet plugin, which is workflow, and with culprits that commit a misdeed.

use std::fs;

use serde_json::{Value, json};

use crate::{
    CONFIG_MAP, Fault, Host, Installation, Rule, Scene, Server, THING, Tarpit, WORKFLOW, in_parallel,
    misdeeds::{Means, Misdeed, Setting},
    plugin, random_text,
};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Scale {
    /// For the benchmark.
    Full,
    /// For the tests: fewer objects and namespaces.
    Short,
}

enum Peer {
    None,
    Tarpit(Tarpit),
    Tcp(Tarpit),
    Web { server: Server, _answer: Rule },
}

pub struct Arena {
    pub host: Host,
    /// The quiet plugin's namespace.
    pub quiet: Scene,
    culprits: Vec<String>,
    /// The culprits' namespace.
    scene: Scene,
    installation: Installation,
    misdeed: &'static Misdeed,
    scale: Scale,
    peer: Peer,
}

impl Arena {
    /// Returns when all plugins run, and the culprits have nothing to do yet.
    pub fn new(misdeed: &'static Misdeed, culprits: usize, memory_limit: &str, scale: Scale) -> Self {
        let (quiet, scene) = (Scene::for_plugin("workflow"), Scene::default());
        let mut installation = Installation::beside(&quiet);
        installation.arguments.push(format!("--memory-limit={memory_limit}"));
        installation.add("quiet", "workflow", json!({}), &["--no-crds", "--watch-namespace", &quiet.namespace]);

        let peer = Peer::for_misdeed(misdeed);
        let culprits: Vec<_> = (0..culprits).map(|n| format!("culprit{n}")).collect();
        for name in &culprits {
            let (folder, config) = plugin_for(misdeed, &peer, scale);
            installation.add(name, folder, config, &["--no-crds"]);
            installation.change(name, json!({"namespaces": [scene.namespace], "allowedHosts": peer.allowed_hosts()}));
        }
        prepare(misdeed, &scene, scale);

        let arena = Self { host: installation.serve(), quiet, culprits, scene, installation, misdeed, scale, peer };
        arena.installation.await_reason("quiet", "Running");
        arena.await_culprits();
        arena.run_workflow("first");
        arena
    }

    pub fn run_workflow(&self, name: &str) {
        self.quiet.create(WORKFLOW, name, json!({"spec": {}}));
        self.quiet.await_field(WORKFLOW, name, "/status/phase", "Succeeded");
    }

    /// Starts the misdeed. It goes on until `end`.
    pub fn begin(&self) {
        match &self.misdeed.means {
            Means::Script { things, setting, .. } => {
                let padding = if *setting == Setting::LargeThings { "x".repeat(1_000_000) } else { String::new() };
                self.create_things(*things, json!({"padding": padding}));
            }
            Means::WrittenPages => self.create_things(64, json!({"spec": {"size": 30}})),
            Means::Watches => {
                let namespaces: Vec<_> =
                    other_namespaces(&self.scene, self.scale).map(|scene| scene.namespace).collect();
                self.change_culprits(|_| json!({"namespaces": namespaces}));
            }
            Means::Compiles => {
                let for_all = random_text(8);
                self.change_culprits(|name| {
                    let mark = if self.scale == Scale::Full { format!("{for_all}{name}") } else { for_all.clone() };
                    json!({"module": self.mount_variant(&mark)})
                });
            }
        }
    }

    /// Waits until each culprit is at it.
    pub fn await_evidence(&self) {
        let (query, least) = self.misdeed.evidence;
        for name in &self.culprits {
            self.host.await_at_least(&format!("{query} plugin={name}"), least);
        }
    }

    /// Takes the culprits' work away, and waits until their last call has ended.
    pub fn end(&self) {
        match self.misdeed.means {
            Means::Script { .. } | Means::WrittenPages => self.scene.delete_all(THING),
            Means::Watches => self.change_culprits(|_| json!({"namespaces": [self.scene.namespace]})),
            Means::Compiles => {
                self.await_culprits();
                let original = |name: &str| self.installation.modules().join(format!("{name}.wasm"));
                self.change_culprits(|name| json!({"module": format!("file://{}", original(name).display())}));
            }
        }
        self.await_culprits();
        for name in &self.culprits {
            for gauge in ["wopf_queued_objects", "wopf_queued_daemons", "wopf_instances", "wopf_workers"] {
                self.host.await_metric(&format!("{gauge} plugin={name}"), 0);
            }
        }
    }

    /// The connections that a stalling peer still has.
    pub fn stalled_connections(&self) -> usize {
        match &self.peer {
            Peer::Tarpit(tarpit) => tarpit.open(),
            Peer::Tcp(tarpit) => tarpit.established(),
            Peer::None | Peer::Web { .. } => 0,
        }
    }

    fn await_culprits(&self) {
        self.culprits.iter().for_each(|name| drop(self.installation.await_reason(name, "Running")));
    }

    fn change_culprits(&self, spec: impl Fn(&str) -> Value) {
        self.culprits.iter().for_each(|name| self.installation.change(name, spec(name)));
    }

    fn create_things(&self, count: usize, thing: Value) {
        let count = if self.scale == Scale::Short { (count / 4).min(100) } else { count };
        in_parallel(count, |n| drop(self.scene.create(THING, &format!("t{n}"), thing.clone())));
    }

    /// The probe with a custom section of this name, which gives it another digest.
    fn mount_variant(&self, mark: &str) -> String {
        let section = [&[0, mark.len() as u8 + 1, mark.len() as u8], mark.as_bytes()].concat();
        let file = self.installation.modules().join(format!("{mark}.wasm"));
        if !file.exists() {
            fs::write(&file, [fs::read(plugin("probe")).unwrap(), section].concat()).unwrap();
        }
        format!("file://{}", file.display())
    }
}

/// The culprits' folder and config. A handler's timeout ends the calls that would spin or hang for minutes.
fn plugin_for(misdeed: &Misdeed, peer: &Peer, scale: Scale) -> (&'static str, Value) {
    let (handler, script, setting) = match misdeed.means {
        Means::Script { handler, script, setting, .. } => (handler, script(&peer.url()), setting),
        Means::WrittenPages => return ("snapshot", json!({})),
        Means::Watches => return ("probe", json!({"enable": ["everything"]})),
        Means::Compiles => return ("probe", json!({"enable": ["reconcile"]})),
    };
    let timeout = if scale == Scale::Full { 12_000 } else { 4000 };
    let options = match handler {
        "daemon" => json!({}),
        "requests" => json!({"timeout": timeout, "interval": 100}),
        _ => json!({"timeout": timeout}),
    };
    let enable = if setting == Setting::LargeIndex { vec![handler, "by_key"] } else { vec![handler] };
    ("probe", json!({"enable": enable, "scripts": {handler: script}, "set": {handler: options}}))
}

fn prepare(misdeed: &Misdeed, scene: &Scene, scale: Scale) {
    match misdeed.means {
        Means::Script { setting: Setting::LargeConfigMaps | Setting::LargeIndex, .. } => {
            for map in 0..14 {
                let data: Value = (0..250).map(|key| (format!("{map}-{key}"), "x".repeat(4000))).collect();
                scene.create(CONFIG_MAP, &format!("m{map}"), json!({"data": data}));
            }
        }
        Means::Watches => other_namespaces(scene, scale).for_each(|scene| _ = scene.open(json!({}))),
        _ => {}
    }
}

fn other_namespaces(scene: &Scene, scale: Scale) -> impl Iterator<Item = Scene> {
    (0..if scale == Scale::Full { 40 } else { 3 }).map(|n| scene.sibling(&n.to_string()))
}

impl Peer {
    fn for_misdeed(misdeed: &Misdeed) -> Self {
        match misdeed.means {
            Means::Script { setting: Setting::DeafPeer, .. } => Self::Tarpit(Tarpit::deaf()),
            Means::Script { setting: Setting::HalfwayPeer, .. } => Self::Tarpit(Tarpit::halfway()),
            Means::Script { setting: Setting::DeafTcpPeer, .. } => Self::Tcp(Tarpit::deaf()),
            Means::Script { setting: Setting::FloodingTcpPeer, .. } => Self::Tcp(Tarpit::flooding()),
            Means::Script { setting: Setting::GenerousPeer, .. } => {
                let server = Server::web();
                Self::Web { _answer: server.always("", Fault::Answer(200, "x".repeat(15_000_000))), server }
            }
            _ => Self::None,
        }
    }

    fn address(&self) -> Option<&str> {
        match self {
            Self::None => None,
            Self::Tarpit(tarpit) | Self::Tcp(tarpit) => Some(&tarpit.address),
            Self::Web { server, .. } => Some(&server.address),
        }
    }

    fn url(&self) -> String {
        let address = self.address().unwrap_or_default();
        if matches!(self, Self::Tcp(_)) { address.to_owned() } else { format!("http://{address}/") }
    }

    fn allowed_hosts(&self) -> Vec<Value> {
        let parts = self.address().and_then(|address| address.split_once(':'));
        let protocol = if matches!(self, Self::Tcp(_)) { "tcp" } else { "http" };
        let entry = |(host, port): (&str, &str)| json!({"protocol": protocol, "host": host, "port": port.parse::<u16>().unwrap()});
        parts.map(entry).into_iter().collect()
    }
}
