//! xtra, without its `instrumentation` feature and with an unbounded mailbox.
//!
//! Its reply channel wakes the caller while it holds a spin lock. A caller on another thread that
//! gets the same core then spins until it is pre-empted, so such round trips can take milliseconds.

use futures::FutureExt;
use xtra::{Actor, Context, Handler, Mailbox};

use super::{Address, Behavior, Job, Library, Server, delivered};

pub(crate) struct Xtra;

impl Library for Xtra {
    type Address<B: Behavior> = xtra::Address<Host<B>>;

    fn spawn<B: Behavior>(behavior: B) -> Self::Address<B> {
        xtra::spawn_tokio(Host(behavior), Mailbox::unbounded())
    }

    /// xtra's own way to overlap calls: several actors on one mailbox. It beats a task for each.
    fn serve<J: Job>(job: J, at_once: u32) -> impl Server {
        let (address, mailbox) = Mailbox::unbounded();
        for _ in 0..at_once {
            tokio::spawn(xtra::run(mailbox.clone(), Worker(job)));
        }
        address
    }
}

pub(crate) struct Host<B>(B);

impl<B: Behavior> Actor for Host<B> {
    type Stop = ();

    async fn stopped(self) {}
}

impl<B: Behavior> Handler<B::Message> for Host<B> {
    type Return = u64;

    async fn handle(&mut self, message: B::Message, _: &mut Context<Self>) -> u64 {
        self.0.handle(message)
    }
}

impl<B: Behavior> Address<B> for xtra::Address<Host<B>> {
    fn tell(&self, message: B::Message) {
        drop(enqueue(self, message));
    }

    fn submit(&self, message: B::Message) -> impl Future<Output = u64> + Send {
        enqueue(self, message).map(delivered)
    }

    fn ask(&self, message: B::Message) -> impl Future<Output = u64> + Send {
        self.send(message).map(delivered)
    }
}

struct Worker<J>(J);

impl<J: Job> Actor for Worker<J> {
    type Stop = ();

    async fn stopped(self) {}
}

impl<J: Job> Handler<u64> for Worker<J> {
    type Return = u64;

    async fn handle(&mut self, input: u64, _: &mut Context<Self>) -> u64 {
        self.0.run(input).await
    }
}

impl<J: Job> Server for xtra::Address<Worker<J>> {
    fn submit(&self, input: u64) -> impl Future<Output = u64> + Send {
        enqueue(self, input).map(delivered)
    }
}

fn enqueue<A, M>(address: &xtra::Address<A>, message: M) -> xtra::Receiver<A::Return>
where
    A: Handler<M>,
    M: Send + 'static,
{
    delivered(address.send(message).detach().now_or_never().expect("the mailbox is unbounded"))
}
