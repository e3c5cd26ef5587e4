//! The checked graph of a pipeline.
//!
//! Stages are joined through their data, never directly. So a name with many producers and many
//! readers costs their sum, not their product.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use callboard_collectives::__private::MAX_RANKS;

use crate::GraphErrorKind::{Circle, Duplicate, Unknown, WrongType, WrongWidth};
use crate::key::{Need, Port};
use crate::schedule::Schedule;
use crate::{GraphError, Stage};

/// Stages and data are known by their places in these lists.
pub(crate) struct Graph {
    /// In registration order.
    pub(crate) nodes: Vec<Node>,
    pub(crate) data: Vec<Data>,
    by_name: HashMap<Arc<str>, usize>,
}

/// A stage, with the data behind each of its inputs and outputs.
pub(crate) struct Node {
    pub(crate) stage: Stage,
    pub(crate) reads: Vec<usize>,
    pub(crate) writes: Vec<usize>,
}

pub(crate) struct Data {
    pub(crate) port: Port,
    /// In registration order, and never empty.
    pub(crate) producers: Vec<usize>,
    /// Each stage that reads it, and as which of its inputs.
    pub(crate) readers: Vec<(usize, usize)>,
    /// A producer whose width differs from the first one's.
    odd_width: Option<usize>,
}

impl Graph {
    pub(crate) fn new(stages: impl IntoIterator<Item = Stage>) -> Result<Self, GraphError> {
        let node = |stage| Node { stage, reads: Vec::new(), writes: Vec::new() };
        let nodes = stages.into_iter().map(node).collect();
        let mut graph = Self { nodes, data: Vec::new(), by_name: HashMap::new() };

        if let Some(name) = repeated(graph.nodes.iter().map(|node| &node.stage.name)) {
            return Err(GraphError::new(Duplicate, format!("two stages are named {name:?}")));
        }
        for index in 0..graph.nodes.len() {
            check_alone(&graph.nodes[index].stage)?;
            graph.link_outputs(index)?;
        }
        for index in 0..graph.nodes.len() {
            graph.link_inputs(index)?;
        }
        graph.check_circles()?;
        Ok(graph)
    }

    /// The data that `port` means. `user` begins the sentence "... \"name\" as u8".
    pub(crate) fn find(&self, port: &Port, user: impl Fn() -> String) -> Result<usize, GraphError> {
        let Port { name, type_name, .. } = port;
        let Some(&index) = self.by_name.get(name) else {
            let message = format!("{} {name:?}, which no stage puts out", user());
            return Err(GraphError::new(Unknown, message));
        };
        let data = &self.data[index];
        if data.port.type_id != port.type_id {
            let (first, actual) = (&self.nodes[data.producers[0]].stage.name, data.port.type_name);
            let message = format!(
                "{} {name:?} as {type_name}, but stage {first:?} puts it out as {actual}",
                user()
            );
            return Err(GraphError::new(WrongType, message));
        }
        Ok(index)
    }

    /// The input that an entry of [`Data::readers`] stands for.
    pub(crate) fn need(&self, (stage, input): (usize, usize)) -> &Need {
        &self.nodes[stage].stage.inputs[input]
    }

    fn link_outputs(&mut self, index: usize) -> Result<(), GraphError> {
        let stage = &self.nodes[index].stage;
        let mut writes = Vec::with_capacity(stage.outputs.len());
        for port in &stage.outputs {
            if !self.by_name.contains_key(&port.name) {
                self.by_name.insert(port.name.clone(), self.data.len());
                let (producers, readers) = Default::default();
                self.data.push(Data { port: port.clone(), producers, readers, odd_width: None });
            }
            let found = self.find(port, || format!("stage {:?} puts out", stage.name))?;
            let data = &mut self.data[found];
            data.producers.push(index);
            if self.nodes[data.producers[0]].stage.ranks != stage.ranks {
                data.odd_width = Some(index);
            }
            writes.push(found);
        }
        self.nodes[index].writes = writes;
        Ok(())
    }

    fn link_inputs(&mut self, index: usize) -> Result<(), GraphError> {
        let stage = &self.nodes[index].stage;
        let mut reads = Vec::with_capacity(stage.inputs.len());
        for (input, need) in stage.inputs.iter().enumerate() {
            let found = self.find(&need.port, || format!("stage {:?} reads", stage.name))?;
            if need.own_rank {
                self.check_width(stage, &self.data[found])?;
            }
            self.data[found].readers.push((index, input));
            reads.push(found);
        }
        self.nodes[index].reads = reads;
        Ok(())
    }

    fn check_width(&self, reader: &Stage, data: &Data) -> Result<(), GraphError> {
        let samples = data.odd_width.into_iter().chain([data.producers[0]]);
        let mut samples = samples.map(|producer| &self.nodes[producer].stage);
        let Some(other) = samples.find(|producer| producer.ranks != reader.ranks) else {
            return Ok(());
        };
        let message = format!(
            "stage {:?} reads its own rank's {:?}, but it has a width of {} and stage {:?} of {}",
            reader.name, data.port.name, reader.ranks, other.name, other.ranks
        );
        Err(GraphError::new(WrongWidth, message))
    }

    /// A stage that never gets its turn waits for another such stage, so following those waits
    /// leads into a circle.
    fn check_circles(&self) -> Result<(), GraphError> {
        const SHOWN: usize = 20;

        let stuck = Schedule::stuck(self);
        let Some(mut stage) = stuck.iter().position(|&stuck| stuck) else { return Ok(()) };
        let awaited: Vec<_> = (self.data.iter())
            .map(|data| data.producers.iter().copied().find(|&producer| stuck[producer]))
            .collect();

        let (mut path, mut places) = (Vec::new(), HashMap::new());
        while !places.contains_key(&stage) {
            places.insert(stage, path.len());
            path.push(&self.nodes[stage].stage.name);
            let next = self.nodes[stage].reads.iter().find_map(|&data| awaited[data]);
            stage = next.expect("a stuck stage waits for another");
        }

        let circle = &path[places[&stage]..];
        let mut names: Vec<_> = circle.iter().take(SHOWN).map(|name| format!("{name:?}")).collect();
        if circle.len() > SHOWN {
            names.push(format!("{} more", circle.len() - SHOWN));
        }
        let names = names.join(" -> ");
        let message =
            format!("stages depend on each other in a circle: {names} -> {:?}", circle[0]);
        Err(GraphError::new(Circle, message))
    }
}

/// The checks that need no other stage.
fn check_alone(stage: &Stage) -> Result<(), GraphError> {
    let (kind, problem) = if stage.ranks == 0 {
        (WrongWidth, "has no ranks".to_owned())
    } else if stage.ranks > MAX_RANKS {
        (WrongWidth, format!("has {} ranks, and the limit is {MAX_RANKS}", stage.ranks))
    } else if let Some(name) = repeated(stage.inputs.iter().map(|need| &need.port.name)) {
        (Duplicate, format!("declares the input {name:?} twice"))
    } else if let Some(name) = repeated(stage.outputs.iter().map(|port| &port.name)) {
        (Duplicate, format!("declares the output {name:?} twice"))
    } else if !stage.returns_output && !stage.result.holds::<()>() {
        let lost = stage.result.type_name;
        (WrongType, format!("declares outputs, so it must `put` them and return (), not {lost}"))
    } else {
        return Ok(());
    };
    Err(GraphError::new(kind, format!("stage {:?} {problem}", stage.name)))
}

fn repeated<'a>(mut names: impl Iterator<Item = &'a Arc<str>>) -> Option<&'a Arc<str>> {
    let mut seen = HashSet::new();
    names.find(|&name| !seen.insert(name))
}
