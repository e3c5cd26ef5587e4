//! What starting a dashboard gives back.

use std::io;
use std::net::SocketAddr;

use axum::Router;

use crate::DashboardOptions;
use crate::server::Server;
use crate::token::Token;

/// Starts a dashboard for the current runtime on a free loopback port, and writes its URL to
/// standard error. [`DashboardOptions`] has other ways.
///
/// ```
/// # #[tokio::main] async fn main() -> std::io::Result<()> {
/// callboard::dashboard::start()?;
/// # Ok(()) }
/// ```
///
/// # Errors
///
/// If the operating system refuses a socket, a thread or random bytes.
///
/// # Panics
///
/// Outside a Tokio runtime.
#[track_caller]
pub fn start() -> io::Result<Dashboard> {
    DashboardOptions::new().start()
}

/// A dashboard that is being served. Dropping this leaves it running.
#[derive(Debug)]
pub struct Dashboard {
    pub(crate) address: SocketAddr,
    pub(crate) token: Token,
    pub(crate) server: Server,
}

impl Dashboard {
    /// Where to point a browser on this machine. It holds the token, so treat it as a password.
    pub fn url(&self) -> String {
        format!("{}?token={}", self.page(), self.token())
    }

    /// The URL without the token.
    pub(crate) fn page(&self) -> String {
        if self.address.ip().is_unspecified() {
            format!("http://localhost:{}/", self.address.port())
        } else {
            format!("http://{}/", self.address)
        }
    }

    /// The address that it listens on.
    pub fn local_addr(&self) -> SocketAddr {
        self.address
    }

    /// What the JSON routes ask for.
    pub fn token(&self) -> &str {
        self.token.as_str()
    }

    /// Stops serving. When this returns, the port and every connection are closed. The system's
    /// history stays on.
    pub fn stop(self) {
        self.server.stop();
    }
}

/// A dashboard for an axum app to serve, from [`DashboardOptions::mount`].
#[derive(Debug)]
pub struct Mount {
    pub(crate) router: Router,
    pub(crate) token: Token,
}

impl Mount {
    /// The page and its routes, to [`nest`](Router::nest) under any prefix.
    pub fn router<S: Clone + Send + Sync + 'static>(&self) -> Router<S> {
        self.router.clone().with_state(())
    }

    /// What opens it: the page is at `PREFIX?token=TOKEN`.
    pub fn token(&self) -> &str {
        self.token.as_str()
    }
}
