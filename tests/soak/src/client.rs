//! A caller, with its own stream of random choices.

use std::sync::Arc;
use std::thread::{self, JoinHandle};

use callboard::collectives::{Communicator, group};
use callboard::{ActorOptions, spawn_task};
use fastrand::Rng;

use crate::call::{Call, Claim};
use crate::job::Act;
use crate::worker::{Method, Worker, WorkerRef};
use crate::world::{Target, World};

pub(crate) const RANKS: usize = 3;

/// Where a client's code runs.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Seat {
    /// In one task, which is the parent of all that it ever submits.
    Task,
    /// In a Tokio task.
    Tokio,
    /// On a thread that has no runtime.
    Thread,
}

pub(crate) struct Client {
    pub(crate) world: Arc<World>,
    pub(crate) rng: Rng,
    seat: Seat,
    /// An actor that no other client calls.
    pub(crate) own: WorkerRef,
    pub(crate) group: Vec<Communicator>,
}

impl Client {
    /// Starts a client that lives `life`, and returns its thread if it has one.
    pub(crate) fn start<F: Future<Output = ()> + Send + 'static>(
        world: &Arc<World>,
        seat: Seat,
        rng: Rng,
        life: impl FnOnce(Self) -> F,
    ) -> Option<JoinHandle<()>> {
        let _entered = world.runtime.enter();
        let own = ActorOptions::new().max_concurrency(1).spawn(Worker).expect("an actor");
        let life = life(Self { world: world.clone(), rng, seat, own, group: group(RANKS) });
        match seat {
            Seat::Task => drop(spawn_task(life)),
            Seat::Tokio => drop(tokio::spawn(life)),
            Seat::Thread => return Some(thread::spawn(|| futures::executor::block_on(life))),
        }
        None
    }

    pub(crate) fn one_in(&mut self, times: u32) -> bool {
        self.rng.u32(..times) == 0
    }

    pub(crate) fn any_target(&mut self) -> Target {
        let index = self.rng.usize(..self.world.targets.len());
        let target = &self.world.targets[index];
        if index == World::POOL && self.rng.bool() {
            let member = self.world.pool.by_key(&self.rng.u8(..));
            return Target { actor: member, ..*target };
        }
        target.clone()
    }

    /// Gives the others a few turns, so that what comes next finds them at a random point.
    pub(crate) async fn dawdle(&mut self) {
        for _ in 0..self.rng.u8(..4) {
            match self.seat {
                Seat::Thread => thread::yield_now(),
                Seat::Task | Seat::Tokio => tokio::task::yield_now().await,
            }
        }
    }

    /// Waits for a call in one of the ways that there are, and judges it.
    pub(crate) async fn settle(&mut self, call: Call) {
        match self.rng.u8(..16) {
            0 => call.settle_shared().await,
            1..8 if self.seat == Seat::Thread => call.settle_blocking(),
            _ => call.settle().await,
        }
    }

    pub(crate) async fn settle_all(&mut self, calls: impl IntoIterator<Item = Call>) {
        for call in calls {
            self.settle(call).await;
        }
    }
}

/// Any method, the dear ones less often.
pub(crate) fn any_method(rng: &mut Rng) -> Method {
    match rng.u8(..64) {
        0 => Method::Blocking,
        1..4 => Method::Shielded,
        4..7 => Method::Cooperative,
        7..10 => Method::Grouped,
        10..14 => Method::Retried,
        14..20 => Method::Exclusive,
        20..30 => Method::Shared,
        30..40 => Method::PlainShared,
        _ => Method::Plain,
    }
}

/// An act that ends by itself.
pub(crate) fn any_act(rng: &mut Rng) -> Act {
    match rng.u16(..512) {
        0 => Act::Panic,
        1..24 => Act::Guard,
        24..96 => Act::Yield,
        _ => Act::Return,
    }
}

impl Target {
    pub(crate) fn call(&self, method: Method, act: Act) -> Call {
        let claim = Claim { method: Some(method), ..Claim::new(act, self.excuses) };
        claim.submit(|job| method.call(&self.actor, job))
    }

    pub(crate) fn any_call(&self, rng: &mut Rng) -> Call {
        self.call(any_method(rng), any_act(rng))
    }

    /// Any call, or one that only a cancel can end. Its caller must not wait before it cancels.
    pub(crate) fn doomed_call(&self, rng: &mut Rng) -> Call {
        let method = any_method(rng);
        let act = if method.keeps_value() || rng.bool() { any_act(rng) } else { Act::Linger };
        self.call(method, act)
    }
}
