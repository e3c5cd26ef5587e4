//! Doing as the [`Placer`] says.

use fastrand::Rng;
use tokio::sync::oneshot;

use crate::engine::asking::Wait;
use crate::engine::{Engine, LifeContext, PATIENCE, Shared, ticks_in};
use crate::io::{Entry, Slot};
use crate::placer::{Answer, Command, Patience, Placer};
use crate::wire::{self, Address, Holders, Question, Record};

pub(in crate::engine) fn new_placer(node: &Shared) -> Placer {
    let (bid, offer) = (ticks_in(node.beat().min(PATIENCE)), ticks_in(node.beat()));
    Placer::new(Patience { bid, offer }, Rng::with_seed(node.backend.random()))
}

impl LifeContext {
    /// Owns a waiting actor until a node takes it, or it is given up.
    pub(super) fn find_place(&self, entry: Entry<Record>, holders: Holders) {
        self.with_owned(move |owned| owned.keep_unplaced(entry, holders));
    }

    /// Keeps the actors at `addresses` alive for another lease, without a proxy for them.
    pub(super) async fn keep_alive(&self, addresses: &[Address]) {
        for address in addresses {
            if let Ok(Some(home)) = self.locate(address).await {
                let question = Question::Keep(address.key);
                self.run(move |engine| engine.ask(home, question, oneshot::channel().0));
            }
        }
    }
}

impl Engine {
    /// Notes that an actor which found no room might now.
    pub(crate) fn reopen_placer(&mut self) {
        self.placer.reopen();
    }

    /// Keeps alive what the arguments of the waiting actors refer to.
    pub(in crate::engine) fn keep_references(&self) {
        for record in self.owned.waiting().filter(|record| !record.references.is_empty()) {
            let (context, references) = (self.context(), record.references.clone());
            self.context().spawn(async move { context.keep_alive(&references).await });
        }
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
                self.send_question(from, Question::Bid(needs), &[], Wait::Bid(search));
            }
            Command::Offer { search, to, wait, entry } => {
                let Some(holders) = self.with_owned(|owned| owned.mark_offer(wait, true)) else {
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
            Command::Withdraw { wait, entry } => {
                self.context().spawn(async move {
                    let Entry { revision, value: record } = entry;
                    let revision =
                        context.node.store.swap(&Slot::of(&record), revision, &record).await;
                    context.run(move |engine| {
                        engine.placer.note_withdrawal(revision);
                        if revision.is_some() {
                            engine.with_owned(|owned| owned.mark_offer(wait, false));
                        }
                    });
                });
            }
            Command::Dismiss { wait: (generation, key), by } => {
                self.with_owned(|owned| owned.dismiss(key, generation, by));
            }
            Command::Retire { wait: (generation, _), entry, exit } => {
                self.context().spawn(async move { context.retire(entry, generation, exit).await });
            }
        }
    }
}
