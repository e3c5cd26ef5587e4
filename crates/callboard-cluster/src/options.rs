//! What a process joins a cluster with.

use std::collections::BTreeMap;
use std::error::Error;
use std::fmt;
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Duration;

use callboard_core::__private::remote::closed;
use callboard_core::System;
use serde::de::DeserializeOwned;
use tokio::runtime::Handle;
use tokio::sync::{mpsc, watch};
use tokio_util::sync::CancellationToken;

use crate::access::Access;
use crate::connect::{Servers, ensure_stream, subscribe};
use crate::endpoint::RemoteActor;
use crate::engine::Event;
use crate::error::{ClusterError, Result};
use crate::leave::{self, Sources};
use crate::membership::{Application, BEATS, Member, Membership, Stage};
use crate::node::Node;
use crate::placement::{Builder, Market};
use crate::shared::{Shared, random};
use crate::store::Store;
use crate::subjects::{MAX_CLUSTER_NAME, MAX_NAME, News, Subjects, check_name};

/// How a process joins a cluster: where the server is, and what the process can run.
///
/// ```no_run
/// use callboard::cluster::{ClusterError, NodeOptions};
///
/// struct Counter {
///     total: u64,
/// }
///
/// #[callboard::actor(remote)]
/// impl Counter {
///     fn add(&mut self, by: u64) -> u64 {
///         self.total += by;
///         self.total
///     }
/// }
///
/// # async fn run() -> Result<(), ClusterError> {
/// let node = NodeOptions::new("nats://127.0.0.1:4222", "shop")
///     .name("worker-1")
///     .resource("cpu", 8)
///     .builds(|total| async move { Ok::<_, String>(Counter { total }) })
///     .join()
///     .await?;
/// # Ok(())
/// # }
/// ```
#[derive(Clone)]
#[must_use = "options do nothing until `join`"]
pub struct NodeOptions {
    servers: String,
    cluster: String,
    name: Option<String>,
    lease: Duration,
    replicas: usize,
    resources: BTreeMap<String, u64>,
    builders: Vec<(&'static str, Builder)>,
    pub(crate) access: Access,
}

impl NodeOptions {
    /// Options for joining `cluster` through `servers`: one URL, or several with commas between.
    ///
    /// A cluster's name is any text of 1 to 100 bytes. It exists once a node has joined it.
    pub fn new(servers: impl Into<String>, cluster: impl Into<String>) -> Self {
        Self {
            servers: servers.into(),
            cluster: cluster.into(),
            name: None,
            lease: Duration::from_secs(15),
            replicas: 1,
            resources: BTreeMap::new(),
            builders: Vec::new(),
            access: Access::default(),
        }
    }

    /// Names the node, with any text of 1 to 255 bytes that no live node has. The default is random.
    ///
    /// If a process died with that name, [`join`](Self::join) waits until its lease has run out.
    pub fn name(mut self, name: impl Into<String>) -> Self {
        self.name = Some(name.into());
        self
    }

    /// Sets how long the node may be silent before it is declared dead, from 1 second to 10
    /// minutes. The default is 15 seconds, which outlasts an election among NATS servers.
    ///
    /// The others notice a death within about 1.4 times this. Give all nodes of a cluster the same one.
    pub fn lease(mut self, lease: Duration) -> Self {
        self.lease = lease;
        self
    }

    /// Sets how many NATS servers keep the cluster's records, from 1 to 5. The default is 1, and 3
    /// survive the loss of one. It counts only for the first node ever to join.
    pub fn replicas(mut self, replicas: usize) -> Self {
        self.replicas = replicas;
        self
    }

    /// Gives the node `amount` more of a resource, as [`System::add_resource`] does.
    pub fn resource(mut self, name: impl Into<String>, amount: u64) -> Self {
        let total = self.resources.entry(name.into()).or_default();
        *total = total.saturating_add(amount);
        self
    }

    /// Lets the cluster place actors of the type `A` on this node.
    ///
    /// `factory` gets the arguments that were given to [`Node::spawn`], at the start and at each
    /// restart. If they are not an `Args`, or it fails, the start fails.
    pub fn builds<A, Args, E, Fut>(
        mut self,
        factory: impl FnOnce(Args) -> Fut + Clone + Send + Sync + 'static,
    ) -> Self
    where
        A: RemoteActor,
        Args: DeserializeOwned + Clone + Send + 'static,
        E: Into<Box<dyn Error + Send + Sync>>,
        Fut: Future<Output = Result<A, E>> + Send + 'static,
    {
        self.builders.push((A::__SPEC.name, Builder::new(factory)));
        self
    }

    /// Joins the cluster, with the current runtime's [`System`].
    ///
    /// # Errors
    ///
    /// If an option is invalid, a live node has the name, or the server cannot be reached, refuses
    /// the credentials or has no JetStream. The message says what to do.
    ///
    /// # Panics
    ///
    /// Outside a Tokio runtime that has its I/O and time drivers.
    pub async fn join(self) -> Result<Node> {
        let name = self.name.clone().unwrap_or_else(|| format!("node-{:012x}", random() >> 16));
        let builders = self.check(&name)?;
        let Self { cluster, lease, replicas, .. } = self;
        let (system, subjects) = (System::current(), Subjects::new(&cluster));
        let servers = Servers::new(&self.servers, self.access.load().await?, lease / BEATS)?;

        let client = servers.connect().await?;
        let number = random();
        let inbox = subscribe(&client, subjects.inbox(number)).await?;
        let vacancies = subscribe(&client, subjects.news(News::Vacancy)).await?;
        // Its round trip also proves that the server has those subscriptions.
        ensure_stream(&client, &subjects, replicas).await?;

        let (sender, events) = mpsc::unbounded_channel();
        let (reports, builds) =
            (sender.clone(), builders.keys().map(|&it| it.to_owned()).collect());
        let (token, stage) = (0, Stage::First);
        let (membership, life) = Membership::start(Application {
            servers,
            subjects: subjects.clone(),
            replicas,
            member: Member { name: name.clone(), token, term: lease, inbox: number, builds, stage },
            report: Box::new(move |life| drop(reports.send(Event::Membership(life)))),
        })
        .await?;

        let node = Arc::new(Shared {
            name,
            cluster,
            lease,
            builders,
            runtime: Handle::current(),
            store: Store::new(client.clone(), subjects.clone(), lease).await,
            subjects,
            client,
            events: sender,
            grace: watch::Sender::new(None),
            lives: watch::Sender::new(life),
            registry: Mutex::default(),
            market: Market::default(),
            sentry: OnceLock::new(),
            closed: closed(&system),
            draining: closed(&system),
            left: CancellationToken::new(),
            system,
        });
        for (resource, amount) in &self.resources {
            node.system.add_resource(resource, *amount);
        }
        leave::start(&node, membership, Sources { events, inbox, vacancies })?;
        Ok(Node(node))
    }

    fn check(&self, name: &str) -> Result<BTreeMap<&'static str, Builder>> {
        let Self { lease, replicas, .. } = self;
        check_name("a cluster", &self.cluster, MAX_CLUSTER_NAME)?;
        check_name("a node", name, MAX_NAME)?;
        if !(Duration::from_secs(1)..=Duration::from_mins(10)).contains(lease) {
            let message = format!("a lease must last from 1 second to 10 minutes, not {lease:?}");
            return Err(ClusterError::invalid(message));
        }
        if !(1..=5).contains(replicas) {
            return Err(ClusterError::invalid(format!(
                "`replicas` must be 1 to 5, not {replicas}"
            )));
        }
        let mut builders = BTreeMap::new();
        for (type_name, builder) in &self.builders {
            if builders.insert(*type_name, builder.clone()).is_some() {
                return Err(ClusterError::invalid(format!(
                    "`builds` was given two factories for types named {type_name}: \
                     remove one, or rename one of the types"
                )));
            }
        }
        Ok(builders)
    }
}

/// It leaves out the URLs and the credentials, which may hold secrets.
impl fmt::Debug for NodeOptions {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("NodeOptions")
            .field("cluster", &self.cluster)
            .field("name", &self.name)
            .field("lease", &self.lease)
            .field("replicas", &self.replicas)
            .field("resources", &self.resources)
            .field("builds", &self.builders.iter().map(|(name, _)| name).collect::<Vec<_>>())
            .finish_non_exhaustive()
    }
}
