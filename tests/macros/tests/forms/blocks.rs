//! An actor with several `impl` blocks.

use std::sync::Arc;

use callboard::{TaskState, spawn};
use tokio::sync::Semaphore;

use crate::{settle, value};

/// Its primary block knows of no call that overlaps another.
struct Store<T>(Vec<T>, Arc<Semaphore>);

#[callboard::actor(group(disk = 2))]
impl<T> Store<T> {
    fn push(&mut self, item: T) {
        self.0.push(item);
    }

    fn len(&self) -> usize {
        self.0.len()
    }
}

mod reads {
    #[callboard::actor(extend)]
    impl<T: Clone> super::Store<T> {
        pub(super) async fn first(&self) -> Option<T> {
            self.1.acquire().await.unwrap().forget();
            self.0.first().cloned()
        }

        #[call(group = "disk")]
        pub(super) async fn save(&self) {
            self.1.acquire().await.unwrap().forget();
        }

        #[call(blocking)]
        pub(super) fn scan(&self, begun: std::sync::Arc<super::Semaphore>) {
            begun.add_permits(1);
            tokio::runtime::Handle::current().block_on(self.1.acquire()).unwrap().forget();
        }
    }
}

#[tokio::test(start_paused = true)]
async fn calls_of_all_blocks_overlap_and_keep_order_as_those_of_one_would() {
    let permits = Arc::new(Semaphore::new(0));
    let store = spawn(Store(vec!['a'], permits.clone()));
    assert_eq!(value(store.len()).await, 1);
    let (firsts, saves) = ([store.first(), store.first()], [(); 3].map(|()| store.save()));
    assert_eq!(value(store.len()).await, 1);
    let (push, len) = (store.push('b'), store.len());
    settle().await;

    let (running, queued) = (TaskState::Running, TaskState::Queued);
    assert_eq!(firsts.each_ref().map(callboard::TaskHandle::state), [running; 2]);
    assert_eq!(saves.each_ref().map(callboard::TaskHandle::state), [running, running, queued]);
    assert_eq!((push.state(), len.state()), (queued, queued));
    permits.add_permits(5);
    assert_eq!(value(len).await, 2);
}

#[tokio::test]
async fn a_blocking_call_of_a_further_block_brings_the_lower_default_limit() {
    let (permits, begun) = (Arc::new(Semaphore::new(0)), Arc::new(Semaphore::new(0)));
    let store = spawn(Store(vec![()], permits.clone()));
    let scans: Vec<_> = (0..40).map(|_| store.scan(begun.clone())).collect();
    drop(begun.acquire_many(32).await);
    let pending = store.pending_calls();
    permits.add_permits(40);
    for scan in scans {
        value(scan).await;
    }
    assert_eq!(pending, 8);
}
