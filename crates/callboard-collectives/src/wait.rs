//! The two ways to wait, in a task and on a thread, each under the communicator's timeout. While
//! either lasts, it is in Callboard's wait graph.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, Wake, Waker, ready};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

use tokio::task::coop;
use tokio::time::Sleep;

use crate::error::{CollectiveError, Result};
use crate::report::ForeignWait;

/// Drives a polling function until it is ready or has waited too long.
#[derive(Default)]
pub(crate) struct Waiter {
    timeout: Option<Box<Timeout>>,
    report: ForeignWait,
}

struct Timeout {
    after: Duration,
    sleep: Option<Pin<Box<Sleep>>>,
    expire: Box<dyn FnOnce(Duration) -> Option<CollectiveError> + Send>,
}

impl Waiter {
    #[inline]
    pub(crate) fn new(report: ForeignWait) -> Self {
        Self { timeout: None, report }
    }

    /// When the time is up, `expire` either gives the error, or sees to it that the wait ends.
    pub(crate) fn set_timeout(
        &mut self,
        after: Duration,
        expire: impl FnOnce(Duration) -> Option<CollectiveError> + Send + 'static,
    ) {
        self.timeout = Some(Box::new(Timeout { after, sleep: None, expire: Box::new(expire) }));
    }

    /// Waits in a task. The clock starts when `poll` is first pending, and stops when it is ready.
    #[inline]
    pub(crate) fn poll<T>(
        &mut self,
        cx: &mut Context<'_>,
        mut poll: impl FnMut(&mut Context<'_>) -> Poll<Result<T>>,
    ) -> Poll<Result<T>> {
        // A rank whose operations are always ready must still let its thread's other tasks run.
        let budget = ready!(coop::poll_proceed(cx));
        let result = loop {
            if let Poll::Ready(result) = poll(cx) {
                break result;
            }
            self.report.begin();
            let Some(timeout) = &mut self.timeout else { return Poll::Pending };
            let after = timeout.after;
            let sleep = timeout.sleep.get_or_insert_with(|| Box::pin(tokio::time::sleep(after)));
            ready!(sleep.as_mut().poll(cx));
            if let Some(error) = self.expire() {
                break Err(error);
            }
        };
        if let Some(timeout) = &mut self.timeout {
            timeout.sleep = None;
        }
        self.report.end();
        budget.made_progress();
        Poll::Ready(result)
    }

    /// Waits on this thread, by the system's clock.
    #[track_caller]
    pub(crate) fn block<T>(
        &mut self,
        mut poll: impl FnMut(&mut Context<'_>) -> Poll<Result<T>>,
    ) -> Result<T> {
        // Tokio alone knows whether this thread drives tasks, and says so only by panicking in
        // its own blocking calls.
        drop(tokio::sync::Mutex::new(()).blocking_lock());

        let waker = Waker::from(Arc::new(Unpark(thread::current())));
        let mut began = None;
        let result = loop {
            if let Poll::Ready(result) = poll(&mut Context::from_waker(&waker)) {
                break result;
            }
            self.report.begin();
            let Some(timeout) = &self.timeout else {
                thread::park();
                continue;
            };
            let waited = began.get_or_insert_with(Instant::now).elapsed();
            if let Some(left) = timeout.after.checked_sub(waited) {
                thread::park_timeout(left);
            } else if let Some(error) = self.expire() {
                break Err(error);
            }
        };
        self.report.end();
        result
    }

    fn expire(&mut self) -> Option<CollectiveError> {
        let timeout = self.timeout.take()?;
        (timeout.expire)(timeout.after)
    }
}

struct Unpark(Thread);

impl Wake for Unpark {
    fn wake(self: Arc<Self>) {
        self.0.unpark();
    }
}
