//! Calls that wait, in the order of their sequence numbers.

use std::collections::VecDeque;

use crate::actor::slots::KEPT_CAPACITY;
use crate::task::RawTask;

/// Most actors never have a second call waiting, so the first is kept in place.
#[derive(Default)]
pub(super) struct Line {
    /// Empty only if the line is.
    front: Option<(u64, RawTask)>,
    /// A call that leaves from here leaves a gap.
    rest: VecDeque<(u64, Option<RawTask>)>,
    gaps: usize,
}

impl Line {
    #[inline]
    pub(super) fn front(&self) -> Option<(u64, &RawTask)> {
        self.front.as_ref().map(|(seq, call)| (*seq, call))
    }

    /// The number of the first call.
    #[inline]
    pub(super) fn first(&self) -> Option<u64> {
        self.front().map(|(seq, _)| seq)
    }

    pub(super) fn contains(&self, seq: u64) -> bool {
        let index = self.rest.binary_search_by_key(&seq, |&(seq, _)| seq);
        self.first() == Some(seq) || index.is_ok_and(|index| self.rest[index].1.is_some())
    }

    pub(super) fn calls(&self) -> impl Iterator<Item = &RawTask> {
        let rest = self.rest.iter().filter_map(|(_, call)| call.as_ref());
        self.front.iter().map(|(_, call)| call).chain(rest)
    }

    /// The calls whose numbers are `least` or more, each after its number.
    pub(super) fn calls_from(&self, least: u64) -> impl Iterator<Item = (u64, &RawTask)> {
        let rest = self.rest.range(self.rest.partition_point(|&(seq, _)| seq < least)..);
        let rest = rest.filter_map(|(seq, call)| Some((*seq, call.as_ref()?)));
        self.front().filter(|&(seq, _)| seq >= least).into_iter().chain(rest)
    }

    pub(super) fn into_calls(self) -> impl Iterator<Item = RawTask> {
        let rest = self.rest.into_iter().filter_map(|(_, call)| call);
        self.front.into_iter().map(|(_, call)| call).chain(rest)
    }

    /// Adds a call whose number is the highest.
    #[inline(always)]
    pub(super) fn push(&mut self, seq: u64, call: RawTask) {
        match self.front {
            None => self.front = Some((seq, call)),
            Some(_) => self.rest.push_back((seq, Some(call))),
        }
    }

    /// Adds a call in its order.
    pub(super) fn reinsert(&mut self, seq: u64, call: RawTask) {
        if self.first().is_some_and(|first| first < seq) {
            let index = self.rest.partition_point(|&(other, _)| other < seq);
            self.rest.insert(index, (seq, Some(call)));
        } else if let Some((second, call)) = self.front.replace((seq, call)) {
            self.rest.push_front((second, Some(call)));
        }
    }

    #[inline(always)]
    pub(super) fn pop(&mut self) -> Option<(u64, RawTask)> {
        let first = self.front.take()?;
        while let Some((seq, call)) = self.rest.pop_front() {
            if let Some(call) = call {
                self.front = Some((seq, call));
                break;
            }
            self.gaps -= 1;
        }
        Some(first)
    }

    pub(super) fn remove(&mut self, seq: u64) -> Option<RawTask> {
        let call = if self.first() == Some(seq) {
            self.pop().map(|(_, call)| call)
        } else {
            let index = self.rest.binary_search_by_key(&seq, |&(seq, _)| seq).ok()?;
            self.rest[index].1.take().inspect(|_| self.gaps += 1)
        };
        if 2 * self.gaps > self.rest.len() {
            self.rest.retain(|(_, call)| call.is_some());
            self.gaps = 0;
        }
        self.shrink();
        call
    }

    /// Gives back the memory of a burst that is over.
    #[inline]
    pub(super) fn shrink(&mut self) {
        if self.rest.capacity() > 4 * self.rest.len() + KEPT_CAPACITY {
            self.rest.shrink_to(2 * self.rest.len());
        }
    }
}
