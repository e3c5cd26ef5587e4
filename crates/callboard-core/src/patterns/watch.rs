//! Watching: a call to one actor when another has ended.

use std::fmt;
use std::sync::Arc;

use super::caller::{BackgroundCaller, Hold, Source};
use crate::actor::{ActorRef, Callee, winding};
use crate::task::TaskHandle;
use crate::types::ExitReason;

/// One actor's watch on another, from [`ActorRef::watch`].
///
/// It keeps neither actor alive, unless its closure captures a reference. It and its call are
/// nobody's children. It ends when the watcher does. One that a factory or `on_start` sets ends
/// with that state, and any other survives the watcher's restarts. Clones are the same watch, and
/// dropping them cancels nothing.
#[derive(Clone)]
pub struct Watch(Arc<Hold>);

impl Watch {
    /// Withdraws the watch. It never waits, works from any thread, and may be repeated.
    ///
    /// When it returns, the watch's call will not start, even if it is already queued.
    pub fn cancel(&self) {
        self.0.cancel();
    }

    /// Makes dropping the last clone withdraw the watch.
    #[must_use = "dropping it withdraws the watch"]
    pub fn cancel_on_drop(self) -> Self {
        self.0.cancel_on_drop();
        self
    }
}

impl fmt::Debug for Watch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Watch").field(&format_args!("{}", self.0.actor())).finish()
    }
}

impl<A: Callee> ActorRef<A> {
    /// Sets a [`Watch`] that makes one call to this actor when `target` has ended for good.
    ///
    /// That is when the target's [`join`](Self::join) resolves, so a restart is no end, and a failed
    /// start is one unless a restart follows. A target that has ended already is reported too. If
    /// this actor's mailbox is full, the call waits for room.
    ///
    /// ```
    /// use callboard::{ActorId, ExitReason};
    /// # struct Worker;
    /// # #[callboard::actor] impl Worker {}
    ///
    /// struct Roster(Vec<ActorId>);
    ///
    /// #[callboard::actor]
    /// impl Roster {
    ///     fn left(&mut self, worker: ActorId, reason: ExitReason) {
    ///         println!("worker {worker}: {reason}");
    ///         self.0.retain(|other| *other != worker);
    ///     }
    /// }
    ///
    /// # #[tokio::main(flavor = "current_thread")] async fn main() {
    /// let worker = callboard::spawn(Worker);
    /// let id = worker.id();
    /// let roster = callboard::spawn(Roster(vec![id]));
    /// roster.watch(&worker, move |roster, reason| roster.left(id, reason));
    /// # }
    /// ```
    pub fn watch<B: Callee, R>(
        &self,
        target: &ActorRef<B>,
        call: impl FnOnce(&A::Ref, ExitReason) -> TaskHandle<R> + Send + 'static,
    ) -> Watch {
        let caller = BackgroundCaller::new(self, Source::Watch(target.id()));
        let (watcher, ended, sender) = (self.downgrade(), target.join(), caller.clone());
        caller.spawn(async move {
            let reason = ended.await;
            // Unlike a timer, it goes on during shutdown: it makes only one call.
            let (permit, timing) = winding::admit_call(&watcher, None).await;
            sender.send(timing, || permit.call(|watcher| call(watcher, reason)));
        });
        Watch(Hold::new(caller))
    }
}
