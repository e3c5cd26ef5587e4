//! The bytes of format 2, which later versions must still read, and what damage to them does.

use std::collections::BTreeSet;
use std::fmt::Write;
use std::time::Duration;

use bytes::BytesMut;
use callboard_core::__private::remote::{Blueprint, Failed, Fault, Profile, Strike, Terms};
use callboard_core::{ActorState, Priority, TaskErrorKind, TaskId, TaskState};
use fastrand::Rng;

use super::{
    About, ActorRow, Address, Answer, Baggage, Claim, Exit, Frame, GroupRecord, Holders, Interest,
    Listing, Member, NodeRow, Order, Packet, Question, Record, Request, Response, Segment, Stage,
    TaskRow, clip, decode, encode, group_samples,
};
use crate::codec::{Encoding, from_bytes, to_bytes};
use crate::types::ActorType;

const SECOND: Duration = Duration::from_secs(1);

fn id() -> TaskId {
    "300".parse().unwrap()
}

fn actor_type() -> ActorType {
    ActorType { name: "Type".into(), path: Some("a::Type".into()), methods: ["b".into()].into() }
}

fn record() -> Record {
    let blueprint = Blueprint {
        name: Some("name".into()),
        resources: [("gpu".into(), 1)].into(),
        max_pending_calls: Some(2),
        max_concurrency: Some(3),
        groups: [("io".into(), 4)].into(),
        max_restarts: 5,
        max_task_retries: 6,
        restart_backoff: Some((SECOND, 2 * SECOND)),
        survive_panics: true,
        keep_alive: false,
        inline: true,
    };
    let (pin, arguments) = (Some("pin".into()), [7][..].into());
    let profile = Profile::from(&blueprint);
    let (type_name, type_path, options) = ("Other".into(), None, None);
    let references =
        vec![Address { key: 11, type_name, type_path, profile, placed: true, home: 12, options }];
    Record {
        references,
        key: 8,
        actor_type: actor_type(),
        losses_left: Some(5),
        encoding: Encoding::Format2,
        holders: BTreeSet::new(),
        stopped_by: Some(13),
        blueprint,
        pin,
        arguments,
        owner: Some(9),
        running: true,
        restarts: 10,
    }
}

fn frames() -> Vec<Frame<'static>> {
    use TaskErrorKind::*;
    let terms = Terms {
        name: Some("n".into()),
        timeout: Some(SECOND),
        inherited: Some(2 * SECOND),
        outlives: true,
        sweeps: false,
        retries: 3,
        priority: Priority::High,
    };
    let (values, trace) = (vec![("v".into(), [4][..].into())], vec![("k".into(), "t".into())]);
    let (terms, baggage) = (Some(terms), Some(Box::new(Baggage { values, trace })));
    let holders = Holders { known: [2].into(), unknown: true };
    let mut requests = vec![
        Request::Call { actor: 1, watch: id(), method: "b", terms, baggage },
        Request::Follow(id()),
        Request::Strike(Strike {
            fault: Fault::new(Cancelled, "why"),
            recursive: true,
            force: false,
        }),
        Request::Ask(Question::Bid([("gpu".into(), 1)].into())),
        Request::Ask(Question::Take { revision: 1, holders }),
        Request::Ask(Question::IsOpen(1)),
        Request::Ask(Question::Find(id())),
        Request::Ask(Question::Keep(1)),
        Request::Ask(Question::Unmute("t".into())),
        Request::Ping,
        Request::Proceed,
        Request::Credit(1),
        Request::Unread,
        Request::Publish("t"),
        Request::Mute("t"),
        Request::TakeShortcut(true),
        Request::Transfer { to: (1, id()), outlives: true },
    ];
    let interests = [Interest::Holds, Interest::None, Interest::PassedOn];
    requests.extend(interests.map(|interest| Request::Watch(1, interest)));
    let orders = [Order::Note(Interest::None), Order::Restart, Order::Stop, Order::Kill];
    requests.extend(orders.map(|order| Request::Order(1, order)));
    let topics = [Listing::Node, Listing::Actors, Listing::Tasks];
    requests.extend(topics.map(|topic| Request::Ask(Question::Survey(topic))));

    let mut responses = vec![
        Response::Refused("why".into()),
        Response::Started,
        Response::Ended { failed: None, lingers: true },
        Response::Done,
        Response::Bounced,
        Response::Interrupted(Fault::new(Shutdown, "why")),
        Response::Waiting,
        Response::Moved(Some(1)),
        Response::Retrying,
        Response::Item,
        Response::Obeyed(Order::Stop),
        Response::Shortcut(1),
        Response::Transferred,
    ];
    let kinds = [Cancelled, DeadlineExceeded, Panicked, ActorDied, MailboxFull, DependencyFailed];
    responses.extend(kinds.into_iter().chain([Deadlock, Shutdown, BadMessage, ReturnedErr]).map(
        |kind| {
            let failed = Failed::new(Fault { kind, detail: None }, true);
            Response::Ended { failed: Some(failed), lingers: false }
        },
    ));
    let states = {
        use ActorState::*;
        [WaitingForResources, Starting, Running, Restarting, Stopping]
    };
    responses.extend(states.map(|state| Response::Status { state, restarts: 1 }));
    let failures = [Exit::Crashed, Exit::StartFailed, Exit::StopFailed].map(|it| it("x".into()));
    let exits = [Exit::Stopped, Exit::Killed, Exit::Shutdown].into_iter().chain(failures);
    responses.extend(exits.map(Response::Exited));
    let answers = [
        Answer::Yes,
        Answer::No,
        Answer::Unknown,
        Answer::Load(1),
        Answer::Task { forcible: true },
    ];
    responses.extend(answers.map(Response::Answer));

    let requests = requests.into_iter().map(|request| Frame::Request(id(), request));
    let responses = responses.into_iter().map(|response| Frame::Response(id(), response));
    requests.chain(responses).chain(group_samples::frames(id())).collect()
}

fn written(frame: &Frame<'_>) -> Vec<u8> {
    let mut bytes = BytesMut::new();
    frame.write(&[], &mut bytes);
    bytes.to_vec()
}

fn listings() -> Vec<u8> {
    use TaskState::*;
    let node = NodeRow { leaving: true, actors: 2, free: [("gpu".into(), 3)].into() };
    let (name, type_name, state) = (Some("n".into()), "T".into(), ActorState::Running);
    let actor = "4".parse().ok();
    let actors = [ActorRow { id: actor, name, type_name, state, restarts: 5, pending_calls: 6 }];
    let states =
        [WaitingForArgs, WaitingForActor, Queued, Running, Cancelling, Finished, Failed, Cancelled];
    let (id, parent) = ((7, id()), Some((8, id())));
    let tasks =
        states.map(|state| TaskRow { id, is_guest: true, name: "t".into(), state, parent, actor });
    postcard::to_stdvec(&(node, &actors[..], &tasks[..])).unwrap()
}

/// Everything that is stored or sent, with its name.
fn samples() -> Vec<(&'static str, Vec<u8>)> {
    let member = |stage| {
        let (name, builds) = ("node".into(), vec![actor_type()]);
        encode(
            1,
            &Member { name, token: 2, term: SECOND, inbox: 3, builds, stage, is_format_1: false },
        )
    };
    let packet = Packet { from: 1, to: 2, segment: Segment { offset: 3, received: 4, data: &[5] } };
    let mut samples = vec![
        ("actor", encode(1, &record()).to_vec()),
        ("lease", encode(1, &Claim { token: 2, term: Some(SECOND), is_format_1: false }).to_vec()),
        ("packet", packet.encode().to_vec()),
        ("address", to_bytes(&record().address(1)).unwrap()),
        ("listings", listings()),
        ("group", group_samples::record().to_vec()),
    ];
    samples.extend(
        [Stage::First, Stage::Later, Stage::Gone, Stage::Restarted]
            .map(|it| ("member", member(it).to_vec())),
    );
    samples.extend(frames().iter().map(|frame| ("frame", written(frame))));
    samples
}

#[test]
fn format_2_keeps_its_bytes() {
    let mut text = String::new();
    for (name, bytes) in samples() {
        writeln!(text, "{name} {}", hex::encode(bytes)).unwrap();
    }
    assert!(text.lines().eq(include_str!("format_2.txt").lines()), "they are now:\n{text}");
}

#[test]
fn what_is_written_is_read_back() {
    assert_eq!(decode::<Record>(&encode(1, &record())).unwrap(), record());
    for frame in frames() {
        assert_eq!(format!("{:?}", Frame::read(&written(&frame)).unwrap().0), format!("{frame:?}"));
    }
}

/// These bytes were written by the release that had format 1.
#[test]
fn each_kind_of_record_of_format_1_is_read_whole() {
    fn read<T: super::Stored>(text: &str) -> T {
        decode(&hex::decode(format!("010000000000000001{text}")).unwrap()).unwrap()
    }
    let actor = "08045479706501046e616d65010367707501010201030102696f0405060101000200010001010370\
                 696e0107010b054f7468657201046e616d6501020601010c0109010a";
    let actor_type = ActorType { name: "Type".into(), ..ActorType::default() };
    let expected = Record { actor_type, encoding: Encoding::Format1, stopped_by: None, ..record() };
    assert_eq!(read::<Record>(actor), expected);
    assert_eq!(
        read::<Claim>("02010100"),
        Claim { token: 2, term: Some(SECOND), is_format_1: true }
    );
    assert_eq!(read::<GroupRecord>("02"), GroupRecord { hub: 2 });
    for (last, stage) in [Stage::First, Stage::Later, Stage::Gone].into_iter().enumerate() {
        let (name, builds) = ("node".into(), Vec::new());
        let expected =
            Member { name, token: 2, term: SECOND, inbox: 3, builds, stage, is_format_1: true };
        assert_eq!(read::<Member>(&format!("046e6f6465020100030104547970650{last}")), expected);
    }
}

#[test]
fn a_record_of_another_format_is_refused_by_its_number() {
    let error = decode::<Claim>(&[3, 0]).unwrap_err().to_string();
    assert!(error.contains("it has format 3, and this node knows format 2"), "{error}");
}

#[test]
fn a_packet_of_another_format_is_not_read() {
    let packet = |format| [[format].as_slice(), &[0; 32]].concat();
    assert!(Packet::decode(&packet(2)).is_ok());
    assert!(Packet::decode(&packet(1)).is_err());
}

#[test]
fn a_long_text_is_cut_between_characters() {
    assert_eq!(clip("€".repeat(1 << 20)), "€".repeat((64 << 10) / 3));
}

#[test]
fn a_frame_of_an_unknown_kind_still_names_its_request() {
    let mut bytes = written(&Frame::Request(id(), Request::Ask(Question::IsOpen(1))));
    bytes.splice(bytes.len() - 3.., [99]);
    assert_eq!(Frame::read(&bytes).unwrap_err().about, Some(About::Request(id())));
}

#[test]
fn a_length_that_lies_takes_no_memory() {
    let huge = [0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0x7f];
    assert!(postcard::from_bytes::<Vec<TaskRow>>(&huge).is_err());
}

fn damage(bytes: &mut Vec<u8>, rng: &mut Rng) {
    let at = rng.usize(..=bytes.len());
    match rng.u8(..5) {
        0 => bytes.truncate(at),
        1 => bytes.insert(at, rng.u8(..)),
        2 => drop(bytes.splice(at..at, std::iter::repeat_n(0xff, rng.usize(..10)))),
        3 => bytes.extend_from_within(at..),
        _ => bytes.get_mut(at).into_iter().for_each(|byte| *byte = rng.u8(..)),
    }
}

/// Set `CALLBOARD_FUZZ` to the number of inputs for a longer run.
#[test]
fn damaged_bytes_never_panic() {
    let inputs = std::env::var("CALLBOARD_FUZZ").map_or(20_000, |it| it.parse().unwrap());
    let (samples, mut rng, mut readable) = (samples(), Rng::with_seed(1), 0);
    for _ in 0..inputs {
        let mut bytes = rng.choice(&samples).unwrap().1.clone();
        (0..rng.u8(1..4)).for_each(|_| damage(&mut bytes, &mut rng));

        if let Ok((frame, _)) = Frame::read(&bytes) {
            let again = written(&frame);
            assert_eq!(written(&Frame::read(&again).unwrap().0), again);
            readable += 1;
        }
        let _ = (decode::<Record>(&bytes), decode::<Member>(&bytes));
        let _ = (decode::<Claim>(&bytes), decode::<GroupRecord>(&bytes));
        let _ = postcard::from_bytes::<(NodeRow, Vec<ActorRow>, Vec<TaskRow>)>(&bytes);
        // A panic there is caught, and would come back as its message.
        let errors =
            [from_bytes::<serde_json::Value>(&bytes).err(), from_bytes::<Address>(&bytes).err()];
        assert!(!errors.iter().flatten().any(|why| why.contains("overflow")), "{errors:?}");
        let _ = Packet::decode(&bytes);
    }
    assert!((inputs / 20..inputs).contains(&readable), "{readable} of {inputs} were frames");
}
