//! The whole program at a glance.

use std::collections::BTreeMap;

use axum::Json;
use axum::extract::State;
use callboard_core::__private::inspect::{Node, Repeated, Tree, Wait, Word};
use serde::Serialize;

use super::holdups::{self, DeadlockRow, RankedRow};
use super::paging::{Few, Page, Window};
use super::rows::{CrashRow, EndedRow, TaskRow, oldest_first};
use super::tasks::LIVE;
use super::{Params, Reply, Shared};
use crate::program::Program;
use crate::samples::Sample;
use crate::stores::StoreProbe;

#[derive(Serialize)]
pub(super) struct Status {
    run: String,
    read_only: bool,
    shutting_down: bool,
    node: Option<String>,
    silent_nodes: usize,
    dead_nodes: usize,
    stores: usize,
}

pub(super) async fn status(State(program): Shared) -> Json<Status> {
    let (silent_nodes, dead_nodes) = program.silent_and_dead_nodes();
    Json(Status {
        run: program.run.clone(),
        read_only: program.read_only,
        shutting_down: program.inspector.is_closed(),
        node: program.node().map(str::to_owned),
        silent_nodes,
        dead_nodes,
        stores: program.inspector.standing_notices::<StoreProbe>().len(),
    })
}

#[derive(Serialize)]
pub(super) struct Overview {
    tasks: usize,
    states: BTreeMap<&'static str, usize>,
    actors: usize,
    finished: u64,
    failed: u64,
    cancelled: u64,
    samples: Vec<Sample>,
    holdups: Page<RankedRow>,
    oldest_calls: Page<TaskRow>,
    oldest_tasks: Page<TaskRow>,
    deadlocks: Page<DeadlockRow>,
    crashes: Page<Counted<CrashRow>>,
    failures: Page<Counted<EndedRow>>,
}

#[derive(Serialize)]
struct Counted<T> {
    #[serde(flatten)]
    latest: T,
    count: u64,
}

pub(super) async fn show(State(program): Shared, few: Params<Few>) -> Reply<Overview> {
    let few = few?.0.into();
    program.run(move |program| Ok(Json(Overview::new(program, few)))).await
}

impl Overview {
    fn new(Program { inspector, snapshots, samples, .. }: &Program, few: Window) -> Self {
        let tree = snapshots.get(inspector);
        let (totals, now) = (inspector.totals(), inspector.now());
        let oldest = |calls: bool| {
            let wanted = |task: &Node<'_>| task.actor().is_some() == calls && ends_a_chain(*task);
            few.of_sorted(tree.nodes().filter(wanted), oldest_first, TaskRow::new)
        };
        Self {
            tasks: tree.live(),
            states: count_states(&tree),
            actors: tree.actors().len(),
            finished: totals.finished,
            failed: totals.failed,
            cancelled: totals.cancelled,
            samples: samples.to_vec(),
            holdups: holdups::ranked(&tree, few),
            oldest_calls: oldest(true),
            oldest_tasks: oldest(false),
            deadlocks: holdups::deadlocks(&tree, &inspector.deadlocks(), now, few),
            crashes: newest(few, &inspector.crashes(), |it| CrashRow::new(it, now)),
            failures: newest(few, &inspector.failures(), |it| EndedRow::new(it, now)),
        }
    }
}

fn newest<T, R>(few: Window, all: &[Repeated<T>], row: impl Fn(&T) -> R) -> Page<Counted<R>> {
    few.of(all.iter().rev(), |it| Counted { latest: row(&it.latest), count: it.count })
}

/// A task that waits on other tasks is not the one to blame.
fn ends_a_chain(task: Node<'_>) -> bool {
    task.wait() != Wait::Nothing && task.waits_on().len() == 0
}

fn count_states(tree: &Tree) -> BTreeMap<&'static str, usize> {
    let mut counts = LIVE.map(|state| (state, 0));
    for task in tree.nodes() {
        counts.iter_mut().filter(|it| it.0 == task.state()).for_each(|it| it.1 += 1);
    }
    counts.into_iter().filter(|it| it.1 > 0).map(|(state, count)| (state.word(), count)).collect()
}
