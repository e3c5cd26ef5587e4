//! Finding a node for an actor that waits.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::{Arc, Mutex, Weak};

use futures_util::future::join_all;
use tokio::sync::{Mutex as Turnstile, oneshot, watch};
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;

use super::Record;
use crate::address::Address;
use crate::engine::{Reply, Vagrant};
use crate::error::ClusterErrorKind;
use crate::frame::{Answer, Exit, Holders, Question};
use crate::membership::LifeId;
use crate::shared::{Agent, lock};
use crate::store::Entry;

/// How many nodes are compared at a time. A few at random spread the load nearly as well as all.
const BIDDERS: usize = 8;

#[derive(Debug, Default)]
pub(crate) struct Market {
    /// Changes whenever an actor that found no room might now.
    rounds: watch::Sender<()>,
    /// Actors that need the same wait in one line, so that only the first of them looks.
    lines: Mutex<HashMap<Demand, Weak<Turnstile<()>>>>,
    /// Actors are placed one at a time, so that each bid counts those before it.
    floor: Turnstile<()>,
    /// The lives that owe a bid which is overdue. They are not asked for another.
    silent: Mutex<HashSet<LifeId>>,
}

type Demand = (String, Option<String>, BTreeMap<String, u64>);

/// What came of offering an actor.
enum Deal {
    NoRoom,
    /// The node that bid did not take it.
    FellThrough,
    /// Another owns it now, which may be this life.
    Taken(Option<LifeId>),
    /// It cannot be started.
    Unfit(String),
}

impl Market {
    pub(crate) fn reopen(&self) {
        lock(&self.lines).retain(|_, line| line.strong_count() > 0);
        self.rounds.send_replace(());
    }

    fn line(&self, Record { type_name, pin, blueprint, .. }: &Record) -> Arc<Turnstile<()>> {
        let demand = (type_name.clone(), pin.clone(), blueprint.resources.clone());
        let mut lines = lock(&self.lines);
        let known = lines.entry(demand).or_default();
        known.upgrade().unwrap_or_else(|| {
            let line = Arc::default();
            *known = Arc::downgrade(&line);
            line
        })
    }
}

impl Agent {
    /// Owns a waiting actor until a node takes it, or it is given up.
    pub(super) fn find_place(&self, entry: Entry<Record>, holders: Holders) {
        let (end, ended) = oneshot::channel();
        let vagrant = Vagrant { record: entry.value.clone(), on_offer: false, end: Some(end) };
        let generation = entry.revision;
        self.run(move |engine| engine.keep_vagrant(vagrant, generation, holders));
        let (this, references) = (self.clone(), entry.value.references.clone());
        let done = CancellationToken::new();
        let placing = done.clone().drop_guard();
        self.spawn(async move {
            this.hawk(entry, ended).await;
            drop(placing);
        });
        if !references.is_empty() {
            let this = self.clone();
            self.spawn(async move { this.sustain(&references, &done).await });
        }
    }

    /// Keeps the actors at `addresses` alive until `done`, without a proxy for them.
    pub(super) async fn sustain(&self, addresses: &[Address], done: &CancellationToken) {
        while done.run_until_cancelled(sleep(self.node.beat())).await.is_some() {
            for address in addresses {
                if let Ok(Some(home)) = self.locate(address).await {
                    let question = Question::Keep(address.key);
                    self.run(move |engine| engine.ask(home, question, oneshot::channel().0));
                }
            }
        }
    }

    async fn hawk(&self, mut entry: Entry<Record>, mut ended: oneshot::Receiver<Exit>) {
        let (key, generation, market) = (entry.value.key, entry.revision, &self.node.market);
        let (line, mut rounds) = (market.line(&entry.value), market.rounds.subscribe());
        let mut first_in_line = None;
        rounds.mark_changed();
        let exit = loop {
            let turn = async {
                if first_in_line.is_none() {
                    first_in_line = Some(line.lock().await);
                }
                let _ = rounds.changed().await;
                market.floor.lock().await
            };
            let _floor = tokio::select! {
                biased;
                exit = &mut ended => match exit {
                    Ok(exit) => break exit,
                    Err(_) => return,
                },
                floor = turn => floor,
            };
            match self.auction(&mut entry, generation).await {
                Deal::NoRoom => {}
                Deal::FellThrough => rounds.mark_changed(),
                Deal::Taken(by) => return self.run(move |it| it.dismiss(key, generation, by)),
                Deal::Unfit(why) => break Exit::StartFailed(why),
            }
        };
        drop(first_in_line);
        self.retire(entry, generation, exit).await;
    }

    async fn auction(&self, entry: &mut Entry<Record>, generation: u64) -> Deal {
        let Some(bidder) = self.best_bidder(&entry.value).await else { return Deal::NoRoom };
        let key = entry.value.key;
        let holders = self.consult(move |engine| engine.mark_offer(key, generation, true));
        let Some(Some(holders)) = holders.await else { return Deal::Taken(None) };
        let (revision, record) = (entry.revision, Box::new(entry.value.clone()));
        let reply = self.ask(bidder, Question::Take { revision, record, holders });
        let deal = match timeout(self.node.beat(), reply).await {
            Ok(Ok(Reply { answer: Answer::Yes, .. })) => return Deal::Taken(Some(bidder)),
            Ok(Err(error)) if error.kind() == ClusterErrorKind::BadMessage => {
                Deal::Unfit(error.to_string())
            }
            _ => Deal::FellThrough,
        };
        // A new revision withdraws the offer from a bidder that is only slow.
        match self.node.store.swap(&entry.value.slot(), revision, &entry.value).await {
            Some(revision) => entry.revision = revision,
            None => return Deal::Taken(None),
        }
        self.run(move |engine| drop(engine.mark_offer(key, generation, false)));
        deal
    }

    /// A node that has room for the actor, and has few others.
    async fn best_bidder(&self, record: &Record) -> Option<LifeId> {
        let roster = self.life.roster();
        let able = roster.members.iter().filter(|(_, member)| {
            member.builds.contains(&record.type_name)
                && record.pin.as_ref().is_none_or(|pin| *pin == member.name)
        });
        let mut able: Vec<_> = able.map(|(life, _)| *life).collect();
        able.retain(|life| !lock(&self.node.market.silent).contains(life));
        fastrand::shuffle(&mut able);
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
        self.run(move |engine| engine.ask(life, question, answer));
        let Ok(reply) = timeout(self.node.beat(), &mut answered).await else {
            lock(&self.node.market.silent).insert(life);
            let node = self.node.clone();
            self.node.runtime.spawn(async move {
                let _ = answered.await;
                lock(&node.market.silent).remove(&life);
                node.market.reopen();
            });
            return None;
        };
        let Ok(Ok(Reply { answer: Answer::Load(load), .. })) = reply else { return None };
        Some((load, life))
    }
}
