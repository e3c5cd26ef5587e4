//! Stores and nodes of format 1.
//!
//! `store_1.txt` has the revision, subject and bytes of each record that the release `ec931b2` left
//! in a store. It ran these actors on two nodes, of which `left` left and `killed` was killed.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::time::Duration;

use async_nats::jetstream::stream::{Config as StreamConfig, Stream};
use async_nats::jetstream::{self, Context};
use callboard::cluster::ClusterErrorKind::Unsupported;
use callboard::cluster::NodeOptions;
use callboard_cluster_tests::{Server, eventually};
use serde::{Deserialize, Serialize};

use crate::{assert_refused, mortal_cluster};

const KILLED: &str = "6b696c6c6564";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
enum Tier {
    Free,
    Paid { cents: u128 },
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Settings {
    address: IpAddr,
    key: Vec<u8>,
    tiers: BTreeMap<i8, Tier>,
    ratio: f64,
    note: Option<String>,
}

fn settings(note: &str) -> Settings {
    let tiers = [(-1, Tier::Free), (2, Tier::Paid { cents: 1 << 70 })].into();
    let (address, key) = ([10, 0, 0, 1].into(), vec![1, 200, 3]);
    Settings { address, key, tiers, ratio: 0.5, note: Some(note.to_owned()) }
}

struct Config(Settings);

#[callboard::actor(remote)]
impl Config {
    fn settings(&self) -> Settings {
        self.0.clone()
    }
}

struct Front(ConfigRef);

#[callboard::actor(remote)]
impl Front {
    async fn settings(&self) -> Settings {
        self.0.settings().await.unwrap()
    }
}

fn records() -> impl Iterator<Item = (u64, &'static str, Vec<u8>)> {
    include_str!("store_1.txt").lines().map(|line| {
        let [revision, subject, bytes] = line.split(' ').collect::<Vec<_>>().try_into().unwrap();
        (revision.parse().unwrap(), subject, hex::decode(bytes).unwrap())
    })
}

async fn write(context: &Context, subject: &'static str, bytes: &[u8]) -> u64 {
    context.publish(subject, bytes.to_vec().into()).await.unwrap().await.unwrap().sequence
}

/// Writes the `lease` or `member` record of the node `killed` again, and returns its subject.
async fn rewrite(context: &Context, kind: &str) -> &'static str {
    let is_wanted = |subject: &str| subject.ends_with(&format!("{kind}.{KILLED}"));
    let (_, subject, bytes) = records().find(|(_, subject, _)| is_wanted(subject)).unwrap();
    write(context, subject, &bytes).await;
    subject
}

async fn open(url: String) -> (Context, Stream) {
    let context = jetstream::new(async_nats::connect(url).await.unwrap());
    let (name, subjects) = ("callboard_74657374".into(), vec!["callboard.74657374.store.>".into()]);
    let config = StreamConfig { name, subjects, max_messages_per_subject: 1, ..Default::default() };
    let stream = context.get_or_create_stream(config).await.unwrap();
    (context, stream)
}

/// A server with those records, under the revisions that they had.
async fn old_store() -> (Server, Context) {
    let server = Server::start(&["--jetstream"]).await;
    let (context, _) = open(server.url()).await;
    for (revision, subject, bytes) in records() {
        while write(&context, subject, &bytes).await < revision {}
    }
    (server, context)
}

nats_tests! {
    async fn the_actors_that_format_1_stored_start_with_their_arguments_and_can_move_again() {
        let (server, _) = old_store().await;
        let options = NodeOptions::new(server.url(), "test").builds(async |it| Ok::<_, String>(Config(it)));
        let options = options.builds(async |it| Ok::<_, String>(Front(it)));
        let driver = NodeOptions::new(server.url(), "test").join().await.unwrap();
        for round in 0..2 {
            let nodes = [options.clone().name("killed").join().await.unwrap(), options.clone().name("left").join().await.unwrap()];
            let front = driver.get_actor::<Front>("front").await.unwrap();
            assert_eq!(front.settings().await.unwrap(), settings("pinned"));
            assert_eq!(driver.node_of(&front).unwrap(), "left");
            if round == 0 {
                nodes[0].add_resource("gpu", 1);
                let waiting = driver.get_actor::<Config>("waiting").await.unwrap();
                assert_eq!(waiting.settings().await.unwrap(), settings("waiting"));
                driver.communicator("g", 0, 1).await.unwrap();
            }
            for node in nodes.iter().rev() {
                node.leave(Duration::from_mins(1)).await;
            }
        }
    }

    async fn a_node_does_not_join_while_one_of_format_1_lives() {
        let (server, context) = old_store().await;
        let renew = async {
            loop {
                rewrite(&context, "lease").await;
            }
        };
        let options = NodeOptions::new(server.url(), "test");
        tokio::select! {
            () = assert_refused(options, Unsupported, "node \"killed\" runs a release with format 1") => {}
            () = renew => {}
        }
    }

    async fn a_node_of_format_1_that_joins_later_is_shut_out() {
        let cluster = mortal_cluster(&[]).await;
        let (context, stream) = open(cluster.urls()).await;
        let lease = rewrite(&context, "lease").await;
        rewrite(&context, "member").await;
        // A claim that it cannot read stops it from renewing, and from joining again.
        let format = async || stream.get_last_raw_message_by_subject(lease).await.unwrap().payload[0];
        eventually(async || (format().await == 2).then_some(())).await;
        cluster.until_listed("killed", false).await;
    }
}
