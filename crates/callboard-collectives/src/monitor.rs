//! Telling a rank's own failure from one that it only passes on, and which task the rank is.

use std::sync::{Arc, Mutex};

use crate::error::CollectiveError;
use crate::report::WeakTask;
use crate::util::lock;

/// Tells whoever started a rank whether that rank has heard of another's failure.
///
/// When one rank fails, the others soon fail too, and by then their errors may be wrapped in a
/// type that says nothing of where they came from. The failure worth reporting is that of a rank
/// whose monitor has no [`echo`](Self::echo). If every rank that failed has one, the echo itself
/// is the best account: some rank returned too early.
///
/// A monitor follows its rank into the groups that it forms by [`split`] and [`shrink`]. It does
/// not keep the rank in any group.
///
/// ```
/// # type Error = Box<dyn std::error::Error + Send + Sync>;
/// # #[tokio::main]
/// # async fn main() -> Result<(), Error> {
/// let mut ranks = Vec::new();
/// for mut comm in callboard_collectives::group(3) {
///     let monitor = comm.monitor();
///     let task = tokio::spawn(async move {
///         if comm.rank() == 2 {
///             return Err(Error::from("the disk is full"));
///         }
///         Ok(comm.barrier().await?)
///     });
///     ranks.push((task, monitor));
/// }
///
/// let mut causes = Vec::new();
/// for (task, monitor) in ranks {
///     if let Err(error) = task.await? && monitor.echo().is_none() {
///         causes.push(error.to_string());
///     }
/// }
/// assert_eq!(causes, ["the disk is full"]);
/// # Ok(())
/// # }
/// ```
///
/// [`split`]: crate::Communicator::split
/// [`shrink`]: crate::Communicator::shrink
#[derive(Clone, Debug)]
pub struct Monitor {
    record: Arc<Mutex<Record>>,
}

#[derive(Debug, Default)]
struct Record {
    echo: Option<CollectiveError>,
    caused_echo: bool,
    /// The task that was started to be the rank.
    owner: Option<WeakTask>,
    /// The task that last began an operation or a `recv` as the rank.
    user: Option<WeakTask>,
}

impl Monitor {
    pub(crate) fn new() -> Self {
        Self { record: Arc::default() }
    }

    /// The first [echo](CollectiveError::is_echo) that the rank was given since it last recovered
    /// by [`shrink`](crate::Communicator::shrink).
    pub fn echo(&self) -> Option<CollectiveError> {
        lock(&self.record).echo.clone()
    }

    /// Whether another rank has been given an echo of this one's failure or departure, since this
    /// one last recovered. If so, its outcome is worth waiting for: it may explain the echo.
    pub fn caused_echo(&self) -> bool {
        lock(&self.record).caused_echo
    }

    pub(crate) fn record_echo(&self, echo: &CollectiveError) {
        lock(&self.record).echo.get_or_insert_with(|| echo.clone());
    }

    pub(crate) fn record_cause(&self) {
        lock(&self.record).caused_echo = true;
    }

    pub(crate) fn forget(&self) {
        let mut record = lock(&self.record);
        (record.echo, record.caused_echo) = (None, false);
    }

    /// Says which task is the rank, so that it can be blamed even before its first operation.
    #[cfg(feature = "tasks")]
    pub fn set_owner(&self, task: &callboard_core::TaskRef) {
        lock(&self.record).owner = Some(WeakTask::new(task));
    }

    pub(crate) fn set_user(&self, task: WeakTask) {
        lock(&self.record).user = Some(task);
    }

    /// The live task that is likeliest to act for the rank next.
    pub(crate) fn task(&self) -> Option<WeakTask> {
        let record = lock(&self.record);
        let known = [record.user.clone(), record.owner.clone()];
        drop(record);
        known.into_iter().flatten().find(WeakTask::is_live)
    }
}
