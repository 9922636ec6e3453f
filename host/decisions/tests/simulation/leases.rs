//! The Leases of the members and of one operator's roster, on a server whose writes land late or never.

use std::collections::BTreeMap;

use wopf_decisions::coordination::{Coordinator, Roster, Write};

pub const OPERATOR: &str = "sim";

/// `None` stands for the deletion.
enum Event {
    Member(String, Option<String>),
    Roster(Option<(String, Roster)>),
}

#[derive(Default)]
pub struct Leases {
    /// Each with its version.
    pub members: BTreeMap<String, String>,
    pub roster: Option<(String, Roster)>,
    events: Vec<Event>,
}

impl Leases {
    pub fn position(&self) -> usize {
        self.events.len()
    }

    /// Creates it, or renews it if it is there.
    pub fn write_member(&mut self, name: &str) {
        let version = self.position().to_string();
        self.members.insert(name.to_owned(), version.clone());
        self.events.push(Event::Member(name.to_owned(), Some(version)));
    }

    pub fn delete_member(&mut self, name: &str) {
        if self.members.remove(name).is_some() {
            self.events.push(Event::Member(name.to_owned(), None));
        }
    }

    pub fn land(&mut self, write: Write) {
        let current = self.roster.as_ref().map(|(version, _)| version.clone());
        self.roster = match write {
            Write::DeleteMember { member, version } if self.members.get(&member) == Some(&version) => {
                return self.delete_member(&member);
            }
            Write::Roster { version, roster, .. } if version == current => Some((self.position().to_string(), roster)),
            Write::DeleteRoster { version, .. } if Some(&version) == current.as_ref() => None,
            _ => return,
        };
        self.events.push(Event::Roster(self.roster.clone()));
    }

    pub fn list(&self, coordinator: &mut Coordinator, now: u64) {
        coordinator.begin_list();
        self.members.iter().for_each(|(name, version)| coordinator.see_member(name, version, now));
        if let Some((version, roster)) = &self.roster {
            coordinator.see_roster(OPERATOR, version, Some(roster.clone()), now);
        }
        coordinator.end_list(now);
    }

    pub fn deliver(&self, position: usize, coordinator: &mut Coordinator, now: u64) {
        match &self.events[position] {
            Event::Member(name, Some(version)) => coordinator.see_member(name, version, now),
            Event::Member(name, None) => coordinator.see_member_gone(name),
            Event::Roster(Some((version, roster))) => {
                coordinator.see_roster(OPERATOR, version, Some(roster.clone()), now)
            }
            Event::Roster(None) => coordinator.see_roster_gone(OPERATOR, now),
        }
    }
}
