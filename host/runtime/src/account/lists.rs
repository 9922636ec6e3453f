//! Keeps the pages of a plugin's lists small.
//!
//! The API server answers nobody promptly while it makes a few pages of many megabytes. A page's size is known only
//! afterwards, so the host learns for each kind how many objects to ask for. The guest gets shorter pages and more of them.

use std::{collections::BTreeMap, sync::Mutex};

use wopf_cluster::MAX_PAGE;
use wopf_contract::Request;
use wopf_object::{Digest, lock};

const PAGE_BYTES: usize = 1024 * 1024;
/// Past so many, all are forgotten and learnt anew.
const MAX_KINDS: usize = 256;

#[derive(Default)]
pub struct Lists {
    /// The most objects to ask for, by kind.
    limits: Mutex<BTreeMap<Digest, u32>>,
}

impl Lists {
    /// False once its pages have proved small.
    pub fn may_be_large(&self, request: &Request) -> bool {
        self.known_limit(request) != Some(MAX_PAGE)
    }

    /// What the guest asks for, unless that has proved too much.
    pub fn limit_for(&self, request: &Request) -> u32 {
        request.limit.unwrap_or(MAX_PAGE).clamp(1, self.known_limit(request).unwrap_or(MAX_PAGE))
    }

    fn known_limit(&self, request: &Request) -> Option<u32> {
        lock(&self.limits).get(&kind_of(request)).copied()
    }

    /// A page may have had fewer objects than `limit`, so one small page at most doubles a limit that was lowered.
    pub fn learn(&self, request: &Request, limit: u32, bytes: usize) {
        let fitting = (limit as usize * PAGE_BYTES / bytes.max(1)).clamp(1, MAX_PAGE as usize) as u32;
        let most = self.known_limit(request).map_or(MAX_PAGE, |known| 2 * known);
        let new = if bytes > PAGE_BYTES / 2 { fitting.min(most) } else { MAX_PAGE.min(most) };
        let mut limits = lock(&self.limits);
        if limits.len() == MAX_KINDS {
            limits.clear();
        }
        limits.insert(kind_of(request), new);
    }
}

fn kind_of(request: &Request) -> Digest {
    Digest::of([request.kind.group(), &request.kind.kind, if request.metadata_only { "metadata" } else { "whole" }])
}
