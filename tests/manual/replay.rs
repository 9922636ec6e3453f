//! The test of docs/replay.md, on a stored recording. It is not among the example's own tests, since `wopf new` copies
//! those into projects that have no such file.

#[path = "../../examples/webapp/src/lib.rs"]
mod webapp;

#[test]
fn a_recorded_refusal_of_the_server_is_replayed() {
    let file = "../fixtures/recording-1/negative-replicas.recording.json";
    let run = wopf::testing::Replay::new(webapp::WopfPlugin, file).run();
    assert!(run.result.as_ref().unwrap_err().to_string().contains("spec.replicas: Invalid value: -1"));
    assert_eq!(run.condition("Ready")["reason"], "Invalid");
}
