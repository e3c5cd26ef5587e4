//! The calls that go on through the faults.

use std::io;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use callboard::cancel;
use fastrand::Rng;
use tokio::sync::watch;
use tokio::task::JoinSet;

use super::history::{History, Kind};

/// Writes each call that it runs into the history.
#[derive(Debug)]
pub(crate) struct Ledger {
    history: Arc<History>,
    actor: u64,
    state: u64,
}

impl Ledger {
    pub(crate) fn open((path, actor): (PathBuf, u64)) -> std::future::Ready<io::Result<Self>> {
        std::future::ready(History::open(&path).map(|history| Self::new(history.into(), actor)))
    }

    pub(super) fn new(history: Arc<History>, actor: u64) -> Self {
        let state = fastrand::u64(..) ^ u64::from(std::process::id());
        history.record(Kind::Built, actor, 0, state);
        Self { history, actor, state }
    }
}

#[callboard::actor(remote)]
impl Ledger {
    fn once(&mut self, call: u64) -> u64 {
        self.history.record(Kind::Ran, self.actor, call, self.state);
        self.state
    }

    #[call(retry)]
    fn again(&mut self, call: u64) -> u64 {
        self.once(call)
    }
}

pub(super) struct Load {
    pub(super) ledgers: Vec<LedgerRef>,
    /// How many values each has given.
    answers: watch::Sender<Vec<u64>>,
    finishing: watch::Sender<bool>,
    callers: JoinSet<()>,
}

/// The most calls that one actor has under way.
const BURST: u64 = 32;

impl Load {
    pub(super) fn start(ledgers: Vec<LedgerRef>, history: History, rng: &mut Rng) -> Self {
        let (answers, finishing) =
            (watch::Sender::new(vec![0; ledgers.len()]), watch::Sender::new(false));
        let (history, mut callers) = (Arc::new(history), JoinSet::new());
        for (index, ledger) in ledgers.iter().cloned().enumerate() {
            let (history, answers, finishing) =
                (history.clone(), answers.clone(), finishing.subscribe());
            let (mut rng, mut calls) = (rng.fork(), 0..);
            callers.spawn(async move {
                while !*finishing.borrow() {
                    let size = rng.u64(1..=BURST).try_into().unwrap();
                    let calls = calls.by_ref().take(size);
                    let given = burst(&ledger, index as u64, calls, &history, &mut rng).await;
                    answers.send_modify(|answers| answers[index] += given);
                }
            });
        }
        Self { ledgers, answers, finishing, callers }
    }

    /// Waits until every actor has answered many calls that were made after this began.
    pub(super) async fn progress(&self) {
        let before = self.answers.borrow().clone();
        let has_moved =
            |now: &Vec<u64>| now.iter().zip(&before).all(|(now, then)| *now > then + 10 * BURST);
        self.answers.subscribe().wait_for(has_moved).await.unwrap();
    }

    pub(super) async fn finish(self) {
        self.finishing.send_replace(true);
        self.callers.join_all().await;
    }
}

/// Makes some calls, cancels a few, and returns how many gave a value.
pub(super) async fn burst(
    ledger: &LedgerRef,
    actor: u64,
    calls: impl Iterator<Item = u64>,
    history: &History,
    rng: &mut Rng,
) -> u64 {
    let mut handles = Vec::new();
    for call in calls {
        let retry = rng.bool();
        history.record(
            if retry { Kind::SubmittedWithRetry } else { Kind::Submitted },
            actor,
            call,
            0,
        );
        handles.push((call, if retry { ledger.again(call) } else { ledger.once(call) }));
        // So that the cancels meet calls at every stage, and a fault finds some under way.
        if rng.u8(..8) == 0 {
            tokio::time::sleep(Duration::from_millis(1)).await;
        }
    }
    for (call, handle) in handles.iter().filter(|_| rng.u8(..8) == 0) {
        cancel(handle, true);
        history.record(Kind::Cancelled, actor, *call, 0);
    }
    let mut values = 0;
    for (call, handle) in handles {
        let (kind, state) = match handle.await {
            Ok(state) => (Kind::Answered, state),
            Err(error) if error.started() => (Kind::Failed, 0),
            Err(_) => (Kind::NeverStarted, 0),
        };
        history.record(kind, actor, call, state);
        values += u64::from(kind == Kind::Answered);
    }
    values
}
