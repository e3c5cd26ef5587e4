//! The actor that owns one shard of keys, and what it is sent.

use std::sync::Arc;

use bytes::Bytes;
use callboard_core::{Emitter, TaskError, TaskErrorKind, TaskOptions, context};
use futures_util::StreamExt;
use serde::{Deserialize, Serialize};

use super::{Here, Hosted};
use crate::store::format::SHARDS;
use crate::store::ownership::Fence;
use crate::store::shared::Shared;
use crate::store::{Result, StoreError, StoreErrorKind, lock};

pub(super) const NAME: &str = "callboard.Shard";

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Request {
    pub(super) kind: String,
    pub(super) key: String,
    pub(super) method: String,
    pub(super) arguments: Bytes,
    pub(super) idempotency_key: Option<String>,
    pub(super) is_stream: bool,
}

/// Why a forwarded call failed.
#[derive(Serialize, Deserialize)]
pub(super) struct Refusal {
    pub(super) kind: TaskErrorKind,
    pub(super) cause: Option<StoreErrorKind>,
    pub(super) message: String,
    pub(super) is_unknown: bool,
    /// It took no effect, and the key's next owner may do better.
    pub(super) is_retryable: bool,
}

impl From<TaskError> for Refusal {
    fn from(error: TaskError) -> Self {
        let (cause, is_unknown) =
            (StoreError::behind(&error).map(StoreError::kind), error.outcome_unknown());
        let is_moved = matches!(cause, Some(StoreErrorKind::Superseded | StoreErrorKind::Closed));
        let is_retryable = !is_unknown && (is_moved || error.kind() == TaskErrorKind::Shutdown);
        Self { kind: error.kind(), cause, message: error.to_string(), is_unknown, is_retryable }
    }
}

impl From<StoreError> for Refusal {
    fn from(error: StoreError) -> Self {
        let (cause, message) = (Some(error.kind()), error.to_string());
        Self { kind: TaskErrorKind::Store, cause, message, is_unknown: false, is_retryable: false }
    }
}

pub(super) struct Shard {
    number: usize,
    store: Arc<Shared>,
    here: Here,
    claim: Option<(Fence, Arc<Hosted>)>,
}

#[crate::actor(remote, name = "callboard.Shard", max_concurrency = 1 << 20, crate = crate)]
impl Shard {
    pub(super) fn new(number: usize, store: Arc<Shared>, here: Here) -> Self {
        Self { number: number % SHARDS, store, here, claim: None }
    }

    #[on_start]
    async fn start(&mut self) -> Result<()> {
        let (number, store) = (self.number, self.store.clone());
        let fence = store.ownership.claim(&*store.backend, number..number + 1).await?;
        let shard = context::myself::<Self>().expect("this is its own hook").downgrade();
        let hosted = Arc::new(Hosted { number, shard, streams: Arc::default() });
        lock(&self.here).push(hosted.clone());
        self.claim = Some((fence, hosted.clone()));
        // The cluster says that the shard is this node's, so whoever has taken it must give way.
        let here = self.here.clone();
        tokio::spawn(async move {
            store.ownership.lost(fence).await;
            let is_current = lock(&here).iter().any(|other| Arc::ptr_eq(other, &hosted));
            hosted.shard.upgrade().filter(|_| is_current).map(|shard| shard.restart())
        });
        Ok(())
    }

    #[call(stream)]
    pub(super) async fn serve(&self, request: Request, out: Emitter<Result<Bytes, Refusal>>) {
        let Request { kind, key, method, arguments, idempotency_key, is_stream } = request;
        let _counted =
            self.claim.iter().filter(|_| is_stream).map(|it| it.1.streams.clone()).next();
        let Some(kind) = self.store.kind(&kind) else {
            let why =
                format!("the node that owns its key has not called `Store::actors` for {kind}");
            return out
                .send(Err(Refusal { is_retryable: true, ..StoreError::invalid(why).into() }))
                .await;
        };
        let options =
            idempotency_key.into_iter().fold(TaskOptions::new(), TaskOptions::idempotency_key);
        let mut items = match kind.submit(&key, &method, &arguments, options) {
            Ok(items) => items,
            Err(error) => {
                // A method that is unknown here may be known after this node's upgrade.
                let is_retryable = error.kind() == StoreErrorKind::Invalid;
                return out.send(Err(Refusal { is_retryable, ..error.into() })).await;
            }
        };
        while let Some(item) = items.next().await {
            // A value that cannot be sent may have been committed all the same.
            let unsent = |error: StoreError| Refusal { is_unknown: true, ..error.into() };
            out.send(
                item.map_err(Refusal::from).and_then(|it| it.map(Bytes::from).map_err(unsent)),
            )
            .await;
        }
    }
}

impl Drop for Shard {
    fn drop(&mut self) {
        if let Some((fence, hosted)) = &self.claim {
            lock(&self.here).retain(|other| !Arc::ptr_eq(other, hosted));
            self.store.ownership.release(*fence);
        }
    }
}
