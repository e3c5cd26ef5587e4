//! Callboard, with default features and default options.

use std::time::Duration;

use callboard::{ActorOptions, System, TaskOptions};
use futures::FutureExt;

use super::{Address, Behavior, Job, Library, Server, delivered};

pub(crate) struct Callboard;

impl Library for Callboard {
    type Address<B: Behavior> = HostRef<B>;

    fn spawn<B: Behavior>(behavior: B) -> HostRef<B> {
        callboard::spawn(Host(behavior))
    }

    fn spawn_not_inline<B: Behavior>(behavior: B) -> HostRef<B> {
        ActorOptions::new().inline(false).spawn(Host(behavior)).expect("the options are valid")
    }

    fn keep_history() {
        System::current().set_history(10_000);
    }

    fn serve<J: Job>(job: J, _: u32) -> impl Server {
        callboard::spawn(Concurrent(job))
    }

    fn spawn_task<T: Send + 'static>(
        task: impl Future<Output = T> + Send + 'static,
    ) -> impl Future<Output = T> + Send + 'static {
        if callboard::context::current().is_some() {
            callboard::spawn_task(task).map(delivered).left_future()
        } else {
            tokio::spawn(task).map(delivered).right_future()
        }
    }
}

pub(crate) struct Host<B>(B);

#[callboard::actor]
impl<B: Behavior> Host<B> {
    fn handle(&mut self, message: B::Message) -> u64 {
        self.0.handle(message)
    }

    #[expect(clippy::unused_async, reason = "the cost of being async is what is measured")]
    async fn handle_async(&mut self, message: B::Message) -> u64 {
        self.0.handle(message)
    }
}

impl<B: Behavior> Address<B> for HostRef<B> {
    fn tell(&self, message: B::Message) {
        drop(self.handle(message));
    }

    fn submit(&self, message: B::Message) -> impl Future<Output = u64> + Send {
        self.handle(message).map(delivered)
    }

    fn ask_async(&self, message: B::Message) -> impl Future<Output = u64> + Send {
        self.handle_async(message).map(delivered)
    }

    fn ask_within(&self, limit: Duration, message: B::Message) -> impl Future<Output = u64> + Send {
        self.with(TaskOptions::new().timeout(limit)).handle_async(message).map(delivered)
    }
}

struct Concurrent<J>(J);

#[callboard::actor]
impl<J: Job> Concurrent<J> {
    async fn run(&self, input: u64) -> u64 {
        self.0.run(input).await
    }
}

impl<J: Job> Server for ConcurrentRef<J> {
    fn submit(&self, input: u64) -> impl Future<Output = u64> + Send {
        self.run(input).map(delivered)
    }

    fn ask_within(&self, limit: Duration, input: u64) -> impl Future<Output = u64> + Send {
        self.with(TaskOptions::new().timeout(limit)).run(input).map(delivered)
    }
}
