//! Leases and the roster.
//!
//! They are kept on a thread and a connection of their own, so that neither busy workers nor a
//! backlog of calls can cost a node its lease. Every decision is a compare-and-swap in the store.

mod enrol;
mod lease;
mod life;
mod roster;
mod vigil;

use std::sync::Arc;
use std::time::{Duration, Instant};

use async_nats::Client;
use futures_util::StreamExt;
use tokio::sync::{mpsc, oneshot};
use tokio::time::{sleep, timeout};
use tokio_util::sync::{CancellationToken, DropGuard};

#[cfg(test)]
pub(crate) use self::lease::Claim;
pub(crate) use self::life::Life;
use self::life::Refresh;
pub(crate) use self::roster::{LifeId, Member, Roster, Stage, Standing};
use crate::FORMAT;
use crate::connect::{Servers, ensure_stream};
use crate::error::{ClusterError, ClusterErrorKind, Result};
use crate::store::{Entry, Store};
use crate::subjects::{News, Slot, Subjects};

/// How often a lease is renewed within its term.
pub(crate) const BEATS: u32 = 5;

/// What a node joins with.
pub(crate) struct Application {
    pub(crate) servers: Servers,
    pub(crate) subjects: Subjects,
    pub(crate) replicas: usize,
    pub(crate) member: Member,
    /// Called when a life begins, and when its roster changes.
    pub(crate) report: Box<dyn Fn(Arc<Life>) + Send>,
}

/// The thread. Dropping this makes it give up the lease, and end.
pub(crate) struct Membership {
    quit: DropGuard,
    ended: oneshot::Receiver<()>,
}

impl Membership {
    pub(crate) async fn start(application: Application) -> Result<(Self, Arc<Life>)> {
        let (quit, (done, ended)) = (CancellationToken::new(), oneshot::channel());
        let this = Self { quit: quit.clone().drop_guard(), ended };
        let (joined, first) = oneshot::channel();
        let no_thread = |error: std::io::Error| {
            let message = format!("cannot start the thread that keeps the lease: {error}");
            ClusterError::new(ClusterErrorKind::Unavailable, message).caused_by(error)
        };
        let body = move || {
            let _done = done;
            match tokio::runtime::Builder::new_current_thread().enable_all().build() {
                Ok(runtime) => runtime.block_on(run(application, joined, &quit)),
                Err(error) => drop(joined.send(Err(no_thread(error)))),
            }
        };
        std::thread::Builder::new()
            .name("callboard-lease".into())
            .spawn(body)
            .map_err(no_thread)?;
        Ok((this, first.await.expect("the thread answers unless it is told to quit")?))
    }

    /// Returns when the others have been told, or that has been given up.
    pub(crate) async fn resign(self) {
        drop(self.quit);
        let _ = self.ended.await;
    }
}

async fn run(
    application: Application,
    joined: oneshot::Sender<Result<Arc<Life>>>,
    quit: &CancellationToken,
) {
    let client = match quit.run_until_cancelled(application.servers.connect()).await {
        Some(Ok(client)) => client,
        Some(Err(error)) => return drop(joined.send(Err(error))),
        None => return,
    };
    let term = application.member.term;
    let store = Store::new(client.clone(), application.subjects.clone(), term).await;
    let mut desk = Desk { application, client, store, tokens: Vec::new() };
    quit.run_until_cancelled(Box::pin(desk.live(joined))).await;
    let _ = timeout(term / 2, desk.withdraw()).await;
}

/// The thread's state.
struct Desk {
    application: Application,
    client: Client,
    store: Store,
    /// The tokens of this node's claims that may still be in the store, oldest first.
    tokens: Vec<u64>,
}

impl Desk {
    fn beat(&self) -> Duration {
        self.application.member.term / BEATS
    }

    /// Lives one life after another. It returns only if the first cannot begin.
    async fn live(&mut self, joined: oneshot::Sender<Result<Arc<Life>>>) {
        let mut joined = Some(joined);
        loop {
            match (self.enrol().await, joined.take()) {
                (Ok(enrolment), joined) => {
                    let life = enrolment.life.clone();
                    let _ending = Ending(life.clone());
                    (self.application.report)(life.clone());
                    if let Some(joined) = joined {
                        let _ = joined.send(Ok(life.clone()));
                    }
                    tokio::select! {
                        () = self.renew(&life, enrolment.claim) => {}
                        () = self.read_roster(&life, enrolment.refreshes) => {}
                        () = self.keep_vigil(&life) => {}
                        () = lapse(&life) => {}
                        () = life.over.cancelled() => {}
                    }
                }
                (Err(error), Some(joined)) => return drop(joined.send(Err(error))),
                (Err(error), None) => {
                    tracing::warn!(%error, "the node cannot join again yet");
                    sleep(self.beat()).await;
                    // A server that lost its disk has lost the stream.
                    let Application { subjects, replicas, .. } = &self.application;
                    let ensure = ensure_stream(&self.client, subjects, *replicas);
                    let _ = timeout(self.application.member.term, ensure).await;
                }
            }
        }
    }

    /// Returns if the lease has been taken away.
    async fn renew(&self, life: &Life, mut claim: Entry<lease::Claim>) {
        let slot = Slot::lease(&self.application.member.name);
        let mut asked = Instant::now();
        loop {
            sleep(self.beat().saturating_sub(asked.elapsed())).await;
            asked = Instant::now();
            match self.store.swap(&slot, claim.revision, &claim.value).await {
                Some(revision) => claim.revision = revision,
                None => return,
            }
            life.lease.extend(asked);
        }
    }

    /// Returns if the roster says that this life is over.
    async fn read_roster(&self, life: &Arc<Life>, mut requests: mpsc::UnboundedReceiver<Refresh>) {
        let subject = self.application.subjects.news(News::Roster);
        let Ok(mut news) = self.client.subscribe(subject).await else { return };
        let mut asking = Vec::new();
        loop {
            let mut roster = life.roster();
            if self.catch_up(&mut roster).await {
                life.roster.send_replace(roster.clone());
                (self.application.report)(life.clone());
            }
            if roster.standing(life.id) == Standing::Dead {
                return;
            }
            for done in asking.drain(..).flatten() {
                let _: Result<_, ()> = oneshot::Sender::send(done, ());
            }
            tokio::select! {
                _ = requests.recv_many(&mut asking, usize::MAX) => {}
                Some(_) = news.next() => {}
                () = sleep(self.beat()) => {}
            }
        }
    }

    /// Reads what is new. Returns whether there was anything.
    async fn catch_up(&self, roster: &mut Arc<roster::Roster>) -> bool {
        let before = roster.cursor;
        while self.read_member(roster).await {}
        roster.cursor != before
    }

    /// Reads the next record, if there is one.
    async fn read_member(&self, roster: &mut Arc<roster::Roster>) -> bool {
        let Some(entry) = self.store.next(&Slot::members(), roster.cursor).await else {
            return false;
        };
        let (roster, revision) = (Arc::make_mut(roster), entry.revision);
        match entry.value {
            Ok(value) => roster.note(Entry { revision, value }),
            Err(error) => {
                tracing::warn!(%error, "a member of the cluster is left out");
                roster.cursor = revision;
            }
        }
        true
    }

    async fn announce(&self) {
        let subject = self.application.subjects.news(News::Roster);
        let _ = self.client.publish(subject, [FORMAT][..].into()).await;
    }
}

/// Ends a life, however the thread leaves it.
struct Ending(Arc<Life>);

impl Drop for Ending {
    fn drop(&mut self) {
        self.0.end();
    }
}

async fn lapse(life: &Life) {
    while let Some(left) = life.lease.left() {
        sleep(left).await;
    }
}
