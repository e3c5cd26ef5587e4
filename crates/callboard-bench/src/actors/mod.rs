//! One face for six actor libraries, so that each workload is written once.
//!
//! Everything here is generic and statically dispatched. A [`Behavior`] becomes the body of a
//! library's own message handler, and an [`Address`] is the library's own reference type.

mod actix;
mod by_hand;
mod callboard;
mod kameo;
mod ractor;
mod spawner;
mod xtra;

use std::fmt::Debug;
use std::time::Duration;

use futures::FutureExt;

pub(crate) use self::actix::Actix;
pub(crate) use self::by_hand::ByHand;
pub(crate) use self::callboard::Callboard;
pub(crate) use self::kameo::Kameo;
pub(crate) use self::ractor::Ractor;
pub(crate) use self::xtra::Xtra;

/// An actor library.
pub(crate) trait Library: Sized + 'static {
    type Address<B: Behavior>: Address<B>;

    fn spawn<B: Behavior>(behavior: B) -> Self::Address<B>;

    /// Spawns an actor whose calls never run in their caller, which only Callboard's can.
    fn spawn_not_inline<B: Behavior>(behavior: B) -> Self::Address<B> {
        Self::spawn(behavior)
    }

    /// Keeps a history of the calls that follow, which only Callboard can.
    fn keep_history() {}

    /// Spawns an actor whose calls overlap, and which gets no more than `_at_once` at a time.
    fn serve<J: Job>(job: J, _at_once: u32) -> impl Server {
        spawner::Spawner::<Self, J>::start(job)
    }

    /// Spawns a task of the kind that the workload's own caller is.
    fn spawn_task<T: Send + 'static>(
        task: impl Future<Output = T> + Send + 'static,
    ) -> impl Future<Output = T> + Send + 'static {
        tokio::spawn(task).map(delivered)
    }

    /// Runs `main`, and the actors that it spawns, on the calling thread alone.
    fn block_on(main: impl Future<Output = ()>) {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
        runtime.expect("the runtime starts").block_on(main);
    }
}

/// An actor's state and its handler.
pub(crate) trait Behavior: Send + Unpin + 'static {
    type Message: Send + 'static;

    fn handle(&mut self, message: Self::Message) -> u64;

    /// Whether no message will follow. Only ractor asks: its actors outlive their references.
    fn is_done(&self) -> bool {
        false
    }
}

/// A reference to an actor with an unbounded mailbox. Not every library keeps messages in order.
pub(crate) trait Address<B: Behavior>: Clone + Send + Sync + Unpin + 'static {
    /// Sends a message and wants no reply.
    fn tell(&self, message: B::Message);

    /// Sends a message now, for a reply that is awaited later.
    fn submit(&self, message: B::Message) -> impl Future<Output = u64> + Send;

    /// A round trip. The message may wait until the future is polled.
    fn ask(&self, message: B::Message) -> impl Future<Output = u64> + Send {
        self.submit(message)
    }

    /// A round trip to an async handler that has the state to itself. Most libraries have no other.
    fn ask_async(&self, message: B::Message) -> impl Future<Output = u64> + Send {
        self.ask(message)
    }

    /// A round trip to an async handler that would be given up after `limit`.
    fn ask_within(&self, limit: Duration, message: B::Message) -> impl Future<Output = u64> + Send {
        tokio::time::timeout(limit, self.ask_async(message)).map(delivered)
    }
}

/// The body of a call that runs beside others.
pub(crate) trait Job: Copy + Send + Sync + Unpin + 'static {
    fn run(self, input: u64) -> impl Future<Output = u64> + Send + 'static;
}

/// A reference to an actor that runs a [`Job`] for each call.
pub(crate) trait Server: Send + Sync + 'static {
    /// Sends a call now, for a reply that is awaited later.
    fn submit(&self, input: u64) -> impl Future<Output = u64> + Send;

    /// A round trip that would be given up after `limit`.
    fn ask_within(&self, limit: Duration, input: u64) -> impl Future<Output = u64> + Send {
        tokio::time::timeout(limit, self.submit(input)).map(delivered)
    }
}

/// No workload expects a message or a task to fail.
fn delivered<T, E: Debug>(result: Result<T, E>) -> T {
    result.expect("nothing is refused, lost or late")
}
