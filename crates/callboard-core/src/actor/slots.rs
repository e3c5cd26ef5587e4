//! The calls that have left the queue, and which of them want a poll. It wakes nobody.
//!
//! A call holds its slot until it is over. Between polls its [`Turn`] is *parked* in the slot, so a
//! call that waits costs no Tokio task. Each slot has a waker, which makes its turn *ready*.

use std::collections::VecDeque;
use std::mem;

use smallvec::SmallVec;

use super::queue::LaneId;
use super::turn::Turn;
use crate::task::RawTask;
use crate::types::Spec;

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
    free: SmallVec<[isize; Spec::GROUP_LANES]>,
    mode: Mode,
    /// Nobody chose the limit outside groups, and no blocking call has lowered it yet.
    has_default_limit: bool,
    /// Whether any two calls are known to be able to overlap.
    overlaps: bool,
    /// The keys of the turns that are parked and have been woken, oldest first.
    ready: VecDeque<usize>,
}

/// Who has the state.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) enum Mode {
    /// The mailbox, which gives out shares.
    #[default]
    Shared,
    /// One call.
    Exclusive,
    /// One atomic call. The mailbox has the copy from before it, for snapshot calls.
    Snapshot,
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
    /// `limit` is for the calls outside any group.
    pub(super) fn new(
        limit: Option<usize>,
        groups: impl Iterator<Item = usize>,
        overlaps: bool,
    ) -> Self {
        let ungrouped = [limit.unwrap_or(Spec::LIMIT); Spec::GROUP_LANES];
        let free = ungrouped.into_iter().chain(groups);
        let free = free.map(|limit| limit.try_into().unwrap_or(isize::MAX)).collect();
        Self { free, has_default_limit: limit.is_none(), overlaps, ..Self::default() }
    }

    /// How many are held.
    #[inline]
    pub(super) fn len(&self) -> usize {
        self.held
    }

    /// How many can be held at once, snapshot calls aside.
    pub(super) fn limit(&self) -> usize {
        let limit =
            |lane: usize| self.calls_in(Some(lane)).count().saturating_add_signed(self.free[lane]);
        let lanes = (0..self.free.len()).filter(|&it| self.overlaps && it != Spec::SNAPSHOT_LANE);
        lanes.map(limit).fold(0, usize::saturating_add).max(1)
    }

    #[inline]
    pub(super) fn has_room(&self, lane: LaneId) -> bool {
        lane.map_or(self.held == 0, |lane| self.has_state_for(lane) && self.free[lane] > 0)
    }

    /// Whether a call in `lane` could have a share now.
    #[inline]
    pub(super) fn has_state_for(&self, lane: usize) -> bool {
        match self.mode {
            Mode::Shared => true,
            Mode::Exclusive => false,
            Mode::Snapshot => lane == Spec::SNAPSHOT_LANE,
        }
    }

    #[inline]
    pub(super) fn mode(&self) -> Mode {
        self.mode
    }

    #[inline]
    pub(super) fn set_mode(&mut self, mode: Mode) {
        self.mode = mode;
    }

    /// Whether one call has the state to itself.
    pub(super) fn is_exclusive(&self) -> bool {
        self.mode != Mode::Shared
    }

    /// Notes a call that shares the state. Its block may be one that the actor's spec knows nothing of.
    #[inline]
    pub(super) fn note_shared(&mut self, blocks: bool) {
        self.overlaps = true;
        if blocks && mem::take(&mut self.has_default_limit) {
            for free in &mut self.free[..Spec::GROUP_LANES] {
                *free -= (Spec::LIMIT - Spec::BLOCKING_LIMIT).cast_signed();
            }
        }
    }

    /// Gives `call` a slot in a lane that has room. Returns its key, and the turn last used there.
    #[inline(always)]
    pub(super) fn occupy(&mut self, lane: LaneId, call: RawTask) -> (usize, Option<Box<Turn>>) {
        debug_assert!(self.has_room(lane), "a call is admitted only if there is room");
        if let Some(lane) = lane {
            self.free[lane] -= 1;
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
        if let Some(lane) = slot.lane {
            self.free[lane] += 1;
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
        (self.all, self.ready, self.vacant) = Default::default();
    }
}
