//! The calls that have left the queue, and which of them want a poll. It wakes nobody.
//!
//! A call holds its slot until it is over. Between polls its [`Turn`] is *parked* in the slot, so a
//! call that waits costs no Tokio task. Each slot has a waker, which makes its turn *ready*.

use std::collections::VecDeque;
use std::task::Waker;

use slab::Slab;

use super::queue::LaneId;
use super::turn::Turn;
use crate::task::RawTask;

/// An idle list with room for more entries than this gives its memory back.
pub(super) const KEPT_CAPACITY: usize = 64;

pub(super) struct Slots {
    held: Slab<Slot>,
    /// For each lane, how many more calls may run.
    free: Box<[usize]>,
    is_exclusive: bool,
    /// Made when the first call has to wait.
    polls: Option<Box<Polls>>,
}

#[derive(Default)]
struct Polls {
    /// The keys of the turns that are parked and have been woken, oldest first.
    ready: VecDeque<usize>,
    /// By key. A turn has its slot's while it lasts, and leaves it for the next.
    wakers: Vec<Option<Waker>>,
}

struct Slot {
    call: RawTask,
    lane: LaneId,
    /// `None` while somebody is polling it.
    parked: Option<Box<Turn>>,
    is_woken: bool,
}

impl Slots {
    pub(super) fn new(limits: impl Iterator<Item = usize>) -> Self {
        Self { held: Slab::new(), free: limits.collect(), is_exclusive: false, polls: None }
    }

    /// How many are held.
    #[inline]
    pub(super) fn len(&self) -> usize {
        self.held.len()
    }

    /// How many can be held at once.
    pub(super) fn limit(&self) -> usize {
        let shared = self.held.len() - usize::from(self.is_exclusive);
        self.free.iter().fold(shared, |sum, &free| sum.saturating_add(free)).max(1)
    }

    #[inline]
    pub(super) fn has_room(&self, lane: LaneId) -> bool {
        lane.map_or(self.held.is_empty(), |lane| !self.is_exclusive && self.free[lane] > 0)
    }

    /// Whether a call that runs alone holds them all.
    pub(super) fn is_exclusive(&self) -> bool {
        self.is_exclusive
    }

    /// Gives `call` a slot in a lane that has room, and returns its key.
    #[inline(always)]
    pub(super) fn occupy(&mut self, lane: LaneId, call: RawTask) -> usize {
        debug_assert!(self.has_room(lane), "a call is admitted only if there is room");
        match lane {
            None => self.is_exclusive = true,
            Some(lane) => self.free[lane] -= 1,
        }
        if self.held.capacity() == 0 {
            // Most actors never need a second.
            self.held.reserve_exact(1);
        }
        self.held.insert(Slot { call, lane, parked: None, is_woken: false })
    }

    /// Frees a slot, and returns its lane.
    #[inline(always)]
    pub(super) fn release(&mut self, key: usize) -> LaneId {
        let Slot { lane, parked, .. } = self.held.remove(key);
        debug_assert!(parked.is_none(), "only whoever has the turn ends it");
        match lane {
            None => self.is_exclusive = false,
            Some(lane) => self.free[lane] += 1,
        }
        lane
    }

    #[inline]
    pub(super) fn waker(&mut self, key: usize) -> &mut Option<Waker> {
        let wakers = &mut self.polls.get_or_insert_default().wakers;
        if wakers.len() <= key {
            wakers.resize(key + 1, None);
        }
        &mut wakers[key]
    }

    /// Keeps a turn until it is woken, which it may have been already.
    pub(super) fn park(&mut self, key: usize, turn: Turn, is_woken: bool) {
        let slot = &mut self.held[key];
        (slot.parked, slot.is_woken) = (Some(Box::new(turn)), slot.is_woken || is_woken);
        if slot.is_woken {
            self.polls.get_or_insert_default().ready.push_back(key);
        }
    }

    /// A waker may outlive its call, and then costs the slot's next one a needless poll.
    pub(super) fn wake(&mut self, key: usize) {
        if let Some(slot) = self.held.get_mut(key)
            && !std::mem::replace(&mut slot.is_woken, true)
            && slot.parked.is_some()
        {
            self.polls.get_or_insert_default().ready.push_back(key);
        }
    }

    /// The call whose turn has been ready for the longest.
    #[inline]
    pub(super) fn first_ready(&self) -> Option<(&RawTask, &Turn)> {
        let slot = &self.held[*self.polls.as_ref()?.ready.front()?];
        Some((&slot.call, slot.parked.as_deref()?))
    }

    #[inline]
    pub(super) fn has_ready(&self) -> bool {
        self.polls.as_ref().is_some_and(|polls| !polls.ready.is_empty())
    }

    pub(super) fn take_ready(&mut self) -> Option<(RawTask, Turn)> {
        let slot = &mut self.held[self.polls.as_mut()?.ready.pop_front()?];
        slot.is_woken = false;
        Some((slot.call.clone(), *slot.parked.take().expect("a turn that is ready is parked")))
    }

    pub(super) fn calls(&self) -> impl Iterator<Item = &RawTask> {
        self.held.iter().map(|(_, slot)| &slot.call)
    }

    pub(super) fn calls_in(&self, lane: LaneId) -> impl Iterator<Item = &RawTask> {
        self.held.iter().filter(move |(_, slot)| slot.lane == lane).map(|(_, slot)| &slot.call)
    }

    /// Gives back the memory of a burst that is over.
    #[inline]
    pub(super) fn shrink(&mut self) {
        if self.held.is_empty() && self.held.capacity() > KEPT_CAPACITY {
            self.clear();
        }
    }

    /// The wakers refer to the mailbox, so they must go before that can.
    pub(super) fn clear(&mut self) {
        debug_assert!(self.held.is_empty(), "no call is forgotten");
        (self.held, self.polls) = (Slab::new(), None);
    }
}
