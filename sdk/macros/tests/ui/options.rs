use wopf_macros as wopf;

#[wopf::reconcile(lables = "a")]
fn unknown(_: u8) {}

#[wopf::create(labels = "a", interval = "1s")]
fn not_for_this_type(_: u8) {}

#[wopf::timer(interval = "5 minutes")]
fn duration(_: u8) {}

#[wopf::reconcile(labels = "a in b")]
fn selector(_: u8) {}

#[wopf::reconcile(kinds("Deployment"))]
fn kind(_: u8) {}

#[wopf::reconcile(uses(Secret(get, read)))]
fn verb(_: u8) {}

#[wopf::update(path = "spec..size")]
fn path(_: u8) {}

wopf::plugin! { handlers: [unknown], crd: [Thing] }

fn main() {}
