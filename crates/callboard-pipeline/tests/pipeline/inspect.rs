use callboard::__private::inspect::Inspector;
use callboard::System;
use callboard::pipeline::{Pipeline, Stage, StageState};
use callboard_pipeline::__private::running;

use crate::support::{A, B, gives, hangs, soon};

#[tokio::test]
async fn a_run_is_listed_with_its_stages_until_it_ends() {
    let inspector = Inspector::new(&System::current());
    let stages = [gives(Stage::builder("a").ranks(2), 0), hangs(Stage::builder("b").input(&A))];
    let run = Pipeline::new(stages).unwrap().want(&B).start().unwrap();
    let mut progress = run.progress();
    while progress.stages()[1].state != StageState::Running {
        soon(progress.changed()).await;
    }

    // The runtime's only thread is blocked meanwhile.
    let runs = std::thread::scope(|scope| scope.spawn(|| running(&inspector)).join().unwrap());
    let [listed] = &runs[..] else { panic!("{runs:?}") };
    assert_eq!((listed.task, &*listed.name), (run.task_ref().id(), "pipeline"));
    let stages: Vec<_> =
        listed.stages.iter().map(|(it, _)| (it.state, it.ranks_finished)).collect();
    assert_eq!(stages, [(StageState::Finished, 2), (StageState::Running, 0)]);
    let task = listed.stages[1].1.and_then(|id| System::current().find_task(id));
    assert!(task.is_some());

    run.cancel();
    assert!(soon(run).await.result().is_err());
    assert!(running(&inspector).is_empty());
}
