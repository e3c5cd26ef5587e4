//! A node's time in the cluster, from the engine's start to an orderly end.

use std::sync::Arc;
use std::time::Duration;

use async_nats::Subscriber;
use callboard_core::__private::{Spec, State, hook};
use callboard_core::{Actor, ActorOptions, ActorRef, ExitReason};
use futures_util::StreamExt;
use tokio::sync::{mpsc, oneshot};
use tokio::time::{Instant, timeout};

use crate::engine::{Condition, Engine, Event};
use crate::error::Result;
use crate::membership::Membership;
use crate::shared::{Agent, Shared};

/// What the node listens to.
pub(crate) struct Sources {
    pub(crate) events: mpsc::UnboundedReceiver<Event>,
    pub(crate) inbox: Subscriber,
    pub(crate) vacancies: Subscriber,
}

/// Runs the node until it has left.
pub(crate) fn start(node: &Arc<Shared>, membership: Membership, sources: Sources) -> Result<()> {
    let sentry = ActorOptions::new().keep_alive().spawn(Sentry(node.clone()))?;
    node.sentry.get_or_init(|| sentry.id());
    let Sources { mut events, mut inbox, mut vacancies } = sources;
    let (mut engine, node) = (Engine::new(node.clone()), node.clone());
    let left = node.left.clone().drop_guard();
    node.runtime.clone().spawn(async move {
        let listen = async {
            while vacancies.next().await.is_some() {
                node.market.reopen();
            }
        };
        // A task of its own, so that the engine's wakes poll nothing else.
        let leaving = node.clone();
        let leave = node.runtime.spawn(async move {
            drop(leaving.grace.subscribe().wait_for(Option::is_some).await);
            drain(&leaving).await;
        });
        tokio::select! {
            biased;
            _ = leave => {}
            () = engine.run(&mut events, &mut inbox) => {
                tracing::error!(node = node.name, "the connection to NATS has closed for good");
            }
            () = listen => {}
        }
        drop((engine, events));
        membership.resign().await;
        drop(left);
        sentry.stop();
    });
    Ok(())
}

impl Shared {
    /// Has the node leave. Of several grace periods, the shortest counts.
    pub(crate) fn send_off(&self, grace: Duration) {
        self.grace.send_modify(|it| *it = Some(it.unwrap_or(grace).min(grace)));
    }

    fn grace(&self) -> Duration {
        self.grace.borrow().unwrap_or_default()
    }
}

async fn drain(node: &Arc<Shared>) {
    node.draining.cancel();
    let begun = Instant::now();
    // Even with no grace: an actor that came later would count as crashed, and a kill be lost.
    let _ = timeout(node.beat(), until(node, Engine::awaits_no_placement)).await;
    let left = || node.grace().saturating_sub(begun.elapsed());
    within(node, left, until(node, Engine::is_idle)).await;
    node.run(Engine::cancel_served);

    let agent = Agent { node: node.clone(), life: node.life() };
    let placed = agent.consult(|engine| engine.placed()).await.unwrap_or_default();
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
        engine.release_kept();
    });
    // A large value that is on its way may use what the calls have left of their grace, and its
    // last bytes get a whole beat.
    let is_backed_up = async || agent.consult(|engine| engine.is_backed_up()).await == Some(true);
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
struct Sentry(Arc<Shared>);

impl callboard_core::Callee for Sentry {
    type Ref = Box<ActorRef<Self>>;
}

impl Actor for Sentry {}

impl callboard_core::LocalActor for Sentry {
    const __SPEC: &'static Spec = &Spec {
        name: "Node",
        limit: None,
        groups: &[],
        overlaps: false,
        on_start: None,
        on_stop: Some(|state, _| {
            let this = state.exclusive::<Self>();
            this.0.send_off(Duration::ZERO);
            hook(this.0.left.cancelled())
        }),
    };

    fn __into_state(self) -> State {
        State::new(self)
    }
}

/// For when it is killed.
impl Drop for Sentry {
    fn drop(&mut self) {
        self.0.send_off(Duration::ZERO);
    }
}
