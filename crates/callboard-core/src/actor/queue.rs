//! Admission: which call may have a slot next. It decides only, and wakes nobody.
//!
//! Calls that run alone wait in one line, and `&self` calls in a line for each lane. A sequence
//! number orders them across lines. A call is *due* when it is first in its line and no earlier
//! call conflicts with it, and is admitted when it is due and there is room.

use std::sync::Arc;

use slab::Slab;
use tokio::sync::Semaphore;

use super::batch::{self, Batch};
use super::line::{KEPT_CAPACITY, Line};
use crate::task::Record;

/// A lane's index, or none for the calls that run alone.
pub(super) type LaneId = Option<usize>;

pub(super) struct Queue {
    alone: Line,
    running_alone: Option<Record>,
    /// While there is one, `waiting` still counts all of it, and `running_alone` may be out of date.
    batch: Option<Arc<Batch>>,
    /// How long the next batch may be. It starts again from what was claimed of one that was cut.
    reach: u8,
    lanes: Box<[Lane]>,
    waiting: usize,
    turns: usize,
}

struct Lane {
    line: Line,
    slots: Semaphore,
    running: Slab<Record>,
}

impl Queue {
    pub(super) fn new(limits: impl Iterator<Item = usize>) -> Self {
        let lane = |limit| Lane {
            line: Line::default(),
            slots: Semaphore::new(limit),
            running: Slab::new(),
        };
        Self {
            alone: Line::default(),
            running_alone: None,
            batch: None,
            reach: batch::LONGEST,
            lanes: limits.map(lane).collect(),
            waiting: 0,
            turns: 0,
        }
    }

    /// How many calls have been accepted and have no slot yet.
    #[inline]
    pub(super) fn waiting(&self) -> usize {
        self.waiting
    }

    /// How many calls hold a slot.
    #[inline]
    pub(super) fn turns(&self) -> usize {
        self.turns
    }

    #[inline]
    pub(super) fn is_idle(&self) -> bool {
        self.waiting == 0 && self.turns == 0
    }

    /// Adds the newest call.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub(super) fn push(&mut self, lane: LaneId, seq: u64, call: Record) {
        self.line_mut(lane).push(seq, call);
        self.waiting += 1;
    }

    /// Puts a call back in its order.
    pub(super) fn reinsert(&mut self, lane: LaneId, seq: u64, call: Record) {
        self.line_mut(lane).reinsert(seq, call);
        self.waiting += 1;
    }

    /// Takes out a call, if it is still waiting.
    pub(super) fn remove(&mut self, lane: LaneId, seq: u64) -> Option<Record> {
        self.line_mut(lane).remove(seq).inspect(|_| self.waiting -= 1)
    }

    /// Takes out the first call of a line that is due.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub(super) fn pop(&mut self, lane: LaneId) -> Record {
        self.waiting -= 1;
        self.line_mut(lane).pop().expect("a line that is due has a call").1
    }

    /// Takes out every waiting call.
    pub(super) fn drain(&mut self) -> Vec<Record> {
        self.waiting = 0;
        let lanes = self.lanes.iter_mut().map(|lane| &mut lane.line);
        let all = std::iter::once(&mut self.alone).chain(lanes).map(std::mem::take);
        all.flat_map(Line::into_calls).collect()
    }

    /// The oldest call that is due and that `fits`, as its sequence number and lane.
    #[inline]
    pub(super) fn next_where(&self, mut fits: impl FnMut(LaneId) -> bool) -> Option<(u64, LaneId)> {
        let barrier = self.alone.first();
        let (mut oldest, mut before, mut any_earlier) = (None, barrier.unwrap_or(u64::MAX), false);
        for (index, lane) in self.lanes.iter().enumerate() {
            if let Some(seq) = lane.line.first().filter(|&seq| seq < before) {
                any_earlier = true;
                if fits(Some(index)) {
                    (oldest, before) = (Some((seq, Some(index))), seq);
                }
            }
        }
        if any_earlier { oldest } else { barrier.filter(|_| fits(None)).map(|seq| (seq, None)) }
    }

    /// The call to admit next.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub(super) fn next(&self) -> Option<(u64, LaneId)> {
        if self.lanes.is_empty() {
            return self.alone.first().filter(|_| self.turns == 0).map(|seq| (seq, None));
        }
        if self.waiting == 0 { None } else { self.next_among_lanes() }
    }

    fn next_among_lanes(&self) -> Option<(u64, LaneId)> {
        self.next_where(|lane| self.has_room(lane))
    }

    #[inline]
    pub(super) fn has_room(&self, lane: LaneId) -> bool {
        match lane {
            None => self.turns == 0,
            Some(lane) => {
                self.running_alone.is_none() && self.lanes[lane].slots.available_permits() > 0
            }
        }
    }

    /// At most how many `&self` calls could start now.
    pub(super) fn startable(&self) -> usize {
        self.lanes.iter().map(|it| it.slots.available_permits().min(it.line.len())).sum()
    }

    /// Whether one more call in `lane` would have a slot without any running call's ending.
    #[inline]
    pub(super) fn has_slot_to_spare(&self, lane: LaneId) -> bool {
        let spare = |lane: &Lane| lane.slots.available_permits() > lane.line.len();
        lane.is_some_and(|lane| spare(&self.lanes[lane]))
            && self.running_alone.is_none()
            && self.alone.first().is_none()
    }

    /// Gives `call` a slot in a lane that has room.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub(super) fn occupy(&mut self, lane: LaneId, call: Record) -> usize {
        self.turns += 1;
        let Some(lane) = lane else {
            self.running_alone = Some(call);
            return 0;
        };
        let lane = &mut self.lanes[lane];
        lane.slots.try_acquire().expect("the lane has room").forget();
        lane.running.insert(call)
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    pub(super) fn release(&mut self, lane: LaneId, slot: usize) {
        self.turns -= 1;
        match lane {
            None => self.running_alone = None,
            Some(lane) => {
                self.lanes[lane].running.remove(slot);
                self.lanes[lane].slots.add_permits(1);
            }
        }
    }

    /// Takes out the calls that will follow the one that runs alone, if there are enough.
    #[inline]
    pub(super) fn deal(&mut self) -> Option<Arc<Batch>> {
        self.reach = batch::LONGEST.min(2 * self.reach + 1);
        let len = self.waiting.min(self.reach.into());
        // A call in another line might be due in between.
        let is_due = len >= batch::SHORTEST.into() && self.alone.len() == self.waiting;
        is_due.then(|| self.deal_exactly(len))
    }

    fn deal_exactly(&mut self, len: usize) -> Arc<Batch> {
        let calls = (0..len).map(|_| self.alone.pop().expect("the line is long enough"));
        self.batch.insert(Arc::new(Batch::new(calls.collect()))).clone()
    }

    /// Makes the queue what it would be had there been no batch.
    #[inline]
    pub(super) fn recall(&mut self) {
        if let Some(batch) = self.batch.take() {
            self.take_back(&batch);
        }
    }

    fn take_back(&mut self, batch: &Batch) {
        let (claimed, rest) = batch.recall();
        self.waiting -= claimed.len();
        if let Some((_, call)) = claimed.last() {
            self.running_alone = Some(call.clone());
        }
        if !rest.is_empty() {
            self.reach = u8::try_from(claimed.len()).expect("a batch is short");
        }
        for (seq, call) in rest.iter().rev() {
            self.alone.reinsert(*seq, call.clone());
        }
    }

    /// Gives back the memory of a burst that is over.
    #[inline]
    pub(super) fn shrink(&mut self) {
        self.alone.shrink();
        for lane in &mut self.lanes {
            lane.line.shrink();
            if lane.running.is_empty() && lane.running.capacity() > KEPT_CAPACITY {
                lane.running = Slab::new();
            }
        }
    }

    /// How many calls can hold a slot at once.
    pub(super) fn limit(&self) -> usize {
        let limits = self.lanes.iter().map(|it| it.slots.available_permits() + it.running.len());
        limits.fold(0, usize::saturating_add).max(1)
    }

    /// The default lane and the groups.
    pub(super) fn lanes(&self) -> impl Iterator<Item = LaneId> + use<> {
        (0..self.lanes.len()).map(Some)
    }

    /// The calls that wait in one line, oldest first.
    pub(super) fn waiting_in(&self, lane: LaneId) -> impl Iterator<Item = &Record> {
        self.line(lane).calls()
    }

    /// The oldest call that waits in one line.
    #[inline]
    pub(super) fn first_in(&self, lane: LaneId) -> Option<&Record> {
        self.line(lane).front().map(|(_, call)| call)
    }

    pub(super) fn running(&self) -> impl Iterator<Item = &Record> {
        let shared = self.lanes.iter().flat_map(|lane| &lane.running);
        self.running_alone.iter().chain(shared.map(|(_, call)| call))
    }

    /// Every accepted call.
    pub(super) fn calls(&self) -> impl Iterator<Item = &Record> {
        let all = self.lanes().chain([None]);
        self.running().chain(all.flat_map(|lane| self.waiting_in(lane)))
    }

    #[inline]
    fn line(&self, lane: LaneId) -> &Line {
        lane.map_or(&self.alone, |lane| &self.lanes[lane].line)
    }

    #[inline]
    fn line_mut(&mut self, lane: LaneId) -> &mut Line {
        match lane {
            None => &mut self.alone,
            Some(lane) => &mut self.lanes[lane].line,
        }
    }
}
