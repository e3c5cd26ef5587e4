//! Which keys this process may write to.
//!
//! Keys fall into shards, and each shard has a row whose version is its *epoch*. An owner begins by
//! raising that, and all its commits expect it. So an earlier owner cannot commit, however it was delayed.
//! A process that is in no cluster takes every shard.

use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use tokio::sync::{OnceCell, watch};
use tokio::time::Instant;

use super::backend::{Address, Backend, Row, Transaction};
use super::format::{self, SHARD, SHARDS};
use super::{Result, StoreError, StoreErrorKind};

/// How often, and for how long, a claim that is under way tries to read an epoch.
const TRIES: u32 = 8;
const PATIENCE: Duration = Duration::from_secs(1);

pub(super) struct Ownership {
    epochs: watch::Sender<[Option<u64>; SHARDS]>,
    /// Set once it is settled whether this process takes every shard.
    settled: OnceCell<()>,
    /// When each shard's epoch was last read, in seconds.
    reviewed: [AtomicU64; SHARDS],
}

/// The epoch under which a key was loaded.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Fence {
    shard: usize,
    epoch: u64,
}

impl Fence {
    pub(super) fn expected(self) -> (Address, Option<u64>) {
        (address(self.shard), Some(self.epoch))
    }
}

fn address(shard: usize) -> Address {
    format::address(SHARD, "", &shard.to_string(), "")
}

async fn read_epoch(backend: &dyn Backend, shard: usize, mut tries: u32) -> Result<Option<u64>> {
    let start = Instant::now();
    loop {
        tries -= 1;
        match backend.get(&address(shard)).await {
            Err(_) if tries > 0 && start.elapsed() < PATIENCE => {}
            row => return Ok(row?.map(|row| row.version)),
        }
    }
}

pub(super) fn superseded() -> StoreError {
    let message = "another process has taken over this key, or has written to it";
    StoreError::new(StoreErrorKind::Superseded, message)
}

impl Ownership {
    pub(super) fn new() -> Self {
        Self {
            epochs: watch::Sender::new([None; SHARDS]),
            settled: OnceCell::new(),
            reviewed: [const { AtomicU64::new(0) }; SHARDS],
        }
    }

    /// The fence of `key`, if it needs one.
    pub(super) async fn fence(&self, backend: &dyn Backend, key: &str) -> Result<Option<Fence>> {
        if backend.is_exclusive() {
            return Ok(None);
        }
        self.settled
            .get_or_try_init(async || self.claim(backend, 0..SHARDS).await.map(drop))
            .await?;
        let shard = format::shard_of(key);
        self.epochs.borrow()[shard].map(|epoch| Some(Fence { shard, epoch })).ok_or_else(superseded)
    }

    pub(super) fn holds(&self, fence: Fence) -> bool {
        self.epochs.borrow()[fence.shard] == Some(fence.epoch)
    }

    /// Like [`holds`](Self::holds), and asks the backend once a second. Only a commit would notice a new
    /// owner otherwise, and reads could be stale for ever.
    pub(super) async fn confirm(&self, backend: &dyn Backend, fence: Fence) -> bool {
        let second = backend.now() / 1000;
        if self.reviewed[fence.shard].swap(second, Relaxed) != second {
            self.review(backend, fence).await;
        }
        self.holds(fence)
    }

    /// Takes `shards`, and returns the fence of the first.
    pub(super) async fn claim(&self, backend: &dyn Backend, shards: Range<usize>) -> Result<Fence> {
        loop {
            let (mut claim, mut fences) = (Transaction::default(), Vec::new());
            for shard in shards.clone() {
                // With one try each, the reads of all the shards would seldom pass a flaky store. One
                // that is down shows at the first.
                let tries = if fences.is_empty() { 1 } else { TRIES };
                let earlier = read_epoch(backend, shard, tries).await?;
                let epoch = earlier.map_or(1, |epoch| epoch + 1);
                claim.expects.push((address(shard), earlier));
                claim.writes.push((
                    address(shard),
                    Some(Row { version: epoch, due: None, value: Vec::new() }),
                ));
                fences.push(Fence { shard, epoch });
            }
            if backend.commit(vec![claim]).await? == [true] {
                self.epochs
                    .send_modify(|all| fences.iter().for_each(|it| all[it.shard] = Some(it.epoch)));
                return Ok(fences[0]);
            }
        }
    }

    pub(super) fn release(&self, fence: Fence) {
        self.epochs
            .send_if_modified(|all| all[fence.shard].take_if(|it| *it == fence.epoch).is_some());
    }

    /// Finds out whether the shard has another owner.
    pub(super) async fn review(&self, backend: &dyn Backend, fence: Fence) {
        let row = backend.get(&address(fence.shard)).await;
        if row.is_ok_and(|row| row.is_none_or(|row| row.version != fence.epoch)) {
            self.release(fence);
        }
    }
}

#[cfg(feature = "cluster")]
impl Ownership {
    /// Leaves each shard to be claimed by itself.
    pub(super) fn share(&self) {
        let _ = self.settled.set(());
    }

    pub(super) async fn lost(&self, fence: Fence) {
        let _ = self.epochs.subscribe().wait_for(|all| all[fence.shard] != Some(fence.epoch)).await;
    }
}
