//! How a life begins, as the [`Enroller`](super::enroller::Enroller) says, and how it ends.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::try_join_all;
use tokio::sync::mpsc;
use tokio::time::{sleep, timeout};

use super::enroller::{ClaimWatch, Command, Event, Fate};
use super::life::{Life, Refresh};
use super::{Keeper, Roster};
use crate::io::{Entry, Slot};
use crate::types::{ClusterError, ClusterErrorKind, FORMAT, LifeId, Result};
use crate::wire::{Claim, Member, Stage};

/// More than the store needs to elect a leader.
const GRACE: Duration = Duration::from_secs(10);

pub(super) struct Enrolment {
    pub(super) life: Arc<Life>,
    pub(super) claim: Entry<Claim>,
    pub(super) refreshes: mpsc::UnboundedReceiver<Refresh>,
}

impl Keeper {
    /// Takes the lease on this node's name, and enters a new life in the roster.
    pub(super) async fn enrol(&mut self, is_first: bool) -> Result<Enrolment> {
        let (lease, member) = (Slot::lease(&self.member.name), Slot::member(&self.member.name));
        let (mut roster, mut command) = (Arc::default(), self.enroller.start());
        loop {
            let event = match command {
                Command::ReadRoster => {
                    while answered(self.read_member(&mut roster)).await? {}
                    if is_first {
                        self.check_members(&roster).await?;
                    }
                    Event::RosterRead
                }
                Command::ReadClaim(pause) => Event::Claim(self.read_claim(&lease, pause).await?),
                Command::WriteClaim(Entry { revision, value }) => {
                    Event::Written(answered(self.store.swap(&lease, revision, &value)).await?)
                }
                Command::ReadMember => Event::Member(answered(self.store.get(&member)).await??),
                Command::WriteMember(Entry { revision, value }) => {
                    Event::Written(answered(self.store.swap(&member, revision, &value)).await?)
                }
                Command::Announce => {
                    self.announce();
                    answered(self.catch_up(&mut roster)).await?;
                    Event::RosterRead
                }
                Command::Begin(id, lease, claim) => {
                    let (life, refreshes) = Life::new(id, lease, roster, self.backend.clone());
                    return Ok(Enrolment { life: Arc::new(life), claim, refreshes });
                }
            };
            command = self.enroller.advance(event, self.backend.now(), self.store.setbacks())?;
        }
    }

    async fn read_claim(&self, slot: &Slot, pause: Duration) -> Result<Option<Entry<Claim>>> {
        if !pause.is_zero() {
            sleep(pause).await;
        }
        answered(self.store.get(slot)).await?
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

    async fn outwait(&self, slot: &Slot, claim: &Entry<Claim>) -> Result<Fate> {
        let Some(mut watch) = ClaimWatch::new(claim, self.store.setbacks()) else {
            return Ok(Fate::Lapsed);
        };
        loop {
            let found = self.read_claim(slot, watch.pause).await?;
            if let Some(fate) = watch.judge(found.as_ref(), self.store.setbacks()) {
                return Ok(fate);
            }
        }
    }

    /// Gives up the lease, so that the others need not wait for it to run out.
    pub(super) async fn withdraw(&self) -> Result<()> {
        let name = &self.member.name;
        while let Some(claim) = self.store.get::<Claim>(&Slot::lease(name)).await?
            && self.enroller.owns(claim.value.token)
            && !self.revoke(name, &claim).await
        {}
        if let Some(member) = self.store.get::<Member>(&Slot::member(name)).await?
            && self.enroller.owns(member.value.token)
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
