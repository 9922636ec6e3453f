//! Lookups in the indexes, which the scheduler holds. It hands over a page at a time, so that it is never busy for long.

use std::collections::BTreeMap;

use wopf_contract::CallError;
use wopf_decisions::{Among, Scan};
use wopf_sandbox::HostResult;

use super::caller::Caller;
use crate::account::Part;

/// Beyond these, a new scan ends the one that was read longest ago.
const MAX_OPEN_SCANS: usize = 8;

/// The entries under one key, or all of them, as one JSON array.
pub async fn get(caller: &Caller, index: String, key: Option<String>) -> HostResult<String> {
    let among = among(caller, &index, key);
    let mut scan = look_up(caller, index, among).await?;
    let mut text = String::from("[");
    while !scan.is_finished() {
        let page;
        (page, scan) = next_page(caller, scan).await?;
        // The text doubles its room as it grows.
        caller.tab.add(Part::Reply, 2 * page.len()).await?;
        text.extend([if text.len() > 1 && !page.is_empty() { "," } else { "" }, &page]);
    }
    Ok(text + "]")
}

/// For `refers_to`, the SDK adds an index named after the handler, and a mapping that looks up the changed object's name
/// in it. Only owners in that object's namespace, or in none, can refer to it, so the others are not even read.
fn among(caller: &Caller, index: &str, key: Option<String>) -> Among {
    let Some(key) = key else { return Among::All };
    let handler = caller.handler();
    let is_for_references = handler.is_mapping() && index.rsplit_once("--").is_some_and(|(of, _)| of == handler.name);
    match caller.object().and_then(|object| object.namespace.clone()) {
        Some(namespace) if is_for_references => Among::KeyNear { key, namespace },
        _ => Among::Key(key),
    }
}

async fn look_up(caller: &Caller, index: String, among: Among) -> HostResult<Scan> {
    let scan = caller.ask(move |scheduler, _, _| scheduler.look_up(&index, &among)).await??;
    caller.tab.add(Part::Reply, scan.bytes()).await?;
    Ok(scan)
}

async fn next_page(caller: &Caller, mut scan: Scan) -> HostResult<(String, Scan)> {
    caller.ask(move |scheduler, _, _| Ok((scheduler.next_page(&mut scan)?, scan))).await?
}

/// The scans that a guest has begun and not finished.
#[derive(Default)]
pub struct Scans {
    /// By the number that the guest gives to get the next page.
    open: BTreeMap<u64, Scan>,
    last_number: u64,
}

impl Scans {
    /// An `IndexPage` as JSON. Without `next` it begins a scan.
    pub async fn page(&mut self, caller: &Caller, index: String, next: Option<u64>) -> HostResult<String> {
        let ended =
            || CallError::bad_call(format!("the scan has ended; a call can have {MAX_OPEN_SCANS} open at once"));
        let scan = match next {
            Some(number) => self.open.remove(&number).ok_or_else(ended)?,
            None => look_up(caller, index, Among::All).await?,
        };
        let (entries, scan) = next_page(caller, scan).await?;
        let next = (!scan.is_finished()).then(|| self.keep(scan));
        // `look_up` has waited for this memory.
        caller.tab.release(Part::Reply);
        _ = caller.tab.set(Part::Scans, self.open.values().map(Scan::bytes).sum());
        Ok(format!(r#"{{"entries":[{entries}],"next":{}}}"#, serde_json::json!(next)))
    }

    fn keep(&mut self, scan: Scan) -> u64 {
        if self.open.len() == MAX_OPEN_SCANS {
            self.open.pop_first();
        }
        self.last_number += 1;
        self.open.insert(self.last_number, scan);
        self.last_number
    }
}
