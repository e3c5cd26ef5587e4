//! The program that is being watched, as the routes share it.

use std::io;
use std::sync::Arc;

use callboard_core::__private::inspect::Inspector;
use callboard_core::{History, System};
use tokio::runtime::Handle;
use tokio::task::JoinHandle;
use tokio::time::Instant;

#[cfg(feature = "cluster")]
use crate::api::cluster::Cluster;
use crate::kept::Kept;
use crate::refusal::Refusal;
use crate::samples::Samples;
use crate::snapshot::Cache;
use crate::token;

pub(crate) struct Program {
    pub(crate) system: System,
    pub(crate) inspector: Inspector,
    pub(crate) snapshots: Cache,
    pub(crate) samples: Arc<Samples>,
    pub(crate) read_only: bool,
    /// Each with the time at which it was made.
    pub(crate) histories: Kept<(Instant, History)>,
    /// Tells this run of the program from others, which use the same ids for other tasks.
    pub(crate) run: String,
    #[cfg(feature = "cluster")]
    pub(crate) cluster: Option<Arc<Cluster>>,
    runtime: Handle,
}

impl Program {
    /// Begins to watch the current runtime.
    #[track_caller]
    pub(crate) fn watch(read_only: bool) -> io::Result<Self> {
        let system = System::current();
        let inspector = Inspector::new(&system);
        let (run, samples) = (token::random_text()?, Samples::start(inspector.clone())?);
        inspector.keep_history();
        Ok(Self {
            system,
            inspector,
            snapshots: Cache::default(),
            samples,
            read_only,
            histories: Kept::new(),
            run,
            #[cfg(feature = "cluster")]
            cluster: None,
            runtime: Handle::current(),
        })
    }

    #[cfg(feature = "cluster")]
    pub(crate) fn with_cluster(self, node: Option<callboard_cluster::Node>) -> Self {
        Self { cluster: node.map(Cluster::watch), ..self }
    }

    /// Its name in the cluster, if that is shown.
    pub(crate) fn node(&self) -> Option<&str> {
        match self {
            #[cfg(feature = "cluster")]
            Self { cluster: Some(cluster), .. } => Some(cluster.name()),
            Self { .. } => None,
        }
    }

    pub(crate) fn silent_and_dead_nodes(&self) -> (usize, usize) {
        match self {
            #[cfg(feature = "cluster")]
            Self { cluster: Some(cluster), .. } => cluster.silent_and_dead(),
            Self { .. } => (0, 0),
        }
    }

    /// Runs `work` off the thread that serves requests, since it may look at a million tasks.
    pub(crate) async fn run<T: Send + 'static>(
        self: Arc<Self>,
        work: impl FnOnce(&Self) -> Result<T, Refusal> + Send + 'static,
    ) -> Result<T, Refusal> {
        tokio::task::spawn_blocking(move || work(&self)).await?
    }

    /// Runs `work` on the program's own runtime, whose workers may all be blocked.
    pub(crate) fn spawn<T: Send + 'static>(
        &self,
        work: impl Future<Output = T> + Send + 'static,
    ) -> JoinHandle<T> {
        self.runtime.spawn(work)
    }

    /// Changes the program. That can run its destructors, which must find their own runtime.
    pub(crate) fn change<T>(&self, change: impl FnOnce() -> T) -> T {
        let _entered = self.runtime.enter();
        let outcome = change();
        self.snapshots.expire();
        outcome
    }
}
