//! Where a workload runs.

use std::mem::ManuallyDrop;

use futures::future::BoxFuture;
use tokio::runtime::Builder;

use crate::contender::Contender;

/// The runtime that a workload gets, and its caller's place in it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Stage {
    /// Two workers, with the caller in a spawned task unless the contender says otherwise.
    Usual,
    /// Two workers, with every contender's caller under `block_on`.
    Main,
    /// One worker, so no actor runs until the caller awaits.
    OneWorker,
    /// One worker and then two. The figure is the first time divided by the second.
    Scaling,
    /// Two workers and then 64, most of which have no core. The figure is as for `Scaling`.
    Crowded,
}

impl Stage {
    pub(crate) fn run(
        self,
        contender: Contender,
        program: impl Fn() -> BoxFuture<'static, f64>,
    ) -> f64 {
        match self {
            Self::Usual => in_task(contender, 2, program()),
            Self::Main => in_main(contender, 2, program()),
            Self::OneWorker => in_task(contender, 1, program()),
            Self::Scaling => in_task(contender, 1, program()) / in_task(contender, 2, program()),
            Self::Crowded => in_task(contender, 2, program()) / in_task(contender, 64, program()),
        }
    }
}

fn in_task(contender: Contender, workers: usize, program: BoxFuture<'static, f64>) -> f64 {
    const ENDS: &str = "the workload runs to its end";
    in_main(contender, workers, async move {
        match contender {
            Contender::CallboardMain => program.await,
            Contender::CallboardTask => callboard::spawn_task(program).await.expect(ENDS),
            Contender::Actix => actix::spawn(program).await.expect(ENDS),
            _ => tokio::spawn(program).await.expect(ENDS),
        }
    })
}

/// Runtimes are set up as `#[tokio::main]` and `#[actix::main]` do it. They are not dropped, since
/// the process is about to end.
fn in_main(contender: Contender, workers: usize, program: impl Future<Output = f64>) -> f64 {
    if contender == Contender::Actix {
        return ManuallyDrop::new(actix::System::new()).block_on(program);
    }
    let runtime = Builder::new_multi_thread().worker_threads(workers).enable_all().build();
    ManuallyDrop::new(runtime.expect("the runtime starts")).block_on(program)
}
