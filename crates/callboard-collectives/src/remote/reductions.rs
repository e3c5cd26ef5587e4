//! The last step of an `all_reduce`, which keeps its traffic in proportion to the ranks.
//!
//! The relay cannot fold, so it gives the values to one rank, and passes that one's result to all. If
//! anything goes wrong with that, every rank gets the values and folds them for itself.

use bytes::Bytes;

use super::frame::Ticket;

/// With fewer ranks, it takes no more values to send all to all.
pub(super) const FOLDED_FROM: usize = 4;

/// A round that has closed, and whose ranks wait for one of them to fold.
pub(super) struct Reduction {
    pub(super) values: Vec<Bytes>,
    /// The rank that folds, with its ticket.
    pub(super) folder: (usize, Ticket),
    pub(super) waiting: Vec<(usize, Ticket)>,
}

impl Reduction {
    /// What each waiting rank is to be given, with its ticket.
    pub(super) fn answers(
        self,
        result: Option<Bytes>,
    ) -> impl Iterator<Item = (usize, Ticket, Vec<Bytes>)> {
        let values = result.map_or(self.values, |result| vec![result]);
        self.waiting.into_iter().map(move |(rank, ticket)| (rank, ticket, values.clone()))
    }
}
