//! actix in its best case: callers and actors share one thread, and mailboxes are unbounded.

use actix::{
    Actor, ActorFutureExt, Addr, AtomicResponse, Context, Handler, Message, ResponseActFuture,
    WrapFuture, fut,
};
use futures::FutureExt;

use super::{Address, Behavior, Job, Library, Server, delivered};

pub(crate) struct Actix;

impl Library for Actix {
    type Address<B: Behavior> = Addr<Host<B>>;

    fn spawn<B: Behavior>(behavior: B) -> Self::Address<B> {
        start(Host(behavior))
    }

    fn serve<J: Job>(job: J, _: u32) -> impl Server {
        start(Concurrent(job))
    }

    fn spawn_task<T: Send + 'static>(
        task: impl Future<Output = T> + Send + 'static,
    ) -> impl Future<Output = T> + Send + 'static {
        FutureExt::map(actix::spawn(task), delivered)
    }

    fn block_on(main: impl Future<Output = ()>) {
        actix::System::new().block_on(main);
    }
}

fn start<A: Actor<Context = Context<A>>>(actor: A) -> Addr<A> {
    let mut context = Context::new();
    // The default is 16, and 0 lifts the limit.
    context.set_mailbox_capacity(0);
    context.run(actor)
}

pub(crate) struct Host<B>(B);

impl<B: Behavior> Actor for Host<B> {
    type Context = Context<Self>;
}

struct Plain<M>(M);

impl<M> Message for Plain<M> {
    type Result = u64;
}

impl<B: Behavior> Handler<Plain<B::Message>> for Host<B> {
    type Result = u64;

    fn handle(&mut self, Plain(message): Plain<B::Message>, _: &mut Context<Self>) -> u64 {
        self.0.handle(message)
    }
}

struct Async<M>(M);

impl<M> Message for Async<M> {
    type Result = u64;
}

impl<B: Behavior> Handler<Async<B::Message>> for Host<B> {
    type Result = AtomicResponse<Self, u64>;

    fn handle(&mut self, Async(message): Async<B::Message>, _: &mut Context<Self>) -> Self::Result {
        let body = |(), host: &mut Self, _: &mut Context<Self>| host.0.handle(message);
        AtomicResponse::new(Box::pin(ActorFutureExt::map(fut::ready(()), body)))
    }
}

impl<B: Behavior> Address<B> for Addr<Host<B>> {
    fn tell(&self, message: B::Message) {
        self.do_send(Plain(message));
    }

    fn submit(&self, message: B::Message) -> impl Future<Output = u64> + Send {
        self.send(Plain(message)).map(delivered)
    }

    fn ask_async(&self, message: B::Message) -> impl Future<Output = u64> + Send {
        self.send(Async(message)).map(delivered)
    }
}

struct Concurrent<J>(J);

impl<J: Job> Actor for Concurrent<J> {
    type Context = Context<Self>;
}

/// The actor polls these futures itself, where a `ResponseFuture` would cost a task for each.
impl<J: Job> Handler<Async<u64>> for Concurrent<J> {
    type Result = ResponseActFuture<Self, u64>;

    fn handle(&mut self, Async(input): Async<u64>, _: &mut Context<Self>) -> Self::Result {
        Box::pin(self.0.run(input).into_actor(self))
    }
}

impl<J: Job> Server for Addr<Concurrent<J>> {
    fn submit(&self, input: u64) -> impl Future<Output = u64> + Send {
        self.send(Async(input)).map(delivered)
    }
}
