//! The calls that have left the queue, and which of them want a poll. It wakes nobody.
//!
//! A call holds its slot until it is over. Between polls its [`Turn`] is *parked* in the slot, so a
//! call that waits costs no Tokio task. Each slot has a waker, which makes its turn *ready*.

use std::collections::VecDeque;
use std::mem;

use super::queue::LaneId;
use super::turn::Turn;
use crate::task::RawTask;

/// An idle list with room for more entries than this gives its memory back.
pub(super) const KEPT_CAPACITY: usize = 128;

#[derive(Default)]
pub(super) struct Slots {
    /// By key.
    all: Vec<Slot>,
    /// The key to give out next, which is past the end if none is vacant.
    vacant: usize,
    held: usize,
    /// For each lane, how many more calls may run.
    free: Box<[usize]>,
    is_exclusive: bool,
    /// The keys of the turns that are parked and have been woken, oldest first.
    ready: VecDeque<usize>,
}

#[derive(Default)]
struct Slot {
    call: Option<RawTask>,
    lane: LaneId,
    /// The call's while it is parked. A vacant slot keeps the last one, to be used again.
    turn: Option<Box<Turn>>,
    is_woken: bool,
    /// While it is vacant, the key to give out after its own.
    next_vacant: usize,
}

impl Slots {
    pub(super) fn new(limits: impl Iterator<Item = usize>) -> Self {
        Self { free: limits.collect(), ..Self::default() }
    }

    /// How many are held.
    #[inline]
    pub(super) fn len(&self) -> usize {
        self.held
    }

    /// How many can be held at once.
    pub(super) fn limit(&self) -> usize {
        let shared = self.held - usize::from(self.is_exclusive);
        self.free.iter().fold(shared, |sum, &free| sum.saturating_add(free)).max(1)
    }

    #[inline]
    pub(super) fn has_room(&self, lane: LaneId) -> bool {
        lane.map_or(self.held == 0, |lane| !self.is_exclusive && self.free[lane] > 0)
    }

    /// Whether a call that runs alone holds them all.
    pub(super) fn is_exclusive(&self) -> bool {
        self.is_exclusive
    }

    /// Gives `call` a slot in a lane that has room. Returns its key, and the turn last used there.
    #[inline(always)]
    pub(super) fn occupy(&mut self, lane: LaneId, call: RawTask) -> (usize, Option<Box<Turn>>) {
        debug_assert!(self.has_room(lane), "a call is admitted only if there is room");
        match lane {
            None => self.is_exclusive = true,
            Some(lane) => self.free[lane] -= 1,
        }
        self.held += 1;
        let key = self.vacant;
        if key == self.all.len() {
            self.grow();
        }
        let slot = &mut self.all[key];
        self.vacant = slot.next_vacant;
        (slot.call, slot.lane, slot.is_woken) = (Some(call), lane, false);
        (key, slot.turn.take())
    }

    #[cold]
    fn grow(&mut self) {
        // Most actors never need a second.
        self.all.reserve_exact(usize::from(self.all.is_empty()));
        self.all.push(Slot { next_vacant: self.all.len() + 1, ..Slot::default() });
    }

    /// Frees a slot, and leaves its `spent` turn there.
    #[inline(always)]
    pub(super) fn release(&mut self, key: usize, spent: Option<Box<Turn>>) {
        let slot = &mut self.all[key];
        debug_assert!(slot.turn.is_none(), "only whoever has the turn ends it");
        // It counts as woken, so that a waker which has outlived its call does nothing.
        (slot.call, slot.turn, slot.is_woken) = (None, spent, true);
        match slot.lane {
            None => self.is_exclusive = false,
            Some(lane) => self.free[lane] += 1,
        }
        self.held -= 1;
        slot.next_vacant = mem::replace(&mut self.vacant, key);
    }

    /// Keeps a turn until it is woken, which it may have been already.
    #[inline]
    pub(super) fn park(&mut self, key: usize, turn: Box<Turn>, is_woken: bool) {
        let slot = &mut self.all[key];
        (slot.turn, slot.is_woken) = (Some(turn), slot.is_woken || is_woken);
        if slot.is_woken {
            self.ready.push_back(key);
        }
    }

    /// A waker may outlive its call, and then costs the slot's next one a needless poll.
    #[inline]
    pub(super) fn wake(&mut self, key: usize) {
        if let Some(slot) = self.all.get_mut(key)
            && !mem::replace(&mut slot.is_woken, true)
            && slot.turn.is_some()
        {
            self.ready.push_back(key);
        }
    }

    /// The call whose turn has been ready for the longest.
    #[inline]
    pub(super) fn first_ready(&self) -> Option<&RawTask> {
        self.all[*self.ready.front()?].call.as_ref()
    }

    #[inline]
    pub(super) fn has_ready(&self) -> bool {
        !self.ready.is_empty()
    }

    #[inline]
    pub(super) fn take_ready(&mut self) -> Option<(RawTask, Box<Turn>)> {
        let slot = &mut self.all[self.ready.pop_front()?];
        slot.is_woken = false;
        Some(slot.call.clone().zip(slot.turn.take()).expect("a turn that is ready is parked"))
    }

    pub(super) fn calls(&self) -> impl Iterator<Item = &RawTask> {
        self.all.iter().filter_map(|slot| slot.call.as_ref())
    }

    pub(super) fn calls_in(&self, lane: LaneId) -> impl Iterator<Item = &RawTask> {
        self.all.iter().filter(move |slot| slot.lane == lane).filter_map(|slot| slot.call.as_ref())
    }

    /// Gives back the memory of a burst that is over.
    #[inline]
    pub(super) fn shrink(&mut self) {
        if self.held == 0 && self.all.len() > KEPT_CAPACITY {
            self.clear();
        }
    }

    /// The turns' wakers refer to the mailbox, so they must go before that can.
    pub(super) fn clear(&mut self) {
        debug_assert!(self.held == 0, "no call is forgotten");
        *self = Self { free: mem::take(&mut self.free), ..Self::default() };
    }
}
