//! How a life begins and ends in the store.

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use tokio::sync::{mpsc, watch};
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;

use super::lease::{Claim, Lease};
use super::life::{Life, Refresh};
use super::{BEATS, Desk, Member, Stage};
use crate::error::{ClusterError, ClusterErrorKind, Result};
use crate::shared::random;
use crate::store::{EMPTY, Entry};
use crate::subjects::Slot;

/// More than the store needs to elect a leader.
const GRACE: Duration = Duration::from_secs(10);
/// How often entering may use up half of the lease, before that is taken to be the rule.
const SLOW_TRIES: u32 = 5;

pub(super) struct Enrolment {
    pub(super) life: Arc<Life>,
    pub(super) claim: Entry<Claim>,
    pub(super) refreshes: mpsc::UnboundedReceiver<Refresh>,
}

impl Desk {
    /// Takes the lease on this node's name, and enters a new life in the roster.
    pub(super) async fn enrol(&mut self) -> Result<Enrolment> {
        let Member { name, term, .. } = self.application.member.clone();
        let slot = Slot::lease(&name);
        let (mut roster, mut late) = (Arc::default(), 0);
        loop {
            // First, so that the roster's size takes nothing from the lease.
            while answered(self.read_member(&mut roster)).await? {}
            let found = answered(self.store.get::<Claim>(&slot)).await??;
            if let Some(holder) = found.as_ref().filter(|it| !self.tokens.contains(&it.value.token))
                && !self.outwait(&slot, holder).await?
            {
                continue;
            }
            let (token, asked) = (random(), Instant::now());
            let claim = Claim { token, term: Some(term) };
            self.tokens.push(token);
            let entered = answered(async {
                let expected = found.map_or(EMPTY, |it| it.revision);
                let Some(revision) = self.store.swap(&slot, expected, &claim).await else {
                    return Ok(None);
                };
                let mut claim = Entry { revision, value: claim };
                let id = self.enter(&mut claim).await?;
                self.announce().await;
                self.catch_up(&mut roster).await;
                Ok::<_, ClusterError>(id.map(|id| (id, claim)))
            });
            let (Some((id, claim)), lease) = (entered.await??, Lease::new(asked, term)) else {
                continue;
            };
            self.tokens = vec![token];
            if lease.left().is_none_or(|left| left < term / 2) {
                late += 1;
                if late < SLOW_TRIES {
                    continue;
                }
                let message = format!(
                    "the cluster's store takes {:.1?} to enter a node, which is too slow for a \
                     lease of {term:?}: set a longer one with `NodeOptions::lease`",
                    asked.elapsed()
                );
                return Err(ClusterError::new(ClusterErrorKind::Unavailable, message));
            }
            let (asks, refreshes) = mpsc::unbounded_channel();
            let life = Arc::new(Life {
                id,
                lease,
                over: CancellationToken::new(),
                begun: Mutex::default(),
                roster: watch::Sender::new(roster),
                refreshes: asks,
            });
            return Ok(Enrolment { life, claim, refreshes });
        }
    }

    /// Waits out a lease that another process has left, as one does that restarts after a crash.
    /// Returns false if the slot must be read again.
    async fn outwait(&self, slot: &Slot, holder: &Entry<Claim>) -> Result<bool> {
        let Some(term) = holder.value.term else { return Ok(true) };
        for _ in 0..BEATS {
            sleep(term / BEATS).await;
            match answered(self.store.get::<Claim>(slot)).await?? {
                Some(now) if now.revision <= holder.revision => {}
                Some(now) if now.value.term.is_some() => {
                    let name = &self.application.member.name;
                    let message = format!(
                        "a live node is named {name:?} already: \
                         give this one another name with `NodeOptions::name`"
                    );
                    return Err(ClusterError::new(ClusterErrorKind::NameTaken, message));
                }
                _ => return Ok(false),
            }
        }
        Ok(true)
    }

    /// Writes this node's member record, and returns its revision, unless the lease is lost.
    async fn enter(&self, claim: &mut Entry<Claim>) -> Result<Option<u64>> {
        let name = &self.application.member.name;
        let (slot, lease) = (Slot::member(name), Slot::lease(name));
        loop {
            let before = self.store.get::<Member>(&slot).await?;
            // The renewal proves that what was just read is no successor's record.
            match self.store.swap(&lease, claim.revision, &claim.value).await {
                Some(revision) => claim.revision = revision,
                None => return Ok(None),
            }
            let (expected, stage) =
                before.map_or((EMPTY, Stage::First), |it| (it.revision, Stage::Heir));
            let member =
                Member { token: claim.value.token, stage, ..self.application.member.clone() };
            if let Some(revision) = self.store.swap(&slot, expected, &member).await {
                return Ok(Some(revision));
            }
        }
    }

    /// Gives up the lease, so that the others need not wait for it to run out.
    pub(super) async fn withdraw(&self) -> Result<()> {
        let name = &self.application.member.name;
        while let Some(claim) = self.store.get::<Claim>(&Slot::lease(name)).await?
            && self.tokens.contains(&claim.value.token)
            && !self.revoke(name, &claim).await
        {}
        if let Some(member) = self.store.get::<Member>(&Slot::member(name)).await?
            && self.tokens.contains(&member.value.token)
        {
            self.bury(member.revision, &member.value).await;
            // The runtime is about to end, and with it the connection's queue.
            let _ = self.client.flush().await;
        }
        Ok(())
    }

    /// Returns false if the lease has changed since it was read.
    pub(super) async fn revoke(&self, name: &str, claim: &Entry<Claim>) -> bool {
        let revoked = Claim { term: None, ..claim.value };
        self.store.swap(&Slot::lease(name), claim.revision, &revoked).await.is_some()
    }

    /// Takes a life whose lease has ended off the roster.
    pub(super) async fn bury(&self, life: u64, member: &Member) {
        let gone = Member { stage: Stage::Gone, builds: Vec::new(), ..member.clone() };
        if self.store.swap(&Slot::member(&member.name), life, &gone).await.is_some() {
            self.announce().await;
        }
    }
}

async fn answered<T>(operation: impl Future<Output = T>) -> Result<T> {
    timeout(GRACE, operation).await.map_err(|_| {
        let message = "the cluster's store does not answer: check that most of the NATS servers \
                       are up, that JetStream has space, and that this user may publish to \
                       `callboard.>` and `$JS.API.>`";
        ClusterError::new(ClusterErrorKind::Unavailable, message)
    })
}
