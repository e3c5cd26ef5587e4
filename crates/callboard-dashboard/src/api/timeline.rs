//! What ran lately, and what runs now.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::time::Duration;

use axum::Json;
use axum::extract::State;
use callboard_core::__private::inspect::Node;
use callboard_core::{ActorId, EndedTask};
use serde::{Deserialize, Serialize};

use super::paging::{Page, Window};
use super::rows::{EndedRow, TaskRow, ago, oldest_first};
use super::{Params, Reply, Shared};

const MAX_ENDED: usize = 1000;
const RUNNING: Window = Window::first(200);
const TRACKS: Window = Window::first(50);

#[derive(Deserialize)]
pub(super) struct Reach {
    seconds: Option<u32>,
}

#[derive(Serialize)]
pub(super) struct Timeline {
    /// How far back `ended` is complete, which in a busy program is less than was asked for.
    seconds: f64,
    ended: Vec<EndedRow>,
    running: Page<TaskRow>,
    tracks: Page<Track>,
}

#[derive(Serialize)]
struct Track {
    actor: Option<String>,
    /// How many tasks ran on it in this time, whether or not they are given.
    tasks: usize,
}

/// A sort key: the task that holds up the most, and then the oldest.
fn worst_first(task: &Node<'_>) -> impl Copy + Ord + use<> {
    (Reverse(task.holds_up()), oldest_first(task))
}

/// In the order of their worst running tasks, and then those where nothing runs now.
fn tracks<'a>(running: impl Iterator<Item = Node<'a>>, ended: &[&EndedTask]) -> Page<Track> {
    let mut plain = (None, 0);
    let mut actors = HashMap::<ActorId, _>::new();
    let running = running.map(|task| (task.actor().map(|it| it.id), Some(worst_first(&task))));
    let ended = ended.iter().filter(|it| it.time_running().is_some()).map(|it| (it.actor(), None));
    for (actor, rank) in running.chain(ended) {
        let (worst, tasks) = actor.map_or(&mut plain, |id| actors.entry(id).or_insert((None, 0)));
        *worst = worst.take().into_iter().chain(rank).min();
        *tasks += 1;
    }
    let all = actors.into_iter().map(|(id, track)| (Some(id), track)).chain([(None, plain)]);
    TRACKS.of_sorted(
        all.filter(|&(_, (_, tasks))| tasks > 0),
        |&(actor, (worst, _))| (worst.is_none(), worst, actor),
        |(actor, (_, tasks))| Track { actor: actor.map(|id| id.to_string()), tasks },
    )
}

pub(super) async fn show(State(program): Shared, reach: Params<Reach>) -> Reply<Timeline> {
    let asked = Duration::from_secs(reach?.seconds.unwrap_or(10).into()).as_secs_f64();
    let timeline = program.run(move |program| {
        let inspector = &program.inspector;
        let tree = program.snapshots.get(inspector);
        let (recent, now) = (inspector.recent(MAX_ENDED), inspector.now());
        let is_full = recent.len() >= MAX_ENDED.min(inspector.history_capacity());
        let known = recent.first().filter(|_| is_full).map(|oldest| ago(oldest.ended_at(), now));
        let seconds = known.map_or(asked, |known| known.min(asked));
        let ended: Vec<_> = recent.iter().filter(|it| ago(it.ended_at(), now) <= seconds).collect();
        // A task may have ended since the snapshot.
        let mut ids: Vec<_> = recent.iter().map(EndedTask::id).collect();
        ids.sort_unstable();
        let runs = |it: &Node<'_>| it.running().is_some() && ids.binary_search(&it.id()).is_err();
        Ok(Timeline {
            seconds,
            ended: ended.iter().map(|task| EndedRow::new(task, now)).collect(),
            running: RUNNING.of_sorted(tree.nodes().filter(runs), worst_first, TaskRow::new),
            tracks: tracks(tree.nodes().filter(runs), &ended),
        })
    });
    timeline.await.map(Json)
}
