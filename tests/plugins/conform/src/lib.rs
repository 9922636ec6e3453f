//! Has a handler of every type. `tests/plugins/conform-python` is the same plugin in Python, and must behave the same.

mod script;

use wopf::{Admission, k8s_openapi::api::core::v1::ConfigMap, prelude::*};

use self::script::{perform, say};

#[wopf::resource(group = "rust.conform.dev", version = "v1", kind = "Case", namespaced, status = "Status")]
struct Spec {
    #[serde(default)]
    size: i32,
    /// A list of actions, as JSON.
    script: Option<String>,
    source: Option<String>,
}

#[wopf::data]
struct Status {
    note: Option<String>,
    other: Option<String>,
    conditions: wopf::ConditionList,
}

mod v2 {
    #[wopf::resource(group = "rust.conform.dev", version = "v2", kind = "Case", namespaced, storage = false)]
    pub struct Spec {
        pub amount: i32,
    }
}

#[wopf::config]
struct Config {
    greeting: String,
}

#[wopf::reconcile(
    labels = "play",
    owns(ConfigMap),
    owns_anywhere("v1/Secret"),
    reads(ConfigMap),
    uses(ConfigMap(get, list, create, update, patch, delete), "v1/Pod".exec(create), "v1/Pod".log(get)),
    condition = "Ready",
    backoff = "1h",
    max_backoff = "2h",
    timeout = "1m",
    concurrency = 4
)]
fn play(case: Case, cx: &Context) -> Result<Next> {
    // What it does to its children may wake it again.
    if !cx.memo().compare_and_swap(&wopf::digest(&case.spec.script)?, None, Some(&true))? {
        return script::ending(&case, cx);
    }
    for action in script::actions(&case)? {
        match perform(&action, cx) {
            Ok(result) => say(json!([case.name_any(), action[0], result])),
            Err(error) => say(json!([case.name_any(), action[0], {"failed": error.reason()}])),
        }
    }
    script::ending(&case, cx)
}

#[wopf::create(labels = "life", backoff = "10ms", attempts = 3)]
fn made(case: Case, cx: &Context) -> Result<()> {
    let first: u32 = cx.step("first", || Ok(cx.attempt()))?;
    say(json!(["made", case.spec.size, cx.reason(), cx.attempt(), first]));
    if cx.attempt() == 1 { Err(Error::msg("once more")) } else { Ok(()) }
}

#[wopf::update(labels = "life", include_annotations("note"))]
fn edited(_: Case, cx: &Context) {
    say(json!(["edited", cx.reason(), cx.change().map(|change| &change.fields)]));
}

#[wopf::delete(labels = "life")]
fn removed(case: Case, cx: &Context) {
    say(json!(["removed", case.spec.size, cx.reason()]));
}

#[wopf::resume(kinds("v1/ConfigMap"), labels = "old", metadata_only)]
fn resumed(map: Object) {
    say(json!(["resumed", map.name(), map.get("data")]));
}

#[wopf::event(labels = "watched")]
fn seen(_: Last<Case>, cx: &Context) {
    say(json!(["seen", cx.reason()]));
}

#[wopf::daemon(labels = "daemon", once)]
fn followed(_: Case, cx: &Context) -> Result<()> {
    cx.sleep(Duration::from_millis(10))?;
    say(json!(["followed", cx.wait_for_change_within(Duration::from_millis(10))?]));
    while cx.latest::<Case>()?.spec.size != 2 {
        cx.wait_for_change()?;
    }
    say(json!(["followed", "to the end"]));
    Ok(())
}

#[wopf::timer(labels = "timed", when = is_large, interval = "1h", initial_delay = "10ms")]
fn ticked(case: Case, cx: &Context) -> Result<Next> {
    let count = cx.memo().get("count")?.unwrap_or(0) + 1;
    cx.memo().set("count", &count)?;
    say(json!(["ticked", case.name_any(), count]));
    Ok(match count {
        1 => Next::After(Duration::from_millis(60)),
        2 => Next::At(cx.now() + Duration::from_millis(60)),
        _ => Next::Done,
    })
}

fn is_large(case: &Case, _: &Context) -> Result<bool> {
    Ok(case.spec.size > 5)
}

#[wopf::index(labels = "indexed")]
fn by_key(map: ConfigMap) -> Result<Vec<(String, String)>> {
    Ok(map.data.unwrap_or_default().into_iter().collect())
}

#[wopf::reconcile(labels = "woken", related(case_of, labels = "case"), refers_to("v1/Secret", source_of))]
fn woken(case: Case) {
    say(json!(["woken", case.name_any()]));
}

fn case_of(map: &ConfigMap, _: &Context) -> Result<Vec<Target>> {
    Ok(vec![Target::new(map.namespace().as_deref(), &map.labels()["case"])])
}

fn source_of(case: &Case) -> Option<String> {
    case.spec.source.clone()
}

#[wopf::startup]
fn started(cx: &Context) -> Result<()> {
    say(json!(["started", cx.config::<Config>()?.greeting, cx.identity()]));
    Ok(())
}

#[wopf::cleanup]
fn stopped() {
    say(json!(["stopped"]));
}

#[wopf::mutate(labels = "checked", operations(create))]
fn defaulted(case: &mut Case) {
    case.spec.size *= 2;
    case.spec.source = None;
    case.annotations_mut().insert("a/b".into(), "set".into());
}

#[wopf::validate(labels = "checked", failure_policy = "Fail")]
fn checked(case: &Case, admission: &Admission<Case>) -> Result<()> {
    if admission.old()?.is_some_and(|old| old.spec.size > case.spec.size) {
        admission.reject(
            "spec.size",
            format!("{} cannot shrink it in an {}", admission.user().username, admission.operation()),
        );
    }
    if case.spec.size > 100 { Err(Error::permanent("too large")) } else { Ok(()) }
}

#[wopf::convert]
fn to_v2(old: Case) -> Result<v2::Case> {
    Ok(v2::Case { metadata: old.metadata, spec: v2::Spec { amount: old.spec.size } })
}

#[wopf::convert]
fn to_v1(new: v2::Case) -> Result<Case> {
    Ok(Case { metadata: new.metadata, spec: Spec { size: new.spec.amount, script: None, source: None }, status: None })
}

wopf::plugin! {
    handlers: [play, made, edited, removed, resumed, seen, followed, ticked, by_key, woken, started, stopped, defaulted, checked, to_v2, to_v1],
    crds: [Case, v2::Case],
    config: Config,
    takes_over: ["kopf.zalando.org/KopfFinalizerMarker"],
}
