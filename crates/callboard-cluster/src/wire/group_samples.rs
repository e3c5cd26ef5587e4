//! One of each thing that groups store or send, for the tests of the format.

use bytes::Bytes;
use callboard_core::TaskId;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::{Clash, Entrant, Frame, FromHub, GroupRecord, Request, Response, ToHub, encode};

pub(crate) fn record() -> Bytes {
    encode(1, &GroupRecord { hub: 2 })
}

pub(crate) fn frames(id: TaskId) -> impl Iterator<Item = Frame<'static>> {
    let entrant = Entrant { name: "g".into(), rank: 1, size: 2 };
    let to_hub = [ToHub::Join { entrant, horizon: 3 }, ToHub::End, ToHub::Break];
    let to_hub = to_hub.into_iter().chain(verbs().map(seated).map(ToHub::Say));
    let from_hub = [
        FromHub::Later,
        FromHub::Seated,
        FromHub::Clash(Clash::Size("x".into())),
        FromHub::Clash(Clash::Rank("x".into())),
        FromHub::Complete(vec![1]),
    ];
    let from_hub = from_hub.into_iter().chain(events().map(seated).map(FromHub::Notice));
    let requests = to_hub.map(move |frame| Frame::Request(id, Request::Group(frame)));
    requests.chain(from_hub.map(move |frame| Frame::Response(id, Response::Group(frame))))
}

/// The parts of a relay's frames are private to their crate, so they are made from their names.
fn seated<T: DeserializeOwned>(part: Value) -> T {
    serde_json::from_value(Value::Array(vec![1.into(), part])).unwrap()
}

fn letter() -> Value {
    json!({"phase": 3, "type_name": "T", "value": [4]})
}

fn verbs() -> impl Iterator<Item = Value> {
    let plain = ["Barrier", "AllGather", "AllReduce", "AllToAll", "Finish", "Split"];
    let rooted = ["Broadcast", "Scatter", "Gather", "Reduce"].map(|op| json!({op: {"root": 3}}));
    let enter = |op: Value| json!({"Enter": {"ticket": 2, "op": op, "tag": "t", "type_name": "T", "window": 4}});
    plain.map(Value::from).into_iter().chain(rooted).map(enter).chain([
        json!({"Give": [2]}),
        json!({"Split": {"ticket": 2, "tag": null, "colour": 3}}),
        json!({"Shrink": {"ticket": 2}}),
        json!({"TimeOut": {"ticket": 2, "after": {"secs": 3, "nanos": 4}}}),
        json!("Overdue"),
        json!({"Refuse": {"call": "c", "problem": "p"}}),
        json!({"Abort": {"reason": "r"}}),
        json!({"Send": {"to": 2, "letter": letter()}}),
        json!({"Read": {"from": 2}}),
        json!({"Leave": {"panicked": true}}),
        json!("Close"),
        json!({"Folded": {"ticket": 2, "value": [3]}}),
    ])
}

fn events() -> impl Iterator<Item = Value> {
    let failure = |kind: &str| json!({"kind": kind, "ranks": [3], "origin": 4, "reason": "r", "message": "m"});
    let kinds = "Mismatch Left Panicked Aborted TimedOut InvalidArgument WrongType InboxFull \
                 Excluded BadMessage Disconnected";
    let failed = kinds.split(' ').map(move |kind| json!({"Failed": failure(kind)}));
    let left = ["Left", "Panicked", "Lost", "Aborted", "Regrouping"]
        .map(|standing| json!({"Left": {"rank": 2, "standing": standing}}));
    let news = failed.chain(left).chain([
        json!({"Message": {"from": 2, "letter": letter()}}),
        json!({"Read": {"by": 2}}),
        json!({"Closed": {"rank": 2}}),
    ]);
    news.map(|news| json!({"News": news})).chain([
        json!({"Take": [2]}),
        json!({"Fold": {"ticket": 2}}),
        json!({"Done": {"ticket": 2}}),
        json!({"Denied": {"ticket": 2, "failure": failure("Left")}}),
        json!({"Formed": {"rank": 2, "parent_ranks": [3], "links": [4]}}),
    ])
}
