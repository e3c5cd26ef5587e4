//! Passing a call on to the node that owns its key.
//!
//! The call keeps its turn on this node until it is answered, so its order holds even if it must be sent
//! again.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use callboard_core::__private::stored::{fail_call, set_outcome_unknown};
use callboard_core::{Emitter, TaskErrorKind, TaskStream};
use tokio::time::{Instant, sleep};

use super::Shards;
use super::shard::{Refusal, Request, ShardRef};
use crate::store::call::Call;
use crate::store::endpoint::Storable;
use crate::store::kind::Kind;
use crate::store::{Result, StoreError, StoreErrorKind, format};

/// How long a call is sent again for, while its key has no owner that takes it.
const PATIENCE: Duration = Duration::from_secs(30);

impl Call {
    pub(in crate::store) async fn forward<R: Storable>(self, kind: &Kind, key: &str) -> Result<R> {
        let mut forward = Forward::new(self, kind, key, false)?;
        let value = forward.next().await.unwrap_or_default();
        // To its end, since dropping the stream would cancel what the call has left running.
        while let Some((_, items)) = &mut forward.sent
            && items.next().await.is_some()
        {}
        format::decode("its reply", &value)
    }

    pub(in crate::store) async fn forward_stream<T: Storable>(
        self,
        kind: &Kind,
        key: &str,
        out: &Emitter<T>,
    ) -> Result<()> {
        let mut forward = Forward::new(self, kind, key, true)?;
        while let Some(item) = forward.next().await {
            let item = format::decode("an item", &item)?;
            out.send(item).await;
        }
        Ok(())
    }
}

struct Forward {
    shards: Arc<Shards>,
    request: Request,
    writes: bool,
    sent: Option<(ShardRef, TaskStream<Result<Bytes, Refusal>>)>,
    has_item: bool,
}

impl Forward {
    fn new(call: Call, kind: &Kind, key: &str, is_stream: bool) -> Result<Self> {
        let request = Request {
            kind: kind.name.to_owned(),
            key: key.to_owned(),
            method: call.method.to_owned(),
            arguments: call.arguments?.into(),
            idempotency_key: call.idempotency_key,
            is_stream,
        };
        Ok(Self {
            shards: Shards::of(&kind.store)?,
            request,
            writes: call.writes,
            sent: None,
            has_item: false,
        })
    }

    /// The next item. If there is a failure instead, this fails the running call, and never returns.
    async fn next(&mut self) -> Option<Bytes> {
        let (give_up, mut delay, mut ended) =
            (Instant::now() + PATIENCE, Duration::from_millis(1), None);
        let refusal = loop {
            let refusal = match self.try_next(&mut ended).await {
                Ok(item) => {
                    self.has_item = true;
                    return item;
                }
                Err(refusal) => refusal,
            };
            self.sent = None;
            set_outcome_unknown(self.writes && refusal.is_unknown);
            if self.has_item || !refusal.is_retryable || Instant::now() >= give_up {
                break refusal;
            }
            sleep(delay).await;
            delay = Duration::from_millis(200).min(2 * delay);
        };
        let Refusal { kind, cause, message, .. } = refusal;
        fail_call(
            kind,
            cause
                .map_or_else(|| message.as_str().into(), |it| StoreError::new(it, &message).into()),
        );
        std::future::pending().await
    }

    /// `ended` is the shard that last failed to take the call.
    async fn try_next(&mut self, ended: &mut Option<ShardRef>) -> Result<Option<Bytes>, Refusal> {
        let (shard, items) = match &mut self.sent {
            Some(sent) => sent,
            none => {
                let shard =
                    self.shards.get(format::shard_of(&self.request.key), ended.as_ref()).await;
                let shard = shard.map_err(|it| Refusal {
                    is_retryable: it.kind() != StoreErrorKind::Closed,
                    ..it.into()
                })?;
                // From here on, a cancel or a deadline may come too late to stop the commit.
                set_outcome_unknown(self.writes);
                let items = shard.serve(self.request.clone());
                none.insert((shard, items))
            }
        };
        match items.next().await.transpose() {
            Ok(item) => item.transpose(),
            Err(error) => {
                *ended = Some(shard.clone());
                let is_unknown = self.writes && (error.started() || error.outcome_unknown());
                let is_lost = matches!(
                    error.kind(),
                    TaskErrorKind::ActorDied | TaskErrorKind::Shutdown | TaskErrorKind::Cancelled
                );
                let is_retryable =
                    is_lost && !is_unknown && !callboard_core::context::is_cancelled();
                Err(Refusal { is_unknown, is_retryable, ..error.into() })
            }
        }
    }
}
