use wopf_macros as wopf;

#[wopf::reconcile]
async fn asynchronous(_: u8) {}

#[wopf::daemon]
fn without_an_object(_: &u8) {}

#[wopf::reconcile]
fn two_objects(_: u8, _second: u8) {}

#[wopf::startup]
fn with_an_object(_: u8) {}

fn main() {}
