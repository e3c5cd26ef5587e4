//! A task's `tracing` span.

use tracing::Span;
use tracing::level_filters::{LevelFilter, STATIC_MAX_LEVEL};
use tracing::span::EnteredSpan;

use super::{Body, Task};
use crate::types::TaskId;

/// A chain of calls starts a new trace at this depth. A span keeps its ancestors alive, so an actor
/// that keeps calling itself would otherwise grow without end.
const DEEPEST: u8 = 16;

pub(super) struct Trace {
    span: Span,
    depth: u8,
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
    ) -> Option<Self> {
        if !Self::is_wanted() {
            return None;
        }
        let above =
            parent.and_then(|parent| parent.if_extras(|it| Some(it.trace.as_ref()?.depth))?);
        let depth = above.map_or(1, |depth| depth + 1);
        let is_nested = !is_detached && depth <= DEEPEST;
        let current = Span::current();
        let parent = current.id().filter(|_| is_nested);
        let mut span = tracing::info_span!(target: "callboard::task", parent: parent, "task", name, id = id.number());
        if !is_nested {
            span.follows_from(&current);
        } else if span.is_disabled() {
            // A call that begins in its caller is inside this span anyway, so every call is.
            span = current;
        }
        (!span.is_disabled()).then_some(Self { span, depth: if is_nested { depth } else { 1 } })
    }

    pub(super) fn enter(&self) -> EnteredSpan {
        self.span.clone().entered()
    }
}
