//! `spawn_ranks` and `spawn_blocking_ranks`.

use std::future::pending;
use std::io;
use std::sync::{Arc, Mutex, mpsc};
use std::time::Duration;

use callboard::collectives::{CollectiveError, Communicator, spawn_blocking_ranks, spawn_ranks};
use callboard::{System, TaskError, TaskErrorKind, cancel, context, spawn_task};
use tokio::time::{Instant, sleep};

use crate::support::{Arrivals, Outcome, soon};

#[tokio::test(start_paused = true)]
async fn results_are_in_rank_order_whoever_ends_first() {
    for size in [0, 1, 5] {
        let ranks = spawn_ranks(size, async |comm| {
            sleep(Duration::from_secs((comm.size() - comm.rank()) as u64)).await;
            Ok(comm.rank())
        });
        assert_eq!(soon(ranks).await.unwrap().unwrap(), (0..size).collect::<Vec<_>>());
    }
}

#[tokio::test]
#[should_panic(expected = "a group can have at most 65536 ranks, not 65537")]
async fn too_many_ranks_are_refused_at_once() {
    drop(spawn_ranks(65_537, async |_| Ok(())));
}

#[tokio::test]
async fn blocking_ranks_share_a_group() {
    let ranks =
        spawn_blocking_ranks(3, |mut comm| Ok(comm.all_gather(comm.rank()).blocking_get()?));
    assert_eq!(soon(ranks).await.unwrap().unwrap(), [[0, 1, 2]; 3]);
}

#[tokio::test(start_paused = true)]
async fn a_rank_that_leaves_and_never_ends_is_waited_for_only_so_long() {
    let ranks = spawn_ranks(2, async |mut comm| {
        if comm.rank() == 0 {
            drop(comm);
            return pending().await;
        }
        Ok(comm.barrier().await?)
    });
    let outcome = tokio::time::timeout(Duration::from_secs(62), ranks).await.expect("it hangs");
    let error = outcome.unwrap().unwrap_err();
    assert_eq!(error.inner().downcast_ref::<CollectiveError>().unwrap().ranks(), [0]);
}

#[tokio::test(start_paused = true)]
async fn the_real_failure_is_reported_even_if_its_echoes_end_first() {
    let ranks = spawn_ranks(4, async |mut comm| {
        if comm.rank() == 2 {
            drop(comm);
            sleep(Duration::from_secs(30)).await;
            return Err(io::Error::from(io::ErrorKind::StorageFull).into());
        }
        // Nothing in this error's type says that it is an echo.
        Ok(comm.barrier().await.map_err(|_| "no barrier")?)
    });
    let error = soon(ranks).await.unwrap().unwrap_err();
    assert_eq!(error.rank(), 2);
    assert_eq!(
        error.inner().downcast_ref::<io::Error>().unwrap().kind(),
        io::ErrorKind::StorageFull
    );
}

#[tokio::test(start_paused = true)]
async fn of_two_real_failures_the_earlier_is_reported() {
    let ranks = spawn_ranks(2, async |comm| {
        sleep(Duration::from_millis(20 - 10 * comm.rank() as u64)).await;
        Outcome::<()>::Err("broken".into())
    });
    assert_eq!(soon(ranks).await.unwrap().unwrap_err().to_string(), "rank 1 failed: broken");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_panic_is_reported_and_not_the_panics_that_it_causes() {
    let ranks = spawn_ranks(8, async |mut comm| {
        assert!(comm.rank() != 5, "bad shard");
        comm.barrier().await.unwrap();
        Ok(())
    });
    let error = soon(ranks).await.unwrap().unwrap_err();
    let cause = error.inner().downcast_ref::<TaskError>().unwrap();
    assert_eq!((error.rank(), cause.kind()), (5, TaskErrorKind::Panicked));
    assert!(error.to_string().ends_with("bad shard"), "{error}");
}

#[tokio::test(start_paused = true)]
async fn a_rank_that_returns_too_early_is_named() {
    let ranks = spawn_ranks(3, async |mut comm| match comm.rank() {
        1 => Ok(()),
        _ => Ok(comm.barrier().await?),
    });
    let error = soon(ranks).await.unwrap().unwrap_err();
    assert_eq!(error.inner().downcast_ref::<CollectiveError>().unwrap().ranks(), [1]);
}

#[tokio::test(start_paused = true)]
async fn ranks_that_wait_for_a_message_are_told_of_a_failure() {
    let told = Arc::new(Mutex::new(Vec::new()));
    let ranks = spawn_ranks(3, {
        let told = told.clone();
        async move |mut comm| {
            if comm.rank() == 1 {
                return Err("no input".into());
            }
            let error = comm.recv::<u8>().await.unwrap_err();
            told.lock().unwrap().push(error.to_string());
            Ok(())
        }
    });
    assert_eq!(soon(ranks).await.unwrap().unwrap_err().rank(), 1);
    assert_eq!(*told.lock().unwrap(), ["rank 1 aborted: no input"; 2]);
}

#[tokio::test(start_paused = true)]
async fn ranks_that_ignore_a_failure_are_cancelled_a_second_later() {
    let (began, dropped) = (Instant::now(), Arrivals::new());
    let ranks = spawn_ranks(3, {
        let dropped = dropped.clone();
        async move |comm| {
            let _guard = dropped.on_drop();
            if comm.rank() == 0 { Outcome::<()>::Err("broken".into()) } else { pending().await }
        }
    });
    let error = soon(ranks).await.unwrap().unwrap_err();
    assert_eq!((error.rank(), error.is_cancelled()), (0, false));
    assert_eq!((began.elapsed(), dropped.count()), (Duration::from_secs(1), 3));
}

#[tokio::test(start_paused = true)]
async fn a_cancel_from_above_ends_every_rank_before_the_handle_resolves() {
    let (started, cleaned) = (Arrivals::new(), Arrivals::new());
    let body = {
        let (started, cleaned) = (started.clone(), cleaned.clone());
        async move |_| {
            context::on_cancel(async move {
                sleep(Duration::from_secs(5)).await;
                cleaned.arrive();
            });
            started.arrive();
            pending::<Outcome<()>>().await
        }
    };
    let parent = spawn_task(async { (spawn_ranks(4, body),) });
    let top = parent.task_ref();
    let (ranks,) = parent.await.unwrap();
    started.wait_for(4).await;

    cancel(&top, true);
    assert!(soon(ranks).await.unwrap_err().is_cancelled());
    assert_eq!(cleaned.count(), 4);
}

/// Ranks that all wait for a message that none sends.
fn stuck(started: &Arrivals) -> impl Fn(Communicator) -> Outcome<()> + Clone + use<> {
    let started = started.clone();
    move |mut comm| {
        started.arrive();
        Ok(comm.recv::<()>().blocking_get().map(drop)?)
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_cancel_wakes_blocking_ranks_that_wait_for_each_other() {
    let started = Arrivals::new();
    let ranks = spawn_blocking_ranks(3, stuck(&started));
    started.wait_for(3).await;
    cancel(&ranks, true);
    assert!(soon(ranks).await.unwrap_err().is_cancelled());
}

#[tokio::test(flavor = "multi_thread")]
async fn one_rank_that_is_cancelled_is_the_one_reported() {
    let started = Arrivals::new();
    let ranks = spawn_blocking_ranks(3, stuck(&started));
    started.wait_for(3).await;
    let system = System::current();
    let rank = system.list_tasks().into_iter().find(|task| task.name == "rank[1]").unwrap();
    assert_eq!(rank.parent, Some(ranks.id()));

    cancel(&system.find_task(rank.id).unwrap(), false);
    let error = soon(ranks).await.unwrap().unwrap_err();
    assert_eq!((error.rank(), error.is_cancelled()), (1, true));
    assert!(error.inner().downcast_ref::<TaskError>().unwrap().is_cancelled());
}

#[test]
fn blocked_ranks_do_not_hold_up_the_drop_of_their_runtime() {
    let (dropped, wait) = mpsc::channel();
    std::thread::spawn(move || {
        let (runtime, started) = (tokio::runtime::Runtime::new().unwrap(), Arrivals::new());
        runtime.block_on(async {
            spawn_blocking_ranks(3, stuck(&started));
            started.wait_for(3).await;
        });
        drop(runtime);
        dropped.send(()).unwrap();
    });
    wait.recv_timeout(Duration::from_mins(1)).unwrap();
}

#[tokio::test(flavor = "multi_thread")]
async fn a_cancel_wakes_blocking_ranks_in_the_groups_that_they_formed() {
    let started = Arrivals::new();
    let wait = stuck(&started);
    let ranks = spawn_blocking_ranks(4, move |mut comm| {
        let mut smaller = comm.shrink().blocking_get()?;
        let mut pair = smaller.split(comm.rank() / 2).blocking_get()?;
        // Longer than the test waits, so that a failure ends.
        pair.set_timeout(Some(Duration::from_secs(90)));
        wait(pair)
    });
    started.wait_for(4).await;
    cancel(&ranks, true);
    assert!(soon(ranks).await.unwrap_err().is_cancelled());
}

#[tokio::test(start_paused = true)]
async fn an_early_return_does_not_leave_the_group_waiting_for_a_bystander() {
    let began = Instant::now();
    let ranks = spawn_ranks(3, async |mut comm| match comm.rank() {
        0 => pending().await,
        1 => Ok(()),
        _ => Ok(comm.barrier().await?),
    });
    let error = soon(ranks).await.unwrap().unwrap_err();
    assert_eq!(error.inner().downcast_ref::<CollectiveError>().unwrap().ranks(), [1]);
    assert_eq!(began.elapsed(), Duration::from_secs(1));
}

#[tokio::test(start_paused = true)]
async fn the_cause_of_an_echo_in_a_subgroup_is_waited_for() {
    let ranks = spawn_ranks(4, async |mut comm| {
        let mut pair = comm.split(comm.rank() / 2).await?;
        match comm.rank() {
            2 => Ok(pair.barrier().await?),
            3 => {
                drop(pair);
                sleep(Duration::from_secs(30)).await;
                Err("broken".into())
            }
            _ => Ok(()),
        }
    });
    assert_eq!(soon(ranks).await.unwrap().unwrap_err().to_string(), "rank 3 failed: broken");
}

#[tokio::test(start_paused = true)]
async fn a_failure_is_reported_though_its_rank_got_over_an_echo_before() {
    let ranks = spawn_ranks(3, async |mut comm| match comm.rank() {
        0 => {
            sleep(Duration::from_secs(1)).await;
            comm.send(2, "optional").unwrap_err();
            drop(comm);
            sleep(Duration::from_secs(1)).await;
            Err("broken".into())
        }
        1 => Ok(comm.broadcast::<()>(0, None).await?),
        _ => Ok(()),
    });
    assert_eq!(soon(ranks).await.unwrap().unwrap_err().to_string(), "rank 0 failed: broken");
}

#[test]
fn blocking_ranks_meet_however_few_threads_the_blocking_pool_has() {
    let mut runtime = tokio::runtime::Builder::new_current_thread();
    let runtime = runtime.enable_time().max_blocking_threads(2).build().unwrap();
    let ranks = runtime.block_on(async {
        soon(spawn_blocking_ranks(8, |mut comm| Ok(comm.barrier().blocking_get()?))).await
    });
    assert_eq!(ranks.unwrap().unwrap().len(), 8);
}
