//! One group at the relay: its [`Rounds`], and the notices that their decisions call for.
//!
//! A rank hears of a failure, then of the departure that came with it, and only then of the
//! operations that these ended. So whatever it does on an error finds its mirror up to date.

use std::collections::BTreeMap;
use std::mem;
use std::sync::Arc;

use bytes::Bytes;

use super::frame::{
    Command, Event, GroupKey, Notice, Ticket, Update, Violation, WRONG_COUNT, require, require_rank,
};
use super::reductions::{FOLDED_FROM, Reduction};
use crate::failure::Failure;
use crate::rounds::{Goal, Presence, Rounds};
use crate::shrink::{ABORTED, Shrink};
use crate::signature::{Op, Signature};

/// Notices to be sent, each with its link.
pub(super) type Outbox = Vec<(usize, Notice)>;

/// Where one rank of one group is.
#[derive(Clone, Copy)]
pub(super) struct Address {
    link: usize,
    key: GroupKey,
}

impl Address {
    pub(super) fn new(link: usize, key: GroupKey) -> Self {
        Self { link, key }
    }

    pub(super) fn link(self) -> usize {
        self.link
    }

    pub(super) fn key(self) -> GroupKey {
        self.key
    }

    pub(super) fn post(self, event: Event, outbox: &mut Outbox) {
        outbox.push((self.link, Notice::new(self.key, event)));
    }
}

/// A rank of a group that is to be formed.
pub(super) struct NewMember {
    parent_rank: usize,
    address: Address,
}

impl NewMember {
    pub(super) fn parent_rank(&self) -> usize {
        self.parent_rank
    }

    pub(super) fn address(&self) -> Address {
        self.address
    }
}

pub(super) struct RelayedGroup {
    members: Vec<Member>,
    /// How many members still have an open inbox.
    readers: usize,
    rounds: Rounds,
    shrink: Shrink<Ticket>,
    /// The open rounds, by number.
    open: BTreeMap<u64, RelayedRound>,
    /// Waits that have ended and are yet to be answered.
    ended: Vec<EndedWait>,
    reductions: Vec<Reduction>,
    has_told_failure: bool,
}

struct Member {
    address: Address,
    /// What it has given for its next round.
    values: Vec<Bytes>,
    is_reading: bool,
}

struct RelayedRound {
    op: Op,
    /// What each rank has given.
    rows: BTreeMap<usize, Vec<Bytes>>,
    /// In a split, the ticket of each rank of each colour.
    colours: BTreeMap<usize, BTreeMap<usize, Ticket>>,
    waits: Vec<Wait>,
}

struct Wait {
    rank: usize,
    ticket: Ticket,
    goal: Goal,
    /// The result of a rank that only gives, and is held back by its window. It is kept here
    /// because such a rank waits on an earlier round than its own.
    result: Option<Vec<Bytes>>,
}

struct EndedWait {
    rank: usize,
    ticket: Ticket,
    outcome: Result<Vec<Bytes>, Arc<Failure>>,
}

impl RelayedRound {
    fn new(op: Op) -> Self {
        Self { op, rows: BTreeMap::new(), colours: BTreeMap::new(), waits: Vec::new() }
    }

    /// What `rank` takes, which must all be there.
    fn result_for(&self, rank: usize, size: usize) -> Vec<Bytes> {
        let column = if matches!(self.op, Op::Scatter { .. } | Op::AllToAll) { rank } else { 0 };
        self.op.givers(rank, size).map(|from| self.rows[&from][column].clone()).collect()
    }

    /// Moves the waits that `rounds` has decided to `ended`.
    fn end_waits(&mut self, rounds: &Rounds, size: usize, ended: &mut Vec<EndedWait>) {
        for wait in mem::take(&mut self.waits) {
            let Wait { rank, ticket, goal, .. } = wait;
            match rounds.outcome(goal) {
                None => self.waits.push(wait),
                // The new group is the answer.
                Some(Ok(())) if self.op == Op::Split && wait.result.is_none() => {}
                Some(outcome) => {
                    let result = |()| wait.result.unwrap_or_else(|| self.result_for(rank, size));
                    ended.push(EndedWait { rank, ticket, outcome: outcome.map(result) });
                }
            }
        }
    }
}

impl RelayedGroup {
    pub(super) fn new(addresses: Vec<Address>) -> Self {
        let member = |address| Member { address, values: Vec::new(), is_reading: true };
        Self {
            readers: addresses.len(),
            rounds: Rounds::new(addresses.len()),
            members: addresses.into_iter().map(member).collect(),
            shrink: Shrink::new(),
            open: BTreeMap::new(),
            ended: Vec::new(),
            reductions: Vec::new(),
            has_told_failure: false,
        }
    }

    /// Whether every rank has left and closed its inbox. No wait outlasts that.
    pub(super) fn is_over(&self) -> bool {
        self.readers == 0
    }

    pub(super) fn addresses(&self) -> impl Iterator<Item = Address> {
        self.members.iter().map(|member| member.address)
    }

    /// Acts for `rank`, and returns the groups that are to be formed because of it.
    pub(super) fn receive(
        &mut self,
        rank: usize,
        command: Command,
        outbox: &mut Outbox,
    ) -> Result<Vec<Vec<NewMember>>, Violation> {
        self.check(rank, &command)?;
        let was = self.rounds.presence(rank);
        match command {
            Command::Give(value) => self.members[rank].values.push(value),
            Command::Enter { ticket, op, tag, type_name, window } => {
                self.enter(
                    rank,
                    ticket,
                    &Signature::named(op, tag, type_name),
                    window,
                    None,
                    outbox,
                );
            }
            Command::Split { ticket, tag, colour } => {
                self.enter(
                    rank,
                    ticket,
                    &Signature::new::<()>(Op::Split, tag),
                    0,
                    Some(colour),
                    outbox,
                );
            }
            Command::Shrink { ticket } => {
                if let Err(exclusion) = self.shrink.join(&mut self.rounds, rank, ticket) {
                    self.deny(rank, ticket, exclusion);
                }
            }
            Command::Folded { ticket, value } => {
                self.end_reductions(|it| it.folder == (rank, ticket), value.as_ref());
            }
            Command::TimeOut { ticket, after } => {
                self.end_reductions(|it| it.waiting.contains(&(rank, ticket)), None);
                let mut waits = self.open.values().flat_map(|round| &round.waits);
                if let Some(wait) = waits.find(|w| (w.rank, w.ticket) == (rank, ticket)) {
                    self.rounds.time_out(rank, wait.goal, after);
                }
            }
            Command::Overdue => self.shrink.time_out(rank),
            Command::Refuse { call, problem } => {
                self.rounds.fail_next(rank, Failure::invalid(rank, call, problem));
            }
            Command::Abort { reason } => {
                self.rounds.abort(rank, reason);
                if let Some(ticket) = self.shrink.withdraw(rank) {
                    self.deny(rank, ticket, Failure::excluded(rank, ABORTED));
                }
            }
            Command::Send { to, message } => {
                self.update(to, Update::Message { from: rank, message }, outbox);
            }
            Command::Read { from } => self.update(from, Update::Read { by: rank }, outbox),
            Command::Leave { panicked: true } => self.rounds.leave(rank, Presence::Panicked),
            Command::Leave { panicked: false } => self.rounds.leave(rank, Presence::Left),
            Command::Close => return Ok(self.close(rank, Presence::Left, outbox)),
        }
        self.announce(rank, was, outbox);
        Ok(self.finish_rounds(outbox))
    }

    /// Takes out a rank whose link has ended, and returns the groups that are to be formed.
    pub(super) fn evict(
        &mut self,
        rank: usize,
        presence: Presence,
        outbox: &mut Outbox,
    ) -> Vec<Vec<NewMember>> {
        self.shrink.withdraw(rank);
        self.close(rank, presence, outbox)
    }

    fn close(
        &mut self,
        rank: usize,
        presence: Presence,
        outbox: &mut Outbox,
    ) -> Vec<Vec<NewMember>> {
        let was = self.rounds.presence(rank);
        self.rounds.leave(rank, presence);
        self.announce(rank, was, outbox);
        self.end_reductions(|it| it.folder.0 == rank, None);
        if mem::take(&mut self.members[rank].is_reading) {
            self.readers -= 1;
            self.update_all(&Update::Closed { rank }, outbox);
        }
        self.finish_rounds(outbox)
    }

    /// Refuses what a communicator's types and its own checks rule out.
    fn check(&self, rank: usize, command: &Command) -> Result<(), Violation> {
        let (size, given) = (self.members.len(), self.members[rank].values.len());
        match *command {
            Command::Read { from } => return require_rank(from, size),
            Command::TimeOut { .. }
            | Command::Folded { .. }
            | Command::Overdue
            | Command::Leave { .. }
            | Command::Close => {
                return Ok(());
            }
            Command::Give(_) => require(given < size, WRONG_COUNT)?,
            Command::Enter { op, .. } => {
                require(op != Op::Split, "splits without a colour")?;
                require_rank(op.root().unwrap_or(0), size)?;
                require(given == op.gives(rank, size), WRONG_COUNT)?;
            }
            Command::Send { to, .. } => require_rank(to, size)?,
            Command::Split { .. }
            | Command::Shrink { .. }
            | Command::Refuse { .. }
            | Command::Abort { .. } => {}
        }
        let has_left = matches!(self.rounds.presence(rank), Presence::Left | Presence::Panicked);
        require(!has_left, "comes from a rank that has left")
    }

    fn enter(
        &mut self,
        rank: usize,
        ticket: Ticket,
        signature: &Signature,
        window: usize,
        colour: Option<usize>,
        outbox: &mut Outbox,
    ) {
        let (op, size) = (signature.op(), self.members.len());
        let values = mem::take(&mut self.members[rank].values);
        let number = match self.rounds.admit(rank, signature) {
            Ok(index) => self.rounds.closed() + index as u64,
            Err(failure) => return self.deny(rank, ticket, failure),
        };
        let round = self.open.entry(number).or_insert_with(|| RelayedRound::new(op));
        round.rows.insert(rank, values);
        if let Some(colour) = colour {
            round.colours.entry(colour).or_default().insert(rank, ticket);
        }
        let goal = self.rounds.arrive(rank, window);

        let is_source = op.source() == Some(rank);
        if is_source {
            round.end_waits(&self.rounds, size, &mut self.ended);
        }
        match goal {
            Some(goal) => {
                let only_gives = is_source || op.sink().is_some_and(|sink| sink != rank);
                let result = only_gives.then(|| round.result_for(rank, size));
                let round = self.open.get_mut(&goal.round()).expect("a goal's round is open");
                round.waits.push(Wait { rank, ticket, goal, result });
            }
            None if op == Op::Split => {}
            None if op == Op::AllReduce && size >= FOLDED_FROM => {
                let values = round.result_for(rank, size);
                let others = round.waits.extract_if(.., |wait| wait.result.is_none());
                let waiting =
                    others.map(|it| (it.rank, it.ticket)).chain([(rank, ticket)]).collect();
                // The last to come is the likeliest to be there still.
                let mut post = |event| self.members[rank].address.post(event, outbox);
                values.iter().cloned().map(Event::Take).for_each(&mut post);
                post(Event::Fold { ticket });
                self.reductions.push(Reduction { values, folder: (rank, ticket), waiting });
            }
            None => self.ended.push(EndedWait {
                rank,
                ticket,
                outcome: Ok(round.result_for(rank, size)),
            }),
        }
    }

    /// Answers the reductions that are `due` with their `result`, or else with all their values.
    fn end_reductions(&mut self, due: impl Fn(&Reduction) -> bool, result: Option<&Bytes>) {
        let answers =
            self.reductions.extract_if(.., |it| due(it)).flat_map(|it| it.answers(result.cloned()));
        let ended = |(rank, ticket, values)| EndedWait { rank, ticket, outcome: Ok(values) };
        self.ended.extend(answers.map(ended));
    }

    fn deny(&mut self, rank: usize, ticket: Ticket, failure: Arc<Failure>) {
        self.ended.push(EndedWait { rank, ticket, outcome: Err(failure) });
    }

    /// Tells the mirrors of a new failure, and of `rank`'s departure unless it `was` gone before.
    fn announce(&mut self, rank: usize, was: Presence, outbox: &mut Outbox) {
        if let Some(failure) = self.rounds.failure()
            && !mem::replace(&mut self.has_told_failure, true)
        {
            self.update_all(&Update::Failed(Arc::clone(failure)), outbox);
        }
        let presence = self.rounds.presence(rank);
        if presence != was {
            self.update_all(&Update::Left { rank, presence }, outbox);
        }
    }

    /// Forgets the rounds that are no longer open, and answers every wait that has ended.
    fn finish_rounds(&mut self, outbox: &mut Outbox) -> Vec<Vec<NewMember>> {
        let (size, first_open) = (self.members.len(), self.rounds.closed());
        let mut formed = Vec::new();
        while let Some(oldest) = self.open.first_entry().filter(|round| *round.key() < first_open) {
            let mut round = oldest.remove();
            round.end_waits(&self.rounds, size, &mut self.ended);
            formed.extend(round.colours.into_values());
        }
        while self.open.len() > self.rounds.open()
            && let Some((_, mut failed)) = self.open.pop_last()
        {
            failed.end_waits(&self.rounds, size, &mut self.ended);
        }
        formed.extend(self.shrink.take_if_due(self.rounds.present()));

        for EndedWait { rank, ticket, outcome } in self.ended.drain(..) {
            let mut post = |event| self.members[rank].address.post(event, outbox);
            match outcome {
                Ok(values) => {
                    values.into_iter().map(Event::Take).for_each(&mut post);
                    post(Event::Done { ticket });
                }
                Err(failure) => post(Event::Denied { ticket, failure }),
            }
        }
        let new_member = |(parent_rank, key): (usize, Ticket)| NewMember {
            parent_rank,
            address: Address { key, ..self.members[parent_rank].address },
        };
        formed.into_iter().map(|tickets| tickets.into_iter().map(new_member).collect()).collect()
    }

    fn update(&self, rank: usize, update: Update, outbox: &mut Outbox) {
        self.members[rank].address.post(Event::Update(update), outbox);
    }

    fn update_all(&self, update: &Update, outbox: &mut Outbox) {
        (0..self.members.len()).for_each(|rank| self.update(rank, update.clone(), outbox));
    }
}
