//! How a life begins and ends in the store.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::try_join_all;
use tokio::sync::mpsc;
use tokio::time::{sleep, timeout};

use super::lease::Lease;
use super::life::{Life, Refresh};
use super::{BEATS, Keeper, Roster};
use crate::io::{EMPTY, Entry, Slot};
use crate::types::{ClusterError, ClusterErrorKind, FORMAT, LifeId, Result};
use crate::wire::{Claim, Member, Stage};

/// More than the store needs to elect a leader.
const GRACE: Duration = Duration::from_secs(10);
/// How often entering may use up half of the lease, before that is taken to be the rule.
const SLOW_TRIES: u32 = 5;

pub(super) struct Enrolment {
    pub(super) life: Arc<Life>,
    pub(super) claim: Entry<Claim>,
    pub(super) refreshes: mpsc::UnboundedReceiver<Refresh>,
}

/// What became of another process's claim while it was watched for a term.
enum Fate {
    Lapsed,
    Renewed,
    /// It was revoked or deleted, and its slot must be read again.
    Changed,
}

impl Keeper {
    /// Takes the lease on this node's name, and enters a new life in the roster.
    pub(super) async fn enrol(&mut self, is_first: bool) -> Result<Enrolment> {
        let Member { name, term, .. } = self.member.clone();
        let slot = Slot::lease(&name);
        let (mut roster, mut late) = (Arc::default(), 0);
        loop {
            // First, so that the roster's size takes nothing from the lease.
            while answered(self.read_member(&mut roster)).await? {}
            if is_first {
                self.check_members(&roster).await?;
            }
            let found = answered(self.store.get::<Claim>(&slot)).await??;
            if let Some(holder) = found.as_ref().filter(|it| !self.tokens.contains(&it.value.token))
            {
                match self.outwait(&slot, holder).await? {
                    Fate::Lapsed => {}
                    Fate::Changed => continue,
                    Fate::Renewed => {
                        let message = format!(
                            "a live node is named {name:?} already: \
                             give this one another name with `NodeOptions::name`"
                        );
                        return Err(ClusterError::new(ClusterErrorKind::NameTaken, message));
                    }
                }
            }
            let (token, asked) = (self.backend.random(), self.backend.now());
            let claim = Claim { token, term: Some(term), is_format_1: false };
            self.tokens.push(token);
            let entered = answered(async {
                let expected = found.map_or(EMPTY, |it| it.revision);
                let Some(revision) = self.store.swap(&slot, expected, &claim).await else {
                    return Ok(None);
                };
                let mut claim = Entry { revision, value: claim };
                let id = self.enter(&mut claim).await?;
                self.announce();
                self.catch_up(&mut roster).await;
                Ok::<_, ClusterError>(id.map(|id| (id, claim)))
            });
            let (Some((id, claim)), lease) = (entered.await??, Lease::new(asked, term)) else {
                continue;
            };
            self.tokens = vec![token];
            if lease.left(self.backend.now()).is_none_or(|left| left < term / 2) {
                late += 1;
                if late < SLOW_TRIES {
                    continue;
                }
                let message = format!(
                    "the cluster's store takes {:.1?} to enter a node, which is too slow for a \
                     lease of {term:?}: set a longer one with `NodeOptions::lease`",
                    self.backend.now().steady.saturating_sub(asked.steady)
                );
                return Err(ClusterError::new(ClusterErrorKind::Unavailable, message));
            }
            let (life, refreshes) = Life::new(id, lease, roster, self.backend.clone());
            return Ok(Enrolment { life: Arc::new(life), claim, refreshes });
        }
    }

    /// Refuses to join members that this node could not work with.
    async fn check_members(&self, roster: &Roster) -> Result<()> {
        for other in roster.members.values().filter(|other| other.name != self.member.name) {
            for ours in &self.member.builds {
                let theirs = other.builds.iter().find(|theirs| theirs.name == ours.name);
                theirs.map_or(Ok(()), |theirs| theirs.check(ours)).map_err(|why| {
                    let message = format!("node {:?} builds another type: {why}", other.name);
                    ClusterError::new(ClusterErrorKind::WrongType, message)
                })?;
            }
        }
        let old = roster.members.iter().filter(|(_, member)| member.is_format_1);
        let waits: Vec<_> =
            old.map(|(life, member)| self.outwait_format_1(*life, member)).collect();
        try_join_all(waits).await.map(drop)
    }

    /// Takes a member of format 1 off the roster, unless it turns out to be alive.
    async fn outwait_format_1(&self, life: LifeId, member: &Member) -> Result<()> {
        let (name, slot) = (&member.name, Slot::lease(&member.name));
        while let Some(claim) = answered(self.store.get::<Claim>(&slot)).await??
            && claim.value.is_format_1
        {
            if let Fate::Renewed = self.outwait(&slot, &claim).await? {
                let message = format!(
                    "node {name:?} runs a release with format 1, and this one has format {FORMAT}: \
                     stop every such node before starting any of this release"
                );
                return Err(ClusterError::new(ClusterErrorKind::Unsupported, message));
            }
            if answered(self.revoke(name, &claim)).await? {
                answered(self.remove(life, member)).await?;
            }
        }
        Ok(())
    }

    /// Watches a claim that another process has left, as one does that restarts after a crash.
    async fn outwait(&self, slot: &Slot, holder: &Entry<Claim>) -> Result<Fate> {
        let Some(term) = holder.value.term else { return Ok(Fate::Lapsed) };
        let mut beats = 0;
        while beats < BEATS {
            let setbacks = self.store.setbacks();
            sleep(term / BEATS).await;
            match answered(self.store.get::<Claim>(slot)).await?? {
                Some(now) if now.revision <= holder.revision => {}
                Some(now) if now.value.term.is_some() => return Ok(Fate::Renewed),
                _ => return Ok(Fate::Changed),
            }
            beats += u32::from(self.store.setbacks() == setbacks);
        }
        Ok(Fate::Lapsed)
    }

    /// Writes this node's member record, and returns its revision, unless the lease is lost.
    async fn enter(&self, claim: &mut Entry<Claim>) -> Result<Option<u64>> {
        let name = &self.member.name;
        let (slot, lease) = (Slot::member(name), Slot::lease(name));
        loop {
            let before = self.store.get::<Member>(&slot).await?;
            // The renewal proves that what was just read is no successor's record.
            match self.store.swap(&lease, claim.revision, &claim.value).await {
                Some(revision) => claim.revision = revision,
                None => return Ok(None),
            }
            let (expected, stage) = match before {
                None => (EMPTY, Stage::First),
                Some(it) if it.value.stage == Stage::Gone => (it.revision, Stage::Later),
                Some(it) => (it.revision, Stage::Restarted),
            };
            let member = Member { token: claim.value.token, stage, ..self.member.clone() };
            if let Some(revision) = self.store.swap(&slot, expected, &member).await {
                return Ok(Some(revision));
            }
        }
    }

    /// Gives up the lease, so that the others need not wait for it to run out.
    pub(super) async fn withdraw(&self) -> Result<()> {
        let name = &self.member.name;
        while let Some(claim) = self.store.get::<Claim>(&Slot::lease(name)).await?
            && self.tokens.contains(&claim.value.token)
            && !self.revoke(name, &claim).await
        {}
        if let Some(member) = self.store.get::<Member>(&Slot::member(name)).await?
            && self.tokens.contains(&member.value.token)
        {
            self.remove(member.revision, &member.value).await;
            // The runtime is about to end, and with it the connection's queue.
            self.connection.transport.flush().await;
        }
        Ok(())
    }

    /// Returns false if the lease has changed since it was read.
    pub(super) async fn revoke(&self, name: &str, claim: &Entry<Claim>) -> bool {
        let revoked = Claim { term: None, ..claim.value };
        self.store.swap(&Slot::lease(name), claim.revision, &revoked).await.is_some()
    }

    /// Takes a life whose lease has ended off the roster.
    pub(super) async fn remove(&self, life: LifeId, member: &Member) {
        let gone = Member { stage: Stage::Gone, builds: Vec::new(), ..member.clone() };
        if self.store.swap(&Slot::member(&member.name), life, &gone).await.is_some() {
            self.announce();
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
