//! The objects that a Stack has applied and that its manifests no longer hold.

use std::collections::{BTreeMap, BTreeSet};

use wopf::{ObjectRef, prelude::*};

use crate::{
    download::Download,
    manifests,
    stack::{Stack, short_name},
};

/// The time for one download of another Stack's manifests, and for all of them.
const ONE_LOOK: Duration = Duration::from_secs(10);
const ALL_LOOKS: Duration = Duration::from_secs(60);

/// Hands over those that another Stack wants, and prunes the others if told to.
pub fn settle(stack: &Stack, prunes: bool, cx: &Context) -> Result<()> {
    let mut leftovers = cx.leftovers()?;
    for leftover in leftovers.iter_mut().filter(|leftover| prunes && !leftover.protected) {
        // The host knows only wopf's own mark. Another tool's may have been added to the live object.
        let live = cx.api_of(leftover.object.to_kind()).metadata_only().get(&leftover.object.name)?;
        if live.is_some_and(|live| manifests::is_protected(&live)) {
            leftover.protected = true;
            keep(&leftover.object, cx)?;
            let message = format!("{} is not pruned, since it is marked to be kept", leftover.object);
            _ = cx.emit(Event::normal("PruneSkipped", message).once(&leftover.object.uid));
        }
    }
    let mut held = Vec::new();
    if !leftovers.is_empty() {
        let doomed = leftovers.iter().filter(|leftover| prunes && !leftover.protected).map(|leftover| &leftover.object);
        let claims = Claims::gather(stack, &doomed.collect::<Vec<_>>(), cx)?;
        for leftover in &leftovers {
            let (object, name) = (&leftover.object, short_name(&leftover.object));
            if let Some(heir) = claims.heirs.get(&name) {
                cx.hand_over(object, heir)?;
                continue;
            }
            let doubt = claims.doubts.get(&name);
            let stays = !prunes || leftover.protected || doubt.is_some();
            if stays && !leftover.retained && (leftover.protected || stack.spec.retains()) {
                cx.retain_owned(object)?;
            }
            if let Some(why) = doubt {
                keep(object, cx)?;
                held.push(format!("{name} is not pruned, since it may have moved to {why}"));
            }
        }
    }
    if prunes {
        cx.prune_now()?;
    }
    if held.is_empty() {
        Ok(())
    } else {
        Err(Error::msg(held.join("; ") + ". Mend that Stack, or delete the object yourself"))
    }
}

fn keep(object: &ObjectRef, cx: &Context) -> Result<()> {
    cx.keep_owned(&json!({"apiVersion": object.api_version, "kind": object.kind, "metadata": {"name": object.name}}))
}

/// Follows `deletionPolicy` in a run that applies nothing, because the Stack is suspended or its manifests are lost.
pub fn follow_deletion_policy(stack: &Stack, cx: &Context) -> Result<()> {
    if stack.spec.retains() {
        for leftover in cx.leftovers()?.iter().filter(|leftover| !leftover.retained) {
            cx.retain_owned(&leftover.object)?;
        }
    }
    Ok(())
}

/// What the other Stacks of the namespace want, by short name.
#[derive(Default)]
struct Claims {
    heirs: BTreeMap<String, ObjectRef>,
    /// Objects that must not be pruned yet, each with the Stack whose manifests cannot be read.
    doubts: BTreeMap<String, String>,
}

impl Claims {
    /// One commit can move an object between two Stacks, and the other may not have polled yet. So before the `doomed`
    /// are deleted, the other Stacks' manifests are read too.
    fn gather(stack: &Stack, doomed: &[&ObjectRef], cx: &Context) -> Result<Self> {
        let (mut claims, deadline) = (Self::default(), cx.now() + ALL_LOOKS);
        for other in cx.api::<Stack>().list() {
            let other = other?;
            if other.uid() == stack.uid() || other.metadata.deletion_timestamp.is_some() {
                continue;
            }
            let mut wanted = BTreeSet::from_iter(other.status.iter().flat_map(|status| status.waiting_for.clone()));
            if !doomed.is_empty() {
                let download = match cx.now() < deadline {
                    true => Download::get(cx.http("GET", &other.spec.url).timeout(ONE_LOOK)),
                    false => Err(Error::msg("there was no time left to download them")),
                };
                wanted.extend(claims.look_into(&other, download, doomed));
            }
            let (kind, uid) = (wopf::kind_of::<Stack>(), other.uid().unwrap_or_default());
            let heir = ObjectRef::new(&kind, other.metadata.namespace.as_deref(), &other.name_any(), &uid);
            for name in wanted {
                claims.heirs.entry(name).or_insert_with(|| heir.clone());
            }
        }
        Ok(claims)
    }

    /// The names in another Stack's manifests. Where those cannot be read, it notes a doubt about each doomed object that
    /// they mention, and about every PersistentVolumeClaim if they are not known in full.
    fn look_into(&mut self, other: &Stack, download: Result<Download>, doomed: &[&ObjectRef]) -> Vec<String> {
        let mut doubt = |object: &ObjectRef, why: &dyn std::fmt::Display| {
            self.doubts.insert(
                short_name(object),
                format!("Stack {}, whose manifests cannot be read: {why}", other.name_any()),
            );
        };
        let gap = download.as_ref().map(|download| download.is_whole);
        for volume in doomed.iter().filter(|object| object.kind == "PersistentVolumeClaim") {
            match gap {
                Ok(true) => {}
                Ok(false) => doubt(volume, &"the download may have been cut short"),
                Err(error) => doubt(volume, error),
            }
        }
        let Ok(Download { body, .. }) = download else { return Vec::new() };
        // Parsing costs far more than searching. Text in UTF-16 cannot be searched so.
        let text = str::from_utf8(&body).ok();
        let mentioned: Vec<_> =
            doomed.iter().filter(|object| text.is_none_or(|text| text.contains(&object.name))).collect();
        if mentioned.is_empty() {
            return Vec::new();
        }
        match wopf::yaml_objects(&body) {
            Ok(objects) => objects.iter().map(|(_, object)| short_name(&object.reference())).collect(),
            Err(error) => {
                mentioned.into_iter().for_each(|object| doubt(object, &error));
                Vec::new()
            }
        }
    }
}
