//! Where chains of waiting end, and how much is behind each end.

use std::rc::Rc;

use callboard::__private::inspect::{HoldupKind, Node, Tree, Wait};
use callboard::collectives::{group, spawn_blocking_ranks, spawn_ranks};
use callboard::{
    ActorOptions, Priority, System, TaskOptions, cancel, context, spawn, spawn_local, spawn_task,
};
use callboard_tests::{
    Gate, HOUR, Runner, SECOND, apply, assert_mentions, both_schedulers, forever, paused, settle,
    until,
};
use futures::StreamExt;
use futures::future::join_all;
use tokio::task::LocalSet;
use tokio::time::{sleep, timeout};

use crate::support::{inspector, named};

struct Laned;

#[callboard::actor(max_concurrency = 1, group(other = 1))]
impl Laned {
    async fn work(&self) {
        forever().await;
    }

    #[call(group = "other")]
    async fn other(&self) {
        forever().await;
    }

    async fn alone(&mut self) {
        forever().await;
    }
}

struct Unsent(Rc<()>);

#[callboard::actor(local, interruptible)]
impl Unsent {
    async fn hang(&mut self) {
        let _held = Rc::clone(&self.0);
        forever().await;
    }
}

/// Each holdup's kind, its task's name and how many it holds up, the largest first.
fn holdups(tree: &Tree) -> Vec<(HoldupKind, String, usize)> {
    let all = tree.holdups().map(|it| (it.kind(), it.task().name().to_owned(), it.holds_up()));
    let mut all: Vec<_> = all.collect();
    all.sort_by(|a, b| (b.2, &a.1).cmp(&(a.2, &b.1)));
    all
}

fn task(name: &str, holds_up: usize) -> (HoldupKind, String, usize) {
    (HoldupKind::Task, name.to_owned(), holds_up)
}

#[track_caller]
fn find<'a>(tree: &'a Tree, name: &str) -> Node<'a> {
    tree.nodes().find(|task| &*task.name() == name).unwrap()
}

#[apply(paused)]
async fn all_that_wait_through_others_count_and_each_counts_once() {
    let inspector = inspector();
    let actor = ActorOptions::new().max_concurrency(2).spawn(Runner).unwrap();
    let holders = ["first", "second"].map(|name| actor.with(named(name)).shared(forever()));
    let server = named("server").spawn(async move {
        let request = |_| {
            let actor = actor.clone();
            spawn_task(async move { tokio::join!(actor.shared(async {}), actor.shared(async {})) })
        };
        tokio::join!(join_all(holders), join_all((0..15).map(request)))
    });
    settle().await;
    let tree = inspector.tree();
    assert_eq!(holdups(&tree), [task("first", 46), task("second", 46)]);
    assert_eq!(tree.get(server.id()).unwrap().children().next().unwrap().holds_up(), 1);
}

#[apply(paused)]
async fn a_task_is_held_up_by_the_worst_of_its_ends_and_not_the_oldest() {
    let inspector = inspector();
    let poll = named("poll").spawn(forever());
    sleep(SECOND).await;
    let actor = spawn(Runner);
    actor.with(named("stuck")).exclusive(forever());
    let both = spawn_task(async move { tokio::join!(poll, actor.plain(|| ())) });
    settle().await;
    let tree = inspector.tree();
    assert_eq!(&*tree.get(both.id()).unwrap().held_up_by().unwrap().task().name(), "stuck");
}

#[apply(paused)]
async fn in_a_long_queue_each_call_waits_on_those_that_are_in_its_own_way() {
    let inspector = inspector();
    let actor = spawn(Laned);
    let running = [actor.work().id(), actor.other().id()];
    let queue = || [(); 700].map(|()| actor.work().id());
    let (early, _alone, late) = (queue(), actor.alone(), queue());
    settle().await;
    let tree = inspector.tree();
    assert_eq!(tree.live(), 1403);
    let waits_on = |id| tree.get(id).unwrap().waits_on().map(Node::id).collect::<Vec<_>>();
    assert!(early.iter().all(|&id| waits_on(id) == running[..1]));
    assert!(late.iter().all(|&id| waits_on(id) == running));
}

#[apply(paused)]
async fn a_local_actor_shows_like_any_other_and_so_do_calls_of_each_priority() {
    let inspector = inspector();
    let local = LocalSet::new();
    let shown = local.run_until(async {
        let actor = spawn_local(Unsent(Rc::new(())));
        actor.with(named("stuck")).hang();
        settle().await;
        for priority in [Priority::Low, Priority::Normal, Priority::High] {
            actor.with(TaskOptions::new().priority(priority)).hang();
        }
        settle().await;
        (holdups(&inspector.tree()), inspector.actors()[0].is_full)
    });
    assert_eq!(shown.await, (vec![task("stuck", 3)], true));
}

#[apply(paused)]
async fn a_deadlock_is_one_holdup_and_those_behind_it_are_no_part_of_it() {
    let inspector = inspector();
    let actor = ActorOptions::new().max_concurrency(2).spawn(Runner).unwrap();
    for name in ["outer", "other"] {
        let callee = actor.with(named("inner").timeout(60 * SECOND));
        actor.with(named(name)).shared(async move { callee.shared(async {}).await });
    }
    settle().await;
    let behind = actor.with(named("behind")).shared(async {});
    spawn_task(behind);
    settle().await;

    let tree = inspector.tree();
    assert_eq!(holdups(&tree), [(HoldupKind::Deadlock, "outer".to_owned(), 6)]);
    let circle = find(&tree, "behind").held_up_by().unwrap().circle();
    assert_eq!(
        circle.iter().map(|it| it.name().to_owned()).collect::<Vec<_>>(),
        ["outer", "inner"]
    );
    let names = ["outer", "other", "inner", "behind"];
    assert_eq!(names.map(|name| find(&tree, name).is_in_circle()), [true, true, true, false]);
}

#[apply(paused)]
async fn a_circle_that_a_running_call_will_open_is_no_deadlock() {
    let inspector = inspector();
    let actor = ActorOptions::new().max_concurrency(2).spawn(Runner).unwrap();
    actor.with(named("slow")).shared(forever());
    let callee = actor.clone();
    actor.shared(async move { callee.shared(async {}).await });
    settle().await;
    assert_eq!(holdups(&inspector.tree()), [task("slow", 2)]);
}

#[apply(paused)]
async fn a_circle_through_a_select_is_not_called_a_deadlock() {
    let inspector = inspector();
    named("parent").spawn(async {
        let parent = context::current().unwrap();
        spawn_task(timeout(HOUR, parent.ended())).await
    });
    sleep(5 * SECOND).await;
    settle().await;
    assert_eq!(holdups(&inspector.tree()), [(HoldupKind::Circle, "parent".to_owned(), 2)]);
}

#[apply(paused)]
async fn calls_to_an_actor_that_is_starting_lead_to_its_start_or_to_what_that_awaits() {
    let inspector = inspector();
    let unplaced = ActorOptions::new().resource("gpu", 1).spawn(Runner).unwrap();
    let config = spawn(Runner).with(named("load"));
    let start = move || {
        let config = config.clone();
        async move { config.exclusive(forever()).await.map(|()| Runner) }
    };
    let starting = ActorOptions::new().spawn_with(start).unwrap();
    for name in ["oldest", "newer", "newest"] {
        unplaced.with(named(name)).plain(|| ());
    }
    starting.plain(|| ());
    settle().await;
    let expected = [(HoldupKind::Wait, "oldest".to_owned(), 3), task("load", 1)];
    assert_eq!(holdups(&inspector.tree()), expected);
}

#[apply(paused)]
async fn the_rank_that_has_not_joined_holds_up_the_others() {
    let inspector = inspector();
    let ranks = spawn_ranks(8, async |mut comm| {
        if comm.rank() == 5 {
            forever().await;
        }
        Ok(comm.all_reduce(1_u8, |a, b| a + b).await?)
    });
    sleep(SECOND).await;
    let tree = inspector.tree();
    assert_eq!(holdups(&tree), [task("rank[5]", 8)]);
    assert_eq!(find(&tree, "rank[0]").wait(), Wait::Group);
    let line = "; waits for rank 5 to join all_reduce::<u8>, held up by rank[5]";
    assert_mentions(&System::current().dump(), line);

    cancel(&ranks, true);
    ranks.subtree_ended().await;
    assert_eq!(holdups(&inspector.tree()), []);
}

#[apply(both_schedulers)]
async fn a_blocking_rank_is_named_too() {
    let (inspector, gate) = (inspector(), Gate::new());
    let ranks = spawn_blocking_ranks(3, move |mut comm| {
        if comm.rank() == 1 {
            gate.pass_blocking();
        }
        Ok(comm.barrier().blocking_get()?)
    });
    until(|| holdups(&inspector.tree()) == [task("rank[1]", 3)]).await;
    gate.open();
    ranks.await.unwrap().unwrap();
}

#[apply(paused)]
async fn a_rank_of_a_bare_group_is_known_by_its_last_operation_and_through_a_split() {
    let inspector = inspector();
    for mut comm in group(3) {
        named(&format!("mine {}", comm.rank())).spawn(async move {
            let mut part = comm.split(usize::from(comm.rank() > 0)).await.unwrap();
            if part.rank() == 0 {
                forever().await;
            }
            part.broadcast(0, None::<u8>).await
        });
    }
    let [mut first, _unused] = group(2).try_into().unwrap();
    named("lonely").spawn(async move { first.barrier().await });
    sleep(SECOND).await;
    let tree = inspector.tree();
    assert_eq!(holdups(&tree), [(HoldupKind::Wait, "lonely".to_owned(), 1), task("mine 1", 1)]);
    assert_eq!(find(&tree, "lonely").purpose(), Some("rank 1 to join barrier"));
}

#[apply(paused)]
async fn a_reader_waits_for_those_that_could_send_and_a_sender_for_its_reader() {
    let inspector = inspector();
    spawn_ranks(4, async |mut comm| {
        comm.set_window(0);
        match comm.rank() {
            0 => comm.send_paced(3, ()).await?,
            3 => forever().await,
            _ => drop(comm.recv::<()>().await?),
        }
        Ok(())
    });
    sleep(SECOND).await;
    let tree = inspector.tree();
    assert_eq!(holdups(&tree), [task("rank[3]", 4)]);
    assert_eq!(find(&tree, "rank[0]").purpose(), Some("rank 3 to read its messages"));
    assert_eq!(find(&tree, "rank[1]").waits_on().len(), 2);
}

#[apply(paused)]
async fn a_rank_that_has_given_up_or_has_a_message_in_hand_waits_no_longer() {
    let inspector = inspector();
    spawn_ranks(3, async |mut comm| {
        match comm.rank() {
            0 => drop(timeout(SECOND, comm.send_finish()).await),
            1 => {
                let mut incoming = comm.recv_until_finish::<()>();
                incoming.next().await;
                forever().await;
            }
            _ => {
                sleep(SECOND).await;
                comm.send(1, ())?;
            }
        }
        forever().await;
        Ok(())
    });
    sleep(SECOND / 2).await;
    assert_eq!(holdups(&inspector.tree()), [task("rank[2]", 3)]);
    sleep(SECOND).await;
    assert_eq!(holdups(&inspector.tree()), ["rank[0]", "rank[1]", "rank[2]"].map(|it| task(it, 1)));
}

#[apply(paused)]
async fn ranks_that_wait_for_each_other_are_shown_and_not_failed() {
    let inspector = inspector();
    let ranks = spawn_task(spawn_ranks(2, async |mut comm| match comm.rank() {
        0 => Ok(comm.barrier().await?),
        _ => Ok(comm.recv::<()>().await.map(drop)?),
    }));
    sleep(60 * SECOND).await;
    assert_eq!(holdups(&inspector.tree()), [(HoldupKind::Circle, "rank[0]".to_owned(), 4)]);
    assert!(!ranks.state().has_ended());
}

#[apply(paused)]
async fn a_rank_whose_split_another_task_uses_is_still_known_by_its_own() {
    let inspector = inspector();
    spawn_ranks(2, async |mut comm| {
        let mut part = comm.split(comm.rank()).await?;
        let helper = named("helper").detached().spawn(async move {
            part.barrier().await.unwrap();
            forever().await;
        });
        sleep(SECOND).await;
        comm.barrier().await?;
        if comm.rank() == 1 {
            forever().await;
        }
        drop(helper);
        Ok(comm.barrier().await?)
    });
    sleep(2 * SECOND).await;
    assert_eq!(holdups(&inspector.tree()), [task("rank[1]", 2)]);
}
