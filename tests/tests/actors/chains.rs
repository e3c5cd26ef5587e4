//! Long chains of plain calls, which one Tokio task may follow from actor to actor.

use std::collections::HashSet;
use std::time::Duration;

use callboard::TaskErrorKind::{ActorDied, Cancelled, Panicked};
use callboard::{ActorOptions, ExitReason, TaskHandle, cancel, context, spawn, spawn_task};
use callboard_tests::{
    Gate, Journal, Runner, RunnerRef, Scheduler, Tray, apply, both_schedulers, crash, kind, paused,
    settle,
};

const LONG: usize = 40;

async fn idle_actors(options: &ActorOptions, count: usize) -> Vec<RunnerRef> {
    let actors = (0..count).map(|_| options.spawn(Runner).unwrap()).collect();
    settle().await;
    actors
}

/// Makes each actor call the next, from the last to the first, and then runs `last` in that one.
fn chain(
    mut actors: Vec<RunnerRef>,
    each: impl Fn() + Send + 'static,
    last: Box<dyn FnOnce() + Send>,
) {
    let Some(actor) = actors.pop() else { return last() };
    drop(actor.plain(move || {
        each();
        chain(actors, each, last);
    }));
}

/// Runs `last` at the end of a long chain, and gives it an idle actor to carry the chain on to.
async fn after_a_chain<R: Send + 'static>(
    last: impl FnOnce(&RunnerRef) -> R + Send + 'static,
) -> (RunnerRef, R) {
    let actors = idle_actors(&ActorOptions::new(), LONG + 1).await;
    let (next, result) = (actors[0].clone(), Tray::new());
    chain(actors[1..].to_vec(), || {}, Box::new(move || result.put(last(&next))));
    (actors[0].clone(), result.take().await)
}

async fn tokio_tasks_in_a_chain(options: ActorOptions) -> usize {
    let (actors, journal) = (idle_actors(&options, LONG).await, Journal::new());
    chain(actors.clone(), move || journal.record(tokio::task::id().to_string()), Box::new(|| {}));
    settle().await;
    assert_eq!(journal.entries().len(), LONG);
    journal.entries().into_iter().collect::<HashSet<_>>().len()
}

#[apply(paused)]
async fn a_chain_shares_a_tokio_task_unless_inline_is_off() {
    assert!(tokio_tasks_in_a_chain(ActorOptions::new()).await < LONG / 2);
    assert_eq!(tokio_tasks_in_a_chain(ActorOptions::new().inline(false)).await, LONG);
}

#[apply(both_schedulers)]
async fn each_call_belongs_to_its_own_actor() {
    let (actor, call) = after_a_chain(|next| next.plain(context::myself::<Runner>)).await;
    assert_eq!(call.await.unwrap(), Some(actor));
}

#[apply(both_schedulers)]
async fn calls_of_every_kind_may_follow_in_order() {
    let journal = Journal::new();
    let (_actor, last) = after_a_chain(move |next| {
        drop(next.plain(move || journal.record("plain")));
        drop(next.exclusive(async move { journal.record("async") }));
        next.blocking(move || journal.record("blocking"))
    })
    .await;
    last.await.unwrap();
    assert_eq!(journal.entries(), ["plain", "async", "blocking"]);
}

#[apply(paused)]
async fn the_next_call_can_be_cancelled_and_its_actor_goes_on() {
    let (actor, call) = after_a_chain(|next| {
        let call = next.plain(crash);
        cancel(&call, false);
        call
    })
    .await;
    assert_eq!(kind(call.await), Cancelled);
    actor.exclusive(async {}).await.unwrap();
}

#[apply(paused)]
async fn the_next_actor_can_be_killed() {
    let (actor, call) = after_a_chain(|next| {
        let call = next.plain(crash);
        next.kill();
        call
    })
    .await;
    assert_eq!(kind(call.await), ActorDied);
    assert!(matches!(actor.join().await, ExitReason::Killed));
}

#[apply(both_schedulers)]
async fn a_panic_crashes_the_actor_whose_call_it_is() {
    let (actor, (before, call)) =
        after_a_chain(|next| (context::myself::<Runner>().unwrap(), next.plain(crash))).await;
    assert_eq!(kind(call.await), Panicked);
    assert!(matches!(actor.join().await, ExitReason::Crashed(_)));
    before.exclusive(async {}).await.unwrap();
}

#[test]
fn a_call_may_block_in_place_on_the_next() {
    Scheduler::MultiThread.run(async || {
        let wait = |call: TaskHandle<u8>| tokio::task::block_in_place(|| call.blocking_get());
        let (_actor, reply) = after_a_chain(move |next| wait(next.plain(|| 7))).await;
        assert_eq!(reply.unwrap(), 7);
    });
}

#[test]
fn a_slow_call_does_not_hold_up_the_actor_before_it() {
    Scheduler::MultiThread.run(async || {
        let gate = Gate::new();
        let (_actor, before) = after_a_chain(move |next| {
            drop(next.plain(move || tokio::task::block_in_place(|| gate.pass_blocking())));
            context::myself::<Runner>().unwrap()
        })
        .await;
        gate.reached(1).await;
        before.exclusive(async {}).await.unwrap();
        gate.open();
    });
}

#[apply(both_schedulers)]
async fn an_endless_chain_starves_nothing_and_ends_with_its_root() {
    fn rally(to: &RunnerRef, from: RunnerRef) {
        let back = to.clone();
        drop(to.plain(move || rally(&from, back)));
    }
    let (one, other) = (spawn(Runner), spawn(Runner));
    let root = spawn_task(async move { rally(&one, other) });
    tokio::time::sleep(Duration::from_millis(5)).await;
    cancel(&root, true);
    root.subtree_ended().await;
}

#[apply(paused)]
async fn the_next_actor_may_be_on_another_runtime() {
    let other = Scheduler::Paused.runtime();
    let idle = || other.block_on(idle_actors(&ActorOptions::new(), 1)).remove(0);
    let far = std::thread::scope(|scope| scope.spawn(idle).join().unwrap());
    let (_, call) = after_a_chain(move |_| far.plain(|| ())).await;
    // Awaiting the call itself would run it, whether or not its actor has a worker.
    let ended = call.ended();
    std::thread::spawn(move || other.block_on(ended)).join().unwrap();
    call.await.unwrap();
}

#[apply(paused)]
async fn the_next_call_runs_its_cleanups_when_its_actor_restarts() {
    let factory = || async { Ok::<_, std::convert::Infallible>(Runner) };
    let (actor, journal) = (ActorOptions::new().spawn_with(factory).unwrap(), Journal::new());
    let restart = move || {
        context::on_cancel(journal.on_poll("cleaned"));
        context::myself::<Runner>().unwrap().restart().unwrap();
    };
    let (_, call) = after_a_chain(move |_| actor.plain(restart)).await;
    assert_eq!(kind(call.await), ActorDied);
    journal.recorded("cleaned").await;
}

#[test]
fn the_place_that_the_next_call_frees_is_offered_while_it_runs() {
    Scheduler::MultiThread.run(async || {
        let actor = idle_actors(&ActorOptions::new().max_pending_calls(1), 1).await.remove(0);
        let (permit, gate) = (actor.reserve().await.unwrap(), Gate::new());
        let (room, waiting) = (actor.reserve(), Gate::new());
        let room = tokio::spawn(futures::future::join(room, waiting.pass()));
        waiting.reached(1).await;
        waiting.open();
        let slow = move || tokio::task::block_in_place(|| gate.pass_blocking());
        let _last = after_a_chain(move |_| drop(permit.call(|actor| actor.plain(slow)))).await;
        drop(room.await.unwrap().0.unwrap());
        gate.open();
    });
}
