//! HTTP requests as tasks, with axum on a real socket.

use std::convert::Infallible;
use std::time::Duration;

use axum::Router;
use axum::body::Body;
use axum::routing::get;
use callboard::tower::TaskLayer;
use callboard::{TaskRef, TaskState, context, spawn, spawn_task};
use callboard_tests::{Gate, Runner, assert_mentions, crash, forever, watchdog};
use futures::{StreamExt, stream};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::mpsc;

/// Serves the routes that `routes` makes. They are given a way to start a task that never ends, and
/// `test` gets each of those.
fn serve(
    routes: impl FnOnce(Starter) -> Router + Send + 'static,
    test: impl AsyncFnOnce(Client) + Send + 'static,
) {
    watchdog(move || {
        tokio::runtime::Runtime::new().unwrap().block_on(async {
            let (sender, started) = mpsc::unbounded_channel();
            let layer = TaskLayer::new().options(|request, options| {
                let options = options.context(request.uri.to_string());
                if request.uri.query() == Some("hurry") {
                    options.timeout(Duration::from_millis(1))
                } else {
                    options
                }
            });
            let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
            let address = listener.local_addr().unwrap();
            tokio::spawn(axum::serve(listener, routes(Starter(sender)).layer(layer)).into_future());
            test(Client { address, started }).await;
        });
    });
}

#[derive(Clone)]
struct Starter(mpsc::UnboundedSender<TaskRef>);

impl Starter {
    fn start(&self) {
        self.0.send(spawn_task(forever()).task_ref()).unwrap();
    }
}

struct Client {
    address: std::net::SocketAddr,
    started: mpsc::UnboundedReceiver<TaskRef>,
}

impl Client {
    async fn send(&self, request: &str) -> TcpStream {
        let mut socket = TcpStream::connect(self.address).await.unwrap();
        let request = format!("{request} HTTP/1.1\r\nhost: test\r\nconnection: close\r\n\r\n");
        socket.write_all(request.as_bytes()).await.unwrap();
        socket
    }

    async fn fetch(&self, request: &str) -> String {
        let mut response = String::new();
        self.send(request).await.read_to_string(&mut response).await.unwrap();
        response
    }

    async fn assert_cancelled_by_leaving(&mut self, socket: TcpStream, tasks: usize) {
        let mut started = Vec::new();
        while started.len() < tasks {
            started.extend(self.started.recv().await);
        }
        drop(socket);
        for task in started {
            task.ended().await;
            assert_eq!(task.state(), TaskState::Cancelled);
        }
    }
}

#[test]
fn a_disconnect_before_the_response_cancels_what_the_handler_started() {
    let routes = |starter: Starter| {
        let call = async move || {
            let call = spawn(Runner).shared(async move {
                starter.start();
                forever().await;
            });
            call.await.unwrap();
        };
        Router::new().route("/", get(call))
    };
    serve(routes, async |mut client| {
        let socket = client.send("GET /").await;
        client.assert_cancelled_by_leaving(socket, 1).await;
    });
}

#[test]
fn a_disconnect_during_the_body_cancels_what_the_handler_and_the_body_started() {
    let routes = |starter: Starter| {
        let events = async move || {
            starter.start();
            let first = stream::once(async move {
                starter.start();
                Ok::<_, Infallible>("first")
            });
            Body::from_stream(first.chain(stream::pending()))
        };
        Router::new().route("/", get(events))
    };
    serve(routes, async |mut client| {
        let mut socket = client.send("GET /").await;
        assert_eq!(socket.read_u8().await.unwrap(), b'H');
        client.assert_cancelled_by_leaving(socket, 2).await;
    });
}

#[test]
fn a_whole_response_of_any_shape_leaves_its_background_work_running() {
    let routes = |starter: Starter| {
        let respond = async move |uri: axum::http::Uri| {
            starter.start();
            let chunks = || stream::iter(["ab", "cd"].map(Ok::<_, Infallible>));
            let response = axum::http::Response::builder();
            match uri.path() {
                "/text" => response.body(context::get::<String>().unwrap().into()),
                "/empty" => response.status(204).body(Body::empty()),
                "/chunks" => response.body(Body::from_stream(chunks())),
                _ => response
                    .header("content-length", 4)
                    .body(Body::from_stream(chunks().chain(stream::pending()))),
            }
            .unwrap()
        };
        Router::new().fallback(respond)
    };
    serve(routes, async |mut client| {
        for (request, part) in [
            ("GET /text?a=b", "\r\n\r\n/text?a=b"),
            ("GET /text", "content-length: 5"),
            ("GET /empty", "204"),
            ("GET /chunks", "cd\r\n0\r\n"),
            ("HEAD /chunks", "200"),
            ("GET /sized", "\r\n\r\nabcd"),
        ] {
            assert_mentions(&client.fetch(request).await, part);
            let task = client.started.recv().await.unwrap();
            let is_request = |it: &callboard::TaskInfo| it.name.contains(" /");
            callboard_tests::until(|| {
                !callboard::System::current().list_tasks().iter().any(is_request)
            })
            .await;
            assert!(matches!(task.state(), TaskState::Queued | TaskState::Running), "{request}");
        }
    });
}

#[test]
fn a_request_that_ends_without_a_response_gets_a_status_and_a_later_end_breaks_the_body() {
    let gate = Gate::new();
    let routes = move |_| {
        let broken = async move || {
            let panics = stream::once(async move {
                gate.pass().await;
                crash();
                Ok("never")
            });
            Body::from_stream(stream::iter([Ok::<_, Infallible>("first")]).chain(panics))
        };
        let gives_up = async || {
            callboard::cancel(&context::current().unwrap(), true);
            forever().await;
        };
        Router::new()
            .route("/slow", get(forever))
            .route("/panic", get(async || crash()))
            .route("/cancel", get(gives_up))
            .route("/broken", get(broken))
    };
    serve(routes, async move |client| {
        for (request, status) in
            [("GET /slow?hurry", 504), ("GET /panic", 500), ("GET /cancel", 503)]
        {
            assert_mentions(&client.fetch(request).await, &format!("HTTP/1.1 {status}"));
        }
        let (mut socket, mut rest) = (client.send("GET /broken").await, String::new());
        socket.read_u8().await.unwrap();
        gate.open();
        socket.read_to_string(&mut rest).await.unwrap();
        assert!(rest.contains("200 OK") && !rest.ends_with("0\r\n\r\n"), "{rest}");
    });
}
