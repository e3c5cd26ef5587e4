//! The waiting calls of one priority.

use super::LaneId;
use super::line::Line;

/// Calls that run alone wait in one line, and `&self` calls in a line for each lane. A sequence number
/// orders them across lines. A call is *due* when it is first in its line and no earlier call
/// conflicts with it.
#[derive(Default)]
pub(super) struct Band {
    alone: Line,
    /// As far as the last lane that has had a call.
    lanes: Box<[Line]>,
}

impl Band {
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

    /// The number of the first call in `lane`.
    #[inline]
    pub(super) fn first(&self, lane: LaneId) -> Option<u64> {
        self.line(lane)?.first()
    }

    pub(super) fn lane_count(&self) -> usize {
        self.lanes.len()
    }

    #[inline]
    pub(super) fn line(&self, lane: LaneId) -> Option<&Line> {
        lane.map_or(Some(&self.alone), |lane| self.lanes.get(lane))
    }

    #[inline(always)]
    pub(super) fn line_mut(&mut self, lane: LaneId) -> &mut Line {
        let Some(lane) = lane else { return &mut self.alone };
        if lane >= self.lanes.len() {
            self.grow(lane + 1);
        }
        &mut self.lanes[lane]
    }

    #[cold]
    fn grow(&mut self, count: usize) {
        let mut lanes = std::mem::take(&mut self.lanes).into_vec();
        lanes.resize_with(count, Line::default);
        self.lanes = lanes.into();
    }

    pub(super) fn lines(&self) -> impl Iterator<Item = &Line> {
        self.lanes.iter().chain([&self.alone])
    }

    #[inline]
    pub(super) fn lines_mut(&mut self) -> impl Iterator<Item = &mut Line> {
        std::iter::once(&mut self.alone).chain(&mut self.lanes)
    }
}
