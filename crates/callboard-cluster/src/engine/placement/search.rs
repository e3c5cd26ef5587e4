//! Doing as the [`Placer`] says.

use std::time::Duration;

use fastrand::Rng;
use tokio::sync::oneshot;
use tokio::time::sleep;

use crate::engine::asking::Wait;
use crate::engine::owned::Unplaced;
use crate::engine::{Engine, LifeContext, PATIENCE, Shared, TICK};
use crate::io::{Entry, Slot};
use crate::placer::{Answer, Command, Patience, Placer};
use crate::wire::{self, Address, Holders, Question, Record};

pub(in crate::engine) fn new_placer(node: &Shared) -> Placer {
    let ticks = |time: Duration| (time.as_millis() / TICK.as_millis()).try_into().unwrap_or(0);
    let patience = Patience { bid: ticks(node.beat().min(PATIENCE)), offer: ticks(node.beat()) };
    Placer::new(patience, Rng::with_seed(node.backend.random()))
}

impl LifeContext {
    /// Owns a waiting actor until a node takes it, or it is given up.
    pub(super) fn find_place(&self, entry: Entry<Record>, holders: Holders) {
        let (wait, references) =
            ((entry.revision, entry.value.key), entry.value.references.clone());
        let (end, ended) = oneshot::channel();
        let unplaced = Unplaced { record: entry.value.clone(), on_offer: false, end: Some(end) };
        self.run(move |engine| {
            engine.keep_unplaced(unplaced, entry.revision, holders);
            engine.placer.add(entry);
        });
        let this = self.clone();
        self.spawn(async move {
            tokio::select! {
                biased;
                exit = ended => this.run(move |engine| engine.placer.end(wait, exit.ok())),
                () = this.keep_alive(&references), if !references.is_empty() => {}
            }
        });
    }

    /// Keeps the actors at `addresses` alive until it is dropped, without a proxy for them.
    pub(super) async fn keep_alive(&self, addresses: &[Address]) {
        loop {
            sleep(self.node.beat()).await;
            for address in addresses {
                if let Ok(Some(home)) = self.locate(address).await {
                    let question = Question::Keep(address.key);
                    self.run(move |engine| engine.ask(home, question, oneshot::channel().0));
                }
            }
        }
    }
}

impl Engine {
    /// Notes that an actor which found no room might now.
    pub(crate) fn reopen_placer(&mut self) {
        self.placer.reopen();
    }

    pub(in crate::engine) fn run_placer(&mut self) {
        let roster = self.life.roster();
        while let Some(command) = self.placer.poll(self.links.ticks(), &roster) {
            self.carry_out(command);
        }
    }

    fn carry_out(&mut self, command: Command) {
        let context = self.context();
        match command {
            Command::AskBid { search, from, needs } => {
                self.send_question(from, Question::Bid(needs), &[], Wait::Bid(search, from));
            }
            Command::Offer { search, to, wait: (generation, key), entry } => {
                let Some(holders) = self.mark_offer(key, generation, true) else {
                    return self.placer.hear_answer(search, Answer::Declined);
                };
                let question = Question::Take { revision: entry.revision, holders };
                self.send_question(
                    to,
                    question,
                    &wire::encode(0, &entry.value),
                    Wait::Offer(search),
                );
            }
            Command::Withdraw { wait: (generation, key), entry } => {
                self.context().spawn(async move {
                    let Entry { revision, value: record } = entry;
                    let revision =
                        context.node.store.swap(&Slot::of(&record), revision, &record).await;
                    context.run(move |engine| {
                        engine.placer.note_withdrawal(revision);
                        if revision.is_some() {
                            engine.mark_offer(key, generation, false);
                        }
                    });
                });
            }
            Command::Dismiss { wait: (generation, key), by } => self.dismiss(key, generation, by),
            Command::Retire { wait: (generation, _), entry, exit } => {
                self.context().spawn(async move { context.retire(entry, generation, exit).await });
            }
        }
    }
}
