//! Credentials and TLS. The client's own options stay out of the API, so that it can be upgraded.

use std::path::PathBuf;

use async_nats::ConnectOptions;

use super::NodeOptions;
use crate::types::{ClusterError, Result};

#[derive(Clone, Default)]
pub(super) struct Access {
    client: ConnectOptions,
    credentials_file: Option<PathBuf>,
    /// The client reads these itself, but its errors name no file.
    tls_files: Vec<PathBuf>,
}

impl Access {
    pub(super) async fn load(self) -> Result<ConnectOptions> {
        let unreadable = |path: &PathBuf, error| {
            ClusterError::invalid(format!("cannot read {}: {error}", path.display()))
        };
        for path in &self.tls_files {
            tokio::fs::read(path).await.map_err(|error| unreadable(path, error))?;
        }
        let Some(path) = &self.credentials_file else { return Ok(self.client) };
        self.client.credentials_file(path).await.map_err(|error| unreadable(path, error))
    }
}

/// Credentials and TLS. A URL that begins with `tls://` asks for TLS with the system's roots.
impl NodeOptions {
    /// Authenticates with a token.
    pub fn token(self, token: impl Into<String>) -> Self {
        self.client(|client| client.token(token.into()))
    }

    /// Authenticates with a user's name and password.
    pub fn user_and_password(self, user: impl Into<String>, password: impl Into<String>) -> Self {
        self.client(|client| client.user_and_password(user.into(), password.into()))
    }

    /// Authenticates with the seed of a user's NKey.
    pub fn nkey(self, seed: impl Into<String>) -> Self {
        self.client(|client| client.nkey(seed.into()))
    }

    /// Authenticates with the JWT and the seed in a `.creds` file, which [`join`](Self::join) reads.
    pub fn credentials_file(mut self, path: impl Into<PathBuf>) -> Self {
        self.access.credentials_file = Some(path.into());
        self
    }

    /// Requires TLS, and trusts the certificates in this PEM file instead of the system's.
    pub fn root_certificates(mut self, path: impl Into<PathBuf>) -> Self {
        let path = path.into();
        self.access.tls_files.push(path.clone());
        self.client(|client| client.require_tls(true).add_root_certificates(path))
    }

    /// Requires TLS, and shows the server this certificate. Both files are PEM.
    pub fn client_certificate(
        mut self,
        certificate: impl Into<PathBuf>,
        key: impl Into<PathBuf>,
    ) -> Self {
        let (certificate, key) = (certificate.into(), key.into());
        self.access.tls_files.extend([certificate.clone(), key.clone()]);
        self.client(|client| client.require_tls(true).add_client_certificate(certificate, key))
    }

    /// Requires TLS, and begins it before the server's greeting, for a server that has
    /// `handshake_first`.
    pub fn tls_first(self) -> Self {
        self.client(ConnectOptions::tls_first)
    }

    fn client(mut self, change: impl FnOnce(ConnectOptions) -> ConnectOptions) -> Self {
        self.access.client = change(self.access.client);
        self
    }
}
