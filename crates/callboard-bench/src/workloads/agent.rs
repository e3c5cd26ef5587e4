//! A service's usual shape: a request with a deadline goes to an agent, which asks three tools.

use std::time::Duration;

use futures::FutureExt;

use super::calls::YieldOnce;
use crate::actors::{Job, Library, Server};
use crate::clock::Clock;

const CLIENTS: u32 = 100;
/// Of each client in a lap, so that spawning the client hardly counts.
const REQUESTS: u32 = 10;
const TOOLS: usize = 3;
const DEADLINE: Duration = Duration::from_mins(1);

/// Hands each tool's answer to the next. The tools are leaked, so no library pays for a clone.
struct Agent<S: 'static>(&'static [S; TOOLS]);

impl<S> Clone for Agent<S> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<S> Copy for Agent<S> {}

impl<S: Server> Job for Agent<S> {
    async fn run(self, mut value: u64) -> u64 {
        for tool in self.0 {
            value = tool.submit(value).await;
        }
        value
    }
}

pub(crate) async fn run<L: Library>(clock: Clock) -> f64 {
    // Boxed while `L` is generic: for a given library, the compiler cannot prove that it is `Send`.
    let laps = {
        let tools = Box::leak(Box::new([(); TOOLS].map(|()| L::serve(YieldOnce, CLIENTS))));
        laps::<L>(clock, Box::leak(Box::new(L::serve(Agent(tools), CLIENTS)))).boxed()
    };
    laps.await
}

async fn laps<L: Library>(mut clock: Clock, agent: &'static impl Server) -> f64 {
    while clock.is_running() {
        let lap = async {
            let mut clients = Vec::with_capacity(CLIENTS as usize);
            for number in 0..CLIENTS {
                clients.push(L::spawn_task(client(agent, number * REQUESTS)));
            }
            for client in clients {
                client.await;
            }
        };
        clock.time(CLIENTS * REQUESTS, lap).await;
    }
    clock.mean()
}

/// Requests are numbered on from `first`, so that a reply to the wrong client shows.
async fn client(agent: &impl Server, first: u32) {
    for request in (first..first + REQUESTS).map(u64::from) {
        assert_eq!(agent.ask_within(DEADLINE, request).await, request + TOOLS as u64);
    }
}
