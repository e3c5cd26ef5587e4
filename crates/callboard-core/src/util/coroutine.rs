//! A thread that runs only while another waits for it, which lets blocking code take turns with
//! futures.

use std::cell::RefCell;
use std::pin::Pin;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::task::{Context, Poll, Waker};
use std::time::Duration;
use std::{io, thread};

use super::sync::Mutex;

thread_local!(static INSIDE: RefCell<Option<Inside>> = const { RefCell::new(None) });

pub(crate) struct Coroutine {
    /// `None` once it has been released.
    resume: Mutex<Option<Sender<Waker>>>,
    /// Disconnected once the body has returned.
    paused: Mutex<Receiver<()>>,
}

/// The body has neither paused nor returned in the time that it was given.
pub(crate) struct Overdue;

/// The body's own ends of the two channels.
struct Inside {
    resumed: Receiver<Waker>,
    pause: Sender<()>,
    /// `None` once it has been released.
    waker: Option<Waker>,
}

impl Coroutine {
    /// Starts a thread, on which `body` waits for the first [`resume`](Self::resume).
    pub(crate) fn spawn(
        thread: thread::Builder,
        body: impl FnOnce() + Send + 'static,
    ) -> io::Result<Self> {
        let ((resume, resumed), (pause, paused)) = (mpsc::channel(), mpsc::channel());
        thread.spawn(move || {
            let waker = resumed.recv().ok();
            INSIDE.set(Some(Inside { resumed, pause, waker }));
            body();
            INSIDE.take();
        })?;
        Ok(Self { resume: Mutex::new(Some(resume)), paused: Mutex::new(paused) })
    }

    /// Runs the body until it returns, or waits for something that will wake `waker`.
    pub(crate) fn resume(&self, waker: &Waker, limit: Duration) -> Result<Poll<()>, Overdue> {
        self.resume.lock().as_ref().map(|resume| resume.send(waker.clone()));
        match self.paused.lock().recv_timeout(limit) {
            Ok(()) => Ok(Poll::Pending),
            Err(RecvTimeoutError::Disconnected) => Ok(Poll::Ready(())),
            Err(RecvTimeoutError::Timeout) => Err(Overdue),
        }
    }

    /// Lets the body run on as any thread does.
    pub(crate) fn release(&self) {
        self.resume.lock().take();
    }

    /// Waits for a body that has been released to return.
    pub(crate) fn join(&self, limit: Duration) {
        while self.paused.lock().recv_timeout(limit).is_ok() {}
    }
}

/// Whether this thread is a coroutine's, and has not been released.
pub(crate) fn is_inside() -> bool {
    waker().is_some()
}

/// Awaits `future`, and pauses this coroutine whenever that is pending. Gives `None` on any other
/// thread, and as soon as this one is released.
pub(crate) fn block_on<F: Future>(mut future: Pin<&mut F>) -> Option<F::Output> {
    let mut has_paused = false;
    loop {
        let waker = waker()?;
        if let Poll::Ready(output) = future.as_mut().poll(&mut Context::from_waker(&waker)) {
            // This may be inside another `block_on`, whose wake-up it has then used.
            has_paused.then(|| waker.wake());
            return Some(output);
        }
        has_paused = true;
        INSIDE.with_borrow_mut(|inside| {
            let inside = inside.as_mut()?;
            inside.waker = inside.pause.send(()).ok().and_then(|()| inside.resumed.recv().ok());
            Some(())
        });
    }
}

fn waker() -> Option<Waker> {
    INSIDE.try_with(|inside| inside.borrow().as_ref()?.waker.clone()).ok()?
}
