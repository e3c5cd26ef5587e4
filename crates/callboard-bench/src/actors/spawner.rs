//! Overlapping calls for libraries whose actors handle one message at a time.
//!
//! The handler spawns a task, which replies. That is the usual way with ractor or by hand, and what
//! kameo's `Context::spawn` does, less the box around kameo's reply.

use futures::FutureExt;
use tokio::sync::oneshot;

use super::{Address, Behavior, Job, Library, Server, delivered};

pub(super) struct Spawner<L: Library, J: Job>(L::Address<Spawning<J>>);

impl<L: Library, J: Job> Spawner<L, J> {
    pub(super) fn start(job: J) -> Self {
        Self(L::spawn(Spawning(job)))
    }
}

impl<L: Library, J: Job> Server for Spawner<L, J> {
    fn submit(&self, input: u64) -> impl Future<Output = u64> + Send {
        let (reply, answer) = oneshot::channel();
        self.0.tell((input, reply));
        answer.map(delivered)
    }
}

struct Spawning<J>(J);

impl<J: Job> Behavior for Spawning<J> {
    type Message = (u64, oneshot::Sender<u64>);

    fn handle(&mut self, (input, reply): Self::Message) -> u64 {
        tokio::spawn(self.0.run(input).map(|output| delivered(reply.send(output))));
        0
    }
}
