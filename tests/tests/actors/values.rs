//! Request context reaches every descendant, and nobody else.

use std::sync::Arc;

use callboard::{TaskOptions, after, context, spawn, spawn_blocking, spawn_task};
use callboard_tests::{Gate, Journal, Runner, apply, assert_mentions, both_schedulers, paused};
use futures::future::join_all;

#[derive(Clone, Copy, Debug, PartialEq)]
struct Tenant(u32);

fn tenant() -> Option<u32> {
    context::get::<Tenant>().map(|it| it.0)
}

fn of(tenant: u32) -> TaskOptions {
    TaskOptions::new().context(Tenant(tenant))
}

#[apply(both_schedulers)]
async fn each_call_sees_its_own_request_whether_the_actor_is_idle_or_busy() {
    let (front, back, gate) = (spawn(Runner), spawn(Runner), Gate::new());
    drop(back.exclusive(gate.pass()));
    let request = |number| {
        let (front, back) = (front.clone(), back.clone());
        of(number).spawn(async move { front.shared(async move { back.plain(tenant).await }).await })
    };
    let busy: Vec<_> = (0..100).map(request).collect();
    gate.open();
    for (seen, number) in join_all(busy).await.into_iter().zip(0..) {
        assert_eq!(seen.flatten().flatten().unwrap(), Some(number));
        assert_eq!(request(number).await.flatten().flatten().unwrap(), Some(number));
        assert_eq!(back.plain(tenant).await.unwrap(), None);
    }
}

#[apply(both_schedulers)]
async fn every_kind_of_descendant_sees_it_and_a_detached_task_does_not() {
    let actor = spawn(Runner);
    let seen = of(7).spawn(async move {
        let later = actor.clone();
        join_all([
            spawn_task(async { tenant() }),
            spawn_blocking(tenant),
            actor.blocking(tenant),
            actor.shielded(async { tenant() }),
            after(spawn_task(async {}), move |()| later.plain(tenant)),
            TaskOptions::new().detached().spawn(async { tenant() }),
        ])
        .await
    });
    let seen: Vec<_> = seen.await.unwrap().into_iter().map(Result::unwrap).collect();
    assert_eq!(seen, [Some(7), Some(7), Some(7), Some(7), Some(7), None]);
}

#[apply(both_schedulers)]
async fn a_nearer_value_hides_only_its_own_type_and_only_below() {
    let actor = spawn(Runner);
    let both = || (tenant(), context::get::<&str>());
    let request = of(1).context("id").spawn(async move {
        let gate = Gate::new();
        let earlier = spawn_task(async move {
            gate.pass().await;
            both()
        });
        let chosen = actor.with(of(2)).with(TaskOptions::new().name("call")).plain(both);
        actor.plain(|| context::set(Tenant(3))).await.unwrap();
        assert_eq!(tenant(), Some(1));
        context::set(Tenant(4));
        gate.open();
        join_all([earlier, chosen, actor.plain(both)]).await
    });
    let seen: Vec<_> = request.await.unwrap().into_iter().map(Result::unwrap).collect();
    assert_eq!(seen, [1, 2, 4].map(|tenant| (Some(tenant), Some("id"))));
}

#[apply(paused)]
async fn a_value_outlives_its_task_for_a_child_and_not_for_a_handle() {
    let (journal, gate) = (Journal::new(), Gate::new());
    let options = TaskOptions::new().context(Arc::new(journal.on_drop("dropped")));
    let parent = options.spawn(async move { drop(spawn_task(gate.pass())) });
    drop(options);
    parent.ended().await;
    assert_eq!(journal.count("dropped"), 0);
    gate.open();
    parent.subtree_ended().await;
    assert_eq!(journal.count("dropped"), 1);
}

#[test]
fn outside_a_task_there_is_none_and_setting_one_says_what_to_use() {
    assert_eq!(tenant(), None);
    let panic = std::panic::catch_unwind(|| context::set(Tenant(1))).unwrap_err();
    assert_mentions(panic.downcast_ref::<String>().unwrap(), "TaskOptions::context");
}
