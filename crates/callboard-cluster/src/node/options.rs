//! What a process joins a cluster with.

use std::collections::{BTreeMap, HashMap};
use std::error::Error;
use std::fmt;
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Duration;

use callboard_core::__private::remote::closed;
use callboard_core::System;
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::runtime::Handle;
use tokio::sync::{mpsc, watch};
use tokio_util::sync::CancellationToken;
use tracing::Span;

use super::Node;
use super::access::Access;
use super::leave::{self, Sources};
use crate::backend::memory::{Network, Port};
use crate::backend::nats::{Nats, Servers};
use crate::engine::{Builder, Event, Propagation, RemoteActor, Shared};
use crate::io::{Backend, Channel, Connection, Store};
use crate::membership::{BEATS, Membership};
use crate::types::{ClusterError, MAX_CLUSTER_NAME, MAX_NAME, Result, check_name};
use crate::wire::Member;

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
    /// In place of the servers.
    network: Option<Network>,
    cluster: String,
    name: Option<String>,
    lease: Duration,
    replicas: Option<usize>,
    resources: BTreeMap<String, u64>,
    builders: Vec<Builder>,
    propagation: Propagation,
    /// A name that `carries` was given twice.
    carried_twice: Option<String>,
    pub(super) access: Access,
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
            network: None,
            replicas: None,
            resources: BTreeMap::new(),
            builders: Vec::new(),
            propagation: Propagation::default(),
            carried_twice: None,
            access: Access::default(),
        }
    }

    /// Options for joining the cluster that `network` is. Credentials and replicas mean nothing there.
    pub fn in_memory(network: &Network) -> Self {
        Self { network: Some(network.clone()), ..Self::new("", network.name()) }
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

    /// Sets how many NATS servers keep the cluster's records, from 1 to 5. The default is 3 if the
    /// server is one of several, which survives the loss of one, and else 1. More than one need
    /// nats-server 2.11. It counts only for the first node ever to join.
    pub fn replicas(mut self, replicas: usize) -> Self {
        self.replicas = Some(replicas);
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
        self.builders.push(Builder::new(factory));
        self
    }

    /// Has the [request context](callboard_core::context::get) of type `T` travel with the calls that
    /// this node sends and receives. Nodes know it by `name`, and one that does not passes it over.
    ///
    /// Values of other types stay on their node. A call fails with `BadMessage` if its context cannot
    /// be written or read, or has over 64 KiB.
    pub fn carries<T>(mut self, name: impl Into<String>) -> Self
    where
        T: Clone + Serialize + DeserializeOwned + Send + Sync + 'static,
    {
        let name = name.into();
        if !self.propagation.carry::<T>(name.clone()) {
            self.carried_twice = Some(name);
        }
        self
    }

    /// Has traces go on across nodes. `inject` gives the headers for the span of a call that this node
    /// sends. `extract` makes a span from those of one that it receives, and the call runs below that.
    ///
    /// These are the two halves of an OpenTelemetry propagator:
    ///
    /// ```
    /// use std::collections::HashMap;
    ///
    /// use callboard::cluster::NodeOptions;
    /// # fn inject_context(_: &tracing::Span, _: &mut HashMap<String, String>) {}
    /// # fn set_parent(_: &tracing::Span, _: &HashMap<String, String>) {}
    ///
    /// let options = NodeOptions::new("nats://127.0.0.1:4222", "shop").propagates_traces(
    ///     |span| {
    ///         let mut headers = HashMap::new();
    ///         // `propagator.inject_context(&span.context(), &mut headers)`
    ///         inject_context(span, &mut headers);
    ///         headers
    ///     },
    ///     |headers| {
    ///         let span = tracing::info_span!("received");
    ///         // `span.set_parent(propagator.extract(headers))`
    ///         set_parent(&span, headers);
    ///         span
    ///     },
    /// );
    /// ```
    pub fn propagates_traces(
        mut self,
        inject: impl Fn(&Span) -> HashMap<String, String> + Send + Sync + 'static,
        extract: impl Fn(&HashMap<String, String>) -> Span + Send + Sync + 'static,
    ) -> Self {
        self.propagation.trace(Arc::new(inject), Arc::new(extract));
        self
    }

    /// Joins the cluster, with the current runtime's [`System`].
    ///
    /// # Errors
    ///
    /// If an option is invalid, a live node has the name, or the server cannot be reached, refuses
    /// the credentials, has no JetStream or is too old to replicate. Also if a member builds another
    /// type under the name of one of this node's, or has another format. The message says what to do.
    ///
    /// # Panics
    ///
    /// Outside a Tokio runtime that has its I/O and time drivers.
    pub async fn join(self) -> Result<Node> {
        let random = || self.network.as_ref().map_or_else(Nats::random_number, Network::random);
        let name = self.name.clone().unwrap_or_else(|| format!("node-{:012x}", random() >> 16));
        let (builders, number) = (self.check(&name)?, random());
        let Self { cluster, lease, .. } = self;
        let system = System::current();
        let backend: Arc<dyn Backend> = if let Some(network) = &self.network {
            Arc::new(Port::open(network, &name))
        } else {
            let servers = Servers::new(&self.servers, self.access.load().await?, lease / BEATS)?;
            Arc::new(Nats::new(servers, &cluster, self.replicas))
        };

        let Connection { transport, records } = backend.connect().await?;
        let inbox = transport.subscribe(Channel::Inbox(number)).await?;
        let vacancies = transport.subscribe(Channel::Vacancy).await?;
        // Its round trip also proves that the server has those subscriptions.
        records.open().await?;

        let (sender, events) = mpsc::unbounded_channel();
        let reports = sender.clone();
        let report = Box::new(move |life| drop(reports.send(Event::Membership(life))));
        let builds = builders.values().map(|builder| builder.actor_type.clone()).collect();
        let member =
            Member { name: name.clone(), term: lease, inbox: number, builds, ..Member::default() };
        let (membership, life) = Membership::start(&backend, member, report).await?;

        let prefix = backend.shares_system().then(|| format!("{name}/{number:x}/"));
        let node = Arc::new(Shared {
            name,
            cluster,
            lease,
            builders,
            propagation: self.propagation,
            runtime: Handle::current(),
            store: Store::new(records, backend.clone(), lease),
            backend,
            transport,
            resource_prefix: prefix.unwrap_or_default(),
            begun: Mutex::default(),
            events: sender,
            grace: watch::Sender::new(None),
            lives: watch::Sender::new(life),
            registry: Mutex::default(),
            node_actor: OnceLock::new(),
            closed: closed(&system),
            draining: closed(&system),
            left: CancellationToken::new(),
            system,
        });
        for (resource, amount) in &self.resources {
            node.add_resource(resource, *amount);
        }
        leave::start(&node, membership, Sources { events, inbox, vacancies })?;
        Ok(Node(node))
    }

    fn check(&self, name: &str) -> Result<BTreeMap<String, Builder>> {
        let Self { lease, replicas, .. } = self;
        check_name("a cluster", &self.cluster, MAX_CLUSTER_NAME)?;
        check_name("a node", name, MAX_NAME)?;
        if !(Duration::from_secs(1)..=Duration::from_mins(10)).contains(lease) {
            let message = format!("a lease must last from 1 second to 10 minutes, not {lease:?}");
            return Err(ClusterError::invalid(message));
        }
        if let Some(replicas) = replicas.filter(|replicas| !(1..=5).contains(replicas)) {
            return Err(ClusterError::invalid(format!(
                "`replicas` must be 1 to 5, not {replicas}"
            )));
        }
        if let Some(name) = &self.carried_twice {
            return Err(ClusterError::invalid(format!(
                "`carries` was given the name {name:?} twice"
            )));
        }
        let mut builders = BTreeMap::new();
        for builder in &self.builders {
            let type_name = &builder.actor_type.name;
            if builders.insert(type_name.clone(), builder.clone()).is_some() {
                return Err(ClusterError::invalid(format!(
                    "`builds` was given two factories for types named {type_name}: \
                     remove one, or give one another name with `#[actor(remote, name = \"..\")]`"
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
            .field(
                "builds",
                &self.builders.iter().map(|it| &it.actor_type.name).collect::<Vec<_>>(),
            )
            .finish_non_exhaustive()
    }
}
