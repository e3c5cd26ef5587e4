//! Spans and warnings.

use callboard::{ActorOptions, System, TaskOptions, Topic, cancel, context, spawn, spawn_task};
use callboard_tests::{
    Gate, HOUR, Host, Logs, Runner, RunnerRef, SECOND, apply, assert_mentions, crash, forever,
    isolated, paused, settle,
};
use tokio::time::sleep;
use tracing::span::Id;
use tracing::{Instrument, Level};
use tracing_subscriber::layer::{Context, Layer, SubscriberExt};
use tracing_subscriber::registry::Registry;

/// The spans around the one event whose text holds `message`.
fn scope_of(logs: Logs, message: &str) -> Vec<String> {
    logs.lines().into_iter().find(|line| line.text.contains(message)).unwrap().scope
}

#[apply(paused)]
async fn a_failure_that_no_handle_is_left_to_see_is_logged_once() {
    let logs = Logs::capture();
    let named = |name| TaskOptions::new().name(name);
    drop(named("dropped before").spawn(async { crash() }));
    let after = named("dropped after").spawn(async { crash() });
    let shared = named("shared").spawn(async { crash() }).shared();
    settle().await;
    drop(shared.clone());
    assert_eq!(logs.warnings().len(), 1);
    drop((after, shared));
    let warnings = logs.warnings();
    assert_eq!(warnings.len(), 3);
    for (warning, name) in warnings.iter().zip(["dropped before", "dropped after", "shared"]) {
        assert_mentions(warning, name);
        assert_mentions(warning, "boom");
    }
}

#[apply(paused)]
async fn a_refused_call_that_nobody_awaits_is_logged() {
    let logs = Logs::capture();
    let actor = ActorOptions::new().max_pending_calls(1).spawn(Runner).unwrap();
    drop((actor.plain(|| ()), actor.shared(async {})));
    actor.stop();
    drop(actor.exclusive(async {}));
    settle().await;
    let warnings = logs.warnings();
    assert_eq!(warnings.len(), 2);
    assert_mentions(&warnings[0], "Runner.shared");
    assert_mentions(&warnings[1], "Runner.exclusive");
}

#[apply(paused)]
async fn a_cancel_or_a_failure_that_was_seen_is_not_logged() {
    let logs = Logs::capture();
    for host in Host::all() {
        cancel(&host.run(forever()), true);
        drop(host.with(TaskOptions::new().timeout(SECOND)).run(forever()));
    }
    spawn_task(async { crash() }).await.unwrap_err();
    let shared = spawn_task(async { crash() }).shared();
    shared.clone().await.unwrap_err();
    drop(shared);
    sleep(HOUR).await;
    assert_eq!(logs.warnings(), [""; 0]);
}

#[apply(paused)]
async fn the_ten_thousandth_pending_call_logs_one_warning_unless_a_limit_was_chosen() {
    let logs = Logs::capture();
    let limited = ActorOptions::new().max_pending_calls(30_000).spawn(Runner).unwrap();
    let unlimited = spawn(Runner);
    let send = |actor: &RunnerRef, count| {
        for _ in 0..count {
            drop(actor.plain(|| ()));
        }
        logs.warnings().len()
    };
    assert_eq!(send(&limited, 10_001), 0);
    assert_eq!([9_999, 1, 10_000].map(|count| send(&unlimited, count)), [0, 1, 1]);
    assert_mentions(&logs.warnings()[0], "Runner");
}

#[apply(paused)]
async fn an_exclusive_call_held_back_for_five_seconds_is_logged_with_what_holds_it() {
    let (logs, actor) = (Logs::capture(), spawn(Runner));
    let named = |name| actor.with(TaskOptions::new().name(name));
    drop(named("brief reader").shared(sleep(4 * SECOND)));
    named("lucky writer").plain(|| ()).await.unwrap();

    drop(named("long reader").shared(sleep(HOUR)));
    let writer = named("writer").plain(|| ());
    sleep(4 * SECOND).await;
    assert_eq!(logs.warnings(), [""; 0]);
    sleep(2 * SECOND).await;
    assert_eq!(logs.warnings().len(), 1);
    writer.await.unwrap();
    let [warning] = &logs.warnings()[..] else { panic!("{:?}", logs.warnings()) };
    assert_mentions(warning, "writer");
    assert_mentions(warning, "long reader");
}

#[apply(paused)]
async fn a_log_line_in_a_method_names_the_callee_below_its_caller() {
    let (logs, actor) = (Logs::capture(), spawn(Runner));
    let request = async {
        TaskOptions::new().name("handler").spawn(async move {
            actor.plain(|| tracing::info!("in plain")).await.unwrap();
            let call = actor.shared(async {
                tokio::task::yield_now().await;
                tracing::info!("in shared");
            });
            let id = call.id();
            call.await.unwrap();
            id
        })
    };
    let handler = request.instrument(tracing::info_span!("request", path = "/orders")).await;
    let id = handler.await.unwrap();

    for (message, method) in [("in plain", "Runner.plain"), ("in shared", "Runner.shared")] {
        let scope = scope_of(logs, message);
        assert_eq!(scope.len(), 3, "{scope:?}");
        for (span, name) in scope.iter().zip(["/orders", "handler", method]) {
            assert_mentions(span, name);
        }
    }
    let span = logs.spans().pop().unwrap();
    assert_mentions(&span.fields, &format!("id={id} "));
    let metadata = (span.metadata.name(), span.metadata.target(), *span.metadata.level());
    assert_eq!(metadata, ("task", "callboard::task", Level::INFO));
}

#[apply(paused)]
async fn unrelated_calls_have_separate_traces() {
    let (logs, gate) = (Logs::capture(), Gate::new());
    let actor = tracing::info_span!("startup").in_scope(|| spawn(Runner));
    drop(actor.shared(gate.pass()));
    gate.reached(1).await;
    let first = actor.shared(async { tracing::info!("first") });
    first.await.unwrap();
    gate.open();
    settle().await;
    let second = actor.plain(|| tracing::info!("second"));
    second.instrument(tracing::info_span!("bystander")).await.unwrap();
    assert_eq!([scope_of(logs, "first").len(), scope_of(logs, "second").len()], [1, 1]);
}

#[apply(paused)]
async fn ten_thousand_self_calls_keep_the_span_depth_bounded() {
    fn step(left: u32, done: Gate) {
        match left {
            0 => done.open(),
            _ => drop(context::myself::<Runner>().unwrap().plain(move || step(left - 1, done))),
        }
    }
    let (logs, done) = (Logs::capture(), Gate::new());
    drop(spawn(Runner).plain(move || step(9_999, done)));
    done.pass().await;
    let spans = logs.spans();
    assert_eq!(spans.len(), 10_000);
    assert_eq!(spans.iter().map(|span| span.depth).max(), Some(16));
    assert!(spans[1..].iter().all(|span| span.depth > 1 || span.follows), "a trace was cut");
}

#[apply(isolated)]
async fn a_subscriber_can_look_at_the_system_when_a_span_closes() {
    struct Inspector(System, Gate);

    impl Layer<Registry> for Inspector {
        fn on_close(&self, _: Id, _: Context<'_, Registry>) {
            drop((self.0.list_actors(), self.0.list_tasks()));
            self.1.pass_blocking();
        }
    }

    let closed = Gate::new();
    closed.open();
    let subscriber = Registry::default().with(Inspector(System::current(), closed));
    tracing::subscriber::set_global_default(subscriber).unwrap();

    let actor = spawn(Runner);
    actor.plain_shared(|| ()).await.unwrap();
    actor.plain(|| ()).await.unwrap();
    let mut tasks = 2;
    for host in Host::all() {
        host.run(async {}).await.unwrap();
        host.run_blocking(|| ()).await.unwrap();
        tasks += 2;
    }
    closed.reached(tasks).await;
}

#[apply(isolated)]
async fn a_subscriber_that_stops_at_info_gets_the_spans() {
    let subscriber = Registry::default().with(tracing::level_filters::LevelFilter::INFO);
    tracing::subscriber::set_global_default(subscriber).unwrap();
    let span = spawn(Runner).plain(tracing::Span::current).await.unwrap();
    assert_eq!(span.metadata().map(tracing::Metadata::name), Some("task"));
}

#[apply(paused)]
async fn calls_that_each_publish_the_next_keep_the_span_depth_bounded() {
    let (logs, done, actor, topic) = (Logs::capture(), Gate::new(), spawn(Runner), Topic::new());
    let again = topic.clone();
    let _subscription = topic.subscribe(&actor, move |actor, left: u32| {
        let topic = again.clone();
        actor.plain(move || if left == 0 { done.open() } else { _ = topic.publish(left - 1) })
    });
    topic.publish(40);
    done.pass().await;
    assert!(logs.spans().iter().all(|span| span.depth <= 16));
}

#[apply(paused)]
async fn names_and_messages_start_no_line_of_their_own() {
    let (logs, text) = (Logs::capture(), "a\nERROR \x1b[2J");
    let named = TaskOptions::new().name(text);
    let _listed = named.spawn(forever());
    drop(spawn(Runner).with(named).exclusive(async move { panic!("{text}") }));
    settle().await;
    let mut lines: Vec<_> = logs.lines().into_iter().map(|line| line.text).collect();
    lines.extend(System::current().list_tasks().iter().map(ToString::to_string));
    lines.retain(|line| line.contains("ERROR"));
    assert_eq!(lines.len(), 3, "{lines:?}");
    assert!(!lines.concat().contains(char::is_control), "{lines:?}");
}
