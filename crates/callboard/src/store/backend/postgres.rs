//! The shared backend.

use std::error::Error;
use std::fmt;
use std::hash::{BuildHasher, RandomState};
use std::iter::successors;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use tokio::sync::Mutex;
use tokio::time::{Instant, sleep, timeout};
use tokio_postgres::config::{Host, SslMode};
use tokio_postgres::error::{Severity, SqlState};
use tokio_postgres::types::{ToSql, Type};
use tokio_postgres::{Client, Config};
use tokio_postgres_rustls::MakeRustlsConnect;

use super::{Address, Backend, BoxFuture, Row, Transaction};
use crate::store::StoreErrorKind::{Doubtful, Unavailable};
use crate::store::{Result, StoreError, StoreErrorKind};

/// How long a lost connection is tried for, which lets calls sit out a restart, and how long an answer
/// may take.
const PATIENCE: Duration = Duration::from_secs(15);

/// The table `callboard` in a Postgres database, which the nodes of a cluster share.
pub struct Postgres {
    config: Config,
    tls: MakeRustlsConnect,
    /// Requests on one connection are pipelined, so reads need only not wait for a sync.
    reader: Mutex<Option<Arc<Client>>>,
    writer: Mutex<Option<Arc<Client>>>,
    /// The advisory lock that the writer's session holds, by which the next one finds and ends it.
    session: [u32; 2],
}

type Parameters<'a> = [(&'a (dyn ToSql + Sync), Type)];

impl Postgres {
    /// Connects to a URL such as `postgres://user:password@host/database`, and makes the table if it is
    /// not there.
    ///
    /// Unless the URL has an `sslmode`, TLS is required for any server but this machine's own. Its
    /// certificate is always checked, against the system's roots.
    ///
    /// # Errors
    ///
    /// If the URL is wrong, or the server cannot be reached or refuses.
    pub async fn connect(url: &str) -> Result<Self> {
        Self::start(url, None).await
    }

    /// Likewise, with TLS required and checked against the certificates in the PEM file `roots`.
    ///
    /// # Errors
    ///
    /// Also if that file has none.
    pub async fn connect_trusting(url: &str, roots: impl AsRef<Path>) -> Result<Self> {
        let roots = roots.as_ref();
        let read =
            CertificateDer::pem_file_iter(roots).and_then(Iterator::collect::<Result<Vec<_>, _>>);
        let read = read
            .map_err(|it| it.to_string())
            .and_then(|it| if it.is_empty() { Err("it has none".into()) } else { Ok(it) });
        let why = |why| {
            StoreError::invalid(format!("cannot read certificates from {}: {why}", roots.display()))
        };
        Self::start(url, Some(read.map_err(why)?)).await
    }

    async fn start(url: &str, roots: Option<Vec<CertificateDer<'static>>>) -> Result<Self> {
        // These ask for the checks that are always made.
        let url = url
            .replace("sslmode=verify-full", "sslmode=require")
            .replace("sslmode=verify-ca", "sslmode=require");
        let mut config: Config = url.parse().map_err(|it| failure(StoreErrorKind::Invalid, &it))?;
        let is_local = config.get_hostaddrs().is_empty() && config.get_hosts().iter().all(is_local);
        if roots.is_some() || !url.contains("sslmode") {
            config.ssl_mode(if is_local && roots.is_none() {
                SslMode::Disable
            } else {
                SslMode::Require
            });
        }
        let system = || {
            let is_needed = config.get_ssl_mode() != SslMode::Disable;
            if is_needed { rustls_native_certs::load_native_certs().certs } else { Vec::new() }
        };
        let mut trusted = rustls::RootCertStore::empty();
        trusted.add_parsable_certificates(roots.unwrap_or_else(system));
        #[allow(
            deprecated,
            reason = "the cluster uses ring too, and its rival takes long to build"
        )]
        let provider = rustls::crypto::ring::default_provider();
        let tls = rustls::ClientConfig::builder_with_provider(provider.into());
        let tls = tls.with_safe_default_protocol_versions().expect("ring has those versions");
        let tls = MakeRustlsConnect::new(tls.with_root_certificates(trusted).with_no_client_auth());

        let session = [0, 1].map(|it| (RandomState::new().hash_one(it) >> 33) as u32);
        let mut this =
            Self { config, tls, session, reader: Mutex::default(), writer: Mutex::default() };
        let client = this.connect_once(true).await?;
        client
            .batch_execute(include_str!("postgres.sql"))
            .await
            .map_err(|it| failure(Unavailable, &it))?;
        *this.writer.get_mut() = Some(client);
        Ok(this)
    }

    async fn connect_once(&self, writes: bool) -> Result<Arc<Client>> {
        let connect = async {
            let (client, connection) = self.config.connect(self.tls.clone()).await?;
            tokio::spawn(connection);
            // A server may be set to answer before it has synced.
            let settings = "SET default_transaction_isolation = 'read committed'; \
                SELECT set_config('synchronous_commit', 'on', false) WHERE current_setting('synchronous_commit') = 'off'";
            client.batch_execute(settings).await?;
            if writes {
                let [high, low] = self.session;
                let succeed = format!(
                    "SELECT pg_terminate_backend(pid) FROM pg_locks WHERE locktype = 'advisory' AND granted \
                     AND (classid, objid, objsubid) = ({high}, {low}, 2); SELECT pg_advisory_lock({high}, {low})"
                );
                client.batch_execute(&succeed).await?;
            }
            Ok::<_, tokio_postgres::Error>(Arc::new(client))
        };
        timeout(PATIENCE, connect)
            .await
            .map_err(|_| silence(Unavailable))?
            .map_err(|it| failure(Unavailable, &it))
    }

    async fn client(
        &self,
        slot: &Mutex<Option<Arc<Client>>>,
        give_up: Instant,
    ) -> Result<Arc<Client>> {
        let (is_writer, mut slot) = (std::ptr::eq(slot, &raw const self.writer), slot.lock().await);
        loop {
            if let Some(client) = slot.as_ref().filter(|client| !client.is_closed()) {
                return Ok(client.clone());
            }
            match self.connect_once(is_writer).await {
                Ok(client) => *slot = Some(client),
                Err(error) if Instant::now() >= give_up => return Err(error),
                Err(_) => sleep(Duration::from_millis(100)).await,
            }
        }
    }

    /// `if_lost` is the kind of error for a request that was sent, and got no answer.
    async fn ask(
        &self,
        slot: &Mutex<Option<Arc<Client>>>,
        (query, parameters): (&str, &Parameters<'_>),
        if_lost: StoreErrorKind,
    ) -> Result<Vec<tokio_postgres::Row>> {
        let give_up = Instant::now() + PATIENCE;
        loop {
            let client = self.client(slot, give_up).await?;
            let lost = match timeout(PATIENCE, client.query_typed(query, parameters)).await {
                Ok(Ok(rows)) => return Ok(rows),
                Ok(Err(error)) => match error.as_db_error() {
                    Some(it)
                        if *it.code() == SqlState::T_R_DEADLOCK_DETECTED
                            && Instant::now() < give_up =>
                    {
                        continue;
                    }
                    // The statement has been rolled back.
                    Some(it) if it.parsed_severity() == Some(Severity::Error) => {
                        return Err(failure(Unavailable, &error));
                    }
                    _ => failure(if_lost, &error),
                },
                Err(_) => silence(if_lost),
            };
            slot.lock().await.take_if(|held| Arc::ptr_eq(held, &client));
            if if_lost == Doubtful || Instant::now() >= give_up {
                return Err(lost);
            }
        }
    }

    /// Runs a query whose parameters are an address, and then `numbers`.
    async fn read(
        &self,
        query: &str,
        at: &Address,
        numbers: &[i64],
    ) -> Result<Vec<tokio_postgres::Row>> {
        let texts = [at.space, &at.kind, &at.key, &at.item].map(str::as_bytes);
        let texts = texts.iter().map(|it| (it as _, Type::BYTEA));
        let parameters: Vec<_> =
            texts.chain(numbers.iter().map(|it| (it as _, Type::INT8))).collect();
        // A commit that was given up on may still be running. It has ended once there is a new writer.
        self.client(&self.writer, Instant::now() + PATIENCE).await?;
        self.ask(&self.reader, (query, &parameters), Unavailable).await
    }
}

fn is_local(host: &Host) -> bool {
    let Host::Tcp(name) = host else { return true };
    name == "localhost" || name.parse().is_ok_and(|it: std::net::IpAddr| it.is_loopback())
}

fn failure(kind: StoreErrorKind, error: &(dyn Error + 'static)) -> StoreError {
    let causes: Vec<_> =
        successors(Some(error), |&it| it.source()).map(ToString::to_string).collect();
    StoreError::new(kind, format_args!("Postgres: {}", causes.join(": ")))
}

fn silence(kind: StoreErrorKind) -> StoreError {
    StoreError::new(kind, format_args!("Postgres did not answer within {PATIENCE:?}"))
}

fn address(from: &Address, row: &tokio_postgres::Row) -> Address {
    let text = |column| String::from_utf8_lossy(row.get(column)).into_owned();
    from.beside(text("key"), text("item"))
}

/// A batch as the arguments of `callboard_commit`.
#[derive(Default)]
struct Steps<'a> {
    numbers: Vec<i32>,
    expects: Vec<bool>,
    addresses: [Vec<&'a [u8]>; 4],
    versions: Vec<Option<i64>>,
    dues: Vec<Option<i64>>,
    values: Vec<Option<&'a [u8]>>,
}

impl<'a> Steps<'a> {
    fn push(
        &mut self,
        (number, expects): (i32, bool),
        at: &'a Address,
        version: Option<u64>,
        row: Option<&'a Row>,
    ) {
        self.numbers.push(number);
        self.expects.push(expects);
        for (column, text) in self.addresses.iter_mut().zip([at.space, &at.kind, &at.key, &at.item])
        {
            column.push(text.as_bytes());
        }
        self.versions.push(version.map(u64::cast_signed));
        self.dues.push(row.and_then(|row| row.due).map(u64::cast_signed));
        self.values.push(row.map(|row| &*row.value));
    }
}

impl Backend for Postgres {
    fn get<'a>(&'a self, at: &'a Address) -> BoxFuture<'a, Result<Option<Row>>> {
        let query = "SELECT version, due, value FROM callboard WHERE (space, kind, key, item) = ($1, $2, $3, $4)";
        Box::pin(async move {
            Ok(self.read(query, at, &[]).await?.first().map(|row| Row {
                version: row.get::<_, i64>(0).cast_unsigned(),
                due: row.get::<_, Option<i64>>(1).map(i64::cast_unsigned),
                value: row.get(2),
            }))
        })
    }

    fn list<'a>(&'a self, from: &'a Address, limit: u32) -> BoxFuture<'a, Result<Vec<Address>>> {
        let query = "SELECT key, item FROM callboard WHERE space = $1 AND kind = $2 \
                     AND (key, item) >= ($3, $4) ORDER BY key, item LIMIT $5";
        Box::pin(async move {
            let rows = self.read(query, from, &[limit.into()]).await?;
            Ok(rows.iter().map(|row| address(from, row)).collect())
        })
    }

    fn list_due<'a>(
        &'a self,
        (due, from): &'a (u64, Address),
        limit: u32,
    ) -> BoxFuture<'a, Result<Vec<(u64, Address)>>> {
        let query = "SELECT due, key, item FROM callboard WHERE space = $1 AND kind = $2 AND due IS NOT NULL \
                     AND (due, key, item) >= ($5, $3, $4) ORDER BY due, key, item LIMIT $6";
        Box::pin(async move {
            let rows = self.read(query, from, &[due.cast_signed(), limit.into()]).await?;
            Ok(rows
                .iter()
                .map(|row| (row.get::<_, i64>(0).cast_unsigned(), address(from, row)))
                .collect())
        })
    }

    fn commit(&self, batch: Vec<Transaction>) -> BoxFuture<'_, Result<Vec<bool>>> {
        Box::pin(async move {
            let (mut steps, mut count) = (Steps::default(), 0);
            for Transaction { expects, writes } in &batch {
                count += 1;
                for (at, version) in expects {
                    steps.push((count, true), at, *version, None);
                }
                for (at, row) in writes {
                    steps.push(
                        (count, false),
                        at,
                        row.as_ref().map(|row| row.version),
                        row.as_ref(),
                    );
                }
            }
            let Steps { numbers, expects, addresses, versions, dues, values } = &steps;
            let mut parameters = vec![
                (&count as _, Type::INT4),
                (numbers as _, Type::INT4_ARRAY),
                (expects as _, Type::BOOL_ARRAY),
            ];
            parameters.extend(addresses.iter().map(|column| (column as _, Type::BYTEA_ARRAY)));
            parameters.extend([
                (versions as _, Type::INT8_ARRAY),
                (dues as _, Type::INT8_ARRAY),
                (values as _, Type::BYTEA_ARRAY),
            ]);
            let query = "SELECT callboard_commit($1, $2, $3, $4, $5, $6, $7, $8, $9, $10)";
            Ok(self.ask(&self.writer, (query, &parameters), Doubtful).await?[0].get(0))
        })
    }

    fn close(&self) {
        for slot in [&self.reader, &self.writer] {
            drop(slot.try_lock().map(|mut slot| slot.take()));
        }
    }
}

impl fmt::Debug for Postgres {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Postgres").field(&self.config.get_hosts()).finish()
    }
}
