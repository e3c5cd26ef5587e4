//! The calls that wait for a slot, and which of them is next. It decides only, and wakes nobody.
//!
//! Each priority has a [`Band`]. Calls go as if those of a higher band had all come first, unless one is
//! *overdue*: it has been passed too often, and no earlier call conflicts with it. Two calls conflict
//! if they have one lane, or if either runs alone.

mod band;
mod line;

use std::collections::BTreeMap;

use self::band::Band;
use self::line::Line;
use crate::task::RawTask;
use crate::types::Priority;

/// A lane's index, or none for the calls that run alone.
pub(super) type LaneId = Option<usize>;

/// The oldest call of a lane may be passed by this many that conflict with it.
const MOST_PASSES: u32 = 16;

/// Where a call waits.
#[derive(Clone, Copy)]
pub(super) struct Place {
    pub(super) seq: u64,
    pub(super) lane: LaneId,
    pub(super) priority: Priority,
}

#[derive(Default)]
pub(super) struct Queue {
    normal: Band,
    /// Made by the first call with another priority, and dropped when no call waits.
    others: Option<Box<Others>>,
    len: usize,
}

#[derive(Default)]
struct Others {
    high: Band,
    low: Band,
    /// How often the oldest call of each lane has been passed.
    passes: BTreeMap<LaneId, u32>,
}

impl Queue {
    #[inline]
    pub(super) fn len(&self) -> usize {
        self.len
    }

    /// Whether a call may have passed another.
    #[inline]
    pub(super) fn has_priorities(&self) -> bool {
        self.others.is_some()
    }

    /// Adds the newest call.
    #[inline(always)]
    pub(super) fn push(&mut self, place: Place, call: RawTask) {
        self.line_mut(place).push(place.seq, call);
        self.len += 1;
    }

    /// Puts a call back in its order.
    pub(super) fn reinsert(&mut self, place: Place, call: RawTask) {
        self.line_mut(place).reinsert(place.seq, call);
        self.len += 1;
    }

    /// Takes out a call, if it is still waiting.
    pub(super) fn remove(&mut self, place: Place) -> Option<RawTask> {
        self.line(place)?;
        self.line_mut(place).remove(place.seq).inspect(|_| self.len -= 1)
    }

    pub(super) fn contains(&self, place: Place) -> bool {
        self.line(place).is_some_and(|line| line.contains(place.seq))
    }

    /// Takes out the call that is [`next`](Self::next).
    #[inline(always)]
    pub(super) fn pop(&mut self, next: Place) -> RawTask {
        if self.has_priorities() {
            self.count_pass(next);
        }
        self.len -= 1;
        self.line_mut(next).pop().expect("a line that is due has a call").1
    }

    #[inline(never)]
    fn count_pass(&mut self, next: Place) {
        for lane in self.lanes() {
            let Some((oldest, others)) = self.oldest_in(lane).zip(self.others.as_mut()) else {
                continue;
            };
            let passes = others.passes.entry(lane).or_default();
            if oldest.seq == next.seq {
                *passes = 0;
            } else if oldest.seq < next.seq && conflict(lane, next.lane) {
                *passes = passes.saturating_add(1);
            }
        }
    }

    /// Takes out every call.
    pub(super) fn drain(&mut self) -> Vec<RawTask> {
        let mut all = std::mem::take(self);
        all.lines_mut().map(std::mem::take).flat_map(Line::into_calls).collect()
    }

    /// The call to start next, among those whose lane `fits`. `is_held_anyway` says if a call older than
    /// the given number is running. Nothing is then gained by keeping others waiting for an overdue call
    /// that runs alone.
    #[inline(always)]
    pub(super) fn next(
        &self,
        fits: impl FnMut(LaneId) -> bool,
        is_held_anyway: impl FnOnce(u64) -> bool,
    ) -> Option<Place> {
        if self.has_priorities() {
            return self.next_by_priority(fits, is_held_anyway);
        }
        self.normal.next(fits).map(|(seq, lane)| Place { seq, lane, priority: Priority::Normal })
    }

    #[inline(never)]
    fn next_by_priority(
        &self,
        mut fits: impl FnMut(LaneId) -> bool,
        is_held_anyway: impl FnOnce(u64) -> bool,
    ) -> Option<Place> {
        match self.overdue().find(|it| it.lane.is_none() || fits(it.lane)) {
            Some(overdue) if overdue.lane.is_some() || fits(None) => return Some(overdue),
            Some(alone) if !is_held_anyway(alone.seq) => return None,
            _ => {}
        }
        let mut is_first = true;
        for (priority, band) in self.bands() {
            // A call that runs alone waits for all that are more urgent.
            if let Some((seq, lane)) = band.next(|lane| (is_first || lane.is_some()) && fits(lane))
            {
                return Some(Place { seq, lane, priority });
            }
            // And it holds back all that are less so.
            if band.first(None).is_some() {
                break;
            }
            is_first &= band.lines().all(|line| line.first().is_none());
        }
        None
    }

    fn overdue(&self) -> impl Iterator<Item = Place> {
        let passes = self.others.iter().flat_map(|others| &others.passes);
        let lanes = passes.filter(|(_, passes)| **passes >= MOST_PASSES);
        lanes.filter_map(|(&lane, _)| self.oldest_in(lane)).filter(|place| {
            let rivals = self.lanes().filter(|&lane| conflict(lane, place.lane));
            rivals.filter_map(|lane| self.oldest_in(lane)).all(|it| it.seq >= place.seq)
        })
    }

    fn oldest_in(&self, lane: LaneId) -> Option<Place> {
        let first =
            |(priority, band): (_, &Band)| Some(Place { seq: band.first(lane)?, lane, priority });
        self.bands().filter_map(first).min_by_key(|place| place.seq)
    }

    /// Every lane that may have a call.
    fn lanes(&self) -> impl Iterator<Item = LaneId> + use<> {
        let count = self.bands().map(|(_, band)| band.lane_count()).max().unwrap_or(0);
        (0..count).map(Some).chain([None])
    }

    /// A call that runs alone, and that [`next`](Self::next) puts before the one at `place`.
    pub(super) fn barrier(
        &self,
        place: Place,
        is_held_anyway: impl FnOnce(u64) -> bool,
    ) -> Option<&RawTask> {
        let is_ahead = |it: &Place| {
            it.priority > place.priority || it.priority == place.priority && it.seq < place.seq
        };
        match self.overdue().find(|it| it.seq == place.seq || it.lane.is_none()) {
            Some(own) if own.seq == place.seq => None,
            Some(alone) if !is_held_anyway(alone.seq) => self.call(alone),
            _ => self.call(self.first_in(None).filter(is_ahead)?),
        }
    }

    /// The most urgent call that waits in `lane`.
    #[inline]
    pub(super) fn first_in(&self, lane: LaneId) -> Option<Place> {
        let first = |priority, band: &Band| Some(Place { seq: band.first(lane)?, lane, priority });
        let normal = first(Priority::Normal, &self.normal);
        let Some(Others { high, low, .. }) = self.others.as_deref() else { return normal };
        first(Priority::High, high).or(normal).or_else(|| first(Priority::Low, low))
    }

    /// The call at a `place` that is first in its line.
    pub(super) fn call(&self, place: Place) -> Option<&RawTask> {
        Some(self.line(place)?.front()?.1)
    }

    /// Gives back the memory of a burst that is over.
    #[inline]
    pub(super) fn shrink(&mut self) {
        self.normal.lines_mut().for_each(Line::shrink);
        if self.len == 0 {
            self.others = None;
        }
    }

    /// The oldest call of each line.
    pub(super) fn fronts(&self) -> impl Iterator<Item = &RawTask> {
        self.calls(1)
    }

    /// The oldest `most` calls of each line.
    pub(super) fn calls(&self, most: usize) -> impl Iterator<Item = &RawTask> {
        let lines = self.bands().flat_map(|(_, band)| band.lines());
        lines.flat_map(move |line| line.calls().take(most))
    }

    /// The place of the oldest call of each line.
    pub(super) fn front_places(&self) -> impl Iterator<Item = Place> {
        self.bands().flat_map(|(priority, band)| {
            self.lanes()
                .filter_map(move |lane| Some(Place { seq: band.first(lane)?, lane, priority }))
        })
    }

    /// The calls of one line from `place` on, each after its number.
    pub(super) fn calls_from(&self, place: Place) -> impl Iterator<Item = (u64, &RawTask)> {
        self.line(place).into_iter().flat_map(move |line| line.calls_from(place.seq))
    }

    /// The most urgent first.
    fn bands(&self) -> impl Iterator<Item = (Priority, &Band)> {
        let all = [Priority::High, Priority::Normal, Priority::Low].into_iter();
        all.filter_map(|priority| Some((priority, self.band(priority)?)))
    }

    fn band(&self, priority: Priority) -> Option<&Band> {
        match priority {
            Priority::Normal => Some(&self.normal),
            Priority::High => Some(&self.others.as_ref()?.high),
            Priority::Low => Some(&self.others.as_ref()?.low),
        }
    }

    fn line(&self, place: Place) -> Option<&Line> {
        self.band(place.priority)?.line(place.lane)
    }

    #[inline(always)]
    fn line_mut(&mut self, place: Place) -> &mut Line {
        let band = match place.priority {
            Priority::Normal => &mut self.normal,
            Priority::High => &mut self.others.get_or_insert_default().high,
            Priority::Low => &mut self.others.get_or_insert_default().low,
        };
        band.line_mut(place.lane)
    }

    fn lines_mut(&mut self) -> impl Iterator<Item = &mut Line> {
        let others = self.others.iter_mut().flat_map(|it| [&mut it.high, &mut it.low]);
        others.chain([&mut self.normal]).flat_map(Band::lines_mut)
    }
}

fn conflict(one: LaneId, other: LaneId) -> bool {
    one.zip(other).is_none_or(|(one, other)| one == other)
}
