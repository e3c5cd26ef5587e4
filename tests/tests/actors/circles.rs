//! Deadlocks that go through a wait other than a call's handle.

use std::convert::Infallible;
use std::pin::{Pin, pin};
use std::time::Duration;

use callboard::TaskErrorKind::Deadlock;
use callboard::{
    ActorOptions, Emitter, ExitReason, System, TaskError, TaskOptions, as_ended, context, spawn,
    spawn_task, wait,
};
use callboard_tests::{
    Gate, HOUR, Runner, RunnerRef, SECOND, Tray, apply, assert_mentions, both_schedulers, kind,
    paused,
};
use futures::future::{join, join_all, pending, select};
use futures::stream::FuturesUnordered;
use futures::{FutureExt, StreamExt};
use tokio::time::{Instant, interval, sleep, timeout};

type Hook = Option<Pin<Box<dyn Future<Output = Result<(), TaskError>> + Send>>>;

/// Its hooks await what they are given.
#[derive(Default)]
struct Hooked {
    start: Hook,
    stop: Hook,
}

#[callboard::actor]
impl Hooked {
    #[on_start]
    async fn started(&mut self) -> Result<(), TaskError> {
        if let Some(hook) = self.start.take() { hook.await } else { Ok(()) }
    }

    #[on_stop]
    async fn stopped(&mut self) -> Result<(), TaskError> {
        if let Some(hook) = self.stop.take() { hook.await } else { Ok(()) }
    }

    fn ping(&mut self) {}
}

fn starting(hook: impl Future<Output = Result<(), TaskError>> + Send + 'static) -> HookedRef {
    spawn(Hooked { start: Some(Box::pin(hook)), stop: None })
}

fn me() -> RunnerRef {
    context::myself::<Runner>().unwrap()
}

#[apply(paused)]
async fn a_start_that_calls_its_own_actor() {
    let actor = starting(async { context::myself::<Hooked>().unwrap().ping().await });
    let error = actor.ready().await.unwrap_err();
    for part in ["deadlock", "Hooked.ping", "start"] {
        assert_mentions(&error, part);
    }
}

#[apply(paused)]
async fn two_starts_that_call_each_other() {
    let (others, results) = ([(); 2].map(|()| Tray::<HookedRef>::new()), Tray::new());
    let actors = others.map(|other| {
        starting(async move {
            results.put(other.take().await.ping().await.map_err(|error| error.kind()));
            Ok(())
        })
    });
    others[0].put(actors[1].clone());
    others[1].put(actors[0].clone());
    assert_eq!([results.take().await, results.take().await], [Err(Deadlock), Ok(())]);
}

#[apply(paused)]
async fn two_starts_that_wait_for_each_other_to_be_ready() {
    let others = [(); 2].map(|()| Tray::<HookedRef>::new());
    let actors = others.map(|other| starting(async move { other.take().await.ready().await }));
    others[0].put(actors[1].clone());
    others[1].put(actors[0].clone());
    for actor in actors {
        assert_mentions(&actor.ready().await.unwrap_err(), "deadlock");
    }
}

#[apply(paused)]
async fn a_parent_that_joins_a_child_whose_stop_hook_calls_it() {
    let (parent, seen) = (spawn(Runner), Tray::new());
    let callee = parent.clone();
    let hook = async move {
        seen.put(callee.plain(|| ()).await);
        Ok(())
    };
    let child = spawn(Hooked { start: None, stop: Some(Box::pin(hook)) });
    let joined = parent.exclusive(async move {
        child.stop();
        child.join().await
    });
    assert!(matches!(joined.await.unwrap(), ExitReason::Stopped));
    let error = seen.take().await.unwrap_err();
    assert_eq!(error.kind(), Deadlock);
    for part in ["Runner.plain", "Runner.exclusive", "stop"] {
        assert_mentions(&error, part);
    }
}

#[apply(paused)]
async fn an_actor_that_awaits_its_own_join() {
    let actor = spawn(Runner);
    let call = actor.shared(async {
        me().stop();
        me().join().await
    });
    let error = call.await.unwrap_err();
    assert_eq!(error.kind(), Deadlock);
    assert_mentions(&error, "Runner.shared");
    assert!(matches!(actor.join().await, ExitReason::Stopped));
}

#[apply(paused)]
async fn a_call_to_oneself_through_any_other_wait() {
    let actor = spawn(Runner);
    for way in 0..5 {
        let outer = actor.exclusive(async move {
            let call = me().plain(|| ());
            match way {
                0 => drop(wait(vec![&call], 1, None).await),
                1 => call.ended().await,
                2 => call.subtree_ended().await,
                3 => drop(as_ended([&call]).next().await),
                _ => return call.shared().await,
            }
            call.await
        });
        assert_eq!(kind(outer.await.unwrap()), Deadlock, "way {way}");
    }
}

#[apply(paused)]
async fn a_wait_that_another_task_or_a_timeout_can_end_is_no_circle() {
    let actor = spawn(Runner);
    let outer = actor.exclusive(async {
        let (own, other) = (me().plain(|| ()), spawn_task(sleep(HOUR)));
        wait(vec![own.task_ref(), other.task_ref()], 1, None).await;
        wait(vec![&own], 1, Some(HOUR)).await;
        own
    });
    outer.await.unwrap().await.unwrap();
}

#[apply(paused)]
async fn a_wait_that_has_lost_a_select_is_no_circle() {
    let actor = spawn(Runner);
    let outer = actor.exclusive(async {
        let own = me().plain(|| ());
        let mut ended = Box::pin(own.ended());
        timeout(SECOND / 2, &mut ended).await.unwrap_err();
        sleep(HOUR).await;
        own
    });
    outer.await.unwrap().await.unwrap();
}

#[apply(paused)]
async fn a_wait_that_another_branch_can_end_is_no_circle() {
    let actor = ActorOptions::new().max_pending_calls(1).spawn(Runner).unwrap();
    let outer = actor.exclusive(async {
        let (own, myself) = (me().plain(|| ()), context::current().unwrap());
        timeout(HOUR, own.ended()).await.unwrap_err();
        timeout(HOUR, me().reserve()).await.unwrap_err();
        timeout(HOUR, me().join()).await.unwrap_err();
        spawn_task(timeout(HOUR, myself.ended())).await.unwrap().unwrap_err();
        select(pin!(me().join()), spawn_task(sleep(HOUR))).await;
        own
    });
    outer.await.unwrap().await.unwrap();
}

#[apply(paused)]
async fn a_wait_beside_a_ticker_or_inside_a_combinator_is_no_circle() {
    spawn_task(async {
        let parent = context::current().unwrap();
        let mut child = spawn_task(parent.ended());
        let mut ticks = interval(SECOND / 20);
        for _ in 0..200 {
            select(&mut child, pin!(ticks.tick())).await;
        }
        let mut both = FuturesUnordered::from_iter([child.map(drop).boxed(), sleep(HOUR).boxed()]);
        both.next().await;
        let other = spawn_task(parent.ended());
        timeout(HOUR, FuturesUnordered::from_iter([other.ended()]).next()).await.unwrap_err();
    })
    .await
    .unwrap();
}

#[apply(paused)]
async fn a_slot_whose_holder_will_give_up_its_wait_can_still_free_up() {
    let (actor, ends) =
        (ActorOptions::new().max_concurrency(2).spawn(Runner).unwrap(), Tray::new());
    drop(actor.shared(async move { timeout(HOUR, ends.take().await).await }));
    let outer = actor.shared(async move {
        let inner = me().shared(async {});
        ends.put(inner.ended());
        inner.await
    });
    outer.await.unwrap().unwrap();
}

#[apply(paused)]
async fn a_circle_is_found_behind_a_call_with_a_deadline() {
    let (actor, gate, start) = (spawn(Runner), Gate::new(), Instant::now());
    let outer = actor.exclusive(async move {
        gate.pass().await;
        me().plain(|| ()).await
    });
    let timed = actor.with(TaskOptions::new().timeout(HOUR)).plain(|| ());
    gate.open();
    assert_eq!(kind(outer.await.unwrap()), Deadlock);
    timed.await.unwrap();
    assert!(start.elapsed() < 3 * SECOND);
}

#[apply(paused)]
async fn a_circle_is_found_once_the_deadline_above_it_has_lapsed() {
    let (actor, start) = (spawn(Runner), Instant::now());
    let parent = TaskOptions::new().timeout(HOUR).spawn(async move {
        let outer = actor.exclusive(async { me().plain(|| ()).await });
        sleep(SECOND).await;
        outer
    });
    assert_eq!(kind(parent.await.unwrap().await.unwrap()), Deadlock);
    assert!(start.elapsed() < 4 * SECOND);
}

#[apply(paused)]
async fn a_call_that_reserves_a_place_in_its_own_full_mailbox() {
    let actor = ActorOptions::new().max_pending_calls(1).spawn(Runner).unwrap();
    let outer = actor.exclusive(async {
        let filler = me().plain(|| ());
        let _permit = me().reserve().await.unwrap();
        filler.await
    });
    assert_eq!(kind(outer.await.unwrap()), Deadlock);
}

#[apply(paused)]
async fn members_that_all_call_their_own_pool() {
    let pool = ActorOptions::new().spawn_pool(2, || async { Ok::<_, Infallible>(Runner) }).unwrap();
    let gate = Gate::new();
    let calls = [(); 2].map(|()| {
        let again = pool.clone();
        pool.exclusive(async move {
            gate.pass().await;
            again.plain(|| ()).await.map_err(|error| error.kind())
        })
    });
    gate.reached(2).await;
    gate.open();
    let results: Vec<_> = join_all(calls).await.into_iter().map(Result::unwrap).collect();
    assert!(results.contains(&Ok(())) && results.contains(&Err(Deadlock)), "{results:?}");
}

#[apply(paused)]
async fn a_member_that_calls_its_pool_while_another_is_only_slow_is_no_circle() {
    let pool = ActorOptions::new().spawn_pool(2, || async { Ok::<_, Infallible>(Runner) }).unwrap();
    let (_slow, again) = (pool.exclusive(sleep(HOUR)), pool.clone());
    pool.exclusive(async move { again.plain(|| ()).await }).await.unwrap().unwrap();
}

struct Source;

#[callboard::actor]
impl Source {
    #[call(stream)]
    async fn count(&self, out: Emitter<u32>) {
        for item in 0..100 {
            out.send(item).await;
        }
    }

    fn write(&mut self) {}
}

#[apply(paused)]
async fn a_streams_reader_that_calls_a_method_which_must_run_alone() {
    let read = || async {
        let source = spawn(Source);
        let mut items = source.count();
        items.next().await.unwrap().unwrap();
        let error = source.write().await.unwrap_err();
        assert_eq!(error.kind(), Deadlock);
        assert_mentions(&error, "Source.count");
        assert_eq!(items.next().await.unwrap().unwrap(), 1);
    };
    read().await;
    spawn_task(read()).await.unwrap();
    // With a call queued behind it, the reader is itself among the suspects.
    let reader = spawn(Runner);
    let (first, _) = (reader.exclusive(read()), reader.plain(|| ()));
    first.await.unwrap();
}

#[apply(paused)]
async fn a_slow_reader_beside_a_call_that_must_run_alone_is_no_circle() {
    let source = spawn(Source);
    let mut items = source.count();
    let read = async {
        while items.next().await.is_some() {
            sleep(3 * SECOND).await;
        }
    };
    join(source.write(), read).await.0.unwrap();
}

#[apply(both_schedulers)]
async fn a_blocking_calls_cleanup_that_calls_its_actor_during_a_restart() {
    System::current().set_deadlock_after(Some(Duration::from_millis(5)));
    let actor = ActorOptions::new().spawn_with(|| async { Ok::<_, Infallible>(Runner) }).unwrap();
    let (gate, seen) = (Gate::new(), Tray::new());
    drop(actor.blocking(move || {
        let myself = me();
        context::on_cancel(async move { seen.put(myself.plain(|| ()).await) });
        gate.pass_blocking();
    }));
    gate.reached(1).await;
    actor.restart().unwrap();
    gate.open();
    assert_eq!(kind(seen.take().await), Deadlock);
    actor.plain(|| ()).await.unwrap();
}

#[apply(paused)]
async fn joining_an_actor_that_is_only_waiting_is_no_circle() {
    let (actor, other) = (spawn(Runner), spawn(Runner));
    let _busy = other.shared(pending::<()>());
    let joined = actor.exclusive(other.join());
    sleep(HOUR).await;
    other.kill();
    assert!(matches!(joined.await.unwrap(), ExitReason::Killed));
}
