//! Callboard in a [tower](https://github.com/tower-rs/tower) stack, such as axum's.
//!
//! A [`CallService`] is an actor's method as a `Service`. A [`TaskLayer`] runs each HTTP request as a
//! task, so that a client's disconnect cancels all that the request started.

mod body;
mod call;
mod layer;

pub use body::TaskBody;
pub use call::CallService;
pub use layer::{TaskLayer, TaskService};

type BoxFuture<T> = std::pin::Pin<Box<dyn Future<Output = T> + Send>>;
type BoxError = Box<dyn std::error::Error + Send + Sync>;
