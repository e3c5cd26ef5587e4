//! Frames that no sound node sends, from a stand-in for a frozen one.

use async_nats::{Client, Subject, Subscriber};
use callboard::TaskErrorKind::BadMessage;
use callboard::{ActorOptions, TaskHandle};
use callboard_cluster_tests::{Cluster, WorkerRef};
use futures::StreamExt;

use crate::{assert_says, cluster, mortal_cluster};

const REQUEST: u8 = 0;
const RESPONSE: u8 = 1;
const UNKNOWN_KIND: u8 = 127;

struct StandIn {
    client: Client,
    seen: Subscriber,
    inbox: Subject,
    /// Of the frozen node's next packet.
    header: Vec<u8>,
    worker: WorkerRef,
    /// A `retry` call that has been sent to the frozen node.
    call: TaskHandle<String>,
}

impl StandIn {
    async fn new(cluster: &mut Cluster) -> Self {
        let client = async_nats::connect(cluster.urls()).await.unwrap();
        let mut seen = client.subscribe("callboard.*.inbox.*").await.unwrap();
        round_trip(&client).await;
        let worker = cluster.worker(&ActorOptions::new().max_restarts(1).max_task_retries(1)).await;
        let home = worker.home().await.unwrap();
        cluster.process(&home).set_frozen(true);
        let call = worker.stand_again("the call".into());

        let mut earlier = Vec::new();
        let request = loop {
            let message = seen.next().await.unwrap();
            if message.payload.windows(8).any(|part| part == b"the call") {
                break message.payload;
            }
            earlier.push(message);
        };
        // Its stream goes on from where the caller has read to.
        let lives = [&request[9..17], &request[1..9]].concat();
        let end = |packet: &[u8]| {
            u64::from_be_bytes(packet[17..25].try_into().unwrap()) + packet.len() as u64 - 33
        };
        let answers = earlier.iter().filter(|it| it.payload[1..17] == lives);
        let last = answers.max_by_key(|it| end(&it.payload)).unwrap();
        let header = [&[2], &lives[..], &end(&last.payload).to_be_bytes(), &[0; 8]].concat();
        Self { client, seen, inbox: last.subject.clone(), header, worker, call }
    }

    /// Sends one frame with the call's id.
    async fn send(&self, direction: u8, rest: &[u8]) {
        let id: u64 = self.call.id().to_string().parse().unwrap();
        let frame = [&postcard::to_stdvec(&(direction, id)).unwrap(), rest].concat();
        let length = u32::try_from(frame.len()).unwrap().to_be_bytes();
        let packet = [&self.header[..], &length, &frame].concat();
        self.client.publish(self.inbox.clone(), packet.into()).await.unwrap();
        round_trip(&self.client).await;
    }

    async fn answer_old(&self) {
        let ended_well = [2, 0, 0];
        self.send(RESPONSE, &[&ended_well[..], b"\x63old"].concat()).await;
    }
}

/// Returns once the server has acted on all that `client` has sent.
async fn round_trip(client: &Client) {
    client.request("$JS.API.INFO", "".into()).await.unwrap();
}

nats_tests! {
    async fn a_malformed_answer_fails_its_call_with_the_cause() {
        let mut cluster = cluster(&["a"]).await;
        let stand_in = StandIn::new(&mut cluster).await;
        stand_in.send(RESPONSE, &[UNKNOWN_KIND]).await;
        let error = stand_in.call.await.unwrap_err();
        assert_eq!((error.kind(), error.started()), (BadMessage, true));
        assert_says(error, "a message is malformed");
    }

    async fn a_malformed_request_is_refused_with_the_cause() {
        let mut cluster = cluster(&["a"]).await;
        let mut stand_in = StandIn::new(&mut cluster).await;
        stand_in.send(REQUEST, &[UNKNOWN_KIND]).await;
        let mut text = String::new();
        while !text.contains("a message is malformed") {
            text = String::from_utf8_lossy(&stand_in.seen.next().await.unwrap().payload).into();
        }
        assert!(!stand_in.call.state().has_ended());
    }

    async fn an_answer_from_a_life_that_has_its_lease_is_accepted() {
        let mut cluster = cluster(&["a"]).await;
        let stand_in = StandIn::new(&mut cluster).await;
        stand_in.answer_old().await;
        assert_eq!(stand_in.call.await.unwrap(), "old");
    }

    async fn the_same_answer_from_a_life_that_was_replaced_is_refused() {
        let mut cluster = mortal_cluster(&["a", "b"]).await;
        let stand_in = StandIn::new(&mut cluster).await;
        cluster.board.until("the call").await;
        stand_in.answer_old().await;
        let new_home = stand_in.worker.home().await.unwrap();
        cluster.board.note("go").await;
        assert_eq!(stand_in.call.await.unwrap(), new_home);
    }
}
