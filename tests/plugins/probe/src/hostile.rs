//! Ways for a handler to misbehave.

use std::hint::black_box;

use wopf::prelude::*;

#[wopf::data]
#[serde(rename_all = "camelCase")]
pub enum Misdeed {
    Spin,
    MemoryBomb,
    Recurse,
    Panic,
    HugeReturn,
    LogFlood,
    PrintFlood,
    IgnoreStop,
    /// Waits outside the SDK's own calls, where no request to stop arrives.
    Hang,
    ForgeLog,
    ReachOut,
}

pub fn leak(mebibytes: usize) {
    black_box(vec![1_u8; mebibytes << 20].leak());
}

fn recurse(depth: u64) -> u64 {
    if black_box(depth) == u64::MAX { 0 } else { black_box(recurse(depth + 1)) + 1 }
}

#[allow(clippy::panic)]
pub fn commit(misdeed: &Misdeed, cx: &Context) -> Result<Value> {
    loop {
        match misdeed {
            Misdeed::Spin => black_box(()),
            Misdeed::MemoryBomb => leak(1),
            Misdeed::Recurse => return Ok(recurse(0).into()),
            Misdeed::Panic => panic!("the probe gives up"),
            Misdeed::HugeReturn => return Err(Error::msg("x".repeat(10 << 20))),
            Misdeed::LogFlood => wopf::info!("flood"),
            Misdeed::PrintFlood => println!("flood"),
            Misdeed::IgnoreStop => drop(cx.sleep(Duration::from_secs(1))),
            Misdeed::Hang => std::thread::sleep(Duration::from_secs(3600)),
            Misdeed::ForgeLog => return Err(Error::permanent("first\nERROR forged \u{1b}[2J")),
            Misdeed::ReachOut => {
                return Ok(json!({
                    "files": std::fs::read_dir("/").is_ok(),
                    "sockets": std::net::TcpListener::bind("127.0.0.1:0").is_ok(),
                    "variables": std::env::vars().count(),
                }));
            }
        }
    }
}
