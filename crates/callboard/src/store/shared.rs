//! What all the parts of one open store share, and the task that closes it.

use std::collections::BTreeMap;
use std::pin::pin;
use std::sync::{Arc, Mutex};

use callboard_core::CancellationToken;
use futures_util::future::select;
use tokio::sync::mpsc;

use super::backend::{Address, Backend};
use super::committer::{self, Committer, Entry};
use super::kind::Kind;
use super::lock;
use super::ownership::Ownership;

pub(super) struct Shared {
    pub(super) backend: Box<dyn Backend>,
    pub(super) committer: Committer,
    pub(super) ownership: Ownership,
    /// By name. They refer back to this, so closing empties it.
    pub(super) kinds: Mutex<BTreeMap<&'static str, Arc<Kind>>>,
    #[cfg(feature = "cluster")]
    pub(super) shards: Mutex<Option<Arc<super::shards::Shards>>>,
    /// The last that was given to a commit.
    pub(super) last_version: Mutex<u64>,
    /// Starts the closing.
    pub(super) closing: CancellationToken,
    pub(super) closed: CancellationToken,
    #[cfg(feature = "dashboard")]
    pub(super) latencies: super::probe::Latencies,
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
            last_version: Mutex::default(),
            closing: CancellationToken::new(),
            closed: CancellationToken::new(),
            #[cfg(feature = "dashboard")]
            latencies: super::probe::Latencies::default(),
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
    #[cfg_attr(not(feature = "cluster"), expect(clippy::unused_self))]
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
}

/// Closes the store when it is dropped, which at the latest is with the runtime.
struct Open(Arc<Shared>);

impl Open {
    async fn run(self, mut queued: mpsc::UnboundedReceiver<Entry>) {
        let store = self.0.clone();
        #[cfg(feature = "dashboard")]
        let _shown = super::probe::post(&store);
        let finish = async {
            store.closing.cancelled().await;
            for kind in store.all_kinds() {
                kind.stop().await;
            }
            store.committer.flush().await;
        };
        select(pin!(committer::run(&store, &mut queued)), pin!(finish)).await;
        drop(queued);
        callboard_core::__private::run_blocking(Box::new(move || drop(self)));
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
