//! The two ends of a stream that crosses nodes.

use std::sync::Arc;

use tokio::sync::mpsc;

use super::{BUFFER, TaskStream};
use crate::task::TaskHandle;

/// How many items a method may be ahead of whoever reads it on its own node.
pub const STREAM_BUFFER: usize = BUFFER;

/// Makes the caller's end, which has `room` for so many items.
pub fn relayed_stream<T>(
    room: usize,
    start: impl FnOnce(mpsc::Sender<T>) -> TaskHandle<()>,
) -> TaskStream<T> {
    let (sender, items) = mpsc::channel(room);
    let call = start(sender).cancel_on_drop();
    TaskStream { call, items, last_read: Arc::default(), left: 0, error: None }
}

/// Takes apart a stream that has not been read.
pub fn stream_parts<T>(stream: TaskStream<T>) -> (TaskHandle<()>, mpsc::Receiver<T>) {
    (stream.call.disarm(), stream.items)
}
