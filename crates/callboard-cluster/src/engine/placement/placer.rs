//! Finding a node for an actor that waits.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::{Arc, Mutex, Weak};

use futures_util::future::join_all;
use tokio::sync::{Mutex as AsyncMutex, oneshot, watch};
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;

use crate::engine::owned::Unplaced;
use crate::engine::{LifeContext, PATIENCE, Reply};
use crate::io::{Entry, Slot};
use crate::membership::Roster;
use crate::types::{ActorType, ClusterErrorKind, LifeId, lock};
use crate::wire::{self, Address, Answer, Exit, Holders, Member, Question, Record};

/// How many nodes are compared at a time. A few at random spread the load nearly as well as all.
const BIDDERS: usize = 8;

#[derive(Debug, Default)]
pub(crate) struct Placer {
    /// Changes whenever an actor that found no room might now.
    rounds: watch::Sender<()>,
    /// Actors that need the same wait in one line, so that only the first of them looks.
    lines: Mutex<HashMap<Demand, Weak<AsyncMutex<()>>>>,
    /// Actors are placed one at a time, so that each bid counts those before it.
    placing: AsyncMutex<()>,
    /// The lives that owe a bid which is overdue. They are not asked for another.
    silent: Mutex<HashSet<LifeId>>,
}

type Demand = (ActorType, Option<String>, BTreeMap<String, u64>);

/// What came of offering an actor.
enum Outcome {
    NoRoom,
    /// The node that bid did not take it.
    FellThrough,
    /// Another owns it now, which may be this life.
    Taken(Option<LifeId>),
    /// It cannot be started.
    Unfit(String),
}

impl Placer {
    pub(crate) fn reopen(&self) {
        lock(&self.lines).retain(|_, line| line.strong_count() > 0);
        self.rounds.send_replace(());
    }

    fn line(&self, Record { actor_type, pin, blueprint, .. }: &Record) -> Arc<AsyncMutex<()>> {
        let demand = (actor_type.clone(), pin.clone(), blueprint.resources.clone());
        let mut lines = lock(&self.lines);
        let known = lines.entry(demand).or_default();
        known.upgrade().unwrap_or_else(|| {
            let line = Arc::default();
            *known = Arc::downgrade(&line);
            line
        })
    }
}

impl LifeContext {
    /// Owns a waiting actor until a node takes it, or it is given up.
    pub(super) fn find_place(&self, entry: Entry<Record>, holders: Holders) {
        let (end, ended) = oneshot::channel();
        let unplaced = Unplaced { record: entry.value.clone(), on_offer: false, end: Some(end) };
        let generation = entry.revision;
        self.run(move |engine| engine.keep_unplaced(unplaced, generation, holders));
        let (this, references) = (self.clone(), entry.value.references.clone());
        let done = CancellationToken::new();
        let placing = done.clone().drop_guard();
        self.spawn(async move {
            this.place(entry, ended).await;
            drop(placing);
        });
        if !references.is_empty() {
            let this = self.clone();
            self.spawn(async move { this.keep_alive(&references, &done).await });
        }
    }

    /// Keeps the actors at `addresses` alive until `done`, without a proxy for them.
    pub(super) async fn keep_alive(&self, addresses: &[Address], done: &CancellationToken) {
        while done.run_until_cancelled(sleep(self.node.beat())).await.is_some() {
            for address in addresses {
                if let Ok(Some(home)) = self.locate(address).await {
                    let question = Question::Keep(address.key);
                    self.run(move |engine| engine.ask(home, question, &[], oneshot::channel().0));
                }
            }
        }
    }

    async fn place(&self, mut entry: Entry<Record>, mut ended: oneshot::Receiver<Exit>) {
        let (key, generation, placer) = (entry.value.key, entry.revision, &self.node.placer);
        let (line, mut rounds) = (placer.line(&entry.value), placer.rounds.subscribe());
        let mut first_in_line = None;
        rounds.mark_changed();
        let exit = loop {
            let turn = async {
                if first_in_line.is_none() {
                    first_in_line = Some(line.lock().await);
                }
                let _ = rounds.changed().await;
                placer.placing.lock().await
            };
            let _one_at_a_time = tokio::select! {
                biased;
                exit = &mut ended => match exit {
                    Ok(exit) => break exit,
                    Err(_) => return,
                },
                placing = turn => placing,
            };
            match self.offer_once(&mut entry, generation).await {
                Outcome::NoRoom => {}
                Outcome::FellThrough => rounds.mark_changed(),
                Outcome::Taken(by) => return self.run(move |it| it.dismiss(key, generation, by)),
                Outcome::Unfit(why) => break Exit::StartFailed(why),
            }
        };
        drop(first_in_line);
        self.retire(entry, generation, exit).await;
    }

    async fn offer_once(&self, entry: &mut Entry<Record>, generation: u64) -> Outcome {
        let Some(bidder) = self.best_bidder(&entry.value).await else { return Outcome::NoRoom };
        let key = entry.value.key;
        let holders = self.consult(move |engine| engine.mark_offer(key, generation, true));
        let Some(Some(holders)) = holders.await else { return Outcome::Taken(None) };
        let (revision, record) = (entry.revision, wire::encode(0, &entry.value));
        let (question, (answer, reply)) =
            (Question::Take { revision, holders }, oneshot::channel());
        self.run(move |engine| engine.ask(bidder, question, &record, answer));
        let outcome = match timeout(self.node.beat(), reply).await {
            Ok(Ok(Ok(Reply { answer: Answer::Yes, .. }))) => return Outcome::Taken(Some(bidder)),
            Ok(Ok(Err(error))) if error.kind() == ClusterErrorKind::BadMessage => {
                Outcome::Unfit(error.to_string())
            }
            _ => Outcome::FellThrough,
        };
        // A new revision withdraws the offer from a bidder that is only slow.
        match self.node.store.swap(&Slot::of(&entry.value), revision, &entry.value).await {
            Some(revision) => entry.revision = revision,
            None => return Outcome::Taken(None),
        }
        self.run(move |engine| drop(engine.mark_offer(key, generation, false)));
        outcome
    }

    /// A node that has room for the actor, and has few others.
    async fn best_bidder(&self, record: &Record) -> Option<LifeId> {
        let mut able = candidates(&self.life.roster(), record);
        able.retain(|life| !lock(&self.node.placer.silent).contains(life));
        fastrand::Rng::with_seed(self.node.backend.random()).shuffle(&mut able);
        for bidders in able.chunks(BIDDERS) {
            let bids = bidders.iter().map(|&life| self.bid(life, record));
            let bids = join_all(bids).await.into_iter().flatten();
            if let Some((_, life)) = bids.min_by_key(|(load, _)| *load) {
                return Some(life);
            }
        }
        None
    }

    async fn bid(&self, life: LifeId, record: &Record) -> Option<(usize, LifeId)> {
        let (question, (answer, mut answered)) =
            (Question::Bid(record.blueprint.resources.clone()), oneshot::channel());
        self.run(move |engine| engine.ask(life, question, &[], answer));
        let Ok(reply) = timeout(self.node.beat().min(PATIENCE), &mut answered).await else {
            lock(&self.node.placer.silent).insert(life);
            let node = self.node.clone();
            self.node.runtime.spawn(async move {
                let _ = answered.await;
                lock(&node.placer.silent).remove(&life);
                node.placer.reopen();
            });
            return None;
        };
        let Ok(Ok(Reply { answer: Answer::Load(load), .. })) = reply else { return None };
        Some((load, life))
    }
}

/// The members that may run an actor. Those whose version lacks one of its methods count only if
/// all do, as after a method has been removed.
fn candidates(roster: &Roster, Record { actor_type, pin, .. }: &Record) -> Vec<LifeId> {
    let is_allowed = |member: &Member| pin.as_ref().is_none_or(|pin| *pin == member.name);
    let allowed = roster.members.iter().filter(|(_, member)| is_allowed(member));
    let (whole, lacking): (Vec<_>, Vec<_>) = allowed
        .filter_map(|(life, member)| Some((*life, member.version_of(actor_type)?)))
        .partition(|(_, version)| version.covers(actor_type));
    if whole.is_empty() { lacking } else { whole }.into_iter().map(|(life, _)| life).collect()
}
