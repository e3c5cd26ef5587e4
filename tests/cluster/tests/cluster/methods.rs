//! What a remote actor's methods can be, and what travels with a call.

use std::collections::HashMap;
use std::error::Error;
use std::net::IpAddr;
use std::sync::mpsc::Sender;

use anyhow::Context;
use callboard::TaskErrorKind::BadMessage;
use callboard::cluster::NodeOptions;
use callboard::{ActorOptions, Priority, TaskOptions, context, spawn};
use callboard_cluster_tests::Cluster;
use serde::{Deserialize, Serialize};
use tracing::Span;
use tracing_subscriber::Registry;
use tracing_subscriber::registry::LookupSpan;

use crate::{assert_says, cluster, failure, until_sent};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind")]
enum Host {
    At { address: IpAddr, port: Option<()> },
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Tenant(String);

#[callboard::interface]
trait Greeter {
    fn greet(&self, name: &str) -> String;
}

struct Desk;

#[callboard::actor(remote)]
#[allow(clippy::unused_self, clippy::needless_pass_by_value)]
impl Desk {
    fn echo(&self, host: Host, mark: Option<()>) -> (Host, Option<()>) {
        (host, mark)
    }

    fn parse(&self, text: String) -> anyhow::Result<u8> {
        text.parse().context("the port is wrong")
    }

    fn parse_boxed(&self, text: String) -> Result<u8, Box<dyn Error + Send + Sync>> {
        Ok(text.parse()?)
    }

    #[call(local)]
    fn report(&self, to: Sender<u8>) {
        to.send(7).unwrap();
    }

    fn contexts(&self) -> (Option<Tenant>, Option<u8>) {
        (context::get(), context::get())
    }

    /// The names of the current span and its ancestors.
    fn spans(&self) -> Vec<String> {
        let names = Span::current().with_subscriber(|(id, dispatch)| {
            let span = dispatch.downcast_ref::<Registry>().unwrap().span(id).unwrap();
            span.scope().map(|span| span.name().to_owned()).collect()
        });
        names.unwrap()
    }
}

#[callboard::actor(extend, remote)]
#[allow(clippy::unused_self)]
impl Desk {
    fn extra(&self) -> u8 {
        1
    }
}

#[callboard::actor(remote)]
impl Greeter for Desk {
    fn greet(&self, name: &str) -> String {
        format!("hello, {name}")
    }
}

async fn desk(cluster: &Cluster, set_up: fn(NodeOptions) -> NodeOptions) -> DeskRef {
    let options = set_up(cluster.options());
    options.clone().builds(async |()| Ok::<_, String>(Desk)).join().await.unwrap();
    options.join().await.unwrap().spawn::<Desk>(&ActorOptions::new(), ()).await.unwrap()
}

tests! {
    async fn values_and_errors_arrive_as_they_were_sent() {
        let cluster = cluster(&[]).await;
        let desk = desk(&cluster, |options| options).await;
        let host = Host::At { address: [10, 0, 0, 1].into(), port: Some(()) };
        assert_eq!(desk.echo(host.clone(), Some(())).await.unwrap(), (host, Some(())));
        assert_eq!(desk.parse("8".into()).await.unwrap().unwrap(), 8);
        let error = desk.parse("x".into()).await.unwrap().unwrap_err();
        assert_eq!(format!("{error:#}"), "the port is wrong: invalid digit found in string");
        assert_says(desk.parse_boxed("x".into()).await.unwrap().unwrap_err(), "invalid digit");
    }

    async fn every_block_can_be_called_and_a_local_method_only_locally() {
        let cluster = cluster(&[]).await;
        let desk = desk(&cluster, |options| options).await;
        assert_eq!(desk.extra().await.unwrap(), 1);
        assert_eq!(GreeterRef::from(desk.clone()).greet("you").await.unwrap(), "hello, you");

        let (sender, reports) = std::sync::mpsc::channel();
        assert_eq!(failure(desk.report(sender.clone()).await), (BadMessage, false));
        spawn(Desk).report(sender).await.unwrap();
        assert_eq!(Vec::from_iter(reports), [7]);
    }

    async fn request_context_travels_if_the_nodes_carry_its_type() {
        let cluster = cluster(&[]).await;
        let desk = desk(&cluster, |options| options.carries::<Tenant>("tenant")).await;
        assert_eq!(desk.contexts().await.unwrap(), (None, None));
        let (tenant, child) = (Tenant("blue".to_owned()), desk.clone());
        let request = TaskOptions::new().context(tenant.clone()).context(1_u8);
        let found = request.spawn(async move { child.contexts().await }).await.unwrap();
        assert_eq!(found.unwrap(), (Some(tenant), None));

        let large = desk.with(TaskOptions::new().context(Tenant("x".repeat(1 << 16))));
        assert_eq!(failure(large.contexts().await), (BadMessage, false));
    }

    async fn a_calls_priority_holds_at_its_actor() {
        let cluster = cluster(&["a"]).await;
        let worker = cluster.worker_on("a").await;
        let (_holder, usual) = (worker.stand("call".into()), worker.add(1));
        until_sent(&cluster, usual.id(), "a").await;
        let urgent = worker.with(TaskOptions::new().priority(Priority::High)).add(10);
        until_sent(&cluster, urgent.id(), "a").await;
        cluster.board.note("go").await;
        assert_eq!((urgent.await.unwrap(), usual.await.unwrap()), (10, 11));
    }
}

memory_tests! {
    async fn a_call_runs_below_the_span_that_is_made_from_its_callers() {
        let cluster = cluster(&[]).await;
        let _default = tracing::subscriber::set_default(Registry::default());
        let desk = desk(&cluster, |options| {
            let inject = |span: &Span| [("from".to_owned(), span.metadata().unwrap().name().to_owned())].into();
            options.propagates_traces(inject, |headers: &HashMap<_, _>| {
                assert_eq!(headers["from"], "task");
                tracing::info_span!("received")
            })
        });
        assert_eq!(desk.await.spans().await.unwrap(), ["task", "received"]);
    }
}
