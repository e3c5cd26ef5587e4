//! Round trips while somebody watches them in the dashboard, and its overview of very many tasks.

use std::future::pending;
use std::io::{self, Read, Write};
use std::net::TcpStream;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::{Duration, Instant};

use callboard::dashboard::{Dashboard, DashboardOptions};
use callboard::{TaskState, cancel, spawn, spawn_task};

use super::calls;
use crate::actors::{Callboard, Kameo};
use crate::clock::Clock;
use crate::contender::Contender;

/// Fifty times as often as the page asks, so that requests fall into the timed part of a sample
/// that lasts 50 ms.
const PERIOD: Duration = Duration::from_millis(20);

/// The dashboard switches the history on. kameo runs with nobody watching.
pub(crate) async fn round_trip(contender: Contender, clock: Clock) -> f64 {
    if contender == Contender::Kameo {
        return calls::round_trip::<Kameo>(clock).await;
    }
    let dashboard = DashboardOptions::new().announce(false).start().expect("the dashboard starts");
    let (close, closed) = mpsc::channel::<()>();
    let viewer = thread::spawn(move || {
        loop {
            for route in ["status", "overview"] {
                let reply = get(&dashboard, route).expect("the dashboard answers");
                assert!(reply.starts_with("HTTP/1.1 200"), "{reply}");
            }
            if closed.recv_timeout(PERIOD) != Err(RecvTimeoutError::Timeout) {
                return;
            }
        }
    });
    let figure = calls::round_trip::<Callboard>(clock).await;
    drop(close);
    viewer.join().expect("the viewer got every reply");
    figure
}

const TASKS: usize = 1_000_000;

struct Stuck;

#[callboard::actor]
impl Stuck {
    async fn hang(&mut self) {
        pending::<()>().await;
    }
}

#[derive(Clone, Copy)]
pub(crate) enum Overview {
    /// The time of one over tasks that wait for nothing.
    Idle,
    /// The time of one over calls that are queued on one actor.
    Queued,
    /// The longest that it takes meanwhile to submit one more of those, and to cancel it.
    Stall,
}

/// In milliseconds, for the first overview, which finds no snapshot to share.
pub(crate) async fn overview(measured: Overview) -> f64 {
    let dashboard = DashboardOptions::new().announce(false).start().expect("the dashboard starts");
    let actor = spawn(Stuck);
    let first = actor.hang();
    let unstarted = Arc::new(AtomicUsize::new(0));
    for _ in 1..TASKS {
        if matches!(measured, Overview::Idle) {
            let unstarted = Arc::clone(&unstarted);
            unstarted.fetch_add(1, Relaxed);
            spawn_task(async move {
                unstarted.fetch_sub(1, Relaxed);
                pending::<()>().await;
            });
        } else {
            actor.hang();
        }
    }
    while first.state() != TaskState::Running || unstarted.load(Relaxed) > 0 {
        tokio::task::yield_now().await;
    }

    let viewer = thread::spawn(move || {
        let began = Instant::now();
        let reply = get(&dashboard, "overview").expect("the dashboard answers");
        assert!(reply.contains(r#"{"tasks":100"#), "{reply}");
        began.elapsed()
    });
    let mut longest = Duration::ZERO;
    while !viewer.is_finished() {
        let began = Instant::now();
        cancel(&actor.hang(), true);
        longest = longest.max(began.elapsed());
        tokio::time::sleep(Duration::from_millis(1)).await;
    }
    let time = viewer.join().expect("the viewer got its reply");
    1e3 * if matches!(measured, Overview::Stall) { longest } else { time }.as_secs_f64()
}

fn get(dashboard: &Dashboard, route: &str) -> io::Result<String> {
    let mut socket = TcpStream::connect(dashboard.local_addr())?;
    let target = format!("/api/{route}?token={}", dashboard.token());
    let head = format!("GET {target} HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\n\r\n");
    socket.write_all(head.as_bytes())?;
    let mut reply = String::new();
    socket.read_to_string(&mut reply)?;
    Ok(reply)
}
