//! How often something may be restarted. It is handed the time.

use std::collections::VecDeque;
use std::time::Duration;

use tokio::time::Instant;

/// At most `restarts` in any `period`. `u32::MAX` is unlimited.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Limit {
    pub(crate) restarts: u32,
    pub(crate) period: Duration,
}

/// When the restarts that still count took place, oldest first.
#[derive(Default)]
pub(crate) struct Recent(VecDeque<Instant>);

impl Recent {
    /// Counts a restart, and returns whether `limit` allows it.
    pub(crate) fn allow(&mut self, limit: Limit, now: Instant) -> bool {
        if limit.restarts == u32::MAX {
            return true;
        }
        while self.0.pop_front_if(|then| now - *then >= limit.period).is_some() {}
        self.0.push_back(now);
        self.0.len() <= limit.restarts as usize
    }
}
