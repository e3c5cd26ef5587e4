//! The task at the root of a run. Its children are the stages, and theirs are the ranks.
//!
//! The driver and the stages are cooperative, so after a cancel each still waits for its children
//! and notes how they ended. Stages that come due later are born cancelled.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use callboard_collectives::Communicator;
use callboard_core::{TaskOptions, context};
use tokio::sync::oneshot;
use tokio::task::coop;

use crate::children::Children;
use crate::context::{Outbox, Outputs};
use crate::data::{Readings, Share, View, view};
use crate::graph::Graph;
use crate::progress::Board;
use crate::ranks::{self, RankError};
use crate::schedule::{Schedule, Step};
use crate::util::lock;
use crate::{Stage, StageContext, StageError};

/// The data that was asked for, each with its view once it is complete. It is not the driver's
/// result, which a cancel would discard.
pub(crate) type Wanted = Arc<Mutex<HashMap<usize, Option<View>>>>;

/// One input of one stage: a view for each rank, or a single one that all ranks share.
type Delivery = Arc<[View]>;

pub(crate) struct Driver<'a> {
    graph: &'a Graph,
    schedule: Schedule<'a>,
    board: Arc<Board>,
    wanted: Wanted,
    /// For each stage that has not had its turn, the inputs that have come.
    inboxes: HashMap<usize, Vec<Option<Delivery>>>,
    /// For data that is not complete, the share of each producer that has ended.
    shares: HashMap<usize, HashMap<usize, Share>>,
    errors: HashMap<usize, StageError>,
}

impl<'a> Driver<'a> {
    pub(crate) fn new(graph: &'a Graph, board: Arc<Board>, wanted: Wanted) -> Self {
        let schedule = Schedule::new(graph, lock(&wanted).keys().copied().collect());
        let inbox = |stage: usize| (stage, vec![None; graph.nodes[stage].reads.len()]);
        let inboxes = schedule.waiting().map(inbox).collect();
        let (shares, errors) = Default::default();
        Self { graph, schedule, board, wanted, inboxes, shares, errors }
    }

    /// Runs every stage that is needed. `shared` is the driver's graph, for the stages to hold.
    pub(crate) async fn run(mut self, shared: &Arc<Graph>) {
        let mut running = Children::new();
        loop {
            while let Some(step) = self.schedule.next() {
                match step {
                    Step::Start(stage) => running.push(self.start(shared.clone(), stage)),
                    Step::Skip { stage, origin } => {
                        self.inboxes.remove(&stage);
                        self.settle(stage, Err(self.errors[&origin].clone()));
                    }
                    Step::Complete(data) => self.deliver(data),
                }
                coop::consume_budget().await;
            }
            let Some((stage, outcome)) = running.next().await else { return };
            self.schedule.ended(stage, outcome.is_ok());
            self.settle(stage, outcome);
        }
    }

    /// Submits a stage's task. The future gives its outcome.
    fn start(
        &mut self,
        graph: Arc<Graph>,
        stage: usize,
    ) -> impl Future<Output = (usize, Result<Outputs, StageError>)> + use<> {
        let inputs = self.inboxes.remove(&stage).into_iter().flatten().flatten().collect();
        let (name, board) = (graph.nodes[stage].stage.name.clone(), self.board.clone());
        // Not the task's result, so that a failure is still reported if a cancel follows it.
        let (failed, mut failure) = oneshot::channel();
        let mut options = TaskOptions::new().name(&*name);
        // A cancel of the run alone spares the stages that are running, and no later one.
        if context::is_cancelled() {
            options = options.cancel_on(context::token());
        }
        let task = options.spawn_cooperative(async move {
            board.started(stage);
            let outcome = run_stage(&graph.nodes[stage].stage, inputs, &board, stage).await;
            outcome.map_err(|error| failed.send(error)).ok()
        });
        let task = task.cancel_on_drop();

        async move {
            let outcome = match (task.await, failure.try_recv()) {
                (Ok(Some(outputs)), _) => Ok(outputs),
                (Err(_), Ok(error)) if !error.is_cancelled() => {
                    Err(StageError::of_rank(name, error))
                }
                (Err(error), _) => Err(StageError::of_task(name, error)),
                (Ok(None), error) => {
                    Err(StageError::of_rank(name, error.expect("a stage with no outputs says why")))
                }
            };
            (stage, outcome)
        }
    }

    /// Notes a stage's outcome, and keeps those of its outputs that the run needs.
    fn settle(&mut self, stage: usize, mut outcome: Result<Outputs, StageError>) {
        let node = &self.graph.nodes[stage];
        for (output, &data) in node.writes.iter().enumerate() {
            let values = match &mut outcome {
                Ok(outputs) => Ok(std::mem::take(&mut outputs[output])),
                Err(error) => Err(error.clone()),
            };
            if self.schedule.needs(data) {
                let share = Share { stage: node.stage.name.clone(), values };
                self.shares.entry(data).or_default().insert(stage, share);
            }
        }
        self.errors.extend(outcome.as_ref().err().map(|error| (stage, error.clone())));
        self.board.ended(stage, outcome.err());
    }

    /// Hands complete data to those who will read it, and keeps none of it.
    fn deliver(&mut self, index: usize) {
        let data = &self.graph.data[index];
        let mut shares = self.shares.remove(&index).unwrap_or_default();
        let shares: Vec<_> = data.producers.iter().filter_map(|it| shares.remove(it)).collect();

        let whole: Delivery = Arc::new([view(&shares, None)]);
        let mut by_rank: Option<Delivery> = None;
        for &reader @ (stage, input) in &data.readers {
            let Some(inbox) = self.inboxes.get_mut(&stage) else { continue };
            let ranks = 0..self.graph.nodes[stage].stage.ranks;
            let delivery = if self.graph.need(reader).own_rank {
                by_rank.get_or_insert_with(|| ranks.map(|rank| view(&shares, Some(rank))).collect())
            } else {
                &whole
            };
            inbox[input] = Some(delivery.clone());
        }
        if let Some(place) = lock(&self.wanted).get_mut(&index) {
            *place = Some(whole[0].clone());
        }
    }
}

async fn run_stage(
    stage: &Stage,
    inputs: Vec<Delivery>,
    board: &Board,
    index: usize,
) -> Result<Outputs, RankError> {
    // Divided before any rank starts, so that each is the only holder of its own rank's values.
    let mut readings: Vec<_> =
        (0..stage.ranks).map(|_| Readings::new("a declared input of this stage")).collect();
    for (need, views) in stage.inputs.iter().zip(inputs) {
        for (readings, view) in readings.iter_mut().zip(views.iter().cycle()) {
            readings.insert(need.port.clone(), view.clone(), need.default.clone());
        }
    }

    let outbox = Arc::new(Outbox::new(stage));
    let mut readings = readings.into_iter();
    let start = |options: &TaskOptions, comm: Communicator| {
        let inputs = readings.next().expect("there are inputs for each rank");
        (stage.start)(options, StageContext::new(comm, inputs, outbox.clone()))
    };
    let on_finished = || board.rank_finished(index);
    let on_failed = |error: RankError| {
        if !error.is_cancelled() {
            board.failing(index, StageError::of_rank(stage.name.clone(), error));
        }
    };
    let results = ranks::run(&stage.name, stage.ranks, start, on_finished, on_failed).await;
    let (put, results) = (outbox.close(), results?);
    Ok(if stage.returns_output { vec![results.into_iter().map(Some).collect()] } else { put })
}
