use tokio::io::{AsyncReadExt, AsyncWriteExt};
use wopf::{net::block_on, testing::TestHost};

use crate::*;

#[wopf::reconcile]
fn ask_twice(_: Site, cx: &Context) -> Result<()> {
    let answers = block_on(async {
        let mut stream = cx.connect("db.test", 1)?;
        stream.write_all(b"one?").await?;
        let first = stream.read_u8().await?;
        let unasked = stream.read_u8().await.unwrap_err().kind().to_string();
        stream.write_all(b"two?").await?;
        Ok(json!([first, unasked, stream.read_u8().await?]))
    })?;
    cx.set_status(&json!({"answers": answers}))
}

#[wopf::reconcile]
fn run_undeclared(_: Site, cx: &Context) -> Result<()> {
    _ = cx.pod("a").exec(["true"]).run();
    Ok(())
}

wopf::plugin! { handlers: [ask_twice, run_undeclared], crds: [Site] }

#[test]
fn an_asynchronous_client_gets_each_reply_after_its_request() {
    let host = TestHost::new(WopfPlugin);
    let run = host.given(site(&[])).tcp_replies([[1], [2]]).run::<ask_twice>("Site/a");
    assert_eq!(run.status["answers"], json!([1, "timed out", 2]));
    assert_eq!(host.connections()[0].sent, b"one?two?");
}

#[test]
fn a_future_that_nothing_can_wake_is_an_error() {
    assert!(block_on(std::future::pending::<Result<()>>()).unwrap_err().to_string().contains("other than a Stream"));
}

#[test]
#[should_panic = "uses(Pod.exec(create))"]
fn a_command_must_be_declared() {
    TestHost::new(WopfPlugin).given(site(&[])).exec_reply(0, "", "").run::<run_undeclared>("Site/a");
}

#[test]
fn a_scripted_command_has_the_hosts_bounds() {
    let test = wopf::testing::Test::of(site(&[]));
    let cx = test.exec_reply(0, vec![0; 2 << 20], "").cx();
    assert!(cx.pod("a").exec(["cat"]).stdin(vec![0; 4 << 20]).run().unwrap_err().is(CallError::QUOTA));
    assert!(cx.pod("a").exec([""; 0]).run().unwrap_err().is(CallError::BAD_CALL));
    assert!(cx.pod("a").exec(["cat"]).run().unwrap().truncated);
}
