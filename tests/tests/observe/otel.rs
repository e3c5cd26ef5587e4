//! What `tracing-opentelemetry` makes of a request's spans.

use std::collections::HashMap;

use callboard::cluster::{Network, NodeOptions};
use callboard::{ActorOptions, TaskHandle, TaskOptions, cancel, context, spawn};
use callboard_tests::{Gate, Runner, SECOND, Scheduler, crash, forever, in_own_process};
use opentelemetry::propagation::TextMapPropagator;
use opentelemetry::trace::{Status, TracerProvider};
use opentelemetry_sdk::propagation::TraceContextPropagator;
use opentelemetry_sdk::trace::{InMemorySpanExporter, SdkTracerProvider, SpanData};
use tracing::Instrument;
use tracing_opentelemetry::OpenTelemetrySpanExt;
use tracing_subscriber::layer::SubscriberExt;

struct Shop;

#[callboard::actor]
impl Shop {
    async fn order(&self, depth: u32) {
        if let Some(depth) = depth.checked_sub(1) {
            context::myself::<Self>().unwrap().order(depth).await.unwrap();
        }
    }

    #[expect(clippy::unused_self, reason = "only its result matters")]
    fn refuse(&self) -> Result<(), &'static str> {
        Err("sold out")
    }
}

struct Depot(u32);

#[callboard::actor(remote)]
impl Depot {
    fn restock(&mut self) {
        self.0 += 1;
    }
}

/// The spans that have been exported once `request` has ended, while its handles are still held.
fn spans_of(request: impl AsyncFnOnce() -> Vec<TaskHandle<()>> + Send + 'static) -> Vec<SpanData> {
    let exporter = InMemorySpanExporter::default();
    let provider = SdkTracerProvider::builder().with_simple_exporter(exporter.clone()).build();
    let layer = tracing_opentelemetry::layer().with_tracer(provider.tracer("test"));
    tracing::subscriber::set_global_default(tracing_subscriber::registry().with(layer)).unwrap();
    let _held =
        Scheduler::Paused.runtime().block_on(request().instrument(tracing::info_span!("request")));
    exporter.get_finished_spans().unwrap()
}

fn named<'a>(spans: &'a [SpanData], name: &str) -> &'a SpanData {
    spans.iter().find(|span| span.name == name).unwrap_or_else(|| panic!("no span is named {name}"))
}

#[test]
fn a_request_is_one_trace_however_deep_and_each_span_has_its_methods_name() {
    in_own_process(
        concat!(
            module_path!(),
            "::a_request_is_one_trace_however_deep_and_each_span_has_its_methods_name"
        ),
        || {
            let spans = spans_of(async || {
                let call = spawn(Shop).order(39);
                call.ended().await;
                vec![call]
            });
            assert_eq!(spans.len(), 41);
            let mut parent = named(&spans, "request");
            for _ in 0..40 {
                let is_child =
                    |span: &&SpanData| span.parent_span_id == parent.span_context.span_id();
                let child = spans.iter().find(is_child).unwrap();
                assert_eq!((&*child.name, &child.status), ("Shop.order", &Status::Unset));
                assert_eq!(child.span_context.trace_id(), parent.span_context.trace_id());
                parent = child;
            }
        },
    );
}

#[test]
fn a_call_that_was_cancelled_or_has_failed_has_that_status() {
    in_own_process(
        concat!(module_path!(), "::a_call_that_was_cancelled_or_has_failed_has_that_status"),
        || {
            let spans = spans_of(async || {
                let (runner, gate) = (spawn(Runner), Gate::new());
                let cancelled = runner.shared(gate.pass());
                gate.reached(1).await;
                cancel(&cancelled, true);
                let late = runner.with(TaskOptions::new().timeout(SECOND)).exclusive(forever());
                let panicked = runner.plain(crash);
                spawn(Shop).refuse().await.unwrap().unwrap_err();
                panicked.ended().await;
                vec![cancelled, late, panicked]
            });
            for (name, outcome, says) in [
                ("Runner.shared", "cancelled", "was cancelled"),
                ("Runner.exclusive", "deadline_exceeded", "exceeded its deadline"),
                ("Runner.plain", "panicked", "panicked"),
                ("Shop.refuse", "returned_err", "sold out"),
            ] {
                let span = named(&spans, name);
                let Status::Error { description } = &span.status else { panic!("{span:?}") };
                assert!(description.contains(says), "{description}");
                assert!(
                    span.attributes.contains(&opentelemetry::KeyValue::new("outcome", outcome))
                );
            }
        },
    );
}

#[test]
fn a_trace_goes_on_across_nodes() {
    in_own_process(concat!(module_path!(), "::a_trace_goes_on_across_nodes"), || {
        let spans = spans_of(async || {
            let options = NodeOptions::in_memory(&Network::new(0)).propagates_traces(
                |span| {
                    let mut headers = HashMap::new();
                    TraceContextPropagator::new().inject_context(&span.context(), &mut headers);
                    headers
                },
                |headers| {
                    let span = tracing::info_span!("received");
                    span.set_parent(TraceContextPropagator::new().extract(headers)).unwrap();
                    span
                },
            );
            let host = options.clone().builds(async |()| Ok::<_, String>(Depot(0)));
            let (_host, node) = (host.join().await.unwrap(), options.join().await.unwrap());
            let call = node.spawn::<Depot>(&ActorOptions::new(), ()).await.unwrap().restock();
            call.ended().await;
            vec![call]
        });
        let mut span = named(&spans, "request");
        for name in ["Depot.restock", "received", "Depot.restock"] {
            let is_child = |it: &&SpanData| it.parent_span_id == span.span_context.span_id();
            span = spans.iter().filter(is_child).find(|it| it.name == name).expect(name);
        }
    });
}
