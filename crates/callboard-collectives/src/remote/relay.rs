//! The relay: finds the group that a request is for, and keeps the groups that come of it.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::{fmt, mem};

use super::frame::{Event, GroupKey, Notice, Request, Violation, require, require_rank};
use super::relayed_group::{Address, NewMember, Outbox, RelayedGroup};
use crate::rounds::Presence;

/// The centre of one group whose ranks are in several processes, and of all that form from it.
///
/// It is a plain state machine. A link has the number of its rank in the first group.
pub struct Relay {
    links: Vec<Link>,
    groups: HashMap<u64, RelayedGroup>,
    groups_formed: u64,
    outbox: Outbox,
}

#[derive(Default)]
struct Link {
    /// For each of the link's groups, its id at the relay and the rank's number in it.
    groups_by_key: HashMap<GroupKey, (u64, usize)>,
    /// How its rank went, once the link has ended.
    ended: Option<Presence>,
}

impl Relay {
    /// A relay for `size` ranks, all of them present.
    pub fn new(size: usize) -> Self {
        let links = (0..size).map(|_| Link::default()).collect();
        let mut relay =
            Self { links, groups: HashMap::new(), groups_formed: 0, outbox: Vec::new() };
        relay.add((0..size).map(|link| Address::new(link, 0)).collect());
        relay
    }

    /// Acts on the next request of `link`.
    ///
    /// # Errors
    ///
    /// If no sound rank would have sent it.
    pub fn receive(&mut self, link: usize, request: Request) -> Result<(), Violation> {
        let (key, command) = request.into_parts();
        require_rank(link, self.links.len())?;
        require(self.links[link].ended.is_none(), "comes after its link has ended")?;
        // A timeout can cross the end of its group.
        let Some(&(id, rank)) = self.links[link].groups_by_key.get(&key) else { return Ok(()) };
        let Some(group) = self.groups.get_mut(&id) else { return Ok(()) };
        let formed = group.receive(rank, command, &mut self.outbox)?;
        self.follow_up(id, formed);
        Ok(())
    }

    /// Ends a link whose requests have all been received.
    pub fn end(&mut self, link: usize) {
        self.remove(link, Presence::Left);
    }

    /// Ends a link that has broken, unless it had ended before.
    pub fn lose(&mut self, link: usize) {
        self.remove(link, Presence::Lost);
    }

    /// Takes the notices to be sent, in order, each with its link.
    pub fn notices(&mut self) -> impl Iterator<Item = (usize, Notice)> {
        self.outbox.drain(..).filter(|(link, _)| self.links[*link].ended.is_none())
    }

    fn remove(&mut self, link: usize, presence: Presence) {
        let Some(link) = self.links.get_mut(link).filter(|link| link.ended.is_none()) else {
            return;
        };
        link.ended = Some(presence);
        for (id, rank) in mem::take(&mut link.groups_by_key).into_values() {
            self.evict(id, rank, presence);
        }
    }

    fn evict(&mut self, id: u64, rank: usize, presence: Presence) {
        if let Some(group) = self.groups.get_mut(&id) {
            let formed = group.evict(rank, presence, &mut self.outbox);
            self.follow_up(id, formed);
        }
    }

    /// Sets up the groups that a change to group `id` has `formed`, and forgets it if it is over.
    fn follow_up(&mut self, id: u64, formed: Vec<Vec<NewMember>>) {
        if let Entry::Occupied(group) = self.groups.entry(id)
            && group.get().is_over()
        {
            for address in group.remove().addresses() {
                self.links[address.link()].groups_by_key.remove(&address.key());
            }
        }
        for members in formed {
            self.form(&members);
        }
    }

    fn form(&mut self, members: &[NewMember]) {
        let parent_ranks: Vec<_> = members.iter().map(NewMember::parent_rank).collect();
        let links: Vec<_> = members.iter().map(|member| member.address().link()).collect();
        for (rank, member) in members.iter().enumerate() {
            let (parent_ranks, links) = (parent_ranks.clone(), links.clone());
            member.address().post(Event::Formed { rank, parent_ranks, links }, &mut self.outbox);
        }
        let id = self.add(members.iter().map(NewMember::address).collect());
        for (rank, link) in links.into_iter().enumerate() {
            if let Some(presence) = self.links[link].ended {
                self.evict(id, rank, presence);
            }
        }
    }

    fn add(&mut self, addresses: Vec<Address>) -> u64 {
        let id = self.groups_formed;
        self.groups_formed += 1;
        for (rank, address) in addresses.iter().enumerate() {
            self.links[address.link()].groups_by_key.insert(address.key(), (id, rank));
        }
        self.groups.insert(id, RelayedGroup::new(addresses));
        id
    }
}

impl fmt::Debug for Relay {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Relay").field("groups", &self.groups.len()).finish_non_exhaustive()
    }
}
