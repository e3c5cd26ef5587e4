//! A task's `tracing` span.

use std::sync::Arc;

use tracing::Span;
use tracing::level_filters::{LevelFilter, STATIC_MAX_LEVEL};
use tracing::span::EnteredSpan;

use super::TaskId;
use super::record::{Body, Record, Task};
use super::state::TRACED;

/// A chain of calls starts a new trace at this depth. A span keeps its ancestors alive, so an actor
/// that keeps calling itself would otherwise grow without end.
const DEEPEST: u8 = 16;

pub(super) struct Trace {
    span: Span,
    depth: u8,
}

impl Trace {
    #[inline]
    pub(super) fn wanted() -> bool {
        STATIC_MAX_LEVEL >= LevelFilter::INFO && LevelFilter::current() >= LevelFilter::INFO
    }

    /// Opens a span below the current one, or one that merely follows from it.
    pub(super) fn open(
        name: &str,
        id: TaskId,
        parent: Option<&Record>,
        detached: bool,
    ) -> Option<Self> {
        let depth = parent.and_then(|parent| parent.trace()).map_or(1, |parent| parent.depth + 1);
        let nested = !detached && depth <= DEEPEST;
        let current = Span::current();
        let parent = current.id().filter(|_| nested);
        let span = tracing::info_span!(target: "callboard::task", parent: parent, "task", name, id = id.number());
        if !nested {
            span.follows_from(&current);
        }
        (!span.is_disabled()).then_some(Self { span, depth: if nested { depth } else { 1 } })
    }
}

impl Task<dyn Body> {
    fn trace(&self) -> Option<Arc<Trace>> {
        self.links.lock().any_extras()?.trace.clone()
    }

    #[inline]
    pub(super) fn enter_span(&self) -> Option<Box<EnteredSpan>> {
        if self.state.load().has(TRACED) { self.enter_traced() } else { None }
    }

    /// Boxed, so that the untraced path has one word to carry.
    #[cold]
    fn enter_traced(&self) -> Option<Box<EnteredSpan>> {
        self.trace().map(|trace| Box::new(trace.span.clone().entered()))
    }
}
