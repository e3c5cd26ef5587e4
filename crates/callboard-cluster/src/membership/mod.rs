//! Leases and the roster.
//!
//! `enroller`, `lease`, `roster` and `detector` make the decisions, and the [`Keeper`] does their
//! I/O. It has a thread and a connection of its own, so that neither a busy moment nor a backlog of
//! calls can cost a node its lease. Every decision takes effect by a compare-and-swap in the store.

mod detector;
mod enrol;
mod enroller;
mod lease;
mod life;
mod roster;
mod watch;

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use bytes::Bytes;
use futures_util::StreamExt;
use tokio::sync::{mpsc, oneshot};
use tokio::time::{Instant, sleep, sleep_until, timeout};
use tokio_util::sync::{CancellationToken, DropGuard};

use self::enroller::Enroller;
pub(crate) use self::life::Life;
use self::life::Refresh;
pub(crate) use self::roster::{Roster, Standing};
use crate::io::{Backend, Channel, Connection, Entry, Slot, Store};
use crate::types::{ClusterError, ClusterErrorKind, FORMAT, Result};
use crate::wire::{Claim, Member, Stage};

/// How often a lease is renewed within its term.
pub(crate) const BEATS: u32 = 5;

/// Called when a life begins, when it is renewed, and when its roster changes. Whoever it tells must
/// [acknowledge](Life::acknowledge) that.
pub(crate) type Report = Box<dyn Fn(Arc<Life>) + Send + Sync>;

/// The running [`Keeper`]. Dropping this makes it give up the lease, and end.
pub(crate) struct Membership {
    quit: DropGuard,
    ended: oneshot::Receiver<()>,
}

impl Membership {
    pub(crate) async fn start(
        backend: &Arc<dyn Backend>,
        member: Member,
        report: Report,
    ) -> Result<(Self, Arc<Life>)> {
        let (quit, (done, ended)) = (CancellationToken::new(), oneshot::channel());
        let this = Self { quit: quit.clone().drop_guard(), ended };
        let (joined, first) = oneshot::channel();
        let keep = run(backend.clone(), member, report, joined, quit);
        let started = backend.spawn_apart(Box::pin(async move {
            let _done = done;
            keep.await;
        }));
        started.map_err(|error| {
            let message = format!("cannot start the thread that keeps the lease: {error}");
            ClusterError::new(ClusterErrorKind::Unavailable, message).caused_by(error)
        })?;
        Ok((this, first.await.expect("the keeper answers unless it is told to quit")?))
    }

    /// Returns when the others have been told, or that has been given up.
    pub(crate) async fn resign(self) {
        drop(self.quit);
        let _ = self.ended.await;
    }
}

async fn run(
    backend: Arc<dyn Backend>,
    member: Member,
    report: Report,
    joined: oneshot::Sender<Result<Arc<Life>>>,
    quit: CancellationToken,
) {
    let connection = match quit.run_until_cancelled(backend.connect()).await {
        Some(Ok(connection)) => connection,
        Some(Err(error)) => return drop(joined.send(Err(error))),
        None => return,
    };
    let term = member.term;
    let store = Store::new(connection.records.clone(), backend.clone(), term);
    let enroller = Enroller::new(member.clone(), fastrand::Rng::with_seed(backend.random()));
    let mut keeper = Keeper { backend, connection, store, member, report, enroller };
    // `run_until_cancelled` would poll it once more, and it would begin another life.
    tokio::select! {
        biased;
        () = quit.cancelled() => {}
        () = Box::pin(keeper.live(joined)) => {}
    }
    let _ = timeout(term / 2, keeper.withdraw()).await;
}

/// Keeps this node's lease and its copy of the roster, and watches other nodes' leases.
struct Keeper {
    backend: Arc<dyn Backend>,
    connection: Connection,
    store: Store,
    member: Member,
    report: Report,
    enroller: Enroller,
}

impl Keeper {
    fn beat(&self) -> Duration {
        self.member.term / BEATS
    }

    /// Lives one life after another. It returns only if the first cannot begin.
    async fn live(&mut self, joined: oneshot::Sender<Result<Arc<Life>>>) {
        let mut joined = Some(joined);
        loop {
            match (self.enrol(joined.is_some()).await, joined.take()) {
                (Ok(enrolment), joined) => {
                    let life = enrolment.life.clone();
                    let _ending = Ending(life.clone());
                    (self.report)(life.clone());
                    if let Some(joined) = joined {
                        let _ = joined.send(Ok(life.clone()));
                    }
                    tokio::select! {
                        biased;
                        () = life.over.cancelled() => {}
                        () = self.renew(&life, enrolment.claim) => {}
                        () = self.read_roster(&life, enrolment.refreshes) => {}
                        () = self.watch_others(&life) => {}
                    }
                    life.end();
                    // A node whose workers are still blocked would only be given actors that it cannot run.
                    while life.unheard.load(Relaxed) >= BEATS {
                        sleep(self.beat()).await;
                    }
                }
                (Err(error), Some(joined)) => return drop(joined.send(Err(error))),
                (Err(error), None) => {
                    tracing::warn!(%error, "the node cannot join again yet");
                    sleep(self.beat()).await;
                    // A server that lost its disk has lost the table.
                    let _ = timeout(self.member.term, self.connection.records.open()).await;
                }
            }
        }
    }

    /// Returns if the lease has been taken away. One that has only lapsed is renewed like any other.
    async fn renew(&self, life: &Arc<Life>, mut claim: Entry<Claim>) {
        let slot = Slot::lease(&self.member.name);
        let mut due = Instant::now() + self.beat();
        loop {
            sleep_until(due).await;
            due = Instant::now() + self.beat();
            // A node whose workers have all been blocked for a term must not keep its actors.
            if life.unheard.load(Relaxed) >= BEATS {
                continue;
            }
            let asked = self.backend.now();
            let swap = self.store.swap(&slot, claim.revision, &claim.value);
            let renewed = tokio::select! {
                biased;
                renewed = swap => renewed,
                () = self.reopen_table() => None,
            };
            let Some(revision) = renewed else { return };
            claim.revision = revision;
            life.lease.extend(asked);
            life.unheard.fetch_add(1, Relaxed);
            (self.report)(life.clone());
        }
    }

    /// Never returns. A server that has lost its disk would answer no write until this is done.
    async fn reopen_table(&self) {
        loop {
            sleep(self.member.term).await;
            let _ = timeout(self.member.term, self.connection.records.open()).await;
        }
    }

    /// Returns if the roster says that this life is over.
    async fn read_roster(&self, life: &Arc<Life>, mut requests: mpsc::UnboundedReceiver<Refresh>) {
        let Ok(mut news) = self.connection.transport.subscribe(Channel::Roster).await else {
            return;
        };
        let mut asking = Vec::new();
        loop {
            let mut roster = life.roster();
            if self.catch_up(&mut roster).await {
                life.roster.send_replace(roster.clone());
                (self.report)(life.clone());
            }
            if roster.standing(life.id) == Standing::Dead {
                return;
            }
            for done in asking.drain(..).flatten() {
                let _: Result<_, ()> = oneshot::Sender::send(done, ());
            }
            tokio::select! {
                biased;
                _ = requests.recv_many(&mut asking, usize::MAX) => {}
                Some(_) = news.next() => {}
                () = sleep(self.beat()) => {}
            }
        }
    }

    /// Reads what is new. Returns whether there was anything.
    async fn catch_up(&self, roster: &mut Arc<Roster>) -> bool {
        let before = roster.cursor;
        while self.read_member(roster).await {}
        roster.cursor != before
    }

    /// Reads the next record, if there is one.
    async fn read_member(&self, roster: &mut Arc<Roster>) -> bool {
        let Some(entry) = self.store.poll_next::<Member>(&Slot::members(), roster.cursor).await
        else {
            return false;
        };
        let (roster, revision) = (Arc::make_mut(roster), entry.revision);
        match entry.value {
            Ok(value) => {
                if value.stage == Stage::Restarted && roster.find(&value.name).is_some() {
                    let node = &value.name;
                    tracing::warn!(
                        node,
                        "a node has died and started again, and its states are lost"
                    );
                }
                roster.note(Entry { revision, value });
            }
            Err(error) => {
                tracing::warn!(%error, "a member of the cluster is left out");
                roster.cursor = revision;
            }
        }
        true
    }

    fn announce(&self) {
        self.connection.transport.outlet(Channel::Roster)(Bytes::from_static(&[FORMAT]));
    }
}

/// Ends a life, however the keeper leaves it.
struct Ending(Arc<Life>);

impl Drop for Ending {
    fn drop(&mut self) {
        self.0.end();
    }
}
