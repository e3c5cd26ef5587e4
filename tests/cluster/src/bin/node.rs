//! A node for the tests: `node URLS NAME LEASE_MS`. It takes commands on standard input, and exits
//! when that closes.

use callboard::System;
use callboard::cluster::NodeOptions;
use callboard_cluster_tests::{milliseconds, obey, show_warnings, worker_node};
use futures::StreamExt;

fn main() {
    show_warnings();
    let [_, urls, name, lease] = &std::env::args().collect::<Vec<_>>()[..] else {
        panic!("usage: node URLS NAME LEASE_MS");
    };
    let runtime = tokio::runtime::Runtime::new().unwrap();
    let options = NodeOptions::new(urls, "test").name(name).lease(milliseconds(lease));
    let node = runtime.block_on(worker_node(options));
    println!("joined");
    for line in std::io::stdin().lines().map_while(Result::ok) {
        runtime.block_on(async {
            match line.split_once(' ') {
                Some(("shutdown", grace)) => {
                    drop(System::current().shutdown(milliseconds(grace)).await);
                }
                Some(("echo", subject)) => echo(urls, subject.to_owned()).await,
                _ => obey(&node, &line).await,
            }
        });
        println!("done");
    }
    std::process::exit(0);
}

/// Answers bare NATS requests.
async fn echo(url: &str, subject: String) {
    let client = async_nats::connect(url).await.unwrap();
    let mut requests = client.subscribe(subject.clone()).await.unwrap();
    let own = client.clone();
    tokio::spawn(async move {
        while let Some(request) = requests.next().await {
            client.publish(request.reply.unwrap(), request.payload).await.unwrap();
        }
    });
    own.request(subject, "".into()).await.unwrap();
}
