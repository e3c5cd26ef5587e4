//! What all the parts of one open store share, and the task that closes it.

use std::collections::{BTreeMap, VecDeque};
use std::pin::pin;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use callboard_core::CancellationToken;
use futures_util::future::select;
use tokio::sync::mpsc;

use super::backend::{Address, Backend};
use super::committer::{self, Committer, Entry};
use super::kind::Kind;
use super::lock;
use super::ownership::Ownership;

/// So many of the latest commits' times are kept.
const LATENCIES: usize = 1024;

pub(super) struct Shared {
    pub(super) backend: Box<dyn Backend>,
    pub(super) committer: Committer,
    pub(super) ownership: Ownership,
    /// By name. They refer back to this, so closing empties it.
    pub(super) kinds: Mutex<BTreeMap<&'static str, Arc<Kind>>>,
    #[cfg(feature = "cluster")]
    pub(super) shards: Mutex<Option<Arc<super::shards::Shards>>>,
    /// Starts the closing.
    pub(super) closing: CancellationToken,
    pub(super) closed: CancellationToken,
    pub(super) latencies: Mutex<VecDeque<Duration>>,
}

impl Shared {
    pub(super) fn start(backend: Box<dyn Backend>) -> Arc<Self> {
        let (committer, queued) = Committer::new();
        let this = Arc::new(Self {
            backend,
            committer,
            ownership: Ownership::new(),
            kinds: Mutex::default(),
            #[cfg(feature = "cluster")]
            shards: Mutex::default(),
            closing: CancellationToken::new(),
            closed: CancellationToken::new(),
            latencies: Mutex::default(),
        });
        super::spawn(Open(this.clone()).run(queued));
        this
    }

    pub(super) fn kind(&self, name: &str) -> Option<Arc<Kind>> {
        lock(&self.kinds).get(name).cloned()
    }

    pub(super) fn all_kinds(&self) -> Vec<Arc<Kind>> {
        lock(&self.kinds).values().cloned().collect()
    }

    /// Whether other processes write letters to this one's keys.
    pub(super) fn is_in_cluster(&self) -> bool {
        #[cfg(feature = "cluster")]
        return lock(&self.shards).is_some();
        #[cfg(not(feature = "cluster"))]
        return false;
    }

    /// Tells the post of a row that has been written.
    pub(super) fn announce(&self, due: u64, address: Address) {
        if let Some(kind) = self.kind(&address.kind) {
            super::post::announce(&kind, due, address);
        }
    }

    pub(super) fn note_latency(&self, latency: Duration) {
        let mut latencies = lock(&self.latencies);
        latencies.truncate(LATENCIES - 1);
        latencies.push_front(latency);
    }
}

/// Closes the store when it is dropped, which at the latest is with the runtime.
struct Open(Arc<Shared>);

impl Open {
    async fn run(self, mut queued: mpsc::UnboundedReceiver<Entry>) {
        let store = self.0.clone();
        let finish = async {
            store.closing.cancelled().await;
            for kind in store.all_kinds() {
                kind.stop().await;
            }
            store.committer.flush().await;
        };
        select(pin!(committer::run(&store, &mut queued)), pin!(finish)).await;
        drop(queued);
        callboard_core::__private::drop_blocking(self);
    }
}

impl Drop for Open {
    fn drop(&mut self) {
        let store = &self.0;
        store.closing.cancel();
        store.backend.close();
        store.closed.cancel();
        let _kinds = std::mem::take(&mut *lock(&store.kinds));
        #[cfg(feature = "cluster")]
        let _shards = lock(&store.shards).take();
    }
}
