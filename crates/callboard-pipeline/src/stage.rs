//! Declaring a stage.

use std::error::Error;
use std::fmt;
use std::sync::Arc;

use callboard_core::__private::spawn_thread;
use callboard_core::TaskOptions;

use crate::key::{Need, Port};
use crate::ranks::{RankHandle, abort_on_cancel};
use crate::util::Value;
use crate::{Input, Key, StageContext};

/// One step of a [`Pipeline`](crate::Pipeline): what it reads, what it puts out, and its body.
///
/// ```
/// use callboard::pipeline::{Key, Stage};
///
/// const TEXT: Key<String> = Key::new("text");
///
/// let words = Stage::builder("words")
///     .ranks(4)
///     .input(TEXT.own_rank())
///     .body(async |cx| Ok(cx.get(&TEXT)?.split_whitespace().count()));
/// ```
pub struct Stage {
    pub(crate) name: Arc<str>,
    pub(crate) ranks: usize,
    pub(crate) inputs: Vec<Need>,
    pub(crate) outputs: Vec<Port>,
    pub(crate) never_skip: bool,
    /// Whether the one output is the body's result, under the stage's own name.
    pub(crate) returns_output: bool,
    pub(crate) result: Port,
    pub(crate) start: Box<StartRank>,
}

type StartRank = dyn Fn(&TaskOptions, StageContext) -> RankHandle<Value> + Send + Sync;

impl Stage {
    /// Begins a stage with one rank and no inputs, which puts out its body's result under `name`.
    pub fn builder(name: impl Into<String>) -> StageBuilder {
        let (inputs, outputs) = Default::default();
        StageBuilder { name: name.into(), ranks: 1, inputs, outputs, never_skip: false }
    }
}

impl fmt::Debug for Stage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Stage")
            .field("name", &self.name)
            .field("ranks", &self.ranks)
            .finish_non_exhaustive()
    }
}

/// A [`Stage`] that has no body yet.
#[derive(Debug)]
#[must_use]
pub struct StageBuilder {
    name: String,
    ranks: usize,
    inputs: Vec<Need>,
    outputs: Vec<Port>,
    never_skip: bool,
}

impl StageBuilder {
    /// How many ranks run the body: from 1, which is the default, to 65,536.
    pub fn ranks(self, ranks: usize) -> Self {
        Self { ranks, ..self }
    }

    /// Declares data that the stage reads: `&KEY`, [`KEY.own_rank()`](Key::own_rank) or
    /// [`KEY.optional(default)`](Key::optional). It starts once all their producers have ended.
    pub fn input<T>(mut self, input: impl Into<Input<T>>) -> Self {
        self.inputs.push(input.into().need);
        self
    }

    /// Declares data that the stage [puts out](StageContext::put). The stage then puts out nothing
    /// under its own name unless it declares that too, and its body must return `()`.
    pub fn output<T: Send + Sync + 'static>(mut self, key: &Key<T>) -> Self {
        self.outputs.push(Port::of::<T>(key.name()));
        self
    }

    /// Runs the stage even if the producer of a required input has failed. Reading that input then
    /// gives the producer's error. A cancel of the run still keeps the stage from starting.
    pub fn never_skip(self) -> Self {
        Self { never_skip: true, ..self }
    }

    /// Completes the stage. Each rank of each run is a task that calls its own clone of `body`, as
    /// in [`spawn_ranks`](crate::ranks::spawn_ranks), which also tells what a failure does.
    pub fn body<T, Fut>(
        self,
        body: impl FnOnce(StageContext) -> Fut + Clone + Send + Sync + 'static,
    ) -> Stage
    where
        T: Send + Sync + 'static,
        Fut: Future<Output = Result<T, Box<dyn Error + Send + Sync>>> + Send + 'static,
    {
        self.finish::<T>(Box::new(move |options, cx| {
            let body = body.clone();
            options.spawn(async move { Ok(Arc::new(body(cx).await?) as Value) })
        }))
    }

    /// Like [`body`](Self::body), with each rank on a thread of its own, as in
    /// [`spawn_blocking_ranks`](crate::ranks::spawn_blocking_ranks).
    pub fn blocking_body<T: Send + Sync + 'static>(
        self,
        body: impl FnOnce(StageContext) -> Result<T, Box<dyn Error + Send + Sync>>
        + Clone
        + Send
        + Sync
        + 'static,
    ) -> Stage {
        self.finish::<T>(Box::new(move |options, cx| {
            let (body, abort) = (body.clone(), cx.comm.abort_handle());
            spawn_thread(options, move || {
                Ok(Arc::new(abort_on_cancel(abort, || body(cx))?) as Value)
            })
        }))
    }

    fn finish<T: 'static>(self, start: Box<StartRank>) -> Stage {
        let Self { name, ranks, inputs, mut outputs, never_skip } = self;
        let result = Port::of::<T>(&name);
        let returns_output = outputs.is_empty();
        if returns_output {
            outputs.push(result.clone());
        }
        let name = result.name.clone();
        Stage { name, ranks, inputs, outputs, never_skip, returns_output, result, start }
    }
}
