//! What can go wrong before a run, in a stage, and with its data.

use std::error::Error;
use std::fmt;
use std::sync::Arc;

use callboard_core::TaskError;

use crate::ranks::RankError;

/// Why a pipeline or a request was refused. Nothing has run.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
pub struct GraphError {
    kind: GraphErrorKind,
    message: String,
}

/// The kinds of [`GraphError`].
#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq)]
#[non_exhaustive]
pub enum GraphErrorKind {
    /// Two stages have one name, or a stage declares one input or one output twice.
    Duplicate,
    /// No stage puts out a name that is read or wanted.
    Unknown,
    /// Stages depend on each other in a circle.
    Circle,
    /// One name is given two types, or a stage with declared outputs also returns a value.
    WrongType,
    /// A stage has no ranks or too many, or reads its own rank's value from one of another width.
    WrongWidth,
}

impl GraphError {
    pub(crate) fn new(kind: GraphErrorKind, message: String) -> Self {
        Self { kind, message }
    }

    /// What kind of mistake it is.
    pub fn kind(&self) -> GraphErrorKind {
        self.kind
    }
}

/// The first cause for which a stage did not finish.
#[derive(Clone, Debug)]
pub struct StageError {
    stage: Arc<str>,
    rank: Option<usize>,
    inner: Arc<dyn Error + Send + Sync>,
    cancelled: bool,
}

impl StageError {
    pub(crate) fn of_rank(stage: Arc<str>, error: RankError) -> Self {
        Self {
            stage,
            rank: Some(error.rank()),
            cancelled: error.is_cancelled(),
            inner: error.inner,
        }
    }

    pub(crate) fn of_task(stage: Arc<str>, error: TaskError) -> Self {
        Self { stage, rank: None, cancelled: error.is_cancelled(), inner: Arc::new(error) }
    }

    /// The stage where it happened.
    pub fn stage(&self) -> &str {
        &self.stage
    }

    /// The rank where it happened, unless it happened to the whole stage, as a run's cancel does.
    pub fn rank(&self) -> Option<usize> {
        self.rank
    }

    /// Whether a cancel or a deadline ended the stage.
    pub fn is_cancelled(&self) -> bool {
        self.cancelled
    }

    /// The error that the rank returned, or a [`TaskError`] for a panic or a cancel.
    pub fn inner(&self) -> &(dyn Error + Send + Sync + 'static) {
        &*self.inner
    }
}

impl fmt::Display for StageError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { stage, inner, .. } = self;
        match self.rank {
            Some(rank) => write!(f, "stage {stage:?} failed on rank {rank}: {inner}"),
            None => write!(f, "stage {stage:?} did not finish: {inner}"),
        }
    }
}

impl Error for StageError {
    fn source(&self) -> Option<&(dyn Error + 'static)> {
        self.inner.source()
    }
}

/// Why data could not be read or put out.
#[derive(Clone, Debug)]
pub struct DataError {
    kind: DataErrorKind,
    message: String,
    stage_error: Option<StageError>,
}

/// The kinds of [`DataError`].
#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq)]
#[non_exhaustive]
pub enum DataErrorKind {
    /// A stage that should have made it did not finish. [`DataError::stage_error`] says why.
    Failed,
    /// A stage that should have made it finished without putting it out.
    NeverPutOut,
    /// One value was asked for and there are several, or one rank put out a second.
    Several,
    /// The key was not declared or wanted, or not with this type.
    Undeclared,
    /// The input has been taken, or the stage has ended.
    Closed,
}

impl DataError {
    pub(crate) fn new(kind: DataErrorKind, message: String) -> Self {
        Self { kind, message, stage_error: None }
    }

    pub(crate) fn failed(name: &str, cause: StageError) -> Self {
        // A chain of stages that each pass this error on shares one cause, and so has no depth.
        let passed_on = cause.inner().downcast_ref::<Self>().and_then(Self::stage_error).cloned();
        let cause = passed_on.unwrap_or(cause);
        let message = format!("{name:?} is missing: {cause}");
        Self { kind: DataErrorKind::Failed, message, stage_error: Some(cause) }
    }

    /// What kind of thing happened.
    pub fn kind(&self) -> DataErrorKind {
        self.kind
    }

    /// For [`Failed`](DataErrorKind::Failed), the error of the stage that should have made the
    /// data, or of the earlier stage whose failure it passed on or was skipped for.
    pub fn stage_error(&self) -> Option<&StageError> {
        self.stage_error.as_ref()
    }
}

impl fmt::Display for DataError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl Error for DataError {
    fn source(&self) -> Option<&(dyn Error + 'static)> {
        self.stage_error.as_ref()?.source()
    }
}
