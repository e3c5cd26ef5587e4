//! An actor's workers as its mailbox knows them: who will look at it again, and who can be woken.
//!
//! Spawning a Tokio task costs about as much as all the rest of an async call. So while an actor is
//! busy, helpers that have run out of calls wait as *spares*. They end when it falls idle.

use std::mem;
use std::sync::Arc;
use std::task::Waker;

use super::Mailbox;
use super::mailbox::Inner;
use super::relay::{self, Baton};
use super::worker::Worker;
use crate::task::state::SYNC;

/// One long call keeps no more helpers than this waiting.
const MOST_SPARES: u8 = 64;

pub(super) struct Crew {
    /// The resident's waker, while it is parked.
    parked: Option<Waker>,
    /// A stack, so that each keeps its place until it is woken.
    spares: Vec<Spare>,
    /// How many spares there have been.
    serial: u32,
    /// How many workers will look at the mailbox again without being told. A plain call is short,
    /// so its worker counts. So does the resident while it builds or retires a state.
    alert: u32,
    /// At least this many of those are spares that any of Tokio's threads may run.
    roused: u8,
    /// The resident has gone, and whoever returns the last turn must finish the actor.
    vacant: bool,
}

pub(super) struct Spare {
    serial: u32,
    waker: Waker,
}

impl Spare {
    pub(super) fn wake(self) {
        self.waker.wake();
    }
}

#[derive(Clone, Copy)]
pub(super) enum Role {
    Resident,
    Helper,
}

/// How the crew counts a worker. The worker keeps it, and only the crew changes it.
#[derive(Clone, Copy)]
pub(super) enum Duty {
    Busy,
    Alert,
    /// The resident is parked, or has been summoned since and is alert.
    Parked,
    /// A helper is among the spares, or has been summoned since and is alert.
    Spare {
        place: u8,
        serial: u32,
    },
}

impl Crew {
    /// A crew whose resident is about to be spawned.
    pub(super) fn new() -> Self {
        Self { parked: None, spares: Vec::new(), serial: 0, alert: 1, roused: 0, vacant: false }
    }

    #[inline]
    pub(super) fn is_alert(&self) -> bool {
        self.alert > 0
    }

    #[inline]
    pub(super) fn has_spares(&self) -> bool {
        !self.spares.is_empty()
    }

    /// Whether spares are on their way, and will take the calls that a worker leaves.
    #[inline]
    pub(super) fn expects_spares(&self) -> bool {
        self.roused > 0
    }

    /// A worker looks at the mailbox, and stops counting as alert. Returns false to a spare that
    /// was woken by something else, such as a call that it once ran.
    #[inline]
    pub(super) fn report(&mut self, duty: &mut Duty) -> bool {
        match *duty {
            Duty::Busy => {}
            Duty::Alert => self.alert -= 1,
            Duty::Parked => self.alert -= u32::from(self.parked.take().is_none()),
            Duty::Spare { place, serial } => {
                if self.spares.get(usize::from(place)).is_some_and(|it| it.serial == serial) {
                    return false;
                }
                self.alert -= 1;
                self.roused = self.roused.saturating_sub(1);
            }
        }
        *duty = Duty::Busy;
        true
    }

    #[inline]
    pub(super) fn stay_alert(&mut self, duty: &mut Duty) {
        self.alert += 1;
        *duty = Duty::Alert;
    }

    #[inline]
    pub(super) fn park(&mut self, duty: &mut Duty, waker: &Waker) {
        self.parked = Some(waker.clone());
        *duty = Duty::Parked;
    }

    /// Returns false if there are enough.
    pub(super) fn add_spare(&mut self, duty: &mut Duty, waker: &Waker) -> bool {
        let place = u8::try_from(self.spares.len()).ok().filter(|&it| it < MOST_SPARES);
        let Some(place) = place else { return false };
        self.serial = self.serial.wrapping_add(1);
        self.spares.push(Spare { serial: self.serial, waker: waker.clone() });
        *duty = Duty::Spare { place, serial: self.serial };
        true
    }

    fn pop_spare(&mut self) -> Option<Waker> {
        let spare = self.spares.pop()?;
        if self.spares.is_empty() {
            self.spares = Vec::new();
        }
        Some(spare.waker)
    }

    /// Takes back the count of a baton that will not look at the mailbox again.
    #[inline]
    pub(super) fn stand_down(&mut self) {
        self.alert -= 1;
    }

    /// Notes that the resident has gone. It stays counted, so that nobody is summoned again.
    pub(super) fn vacate(&mut self) {
        self.alert += 1;
        self.parked = None;
        self.spares = Vec::new();
        self.vacant = true;
    }

    #[inline]
    pub(super) fn take_vacancy(&mut self) -> bool {
        self.vacant && mem::take(&mut self.vacant)
    }
}

/// A worker that has been counted as alert, and has yet to be told.
pub(super) enum Summons {
    Wake(Waker),
    Helper,
    Baton,
}

impl Inner {
    #[inline]
    pub(super) fn summon(&mut self) -> Summons {
        self.crew.alert += 1;
        if relay::is_chained(self) {
            return Summons::Baton;
        }
        let worker = self.crew.parked.take().or_else(|| self.crew.pop_spare());
        worker.map_or(Summons::Helper, Summons::Wake)
    }

    /// Whether several calls could start, the next of them async, and no spare is on its way.
    #[inline]
    pub(super) fn has_work_for_spares(&self) -> bool {
        self.crew.has_spares()
            && !self.crew.expects_spares()
            && self.queue.startable() > 1
            && self.peek().is_some_and(|call| !call.state.load().has(SYNC))
    }

    /// Summons a spare for each call that can start, or all of them once no call runs. The caller
    /// wakes them, and must then give up its thread, which alone can run the last.
    pub(super) fn rouse_spares(&mut self) -> Vec<Spare> {
        let wanted = if self.has_work_for_spares() {
            self.queue.startable()
        } else if self.queue.turns() == 0 && !self.crew.expects_spares() {
            usize::MAX
        } else {
            0
        };
        let Crew { spares, alert, roused, .. } = &mut self.crew;
        let woken = match spares.len().checked_sub(wanted) {
            Some(kept @ 1..) => spares.split_off(kept),
            _ => mem::take(spares),
        };
        let count = u8::try_from(woken.len()).expect("spares are few");
        *alert += u32::from(count);
        *roused += count;
        woken
    }
}

impl Summons {
    #[inline]
    pub(super) fn deliver(self, mailbox: &Arc<Mailbox>) {
        match self {
            Self::Wake(worker) => worker.wake(),
            Self::Helper => Worker::helper(mailbox, None).spawn(),
            Self::Baton => Baton::pass(mailbox),
        }
    }
}
