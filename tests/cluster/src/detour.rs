//! A long way to a server.

use std::time::Duration;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::tcp::{OwnedReadHalf, OwnedWriteHalf};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep_until};

use crate::Server;

/// Each way.
const LATENCY: Duration = Duration::from_millis(50);

/// The URL of a port on loopback from which a round trip to `server` takes 100 ms.
pub async fn detour(server: &Server) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let (url, address) = (format!("nats://{}", listener.local_addr().unwrap()), server.address());
    tokio::spawn(async move {
        while let Ok((near, _)) = listener.accept().await
            && let Ok(far) = TcpStream::connect(address).await
        {
            let [(from_near, to_near), (from_far, to_far)] = [near, far].map(|stream| {
                stream.set_nodelay(true).unwrap();
                stream.into_split()
            });
            tokio::spawn(carry(from_near, to_far));
            tokio::spawn(carry(from_far, to_near));
        }
    });
    url
}

async fn carry(mut from: OwnedReadHalf, mut to: OwnedWriteHalf) {
    let (departures, mut arrivals) = mpsc::unbounded_channel();
    let read = async move {
        let mut buffer = vec![0; 1 << 20];
        while let Ok(size @ 1..) = from.read(&mut buffer).await {
            let _ = departures.send((Instant::now() + LATENCY, buffer[..size].to_vec()));
        }
    };
    let write = async move {
        while let Some((due, bytes)) = arrivals.recv().await {
            sleep_until(due).await;
            let _ = to.write_all(&bytes).await;
        }
    };
    tokio::join!(read, write);
}
