//! What a store shows on the dashboard.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use callboard_core::__private::inspect::Notice;
use callboard_dashboard::__private::{Backlog, StoreProbe, StoreView, TypeView};

use super::format::{self, DEAD, MAIL, TIMER};
use super::kind::Kind;
use super::shared::Shared;
use super::{Result, lock};

/// The times of the latest commits.
#[derive(Default)]
pub(super) struct Latencies(Mutex<VecDeque<Duration>>);

impl Latencies {
    const KEPT: usize = 1024;

    pub(super) fn note(&self, latency: Duration) {
        let mut latencies = lock(&self.0);
        latencies.truncate(Self::KEPT - 1);
        latencies.push_front(latency);
    }
}

pub(super) fn post(store: &Arc<Shared>) -> Option<Notice> {
    let store = Arc::downgrade(store);
    Notice::post_standing(StoreProbe(Box::new(move || {
        let store = store.upgrade().filter(|store| !store.closed.is_cancelled())?;
        let latencies = lock(&store.latencies.0).iter().copied().collect();
        Some(StoreView { latencies, types: store.all_kinds().into_iter().map(view).collect() })
    })))
}

fn view(kind: Arc<Kind>) -> TypeView {
    TypeView {
        name: kind.name,
        live_keys: kind.live_keys(),
        committing: kind.committing(),
        backlog: Box::pin(async move { backlog(&kind).await.map_err(|error| error.to_string()) }),
    }
}

async fn backlog(kind: &Kind) -> Result<Backlog> {
    let (backend, start) = (&kind.store.backend, |space| format::address(space, kind.name, "", ""));
    let mail = backend.list_due(&(0, start(MAIL)), Backlog::MOST).await?;
    let timers = backend.list_due(&(0, start(TIMER)), Backlog::MOST).await?;
    let dead = backend.list(&start(DEAD), Backlog::MOST).await?.len();
    let now = backend.now();
    let fired = &timers[..timers.partition_point(|(due, _)| *due <= now)];
    let waiting = backend.list_due(&(now + 1, start(TIMER)), Backlog::MOST).await?;
    let first = mail.iter().chain(fired).map(|(due, _)| *due).min();
    Ok(Backlog {
        due: (mail.len() + fired.len()).min(Backlog::MOST as usize),
        oldest: first.map(|due| Duration::from_millis(now.saturating_sub(due)).as_secs_f64()),
        timers: waiting.len(),
        dead,
    })
}
