//! Collecting the results of many tasks, which must not cost more for each as their number grows.

use callboard::TaskHandle;

use crate::clock::Clock;

const SUCCEEDS: &str = "the task succeeds";

pub(crate) async fn join_all(mut clock: Clock, tasks: u32) -> f64 {
    while clock.is_running() {
        let handles = ended(tasks).await;
        let results = clock.time(tasks, async { futures::future::join_all(handles).await }).await;
        assert!(results.into_iter().map(|it| it.expect(SUCCEEDS)).eq(0..u64::from(tasks)));
    }
    clock.mean()
}

pub(crate) async fn as_ended(mut clock: Clock, tasks: u32) -> f64 {
    while clock.is_running() {
        let handles = ended(tasks).await;
        let mut numbers = Vec::with_capacity(handles.len());
        let lap = async {
            let mut handles = callboard::as_ended(handles);
            while let Some(handle) = handles.next().await {
                numbers.push(handle.await.expect(SUCCEEDS));
            }
        };
        clock.time(tasks, lap).await;
        numbers.sort_unstable();
        assert!(numbers.into_iter().eq(0..u64::from(tasks)));
    }
    clock.mean()
}

/// The handles of that many tasks, each of which has returned its number.
async fn ended(tasks: u32) -> Vec<TaskHandle<u64>> {
    let spawn = |number| callboard::spawn_task(async move { number });
    let handles: Vec<_> = (0..u64::from(tasks)).map(spawn).collect();
    for handle in &handles {
        handle.ended().await;
    }
    handles
}
