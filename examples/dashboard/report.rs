//! A pipeline that takes its time, so that there is progress to watch.

use callboard::pipeline::{GraphError, Key, Pipeline, Stage};

use crate::shop::work;

const SALES: Key<()> = Key::new("load sales");
const RETURNS: Key<()> = Key::new("load returns");
const TOTALS: Key<()> = Key::new("add up");
const SENT: Key<()> = Key::new("send report");

pub(crate) fn pipeline() -> Result<Pipeline, GraphError> {
    let stage = |name: &'static str, ranks, inputs: &[&Key<()>]| {
        let stage = inputs.iter().fold(Stage::builder(name).ranks(ranks), |it, &key| it.input(key));
        stage.body(async move |mut cx| {
            work(1000..7000).await;
            if name == "add up" {
                // The ranks that are early wait here, and the dashboard says for which.
                cx.comm.all_reduce(1, |a, b| a + b).await?;
            }
            Ok(())
        })
    };
    Pipeline::new([
        stage("load sales", 4, &[]),
        stage("load returns", 2, &[]),
        stage("add up", 4, &[&SALES, &RETURNS]),
        stage("send report", 1, &[&TOTALS]),
    ])
}

pub(crate) async fn repeat(pipeline: Pipeline) {
    loop {
        _ = pipeline.want(&SENT).start().expect("a stage puts the report out").await;
    }
}
