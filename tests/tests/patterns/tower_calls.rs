//! A method as a tower service.

use callboard::tower::CallService;
use callboard::{ActorOptions, System, TaskErrorKind, spawn, spawn_task};
use callboard_tests::{Gate, Runner, RunnerRef, apply, forever, now, paused, settle};
use tower::{Service, ServiceExt};

#[apply(paused)]
async fn it_is_ready_only_while_it_holds_a_place() {
    let (actor, gate) =
        (ActorOptions::new().max_pending_calls(1).spawn(Runner).unwrap(), Gate::new());
    drop(actor.exclusive(gate.pass()));
    gate.reached(1).await;
    let mut first = CallService::new(&actor, |actor, number: u32| actor.plain(move || number));
    let (mut second, mut third) = (first.clone(), first.clone());

    first.ready().await.unwrap();
    assert!(now(second.ready()).is_none());
    drop(first);
    let response = second.ready().await.unwrap().call(2);
    assert!(now(third.ready()).is_none());
    gate.open();
    assert_eq!((third.oneshot(3).await.unwrap(), response.await.unwrap()), (3, 2));
}

#[apply(paused)]
async fn dropping_the_response_cancels_the_calls_tree() {
    let call = |actor: &RunnerRef, ()| actor.shared(async { spawn_task(forever()).await });
    let mut service = CallService::new(&spawn(Runner), call);
    let response = service.ready().await.unwrap().call(());
    settle().await;
    assert_eq!(System::current().list_tasks().len(), 2);
    drop(response);
    settle().await;
    assert_eq!(System::current().list_tasks().len(), 0);
}

#[apply(paused)]
async fn an_actor_that_has_ended_is_never_ready() {
    let actor = spawn(Runner);
    actor.kill();
    let mut service = CallService::new(&actor, |actor, ()| actor.plain(|| ()));
    assert_eq!(service.ready().await.unwrap_err().kind(), TaskErrorKind::ActorDied);
}
