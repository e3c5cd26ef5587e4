//! A task's `tracing` span.

use std::sync::{Arc, Weak};

use tracing::Span;
use tracing::field::Empty;
use tracing::level_filters::{LevelFilter, STATIC_MAX_LEVEL};
use tracing::span::EnteredSpan;

use super::{Body, RawTask, Task, end};
use crate::types::{TaskErrorKind, TaskId, outcome};

/// A chain of calls that has outlived its first starts a new trace at this depth. A span keeps its
/// ancestors alive, so an actor that keeps calling itself would otherwise grow without end.
const DEEPEST_ORPHAN: u16 = 16;
/// Any other does at this one.
const DEEPEST: u16 = 256;

pub(super) struct Trace {
    span: Span,
    /// The task that it was made for. There is none if it stands in for one that was filtered out.
    owner: Option<TaskId>,
    depth: u16,
    /// The trace of the chain's first task, which lets go of it at its end.
    first: Weak<Self>,
}

impl Trace {
    #[inline]
    pub(super) fn is_wanted() -> bool {
        STATIC_MAX_LEVEL > LevelFilter::OFF && LevelFilter::current() > LevelFilter::OFF
    }

    /// Opens a span below the current one, or one that merely follows from it.
    pub(super) fn open(
        name: &str,
        id: TaskId,
        parent: Option<&Task<dyn Body>>,
        is_detached: bool,
    ) -> Option<Arc<Self>> {
        if !Self::is_wanted() {
            return None;
        }
        let above = parent.and_then(|parent| parent.if_extras(|it| it.trace.clone())?);
        let is_nested = !is_detached && above.as_deref().is_none_or(Self::has_room_below);
        let current = Span::current();
        let mut span = tracing::info_span!(
            target: "callboard::task",
            parent: current.id().filter(|_| is_nested),
            "task",
            name,
            id = id.number(),
            otel.name = name,
            otel.status_code = Empty,
            otel.status_description = Empty,
            outcome = Empty,
        );
        let owner = (!span.is_disabled()).then_some(id);
        if !is_nested {
            span.follows_from(&current);
        } else if span.is_disabled() {
            // A call that begins in its caller is inside this span anyway, so every call is.
            span = current;
        }
        (!span.is_disabled()).then(|| match above.filter(|_| is_nested) {
            Some(it) => {
                Arc::new(Self { span, owner, depth: it.depth + 1, first: it.first.clone() })
            }
            None => Arc::new_cyclic(|first| Self { span, owner, depth: 1, first: first.clone() }),
        })
    }

    fn has_room_below(&self) -> bool {
        self.depth < if self.first.strong_count() > 0 { DEEPEST } else { DEEPEST_ORPHAN }
    }

    #[cfg(feature = "wire")]
    pub(super) fn span(&self) -> Span {
        self.span.clone()
    }

    pub(super) fn enter(&self) -> EnteredSpan {
        self.span.clone().entered()
    }

    /// Says how `task` has ended.
    pub(super) fn close(&self, task: &RawTask) {
        if task.load().is_failing() && self.owner == Some(task.id()) {
            let error = task.error();
            self.record_error(error.kind(), &error.to_string());
        }
    }

    fn record_error(&self, kind: TaskErrorKind, description: &str) {
        self.span.record("outcome", outcome(Some(kind))).record("otel.status_code", "ERROR");
        self.span.record("otel.status_description", description);
    }
}

/// Marks the span of a call that has returned an `Err`, before its handle can take that away.
pub(super) fn note_err(task: &RawTask) {
    if task.returned_err()
        && let Some(trace) = task.if_extras(|it| it.trace.clone()).flatten()
        && trace.owner == Some(task.id())
    {
        trace.record_error(TaskErrorKind::ReturnedErr, &end::err_text(task));
    }
}
