//! Has 32 MiB of initial memory. Its handler writes to as much of it as a Thing asks, and then hangs.

use std::sync::Mutex;

use wopf::prelude::*;

static INITIAL: Mutex<[u8; 32 << 20]> = Mutex::new([0; 32 << 20]);

#[wopf::reconcile(kinds("probe.wopf.dev/v1/Thing"), timeout = "12s")]
fn write(thing: Object, _: &Context) -> Result<()> {
    let mebibytes = thing["spec"]["size"].as_u64().unwrap_or_default() as usize;
    let mut memory = INITIAL.lock().map_err(Error::msg)?;
    memory[..mebibytes << 20].fill(1);
    std::hint::black_box(&mut *memory);
    wopf::info!("written");
    std::thread::sleep(Duration::from_secs(3600));
    Ok(())
}

wopf::plugin! { handlers: [write] }
