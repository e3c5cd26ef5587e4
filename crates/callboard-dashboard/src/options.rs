//! How a dashboard is set up.

use std::io::{self, Write};
use std::net::{IpAddr, Ipv4Addr, SocketAddr, TcpListener};
use std::sync::Arc;

use axum::http::uri::Authority;
use axum::middleware::from_fn_with_state;

use crate::guard::{self, Guard};
use crate::program::Program;
use crate::server::Server;
use crate::token::{self, Token};
use crate::{Dashboard, Mount, api, page};

/// Sets up a dashboard for the current runtime.
///
/// A dashboard switches on a history of 10,000 tasks, unless the system has one already.
///
/// ```
/// use callboard::dashboard::DashboardOptions;
///
/// # #[tokio::main] async fn main() -> std::io::Result<()> {
/// let dashboard = DashboardOptions::new().read_only(true).announce(false).start()?;
/// assert!(dashboard.url().starts_with("http://127.0.0.1:"));
/// # Ok(()) }
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct DashboardOptions {
    address: SocketAddr,
    hosts: Vec<String>,
    read_only: bool,
    announce: bool,
    token: Option<Token>,
    #[cfg(feature = "cluster")]
    node: Option<callboard_cluster::Node>,
}

impl Default for DashboardOptions {
    fn default() -> Self {
        Self::new()
    }
}

impl DashboardOptions {
    /// The options that [`start`](crate::start) uses.
    pub fn new() -> Self {
        Self {
            address: (Ipv4Addr::LOCALHOST, 0).into(),
            hosts: Vec::new(),
            read_only: false,
            announce: true,
            token: None,
            #[cfg(feature = "cluster")]
            node: None,
        }
    }

    /// Where [`start`](Self::start) listens. The default is a free port on `127.0.0.1`.
    ///
    /// It speaks plain HTTP, so beyond loopback, whoever can read the traffic can read the token.
    pub fn address(self, address: impl Into<SocketAddr>) -> Self {
        Self { address: address.into(), ..self }
    }

    /// Admits requests that name this host, on any port: `ops.example.com`, `10.0.0.5` or
    /// `[fd00::5]`. Loopback and the address that it listens on are always admitted.
    pub fn allow_host(mut self, host: impl Into<String>) -> Self {
        self.hosts.push(host.into());
        self
    }

    /// The token that a viewer must show, in place of a new random one. An open page then outlasts a
    /// restart of the program. This token is never [announced](Self::announce).
    ///
    /// It needs 32 to 512 characters, each a letter, a digit or one of `-._~`, and no plain pattern.
    /// `openssl rand -hex 16` makes one.
    ///
    /// ```no_run
    /// # #[tokio::main] async fn main() -> Result<(), Box<dyn std::error::Error>> {
    /// let token = std::env::var("DASHBOARD_TOKEN")?;
    /// callboard::dashboard::DashboardOptions::new().token(token).start()?;
    /// # Ok(()) }
    /// ```
    pub fn token(self, token: impl Into<String>) -> Self {
        Self { token: Some(Token::new(token.into())), ..self }
    }

    /// Whether to refuse to cancel, stop and kill. The default is `false`.
    pub fn read_only(self, read_only: bool) -> Self {
        Self { read_only, ..self }
    }

    /// Whether [`start`](Self::start) writes the URL to standard error. The default is `true`.
    pub fn announce(self, announce: bool) -> Self {
        Self { announce, ..self }
    }

    /// Adds a view of the whole cluster: its nodes, their actors, and the task tree across them.
    /// `node` is the one that has joined from the current runtime. It needs the feature `cluster`.
    ///
    /// It switches on the history of every node. Unless the dashboard is read-only, its
    /// token can then cancel a task of any node.
    ///
    /// ```no_run
    /// use callboard::cluster::NodeOptions;
    /// use callboard::dashboard::DashboardOptions;
    ///
    /// # #[tokio::main] async fn main() -> std::io::Result<()> {
    /// let node = NodeOptions::new("nats://127.0.0.1:4222", "shop").join().await?;
    /// DashboardOptions::new().cluster(&node).start()?;
    /// # Ok(()) }
    /// ```
    #[cfg(feature = "cluster")]
    pub fn cluster(self, node: &callboard_cluster::Node) -> Self {
        Self { node: Some(node.clone()), ..self }
    }

    /// Serves the dashboard from a thread of its own, so that it answers even when every worker
    /// of the runtime is blocked.
    ///
    /// # Errors
    ///
    /// If the address cannot be listened on, and as for [`mount`](Self::mount).
    ///
    /// # Panics
    ///
    /// Outside a Tokio runtime.
    #[track_caller]
    pub fn start(self) -> io::Result<Dashboard> {
        let listener = TcpListener::bind(self.address).map_err(|error| {
            let why = format!("the dashboard cannot listen on {}: {error}", self.address);
            io::Error::new(error.kind(), why)
        })?;
        let (address, announce) = (listener.local_addr()?, self.announce);
        let is_supplied = self.token.is_some();
        let own_host = match address.ip() {
            IpAddr::V4(ip) => ip.to_string(),
            IpAddr::V6(ip) => format!("[{ip}]"),
        };
        let Mount { router, token } = self.allow_host(own_host).mount()?;
        let dashboard = Dashboard { address, token, server: Server::start(listener, router)? };
        if announce {
            // A token that outlives the run does not belong in a log.
            let url = if is_supplied { dashboard.page() } else { dashboard.url() };
            // A closed standard error is no reason to fail.
            _ = writeln!(io::stderr(), "Callboard dashboard: {url}");
        }
        Ok(dashboard)
    }

    /// Makes a dashboard for your own axum app to serve. It answers only while that app does.
    ///
    /// ```
    /// # #[tokio::main] async fn main() -> std::io::Result<()> {
    /// let dashboard = callboard::dashboard::DashboardOptions::new().mount()?;
    /// let app: axum::Router = axum::Router::new().nest("/debug", dashboard.router());
    /// println!("open /debug?token={}", dashboard.token());
    /// # Ok(()) }
    /// ```
    ///
    /// # Errors
    ///
    /// If an allowed host is not a bare host, the [token](Self::token) is weak, or the operating
    /// system refuses a thread or random bytes.
    ///
    /// # Panics
    ///
    /// Outside a Tokio runtime.
    #[track_caller]
    pub fn mount(self) -> io::Result<Mount> {
        let Self { hosts, read_only, token, .. } = self;
        let is_bare = |host: &str| host.parse().is_ok_and(|found: Authority| found.host() == host);
        if let Some(host) = hosts.iter().find(|host| !is_bare(host)) {
            let why = format!("{host:?} is not a host: give no scheme, port or path");
            return Err(io::Error::new(io::ErrorKind::InvalidInput, why));
        }
        let token = token.map_or_else(|| token::random_text().map(Token::new), Token::checked)?;
        let program = Program::watch(read_only)?;
        #[cfg(feature = "cluster")]
        let program = program.with_cluster(self.node);
        let run = program.run.clone();
        let guard = Arc::new(Guard { token: token.clone(), hosts, read_only, run });
        let router = api::routes(&program)
            .route_layer(from_fn_with_state(Arc::clone(&guard), guard::authorize))
            .with_state(Arc::new(program))
            .merge(page::routes())
            .layer(from_fn_with_state(guard, guard::admit));
        Ok(Mount { router, token })
    }
}
