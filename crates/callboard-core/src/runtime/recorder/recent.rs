//! The latest mishaps, kept so that one which repeats pushes no other out.

use std::collections::VecDeque;

/// How many that are not alike are kept.
const KEPT: usize = 256;

pub(super) trait Alike {
    fn is_like(&self, other: &Self) -> bool;
}

/// Mishaps that are alike.
#[derive(Clone, Debug)]
pub struct Repeated<T> {
    /// The last of them.
    pub latest: T,
    /// How many there have been.
    pub count: u64,
}

/// In the order in which they last happened.
pub(super) struct Recent<T>(VecDeque<Repeated<T>>);

impl<T: Alike + Clone> Recent<T> {
    pub(super) fn add(&mut self, latest: T, count: u64) {
        let earlier = self.0.iter().rposition(|it| it.latest.is_like(&latest));
        let earlier = earlier.and_then(|at| self.0.remove(at)).map_or(0, |it| it.count);
        if self.0.len() == KEPT {
            self.0.pop_front();
        }
        self.0.push_back(Repeated { latest, count: earlier + count });
    }

    pub(super) fn to_vec(&self) -> Vec<Repeated<T>> {
        self.0.clone().into()
    }
}

impl<T> Default for Recent<T> {
    fn default() -> Self {
        Self(VecDeque::new())
    }
}
