//! NATS, which carries the messages, and JetStream, which keeps the records.

mod connect;
mod records;

use std::sync::Arc;
use std::time::{Instant, SystemTime};

use async_nats::{Client, Subject};
use bytes::Bytes;
use futures_util::future::BoxFuture;
use futures_util::stream::BoxStream;
use futures_util::{FutureExt, StreamExt};
use tokio::task::coop::unconstrained;

pub(crate) use self::connect::Servers;
use self::records::JetStream;
use crate::io::{Backend, Channel, Connection, Moment, Outlet, Transport};
use crate::types::{ClusterError, ClusterErrorKind, Result};

pub(crate) struct Nats {
    servers: Servers,
    /// The cluster's name as hex, which has no dots or wildcards.
    cluster: String,
    replicas: Option<usize>,
    origin: Instant,
}

impl Nats {
    pub(crate) fn new(servers: Servers, cluster: &str, replicas: Option<usize>) -> Self {
        Self { servers, cluster: hex::encode(cluster), replicas, origin: Instant::now() }
    }

    /// From the OS, since processes that start together must not share a seed.
    pub(crate) fn random_number() -> u64 {
        getrandom::u64().expect("the OS gives random numbers")
    }
}

impl Backend for Nats {
    fn connect(&self) -> BoxFuture<'_, Result<Connection>> {
        Box::pin(async {
            let client = self.servers.connect().await?;
            let records = JetStream::new(client.clone(), &self.cluster, self.replicas).await;
            let transport = Subjects { client, prefix: format!("callboard.{}", self.cluster) };
            Ok(Connection { transport: Arc::new(transport), records: Arc::new(records) })
        })
    }

    fn spawn_apart(&self, work: BoxFuture<'static, ()>) -> std::io::Result<()> {
        // Built over there, since a runtime must not be dropped in async code.
        let (built, outcome) = std::sync::mpsc::channel();
        let body = move || match tokio::runtime::Builder::new_current_thread().enable_all().build()
        {
            Ok(runtime) => {
                drop(built);
                runtime.block_on(work);
            }
            Err(error) => drop(built.send(error)),
        };
        std::thread::Builder::new().name("callboard-lease".into()).spawn(body)?;
        outcome.recv().map_or(Ok(()), Err)
    }

    /// The OS's clocks, since a test may have paused Tokio's.
    fn now(&self) -> Moment {
        let wall = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
        Moment { steady: self.origin.elapsed(), wall }
    }

    fn random(&self) -> u64 {
        Self::random_number()
    }

    fn shares_system(&self) -> bool {
        false
    }
}

struct Subjects {
    client: Client,
    prefix: String,
}

impl Subjects {
    fn of(&self, channel: Channel) -> String {
        let prefix = &self.prefix;
        match channel {
            Channel::Inbox(number) => format!("{prefix}.inbox.{number:016x}"),
            Channel::Roster => format!("{prefix}.news.roster"),
            Channel::Vacancy => format!("{prefix}.news.vacancy"),
        }
    }
}

impl Transport for Subjects {
    /// A message that finds the connection's queue full is lost, as any may be.
    fn outlet(&self, channel: Channel) -> Outlet {
        let (client, subject) = (self.client.clone(), Subject::from(self.of(channel)));
        Box::new(move |payload| {
            unconstrained(client.publish(subject.clone(), payload)).now_or_never();
        })
    }

    fn subscribe(&self, channel: Channel) -> BoxFuture<'_, Result<BoxStream<'static, Bytes>>> {
        Box::pin(async move {
            let messages = self.client.subscribe(self.of(channel)).await.map_err(|error| {
                let message = format!("the connection to NATS has closed ({error})");
                ClusterError::new(ClusterErrorKind::Connect, message).caused_by(error)
            })?;
            Ok(messages.map(|message| message.payload).boxed())
        })
    }

    fn max_payload(&self) -> usize {
        self.client.max_payload()
    }

    fn flush(&self) -> BoxFuture<'_, ()> {
        Box::pin(self.client.flush().map(drop))
    }
}
