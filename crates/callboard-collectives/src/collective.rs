//! The collective operations.

use std::future::poll_fn;
use std::mem;
use std::panic::{self, AssertUnwindSafe};
use std::sync::{Arc, OnceLock};

use crate::communicator::Communicator;
use crate::error::{CollectiveError, Result};
use crate::failure::Failure;
use crate::hub::Entry;
use crate::operation::Operation;
use crate::remote::Verb;
use crate::signature::{Op, Signature};
use crate::transport::{Carries, Transport};
use crate::tray::{Slots, places, share, values};

impl<X: Transport> Communicator<X> {
    /// Resolves once every rank has called `barrier`.
    pub fn barrier(&mut self) -> Operation<()> {
        self.meet(Op::Barrier)
    }

    /// Gives every rank the value that `root` passes. What the others pass is ignored.
    ///
    /// The others wait only for the root, and the root for nobody, within its
    /// [window](Self::set_window). A root that passes `None` fails the group.
    pub fn broadcast<T>(&mut self, root: usize, value: Option<T>) -> Operation<T>
    where
        T: Clone + Send + Sync + 'static,
        X: Carries<T>,
    {
        self.begin::<T, _>(Op::Broadcast { root }, |comm, signature| {
            let value = comm.at_root(signature, value)?;
            if let Some(codec) = X::CODEC {
                return comm.relay(codec, signature, value, only);
            }
            let mut entry = comm.hub.enter(comm.rank, signature)?;
            let tray = entry.tray(OnceLock::new);
            if let Some(value) = value {
                tray.get_or_init(|| value);
            }
            Ok(comm.arrive(entry, move || share(tray)))
        })
    }

    /// Gives rank `i` the `i`th of the values that `root` passes. What the others pass is ignored.
    ///
    /// The others wait only for the root, and the root for nobody, within its
    /// [window](Self::set_window). A root that does not pass one value for each rank fails the
    /// group.
    pub fn scatter<T>(&mut self, root: usize, values: Option<Vec<T>>) -> Operation<T>
    where
        T: Send + 'static,
        X: Carries<T>,
    {
        self.begin::<T, _>(Op::Scatter { root }, |comm, signature| {
            let (rank, values) = (comm.rank, comm.at_root(signature, values)?);
            if let Some(values) = &values {
                comm.check_length(signature, values.len())?;
            }
            if let Some(codec) = X::CODEC {
                return comm.relay(codec, signature, values.into_iter().flatten(), only);
            }
            let mut entry = comm.hub.enter(rank, signature)?;
            let tray = entry.tray(|| Slots::new(0));
            if let Some(values) = values {
                tray.put_all(values);
            }
            Ok(comm.arrive(entry, move || tray.take(rank)))
        })
    }

    /// Gives `root` every rank's value, in rank order, and the others `None`.
    ///
    /// Only the root waits. The others go on at once, within their [window](Self::set_window).
    pub fn gather<T>(&mut self, root: usize, value: T) -> Operation<Option<Vec<T>>>
    where
        T: Send + 'static,
        X: Carries<T>,
    {
        self.collect(Op::Gather { root }, value, |values| values)
    }

    /// Gives `root` every rank's value folded into one by its `fold`, and the others `None`.
    ///
    /// The fold is `fold(fold(v0, v1), v2)` and so on, whatever order the ranks arrive in, so sums
    /// of floats are reproducible. Only the root waits, as in [`gather`](Self::gather).
    pub fn reduce<T, F>(&mut self, root: usize, value: T, fold: F) -> Operation<Option<T>>
    where
        T: Send + 'static,
        F: FnMut(T, T) -> T + Send + 'static,
        X: Carries<T>,
    {
        self.collect(Op::Reduce { root }, value, |values| fold_in_order(values, fold))
    }

    /// Gives every rank every rank's value, in rank order, once all have called it.
    pub fn all_gather<T>(&mut self, value: T) -> Operation<Vec<T>>
    where
        T: Clone + Send + Sync + 'static,
        X: Carries<T>,
    {
        self.share_all(Op::AllGather, value, |values| values)
    }

    /// Gives every rank every rank's value folded into one, in rank order as in
    /// [`reduce`](Self::reduce), once all have called it.
    ///
    /// The fold runs once, in the call of the last rank to arrive, so every rank must pass the
    /// same function. If it panics, that rank panics and the group fails. In a group that spans
    /// nodes, each rank folds for itself, as it awaits the result.
    pub fn all_reduce<T, F>(&mut self, value: T, fold: F) -> Operation<T>
    where
        T: Clone + Send + Sync + 'static,
        F: FnMut(T, T) -> T + Send + 'static,
        X: Carries<T>,
    {
        self.share_all(Op::AllReduce, value, |values| fold_in_order(values, fold))
    }

    /// Gives rank `i` the `i`th value of every rank, in rank order, once all have called it.
    ///
    /// A rank that does not pass one value for each rank fails the group.
    pub fn all_to_all<T>(&mut self, values: Vec<T>) -> Operation<Vec<T>>
    where
        T: Send + 'static,
        X: Carries<T>,
    {
        self.begin::<T, _>(Op::AllToAll, |comm, signature| {
            comm.check_length(signature, values.len())?;
            if let Some(codec) = X::CODEC {
                return comm.relay(codec, signature, values, |values| values);
            }
            let (rank, row) = (comm.rank, values.into_iter().map(Some).collect::<Vec<_>>());
            let mut entry = comm.hub.enter(rank, signature)?;
            let tray = entry.tray(|| Slots::new(comm.size()));
            tray.put(rank, row);
            Ok(comm.arrive(entry, move || tray.take_column(rank)))
        })
    }

    /// A round with no values.
    pub(crate) fn meet(&mut self, op: Op) -> Operation<()> {
        self.begin::<(), _>(op, |comm, signature| {
            if comm.hub.uplink.is_some() {
                return Ok(comm.relay_meeting(signature));
            }
            Ok(comm.arrive(comm.hub.enter(comm.rank, signature)?, || ()))
        })
    }

    /// A round whose values all go to the root, which passes them through `finish`.
    fn collect<T: Send + 'static, R>(
        &mut self,
        op: Op,
        value: T,
        finish: impl FnOnce(Vec<T>) -> R + Send + 'static,
    ) -> Operation<Option<R>>
    where
        X: Carries<T>,
    {
        self.begin::<T, _>(op, |comm, signature| {
            let is_root = op.root() == Some(comm.rank);
            if let Some(codec) = X::CODEC {
                let finish = move |values| is_root.then(|| finish(values));
                return comm.relay(codec, signature, [value], finish);
            }
            let mut entry = comm.hub.enter(comm.rank, signature)?;
            let tray = entry.tray(|| Slots::new(comm.size()));
            tray.put(comm.rank, value);
            Ok(comm.arrive(entry, move || is_root.then(|| finish(tray.take_all()))))
        })
    }

    /// A round that gives every rank what `combine` makes of all the values.
    fn share_all<T, R>(
        &mut self,
        op: Op,
        value: T,
        combine: impl FnOnce(Vec<T>) -> R + Send + 'static,
    ) -> Operation<R>
    where
        T: Send + 'static,
        R: Clone + Send + Sync + 'static,
        X: Carries<T>,
    {
        match X::CODEC {
            Some(codec) => self.begin::<T, _>(op, |comm, signature| {
                comm.relay(codec, signature, [value], combine)
            }),
            None => self.combine(op, value, combine, |result| result),
        }
    }

    /// A round whose last rank passes the values through `combine`. Each rank then passes its copy
    /// of the result through `finish`.
    pub(crate) fn combine<T, C, R>(
        &mut self,
        op: Op,
        value: T,
        combine: impl FnOnce(Vec<T>) -> C,
        finish: impl FnOnce(C) -> R + Send + 'static,
    ) -> Operation<R>
    where
        T: Send + 'static,
        C: Clone + Send + Sync + 'static,
    {
        self.begin::<T, _>(op, |comm, signature| {
            let mut entry = comm.hub.enter(comm.rank, signature)?;
            let tray = entry.tray(OnceLock::new);
            entry.inputs(|| places(comm.size()))[comm.rank] = Some(value);
            if entry.is_last() {
                let inputs = mem::take(entry.inputs(Vec::new));
                // `combine` may be the user's, so it runs outside the lock. The round stays open
                // meanwhile, because this rank has not arrived.
                drop(entry);
                let result = comm.fail_on_panic(signature, || combine(values(inputs)));
                tray.get_or_init(|| result);
                entry = comm.hub.enter(comm.rank, signature)?;
            }
            Ok(comm.arrive(entry, move || finish(share(tray))))
        })
    }

    /// Uses up the tag, checks the root, and has `contribute` take part in a round of `T`s.
    #[cfg_attr(not(debug_assertions), inline(always))]
    fn begin<T: 'static, R>(
        &mut self,
        op: Op,
        contribute: impl FnOnce(&Self, &Signature) -> Result<Operation<R>>,
    ) -> Operation<R> {
        let signature = Signature::new::<T>(op, self.tag.take());
        let begun = if op.root().is_some_and(|root| root >= self.size()) {
            let problem = format!("with a root out of range for a group of {}", self.size());
            Err(self.refuse(&signature, &problem))
        } else {
            contribute(self, &signature)
        };
        begun.unwrap_or_else(|error| Operation::ready(Err(error)))
    }

    /// Arrives, and runs `take` once the values that it reads are there.
    #[cfg_attr(not(debug_assertions), inline(always))]
    fn arrive<R>(
        &self,
        entry: Entry<'_>,
        take: impl FnOnce() -> R + Send + 'static,
    ) -> Operation<R> {
        let Some(goal) = entry.arrive(self.settings.window) else {
            return Operation::ready(Ok(take()));
        };
        let (own, rank) = (Arc::clone(&self.own), self.rank);
        let waiter = self.waiter(move |hub, after| {
            hub.change(|state| state.rounds.time_out(rank, goal, after));
            None
        });
        Operation::waiting(waiter, async move {
            let mut place = None;
            poll_fn(|cx| own.0.poll_goal(rank, goal, &mut place, cx)).await?;
            Ok(take())
        })
    }

    /// `value` if this is the root, which must have one, and otherwise `None`.
    fn at_root<V>(&self, signature: &Signature, value: Option<V>) -> Result<Option<V>> {
        if signature.op.root() != Some(self.rank) {
            return Ok(None);
        }
        value.map(Some).ok_or_else(|| self.refuse(signature, "with None, though it is the root"))
    }

    fn check_length(&self, signature: &Signature, length: usize) -> Result<()> {
        if length == self.size() {
            return Ok(());
        }
        let problem = format!("with a list of length {length} for a group of {}", self.size());
        Err(self.refuse(signature, &problem))
    }

    /// Fails the group over a bad argument, since the others would wait for this rank in vain.
    #[cold]
    pub(crate) fn refuse(&self, signature: &Signature, problem: &str) -> CollectiveError {
        self.hub.report(|| Verb::Refuse { call: signature.to_string(), problem: problem.into() });
        let failure = Failure::invalid(self.rank, signature, problem);
        self.hub.tell(self.rank, self.hub.change(|state| state.rounds.refuse(self.rank, failure)))
    }

    /// The caller may catch the panic and keep its communicator, so the drop cannot be relied on.
    fn fail_on_panic<R>(&self, signature: &Signature, run: impl FnOnce() -> R) -> R {
        panic::catch_unwind(AssertUnwindSafe(run)).unwrap_or_else(|payload| {
            let failure = Failure::panicked_in(self.rank, signature);
            self.hub.change(|state| state.rounds.refuse(self.rank, failure));
            panic::resume_unwind(payload)
        })
    }
}

fn only<T>(mut values: Vec<T>) -> T {
    values.pop().expect("the root gives each rank a value")
}

fn fold_in_order<T>(values: Vec<T>, fold: impl FnMut(T, T) -> T) -> T {
    values.into_iter().reduce(fold).expect("a group with a communicator has a rank")
}
