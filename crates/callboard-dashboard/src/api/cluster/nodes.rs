//! Lists the cluster's nodes, and those that have gone.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};
use std::time::Duration;

use axum::{Extension, Json};
use callboard_cluster::__private::start_recording;
use callboard_cluster::NodeInfo;
use serde::Serialize;
use tokio::time::{Instant, sleep};

use super::roll::{Departure, Fate, Roll, Seen};
use super::{Cluster, Dated, Watched};
use crate::api::paging::{Page, Window};
use crate::api::{Params, Reply, text};
use crate::refusal::Refusal;

const SOME: Window = Window::first(20);
const PERIOD: Duration = Duration::from_secs(1);
/// For this long, a death is told in every view.
const ALARM: Duration = Duration::from_hours(1);

#[derive(Serialize)]
pub(super) struct Nodes {
    #[serde(flatten)]
    page: Page<NodeRow>,
    /// How many did not respond, on any page.
    silent: usize,
    departures: Page<DepartureRow>,
}

#[derive(Serialize)]
struct DepartureRow {
    name: String,
    fate: &'static str,
    ago: f64,
    back: bool,
}

impl DepartureRow {
    fn new(Departure { name, fate, at, is_back }: Departure) -> Self {
        let fate = match fate {
            Fate::Died => "died",
            Fate::Left => "left",
            Fate::Gone => "gone",
        };
        Self { name, fate, ago: at.elapsed().as_secs_f64(), back: is_back }
    }
}

#[derive(Serialize)]
struct NodeRow {
    /// Not cut, since it is part of ids. The cluster limits its length.
    name: String,
    responding: bool,
    leaving: bool,
    actors: usize,
    free_resources: Page<Resource>,
    builds: Page<String>,
}

#[derive(Serialize)]
struct Resource {
    name: String,
    amount: u64,
}

impl NodeRow {
    fn new(node: &NodeInfo) -> Self {
        let resource = |(name, &amount): (&String, _)| Resource { name: text::name(name), amount };
        Self {
            name: node.name.clone(),
            responding: node.responding,
            leaving: node.leaving,
            actors: node.placed_actors,
            free_resources: SOME.of(&node.free_resources, resource),
            builds: SOME.of(&node.builds, |name| text::name(name)),
        }
    }
}

fn lock(roll: &Mutex<Roll>) -> MutexGuard<'_, Roll> {
    roll.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Cluster {
    /// How many nodes do not respond, and how many have died lately and not come back.
    pub(crate) fn silent_and_dead(&self) -> (usize, usize) {
        let roll = lock(&self.roll);
        let is_missed = |it: &&Departure| !it.is_back && it.at.elapsed() < ALARM;
        let departures = roll.departures();
        (
            roll.silent(),
            departures.iter().filter(is_missed).filter(|it| it.fate == Fate::Died).count(),
        )
    }

    /// Listings come one at a time, so the roll gets them in order.
    async fn list_nodes(&self) -> Result<Dated<Arc<Vec<NodeInfo>>>, Refusal> {
        let (node, roll) = (self.node.clone(), Arc::clone(&self.roll));
        let fetch = async move {
            let nodes = node.list_nodes().await?;
            let seen = nodes.iter().map(|it| Seen {
                name: &it.name,
                is_responding: it.responding,
                is_leaving: it.leaving,
            });
            if lock(&roll).call(seen, Instant::now()) {
                // Only later tasks get an age.
                tokio::spawn(async move {
                    start_recording(&node).await;
                });
            }
            Ok(nodes)
        };
        self.nodes.get(fetch).await
    }
}

pub(super) async fn watch(cluster: Weak<Cluster>) {
    while let Some(cluster) = cluster.upgrade() {
        cluster.nodes.expire();
        // A viewer is told of an error, by the same listing.
        _ = cluster.list_nodes().await;
        drop(cluster);
        sleep(PERIOD).await;
    }
}

pub(super) async fn list(
    Extension(cluster): Watched,
    window: Params<Window>,
) -> Reply<Dated<Nodes>> {
    let window = window?.0;
    let Dated { value: nodes, stale } = cluster.list_nodes().await?;
    let departures = SOME.of(lock(&cluster.roll).departures(), DepartureRow::new);
    let page = window.of_sorted(nodes.iter(), |node| node.responding, NodeRow::new);
    let silent = nodes.iter().filter(|node| !node.responding).count();
    Ok(Json(Dated { value: Nodes { page, silent, departures }, stale }))
}
