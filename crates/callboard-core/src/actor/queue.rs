//! The calls that wait for a slot, and which of them is next. It decides only, and wakes nobody.
//!
//! Calls that run alone wait in one line, and `&self` calls in a line for each *lane*: the default
//! one, or a group. A sequence number orders them across lines. A call is *due* when it is first in
//! its line and no earlier call conflicts with it.

mod line;

use self::line::Line;
use crate::task::RawTask;

/// A lane's index, or none for the calls that run alone.
pub(super) type LaneId = Option<usize>;

pub(super) struct Queue {
    alone: Line,
    lanes: Box<[Line]>,
    len: usize,
}

impl Queue {
    pub(super) fn new(lanes: usize) -> Self {
        Self {
            alone: Line::default(),
            lanes: (0..lanes).map(|_| Line::default()).collect(),
            len: 0,
        }
    }

    #[inline]
    pub(super) fn len(&self) -> usize {
        self.len
    }

    /// Adds the newest call.
    #[inline(always)]
    pub(super) fn push(&mut self, lane: LaneId, seq: u64, call: RawTask) {
        self.line_mut(lane).push(seq, call);
        self.len += 1;
    }

    /// Puts a call back in its order.
    pub(super) fn reinsert(&mut self, lane: LaneId, seq: u64, call: RawTask) {
        self.line_mut(lane).reinsert(seq, call);
        self.len += 1;
    }

    /// Takes out a call, if it is still waiting.
    pub(super) fn remove(&mut self, lane: LaneId, seq: u64) -> Option<RawTask> {
        self.line_mut(lane).remove(seq).inspect(|_| self.len -= 1)
    }

    pub(super) fn contains(&self, lane: LaneId, seq: u64) -> bool {
        self.line(lane).contains(seq)
    }

    /// Takes out the first call of a line that is due.
    #[inline(always)]
    pub(super) fn pop(&mut self, lane: LaneId) -> RawTask {
        self.len -= 1;
        self.line_mut(lane).pop().expect("a line that is due has a call").1
    }

    /// Takes out every call.
    pub(super) fn drain(&mut self) -> Vec<RawTask> {
        self.len = 0;
        let all = std::iter::once(&mut self.alone).chain(&mut self.lanes).map(std::mem::take);
        all.flat_map(Line::into_calls).collect()
    }

    /// The oldest call that is due and whose lane `fits`, as its sequence number and lane.
    #[inline(always)]
    pub(super) fn next(&self, mut fits: impl FnMut(LaneId) -> bool) -> Option<(u64, LaneId)> {
        let barrier = self.alone.first();
        let (mut oldest, mut before, mut any_earlier) = (None, barrier.unwrap_or(u64::MAX), false);
        for (index, line) in self.lanes.iter().enumerate() {
            if let Some(seq) = line.first().filter(|&seq| seq < before) {
                any_earlier = true;
                if fits(Some(index)) {
                    (oldest, before) = (Some((seq, Some(index))), seq);
                }
            }
        }
        if any_earlier { oldest } else { barrier.filter(|_| fits(None)).map(|seq| (seq, None)) }
    }

    /// Gives back the memory of a burst that is over.
    #[inline]
    pub(super) fn shrink(&mut self) {
        self.alone.shrink();
        self.lanes.iter_mut().for_each(Line::shrink);
    }

    /// The oldest call that waits in one line, after its sequence number.
    #[inline]
    pub(super) fn front(&self, lane: LaneId) -> Option<(u64, &RawTask)> {
        self.line(lane).front()
    }

    /// The oldest call of each line.
    pub(super) fn fronts(&self) -> impl Iterator<Item = &RawTask> {
        self.lines().filter_map(|line| Some(line.front()?.1))
    }

    /// The oldest `most` calls of each line.
    pub(super) fn calls(&self, most: usize) -> impl Iterator<Item = &RawTask> {
        self.lines().flat_map(move |line| line.calls().take(most))
    }

    /// See [`Line::calls_from`]. The lines are counted from zero, and past the last there is none.
    pub(super) fn calls_from(
        &self,
        line: usize,
        least: u64,
    ) -> Option<impl Iterator<Item = (u64, &RawTask)>> {
        Some(self.lines().nth(line)?.calls_from(least))
    }

    fn lines(&self) -> impl Iterator<Item = &Line> {
        self.lanes.iter().chain([&self.alone])
    }

    #[inline]
    fn line(&self, lane: LaneId) -> &Line {
        lane.map_or(&self.alone, |lane| &self.lanes[lane])
    }

    #[inline]
    fn line_mut(&mut self, lane: LaneId) -> &mut Line {
        lane.map_or(&mut self.alone, |lane| &mut self.lanes[lane])
    }
}
