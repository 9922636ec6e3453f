use std::sync::Arc;

use crate::{Object, Version};

/// What the list and watch of one kind report, in order.
#[derive(Clone, Debug)]
pub enum WatchEvent {
    ListBegan,
    Listed(Arc<Object>),
    /// The version that the list shows the kind at. It comes just before `ListEnded`, unless the kind has no list.
    ListedAt(Version),
    /// Every object that exists has been reported since `ListBegan`, so all others are gone.
    ListEnded,
    /// `Added`, `Changed` and `Deleted` may also come between the items of a list, which then leaves their objects out.
    Added(Arc<Object>),
    Changed(Arc<Object>),
    Deleted(Arc<Object>),
    /// The server answers and has nothing new: a watch has opened, or has sent a bookmark.
    Alive,
    /// Why the kind cannot be watched at present.
    Unavailable(Arc<str>),
}

impl WatchEvent {
    pub fn object(&self) -> Option<&Object> {
        match self {
            Self::Listed(object) | Self::Added(object) | Self::Changed(object) | Self::Deleted(object) => Some(object),
            Self::ListBegan | Self::ListedAt(_) | Self::ListEnded | Self::Alive | Self::Unavailable(_) => None,
        }
    }
}
