//! What holds the program up: the ends of its chains of waiting.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::time::Duration;

use callboard_core::__private::inspect::{
    ActorView, Deadlock, Holdup, HoldupKind, Node, Repeated, Tree, Word,
};
use serde::Serialize;
use tokio::time::Instant;

use super::paging::{Page, Window};
use super::rows::{ActorName, TaskName, TaskRow, ago, oldest_first};

/// A snapshot is not of one instant, so a younger circle may never have been one.
const STANDING: Duration = Duration::from_secs(1);

/// Whether it can be believed.
fn is_certain(holdup: &Holdup<'_>) -> bool {
    holdup.circle().iter().all(|task| task.age().is_none_or(|age| age >= STANDING))
}

#[derive(Serialize)]
struct HoldupRow {
    kind: &'static str,
    task: TaskRow,
    holds_up: usize,
    circle: Option<Page<CircleRow>>,
}

impl HoldupRow {
    fn new(holdup: Holdup<'_>) -> Self {
        Self {
            kind: holdup.kind().word(),
            task: TaskRow::new(holdup.task()),
            holds_up: holdup.holds_up(),
            circle: matches!(holdup.kind(), HoldupKind::Deadlock | HoldupKind::Circle)
                .then(|| circle(holdup)),
        }
    }
}

/// What one task is held up by in the end.
#[derive(Serialize)]
pub(super) struct CulpritRow {
    #[serde(flatten)]
    holdup: HoldupRow,
    among_others: bool,
}

impl CulpritRow {
    pub(super) fn of(task: Node<'_>) -> Option<Self> {
        let holdup = HoldupRow::new(task.held_up_by().filter(is_certain)?);
        Some(Self { holdup, among_others: task.has_several_holdups() })
    }
}

#[derive(Serialize)]
pub(super) struct RankedRow {
    #[serde(flatten)]
    holdup: HoldupRow,
    /// How many more calls to the same actor hold up as many tasks.
    alike: usize,
}

/// Those that hold up the most come first. The calls that share an actor's slots all have its queue
/// behind them, so they share a row, and do not push the others out.
pub(super) fn ranked(tree: &Tree, window: Window) -> Page<RankedRow> {
    let actor_of = |holdup: Holdup<'_>| {
        let actor = holdup.task().actor().filter(|_| holdup.kind() == HoldupKind::Task)?;
        Some((ActorView::family(actor), holdup.holds_up()))
    };
    let mut calls = HashMap::new();
    for holdup in tree.holdups() {
        let Some(key) = actor_of(holdup) else { continue };
        let (oldest, count) = calls.entry(key).or_insert((holdup, 0));
        *oldest = std::cmp::min_by_key(*oldest, holdup, |it| oldest_first(&it.task()));
        *count += 1;
    }
    let others = tree.holdups().filter(|it| actor_of(*it).is_none() && is_certain(it));
    window.of_sorted(
        calls.into_values().chain(others.map(|holdup| (holdup, 1))),
        |(holdup, _)| (Reverse(holdup.holds_up()), oldest_first(&holdup.task())),
        |(holdup, count)| RankedRow { holdup: HoldupRow::new(holdup), alike: count - 1 },
    )
}

#[derive(Serialize)]
struct CircleRow {
    #[serde(flatten)]
    task: TaskName,
    actor: Option<ActorName>,
}

fn circle(deadlock: Holdup<'_>) -> Page<CircleRow> {
    let row = |task| CircleRow { task: TaskName::of(task), actor: task.actor().map(ActorName::of) };
    Window::default().of(deadlock.circle(), row)
}

#[derive(Serialize)]
pub(super) struct DeadlockRow {
    /// When it was broken, unless it still stands.
    ago: Option<f64>,
    count: u64,
    circle: Page<CircleRow>,
}

/// Those that stand come first.
pub(super) fn deadlocks(
    tree: &Tree,
    broken: &[Repeated<Deadlock>],
    now: Instant,
    window: Window,
) -> Page<DeadlockRow> {
    let standing = tree.holdups().filter(|it| it.kind() == HoldupKind::Deadlock && is_certain(it));
    let mut standing: Vec<_> = standing.collect();
    standing.sort_by_cached_key(|deadlock| oldest_first(&deadlock.task()));
    window.of(0..standing.len() + broken.len(), |at| {
        if let Some(&deadlock) = standing.get(at) {
            return DeadlockRow { ago: None, count: 1, circle: circle(deadlock) };
        }
        let Repeated { latest, count } = &broken[standing.len() + broken.len() - 1 - at];
        let circle = Window::default().of(&latest.circle, |task| CircleRow {
            task: TaskName::new(task.id, &task.name),
            actor: task.actor.as_ref().map(ActorName::from),
        });
        DeadlockRow { ago: Some(ago(latest.at, now)), count: *count, circle }
    })
}
