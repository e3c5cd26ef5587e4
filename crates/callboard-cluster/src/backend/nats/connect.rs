//! Reaching the server, with errors that say what to do.

use std::error::Error;
use std::io;
use std::time::Duration;

use async_nats::{Client, ConnectError, ConnectErrorKind, ConnectOptions, ServerAddr};

use crate::types::{ClusterError, ClusterErrorKind, Result};

/// The servers of a cluster, and how to talk to them.
#[derive(Clone)]
pub(crate) struct Servers {
    addresses: Vec<ServerAddr>,
    options: ConnectOptions,
}

impl Servers {
    /// `beat` is how often the node renews its lease.
    pub(crate) fn new(urls: &str, options: ConnectOptions, beat: Duration) -> Result<Self> {
        let urls = urls.split(',').map(str::trim).filter(|url| !url.is_empty());
        let addresses = urls.map(parse).collect::<Result<Vec<_>>>()?;
        if addresses.is_empty() {
            return Err(ClusterError::invalid(format!("no server was given: {URL_FORM}")));
        }
        // A lost connection must be noticed and mended well within the lease, and never given up.
        // The client waits for three pings, and may then try the same server first.
        let options = options
            .max_reconnects(None)
            .ping_interval((beat / 4).max(Duration::from_millis(250)))
            .connection_timeout((beat / 2).clamp(Duration::from_secs(1), Duration::from_secs(5)))
            .reconnect_delay_callback(move |tries| match tries {
                0 | 1 => Duration::ZERO,
                _ => (beat / 8).min(Duration::from_secs(1)).mul_f64(fastrand::f64()),
            });
        Ok(Self { addresses, options })
    }

    pub(crate) async fn connect(&self) -> Result<Client> {
        self.options.clone().connect(&self.addresses[..]).await.map_err(|error| {
            let list: Vec<_> =
                self.addresses.iter().map(|it| format!("{}:{}", it.host(), it.port())).collect();
            let list = list.join(", ");
            let (kind, advice) = match error.kind() {
                ConnectErrorKind::Authentication | ConnectErrorKind::AuthorizationViolation => (
                    ClusterErrorKind::Unauthorized,
                    "give `NodeOptions` the credentials that it expects, such as a `token`",
                ),
                // A handshake that fails comes as an I/O error.
                ConnectErrorKind::Tls | ConnectErrorKind::Io if was_answered(&error) => (
                    ClusterErrorKind::Connect,
                    "check the URL, and for TLS, `NodeOptions::root_certificates` and \
                     `client_certificate`",
                ),
                _ => (
                    ClusterErrorKind::Connect,
                    "check the URL, or start a server with `nats-server --jetstream`",
                ),
            };
            let message = format!("cannot connect to NATS at {list} ({error}): {advice}");
            ClusterError::new(kind, message).caused_by(error)
        })
    }
}

/// Whether something listens at the address.
fn was_answered(error: &ConnectError) -> bool {
    use io::ErrorKind::{ConnectionRefused, HostUnreachable, NetworkUnreachable};
    let kind = error.source().and_then(|it| it.downcast_ref()).map(io::Error::kind);
    !matches!(kind, Some(ConnectionRefused | HostUnreachable | NetworkUnreachable))
}

const URL_FORM: &str =
    "write a URL such as `nats://127.0.0.1:4222`, or several with commas between";

/// The errors leave out the URL, which may hold a password.
fn parse(url: &str) -> Result<ServerAddr> {
    match url.parse::<ServerAddr>() {
        Ok(address) if address.has_user_pass() => Err(ClusterError::invalid(
            "credentials in a server's URL are not used: \
             give them to `NodeOptions::user_and_password`",
        )),
        Ok(address) => Ok(address),
        Err(_) => Err(ClusterError::invalid(format!("a server's URL is not valid: {URL_FORM}"))),
    }
}
