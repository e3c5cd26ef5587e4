//! A response's body, which is polled in the request's task and read by the server.

use std::fmt;
use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::task::{Context, Poll, ready};

use bytes::Buf;
use callboard_core::{Cancel, TaskError, TaskHandle, cancel_with};
use http::header::CONTENT_LENGTH;
use http::{Response, StatusCode};
use http_body::{Body, Frame, SizeHint};
use tokio::sync::mpsc;

use super::BoxError;

/// Cancels a request's tree if it is dropped before it is released.
pub(super) struct Guard {
    /// `None` once it has given its result.
    task: Option<TaskHandle<()>>,
    is_released: bool,
}

impl Guard {
    pub(super) fn new(task: TaskHandle<()>) -> Self {
        Self { task: Some(task), is_released: false }
    }

    pub(super) fn release(&mut self) {
        self.is_released = true;
    }

    /// Waits for the task's end. A cancel or a panic has then seen to its descendants.
    pub(super) async fn failure(&mut self) -> Option<TaskError> {
        poll_fn(|cx| self.poll_failure(cx)).await
    }

    fn poll_failure(&mut self, cx: &mut Context<'_>) -> Poll<Option<TaskError>> {
        let Some(task) = &mut self.task else { return Poll::Ready(None) };
        let result = ready!(Pin::new(task).poll(cx));
        self.task = None;
        Poll::Ready(result.err())
    }
}

impl Drop for Guard {
    fn drop(&mut self) {
        if let Some(task) = self.task.as_ref().filter(|_| !self.is_released) {
            // Only a forced cancel can be refused.
            let _ = cancel_with(task, Cancel::new().reason("its response was not delivered"));
        }
    }
}

/// The server's end of a body.
pub(super) struct Frames<D> {
    receiver: mpsc::Receiver<Result<Frame<D>, BoxError>>,
    hint: SizeHint,
    /// How many more bytes make the response whole, if that is known. The server reads no further.
    left: Option<u64>,
    is_empty: bool,
}

/// Takes the body out of `response`. The future passes it on, until it ends or is no longer read.
pub(super) fn split<B: Body<Error: Into<BoxError>>>(
    response: Response<B>,
    is_head: bool,
) -> (Response<Frames<B::Data>>, impl Future<Output = ()>) {
    let (head, body) = response.into_parts();
    let (hint, is_empty) = (body.size_hint(), body.is_end_stream());
    let is_unread = is_empty
        || is_head
        || head.status.is_informational()
        || matches!(head.status, StatusCode::NO_CONTENT | StatusCode::NOT_MODIFIED);
    let stated = || head.headers.get(CONTENT_LENGTH)?.to_str().ok()?.parse().ok();
    let left = if is_unread { Some(0) } else { hint.exact().or_else(stated) };
    let (sender, receiver) = mpsc::channel(1);
    let pump = async move {
        let (mut body, mut closed) = (pin!(body), pin!(sender.closed()));
        while let Ok(room) = sender.reserve().await {
            let next = poll_fn(|cx| match closed.as_mut().poll(cx) {
                Poll::Ready(()) => Poll::Ready(None),
                Poll::Pending => body.as_mut().poll_frame(cx).map_err(Into::into),
            });
            let Some(frame) = next.await else { break };
            let has_failed = frame.is_err();
            room.send(frame);
            if has_failed {
                break;
            }
        }
    };
    (Response::from_parts(head, Frames { receiver, hint, left, is_empty }), pump)
}

/// The body of a [`TaskService`](super::TaskService)'s response. Dropping it before its end cancels the
/// request.
// The guard is first, so that the task is cancelled before it can find its reader gone.
pub struct TaskBody<D>(Option<(Guard, Frames<D>)>);

impl<D> TaskBody<D> {
    pub(super) fn new(frames: Frames<D>, mut guard: Guard) -> Self {
        if frames.left == Some(0) {
            guard.release();
        }
        Self(Some((guard, frames)))
    }

    pub(super) fn empty() -> Self {
        Self(None)
    }
}

impl<D: Buf> Body for TaskBody<D> {
    type Data = D;
    type Error = BoxError;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<D>, BoxError>>> {
        let Some((guard, frames)) = &mut self.0 else { return Poll::Ready(None) };
        let Some(frame) = ready!(frames.receiver.poll_recv(cx)).transpose()? else {
            return guard.poll_failure(cx).map(|error| error.map(|error| Err(error.into())));
        };
        let bytes = frame.data_ref().map_or(0, |data| data.remaining() as u64);
        frames.left = frames.left.map(|left| left.saturating_sub(bytes));
        let mut hint = SizeHint::new();
        hint.set_lower(frames.hint.lower().saturating_sub(bytes));
        frames.hint.upper().inspect(|upper| hint.set_upper(upper.saturating_sub(bytes)));
        frames.hint = hint;
        if frames.left == Some(0) || frame.is_trailers() {
            guard.release();
        }
        Poll::Ready(Some(Ok(frame)))
    }

    fn is_end_stream(&self) -> bool {
        self.0.as_ref().is_none_or(|(_, frames)| frames.is_empty)
    }

    fn size_hint(&self) -> SizeHint {
        self.0.as_ref().map_or(SizeHint::with_exact(0), |(_, frames)| frames.hint)
    }
}

impl<D> fmt::Debug for TaskBody<D> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("TaskBody").finish_non_exhaustive()
    }
}
