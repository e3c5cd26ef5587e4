//! Cuts long lists into pages.

use serde::{Deserialize, Serialize};

const MAX_LIMIT: usize = 500;

/// The part of a list that a request asks for.
#[derive(Clone, Copy, Deserialize)]
#[serde(default)]
pub(super) struct Window {
    offset: usize,
    limit: Limit,
}

impl Default for Window {
    fn default() -> Self {
        Self::first(50)
    }
}

/// How many of each list the overview gives.
#[derive(Deserialize)]
pub(super) struct Few {
    limit: Option<Limit>,
}

impl From<Few> for Window {
    fn from(few: Few) -> Self {
        Self::first(few.limit.map_or(5, |limit| limit.0))
    }
}

#[derive(Clone, Copy, Deserialize)]
#[serde(try_from = "usize")]
struct Limit(usize);

impl TryFrom<usize> for Limit {
    type Error = String;

    fn try_from(limit: usize) -> Result<Self, String> {
        if limit > MAX_LIMIT {
            return Err(format!("a page holds at most {MAX_LIMIT} items"));
        }
        Ok(Self(limit))
    }
}

#[derive(Serialize)]
pub(super) struct Page<T> {
    total: usize,
    offset: usize,
    items: Vec<T>,
}

impl Window {
    pub(super) const fn first(limit: usize) -> Self {
        Self { offset: 0, limit: Limit(limit) }
    }

    pub(super) fn of<I, T>(
        self,
        all: impl IntoIterator<Item = I, IntoIter: ExactSizeIterator>,
        row: impl FnMut(I) -> T,
    ) -> Page<T> {
        let all = all.into_iter();
        let total = all.len();
        let items = all.skip(self.offset.min(total)).take(self.limit.0).map(row).collect();
        Page { total, offset: self.offset, items }
    }

    /// As if `all` were sorted by `key`, though little more than reaches the page's end is kept. Ties
    /// keep their order, so that pages do not overlap.
    pub(super) fn of_sorted<I, K: Copy + Ord, T>(
        self,
        all: impl Iterator<Item = I>,
        key: impl Fn(&I) -> K,
        mut row: impl FnMut(I) -> T,
    ) -> Page<T> {
        let end = self.offset.saturating_add(self.limit.0);
        let (mut best, mut too_late, mut total) = (Vec::new(), None, 0);
        all.for_each(|item| {
            let rank = (key(&item), total);
            total += 1;
            if too_late.is_none_or(|too_late| rank < too_late) {
                best.push((rank, item));
            }
            if best.len() > end.saturating_mul(2).saturating_add(MAX_LIMIT) {
                too_late = Some(best.select_nth_unstable_by_key(end, |&(rank, _)| rank).1.0);
                best.truncate(end);
            }
        });
        best.sort_unstable_by_key(|&(rank, _)| rank);
        Page { total, ..self.of(best, |(_, item)| row(item)) }
    }
}
