//! Who gets the events of one watch.

use std::sync::Weak;

use tokio::sync::{mpsc, watch};
use wopf_object::WatchEvent;

/// An event, with the tag of the subscription that it came through.
pub type Tagged = (u16, WatchEvent);

pub struct Subscriber {
    /// Comes back with each event, so that one channel can serve several watches.
    pub tag: u16,
    pub sender: mpsc::Sender<Tagged>,
    pub pace: Pace,
}

/// When the next page of a list is read.
#[derive(Clone)]
pub enum Pace {
    AtOnce,
    /// The signal is true while the subscriber has enough to do.
    WhileNotBusy(watch::Receiver<bool>),
    /// After the changes that have come meanwhile, for a subscriber that is already at work on some of the objects.
    ChangesFirst,
}

impl From<mpsc::Sender<Tagged>> for Subscriber {
    fn from(sender: mpsc::Sender<Tagged>) -> Self {
        Self { tag: 0, sender, pace: Pace::AtOnce }
    }
}

pub(crate) struct Member {
    pub subscriber: Subscriber,
    /// Lives as long as the subscription. The channel may outlive that, to serve other watches.
    pub membership: Weak<()>,
}

#[derive(Default)]
pub(super) struct Subscribers(Vec<Member>);

impl Subscribers {
    pub fn add(&mut self, member: Member) {
        self.forget_leavers();
        self.0.push(member);
    }

    /// Waits until every subscriber has taken the event.
    pub async fn send(&mut self, event: WatchEvent) {
        self.forget_leavers();
        for Member { subscriber, .. } in &self.0 {
            _ = subscriber.sender.send((subscriber.tag, event.clone())).await;
        }
    }

    /// A shared list does not pause, since one plugin's backlog must not hold up another's.
    pub fn pace(&self) -> Pace {
        match &self.0[..] {
            [only] => only.subscriber.pace.clone(),
            _ => Pace::AtOnce,
        }
    }

    fn forget_leavers(&mut self) {
        self.0.retain(|member| member.membership.strong_count() > 0);
    }
}
