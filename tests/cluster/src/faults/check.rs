//! The rules that a history must keep.

use std::collections::{BTreeMap, HashMap, HashSet};

use super::history::{Event, Kind};

/// What a history that keeps the rules held.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Summary {
    pub calls: usize,
    pub answered: usize,
    /// Calls that ended with an error and had not been cancelled.
    pub lost: usize,
    /// `retry` calls that ran more than once.
    pub repeated: usize,
    /// States that were built in place of another.
    pub restarts: usize,
}

impl std::iter::Sum for Summary {
    fn sum<I: Iterator<Item = Self>>(summaries: I) -> Self {
        summaries.fold(Self::default(), |sum, next| Self {
            calls: sum.calls + next.calls,
            answered: sum.answered + next.answered,
            lost: sum.lost + next.lost,
            repeated: sum.repeated + next.repeated,
            restarts: sum.restarts + next.restarts,
        })
    }
}

#[derive(Default)]
struct Call {
    retry: bool,
    /// The states that ran it, and whether each was the actor's latest then.
    runs: Vec<(u64, bool)>,
    /// How many runs it had when it was cancelled.
    cancelled_after: Option<usize>,
    outcome: Option<Event>,
}

pub fn check(history: &[Event]) -> Result<Summary, String> {
    let mut calls = BTreeMap::<(u64, u64), Call>::new();
    let (mut states, mut last_run, mut overrun) = (HashMap::new(), HashMap::new(), HashSet::new());
    let mut summary = Summary::default();
    for &event in history {
        let Event { kind, actor, call: number, state } = event;
        if kind == Kind::Built {
            summary.restarts += usize::from(states.insert(actor, state).is_some());
            continue;
        }
        let call = calls.entry((actor, number)).or_default();
        match kind {
            Kind::Built | Kind::Submitted => {}
            Kind::SubmittedWithRetry => call.retry = true,
            Kind::Cancelled => call.cancelled_after = Some(call.runs.len()),
            Kind::Answered | Kind::Failed | Kind::NeverStarted => call.outcome = Some(event),
            Kind::Ran => {
                let is_current = states.get(&actor) == Some(&state);
                // A process may be frozen between the check of its lease and the call's first line.
                if !is_current && !overrun.insert(state) {
                    return Err(format!("a replaced state went on taking calls: {event:?}"));
                }
                let is_first = is_current && call.runs.is_empty();
                if is_first && last_run.insert(actor, number) > Some(number) {
                    return Err(format!("a call ran out of order: {event:?}"));
                }
                call.runs.push((state, is_current));
            }
        }
    }
    for ((actor, number), call) in &calls {
        let outcome = judge(call).map_err(|why| format!("call {number} of actor {actor} {why}"))?;
        summary.calls += 1;
        summary.answered += usize::from(outcome == Kind::Answered);
        summary.lost += usize::from(outcome != Kind::Answered && call.cancelled_after.is_none());
        summary.repeated += usize::from(call.runs.len() > 1);
    }
    Ok(summary)
}

fn judge(call: &Call) -> Result<Kind, &'static str> {
    let Event { kind, state, .. } = call.outcome.ok_or("was never resolved")?;
    let runs = call.runs.len();
    if runs > 1 && !call.retry {
        Err("ran twice")
    } else if kind == Kind::NeverStarted && runs > 0 {
        Err("ran, and its error says that it did not start")
    } else if kind == Kind::Answered && !call.runs.contains(&(state, true)) {
        Err("was answered by a state that had been replaced")
    } else if call.cancelled_after.is_some_and(|before| runs > before + 1) {
        // One run may have been on its way.
        Err("was run again after it was cancelled")
    } else {
        Ok(kind)
    }
}
