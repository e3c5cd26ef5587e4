//! A node's time in the cluster, from the engine's start to an orderly end.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use callboard_core::__private::{Spec, State, hook};
use callboard_core::{Actor, ActorOptions, ActorRef, ExitReason};
use futures_util::StreamExt;
use futures_util::stream::BoxStream;
use tokio::sync::{mpsc, oneshot};
use tokio::time::{Instant, timeout};

use crate::engine::{Condition, Engine, Event, LifeContext, Shared};
use crate::membership::Membership;
use crate::ownership::Ownership;
use crate::types::Result;

/// What the node listens to.
pub(crate) struct Sources {
    pub(crate) events: mpsc::UnboundedReceiver<Event>,
    pub(crate) inbox: BoxStream<'static, Bytes>,
    pub(crate) vacancies: BoxStream<'static, Bytes>,
}

/// Runs the node until it has left.
pub(crate) fn start(node: &Arc<Shared>, membership: Membership, sources: Sources) -> Result<()> {
    let node_actor = ActorOptions::new().keep_alive().spawn(NodeActor(node.clone()))?;
    node.node_actor.get_or_init(|| node_actor.id());
    let Sources { mut events, mut inbox, mut vacancies } = sources;
    let (mut engine, node) = (Engine::new(node.clone()), node.clone());
    let left = node.left.clone().drop_guard();
    node.clone().spawn_task(async move {
        // Tasks of their own, so that the engine shares its wakes and its budget with nothing.
        let (listening, leaving) = (node.clone(), node.clone());
        let listen = node.spawn_task(async move {
            while vacancies.next().await.is_some() {
                listening.run(Engine::reopen_placer);
            }
        });
        let mut leave = node.spawn_task(async move {
            leaving.draining.cancelled().await;
            leaving.run(Engine::check_draining);
            drop(leaving.grace.subscribe().wait_for(Option::is_some).await);
            drain(&leaving).await;
        });
        tokio::select! {
            biased;
            _ = &mut leave => engine.leave(),
            () = engine.run(&mut events, &mut inbox) => {
                tracing::error!(node = node.name, "the node's connection has closed for good");
            }
        }
        leave.abort();
        listen.abort();
        drop((engine, events));
        membership.resign().await;
        drop(left);
        node_actor.stop();
    });
    Ok(())
}

impl Shared {
    /// Has the node leave. Of several grace periods, the shortest counts.
    pub(crate) fn ask_to_leave(&self, grace: Duration) {
        self.draining.cancel();
        self.grace.send_modify(|it| *it = Some(it.unwrap_or(grace).min(grace)));
    }

    fn grace(&self) -> Duration {
        self.grace.borrow().unwrap_or_default()
    }
}

async fn drain(node: &Arc<Shared>) {
    let begun = Instant::now();
    // Even with no grace: an actor that came later would count as crashed, and a kill be lost.
    let _ = timeout(node.beat(), until(node, Engine::awaits_no_placement)).await;
    let left = || node.grace().saturating_sub(begun.elapsed());
    within(node, left, until(node, Engine::is_idle)).await;
    node.run(Engine::cancel_served);

    let context = LifeContext { node: node.clone(), life: node.life() };
    let placed = context.consult(|engine| engine.placed()).await.unwrap_or_default();
    let cut = Instant::now();
    let stop = async {
        // An actor that is stuck in a call would hold up the older ones for all of the time.
        let half = || (node.grace() / 2).saturating_sub(cut.elapsed());
        within(node, half, until(node, Engine::serves_no_call)).await;
        for actor in placed.iter().rev() {
            actor.shut_down();
            actor.join().await;
        }
    };
    within(node, || node.grace().saturating_sub(cut.elapsed()), stop).await;
    node.run(|engine| {
        engine.placed().iter().for_each(|actor| actor.kill(ExitReason::Shutdown));
        engine.release_proxies();
        engine.with_owned(Ownership::give_up_unplaced);
    });
    // A large value that is on its way may use what the calls have left of their grace, and its
    // last bytes get a whole beat.
    let is_backed_up = async || context.consult(|engine| engine.is_backed_up()).await == Some(true);
    while let was_backed_up = is_backed_up().await
        && timeout(node.beat(), until(node, Engine::is_settled)).await.is_err()
        && !left().is_zero()
        && (was_backed_up || is_backed_up().await)
    {}
}

/// Gives `work` the time that is `left`, which is asked again whenever the grace changes.
async fn within(node: &Shared, left: impl Fn() -> Duration, work: impl Future<Output = ()>) {
    let mut graces = node.grace.subscribe();
    let time = async { while timeout(left(), graces.changed()).await.is_ok() {} };
    tokio::select! {
        biased;
        () = work => {}
        () = time => {}
    }
}

async fn until(node: &Shared, condition: Condition) {
    let (met, answer) = oneshot::channel();
    node.run(move |engine| engine.when(condition, met));
    let _ = answer.await;
}

/// The node as an actor of its system. It is older than all that the cluster brings, so a shutdown
/// stops it after them, and waits while it leaves.
struct NodeActor(Arc<Shared>);

impl callboard_core::Callee for NodeActor {
    type Ref = Box<ActorRef<Self>>;
}

impl Actor for NodeActor {}

impl callboard_core::LocalActor for NodeActor {
    const __SPEC: &'static Spec = &Spec {
        name: "Node",
        limit: None,
        groups: &[],
        overlaps: false,
        on_start: None,
        on_stop: Some(|state, _| {
            let this = state.exclusive::<Self>();
            this.0.ask_to_leave(Duration::ZERO);
            hook(this.0.left.cancelled())
        }),
    };

    fn __into_state(self) -> State {
        State::new(self)
    }
}

/// For when it is killed.
impl Drop for NodeActor {
    fn drop(&mut self) {
        self.0.ask_to_leave(Duration::ZERO);
    }
}
