//! Each HTTP request as a task.

use std::sync::Arc;
use std::task::{Context, Poll};
use std::{fmt, mem};

use callboard_core::{TaskErrorKind, TaskOptions};
use http::request::Parts;
use http::{Method, Request, Response, StatusCode};
use http_body::Body;
use tokio::sync::oneshot;
use tower_layer::Layer;
use tower_service::Service;

use super::body::{Guard, TaskBody, split};
use super::{BoxError, BoxFuture};

type Choose = dyn Fn(&Parts, TaskOptions) -> TaskOptions + Send + Sync;

/// Runs each HTTP request as a task, named like `GET /users/7`.
///
/// The handler and its response's body are polled in that task, so the calls that they make are its
/// children. If the client goes away before the response is whole, they are all cancelled. What a
/// finished request has left running goes on, unless its options say
/// [`cancel_children_on_exit`](TaskOptions::cancel_children_on_exit).
///
/// An HTTP/1 server cannot see a disconnect behind a large request body that nobody reads, so give
/// requests a timeout too.
///
/// If the task ends before it has a response, the client gets an empty one: 504 after a deadline,
/// 500 after a panic, and otherwise 503. If it ends later, the body fails.
///
/// ```
/// use std::time::Duration;
///
/// use axum::{Router, routing::get};
/// use callboard::{context, tower::TaskLayer};
///
/// #[derive(Clone)]
/// struct Language(Option<axum::http::HeaderValue>);
///
/// let requests = TaskLayer::new().options(|request, options| {
///     let language = Language(request.headers.get("accept-language").cloned());
///     options.timeout(Duration::from_secs(30)).context(language)
/// });
/// let greet = async || match context::get::<Language>() {
///     Some(Language(Some(language))) if language == "de" => "Hallo",
///     _ => "Hello",
/// };
/// let app: Router = Router::new().route("/", get(greet)).layer(requests);
/// ```
#[derive(Clone, Default)]
#[must_use]
pub struct TaskLayer {
    choose: Option<Arc<Choose>>,
}

impl TaskLayer {
    /// A layer whose tasks have a name, and no other option.
    pub fn new() -> Self {
        Self::default()
    }

    /// Lets `choose` change each request's options, as to give it a deadline or a context.
    pub fn options(
        self,
        choose: impl Fn(&Parts, TaskOptions) -> TaskOptions + Send + Sync + 'static,
    ) -> Self {
        let Some(earlier) = self.choose else { return Self { choose: Some(Arc::new(choose)) } };
        Self { choose: Some(Arc::new(move |request, it| choose(request, earlier(request, it)))) }
    }

    fn options_of(&self, request: &Parts) -> TaskOptions {
        let options = TaskOptions::new().name(format!("{} {}", request.method, request.uri.path()));
        self.choose.iter().fold(options, |options, choose| choose(request, options))
    }
}

impl fmt::Debug for TaskLayer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("TaskLayer").finish_non_exhaustive()
    }
}

impl<S> Layer<S> for TaskLayer {
    type Service = TaskService<S>;

    fn layer(&self, inner: S) -> TaskService<S> {
        TaskService { inner, layer: self.clone() }
    }
}

/// A service under a [`TaskLayer`].
#[derive(Clone, Debug)]
pub struct TaskService<S> {
    inner: S,
    layer: TaskLayer,
}

impl<S, In, Out> Service<Request<In>> for TaskService<S>
where
    S: Service<Request<In>, Response = Response<Out>, Error: Send, Future: Send>,
    S: Clone + Send + 'static,
    In: Send + 'static,
    Out: Body<Data: Send, Error: Into<BoxError>> + Send + 'static,
{
    type Response = Response<TaskBody<Out::Data>>;
    type Error = S::Error;
    type Future = BoxFuture<Result<Self::Response, S::Error>>;

    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), S::Error>> {
        self.inner.poll_ready(cx)
    }

    fn call(&mut self, request: Request<In>) -> Self::Future {
        // The one that is ready goes into the task, since its `call` may already make calls.
        let spare = self.inner.clone();
        let mut inner = mem::replace(&mut self.inner, spare);
        let (request, body) = request.into_parts();
        let (options, is_head) = (self.layer.options_of(&request), request.method == Method::HEAD);
        let (answer, answered) = oneshot::channel();
        let mut guard = Guard::new(options.spawn(async move {
            let (head, pump) = match inner.call(Request::from_parts(request, body)).await {
                Ok(response) => {
                    let (head, pump) = split(response, is_head);
                    (Ok(head), Some(pump))
                }
                Err(error) => (Err(error), None),
            };
            if let Some(pump) = answer.send(head).ok().and(pump) {
                pump.await;
            }
        }));
        Box::pin(async move {
            match answered.await {
                Ok(Ok(response)) => Ok(response.map(|frames| TaskBody::new(frames, guard))),
                Ok(Err(error)) => {
                    guard.release();
                    Err(error)
                }
                Err(_) => {
                    let mut response = Response::new(TaskBody::empty());
                    *response.status_mut() = match guard.failure().await.map(|it| it.kind()) {
                        Some(TaskErrorKind::DeadlineExceeded) => StatusCode::GATEWAY_TIMEOUT,
                        Some(TaskErrorKind::Panicked) => StatusCode::INTERNAL_SERVER_ERROR,
                        _ => StatusCode::SERVICE_UNAVAILABLE,
                    };
                    Ok(response)
                }
            }
        })
    }
}
