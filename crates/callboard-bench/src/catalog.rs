//! Every workload, with its targets.

use futures::FutureExt;

use crate::actors::{Actix, ByHand, Callboard, Kameo, Ractor, Xtra};
use crate::contender::Contender::{self, CallboardMain, CallboardTask};
use crate::stage::Stage;
use crate::target::Target::{self, AtLeast, AtMost, Faster, Flat};
use crate::workload::{Program, Unit, Workload};
use crate::workloads::dashboard::Overview;
use crate::workloads::tree::Shape;
use crate::workloads::{
    agent, atomic, banking, builds, calls, chameneos, dashboard, fork_join, keys, latency, memory,
    ping_pong, ring, scaling, skynet, tree, waits,
};

/// Compiles a generic workload for every library.
macro_rules! each {
    ($module:ident::$program:ident $(, $argument:expr)?) => {
        |contender, clock| match contender {
            Contender::Callboard | CallboardTask | CallboardMain => {
                $module::$program::<Callboard>(clock $(, $argument)?).boxed()
            }
            Contender::ByHand => $module::$program::<ByHand>(clock $(, $argument)?).boxed(),
            Contender::Kameo => $module::$program::<Kameo>(clock $(, $argument)?).boxed(),
            Contender::Ractor => $module::$program::<Ractor>(clock $(, $argument)?).boxed(),
            Contender::Xtra => $module::$program::<Xtra>(clock $(, $argument)?).boxed(),
            Contender::Actix => $module::$program::<Actix>(clock $(, $argument)?).boxed(),
        }
    };
}

/// No peer has a tree of tasks.
const WITH_TREES: &[Contender] = &[Contender::Callboard, Contender::ByHand];

/// For what only Callboard has.
const ALONE: &[Contender] = &[Contender::Callboard, CallboardTask];

const fn over_kameo_and_ractor(times: f64) -> Target {
    Faster { times, than: &[Contender::Kameo, Contender::Ractor] }
}

const fn over_actix(times: f64) -> Target {
    Faster { times, than: &[Contender::Actix] }
}

pub(crate) fn all() -> Vec<Workload> {
    let groups = [
        async_calls,
        plain_calls,
        traffic,
        programs,
        atomic_calls,
        keys_and_stores,
        waiting,
        cancelling,
        sharing_cores,
        watching,
        footprint,
        building,
    ];
    groups.into_iter().flat_map(|group| group()).collect()
}

pub(crate) fn find(name: &str) -> Result<Workload, String> {
    let found = all().into_iter().find(|workload| workload.name == name);
    found.ok_or_else(|| format!("no workload is named {name:?}; --list shows them"))
}

fn async_calls() -> Vec<Workload> {
    vec![
        Workload::new("async-mut", "an async call and its reply", each!(calls::async_mut))
            .target(over_kameo_and_ractor(5.0))
            .target(over_actix(1.3)),
        Workload::new("deadline", "an async call with a deadline", each!(calls::deadline))
            .target(over_kameo_and_ractor(8.0))
            .target(over_actix(1.3)),
        Workload::new("agent", "a request through 4 actors, 100 at a time", each!(agent::run))
            .target(over_kameo_and_ractor(2.0)),
        Workload::new(
            "concurrent",
            "an async call that yields, 64 at a time",
            each!(calls::concurrent),
        )
        .target(over_kameo_and_ractor(4.0)),
        Workload::new(
            "async-from-main",
            "an async call, all from `block_on`",
            each!(calls::async_mut),
        )
        .stage(Stage::Main)
        .without(&[Contender::Callboard, CallboardTask])
        .target(over_kameo_and_ractor(20.0)),
    ]
}

fn plain_calls() -> Vec<Workload> {
    vec![
        Workload::new("round-trip", "a plain call and its reply", each!(calls::round_trip))
            .target(over_kameo_and_ractor(7.0))
            .target(over_actix(2.0)),
        Workload::new("not-inline", "round trip with `inline(false)`", each!(calls::not_inline))
            .without(&[CallboardMain])
            .target(over_kameo_and_ractor(1.0)),
        Workload::new("two-threads", "round trip to another thread", each!(calls::two_threads))
            .without(&[CallboardMain])
            .target(over_kameo_and_ractor(1.0)),
        Workload::new(
            "dashboard",
            "round trip, history on and a dashboard open",
            |contender, clock| dashboard::round_trip(contender, clock).boxed(),
        )
        .only(&[Contender::Callboard, CallboardTask, Contender::Kameo])
        .target(Faster { times: 1.0, than: &[Contender::Kameo] }),
        Workload::new("from-main", "round trip, all from `block_on`", each!(calls::round_trip))
            .stage(Stage::Main)
            .without(&[Contender::Callboard, CallboardTask]),
        Workload::new("history", "round trip with the history on", each!(calls::history))
            .target(Faster { times: 1.0, than: &[Contender::Kameo] }),
    ]
}

fn traffic() -> Vec<Workload> {
    vec![
        Workload::new(
            "no-reply",
            "a call with no reply, in bursts of 1,000",
            each!(calls::no_reply),
        )
        .target(over_kameo_and_ractor(2.5)),
        Workload::new("in-flight", "a call, 1,000 sent and then awaited", each!(calls::in_flight))
            .target(over_kameo_and_ractor(2.5))
            .target(over_actix(1.0)),
        Workload::new(
            "callers",
            "a round trip, 100 callers of one actor",
            each!(calls::many_callers),
        )
        .target(over_kameo_and_ractor(2.0)),
        Workload::new("ring", "a hop in a ring of 1,000 actors", each!(ring::run))
            .target(over_kameo_and_ractor(3.0)),
        Workload::new("spawn", "a spawn and a round trip, 100,000 actors", each!(calls::spawn))
            .rounds(3)
            .target(over_kameo_and_ractor(5.0)),
    ]
}

fn programs() -> Vec<Workload> {
    let beaten = |times, name, about, program| {
        Workload::new(name, about, program).target(over_kameo_and_ractor(times))
    };
    vec![
        beaten(3.0, "ping-pong", "Savina: a ping and its pong", each!(ping_pong::run)),
        beaten(2.0, "fork-join", "Savina: a message to one of 60 workers", each!(fork_join::run)),
        beaten(2.0, "chameneos", "Savina: a meeting, 100 creatures", each!(chameneos::run)),
        beaten(2.0, "banking", "Savina: a transfer, 1,000 accounts", each!(banking::run)),
        beaten(1.0, "skynet", "an actor in a tree with 1,000,000 leaves", each!(skynet::run))
            .rounds(1),
    ]
}

fn atomic_calls() -> Vec<Workload> {
    let ratio = |name, about, program| {
        Workload::new(name, about, program).unit(Unit::Ratio).only(ALONE).target(AtMost(1.0))
    };
    vec![
        ratio("atomic-100b", "`atomic` over a call and a clone, 100 B", |_, clock| {
            atomic::small(clock).boxed()
        }),
        ratio("atomic-1mib", "`atomic` over a call and a clone, 1 MiB", |_, clock| {
            atomic::large(clock).boxed()
        }),
    ]
}

fn keys_and_stores() -> Vec<Workload> {
    let speedup = |name, about, program, least| {
        Workload::new(name, about, program).unit(Unit::Speedup).only(ALONE).target(AtLeast(least))
    };
    vec![
        speedup(
            "live-key",
            "a call to a live key, against a plain reference",
            |_, clock| keys::live(clock).boxed(),
            0.6,
        ),
        speedup(
            "stored-1",
            "stored calls to one key, against a synced transaction each",
            |_, clock| keys::stored(clock, 1).boxed(),
            0.8,
        ),
        speedup(
            "stored-1k",
            "the same, to 1,000 keys at once",
            |_, clock| keys::stored(clock, 1000).boxed(),
            20.0,
        ),
    ]
}

fn waiting() -> Vec<Workload> {
    fn join_all<const TASKS: u32>() -> Program {
        |_, clock| waits::join_all(clock, TASKS).boxed()
    }
    fn as_ended<const TASKS: u32>() -> Program {
        |_, clock| waits::as_ended(clock, TASKS).boxed()
    }
    let wait = |name, about, program| Workload::new(name, about, program).only(ALONE).rounds(5);
    vec![
        wait("join-all-10k", "`join_all`, each of 10,000 ended tasks", join_all::<10_000>()),
        wait("join-all-100k", "`join_all`, each of 100,000 ended tasks", join_all::<100_000>())
            .target(Flat { from: "join-all-10k" }),
        wait("as-ended-10k", "`as_ended`, each of 10,000 ended tasks", as_ended::<10_000>()),
        wait("as-ended-100k", "`as_ended`, each of 100,000 ended tasks", as_ended::<100_000>())
            .target(Flat { from: "as-ended-10k" }),
    ]
}

fn cancelling() -> Vec<Workload> {
    fn wide<const TASKS: u32>() -> Program {
        |contender, clock| tree::cancel(contender, clock, Shape::Wide, TASKS).boxed()
    }
    fn deep<const TASKS: u32>() -> Program {
        |contender, clock| tree::cancel(contender, clock, Shape::Deep, TASKS).boxed()
    }
    let cancel = |name, about, program| {
        Workload::new(name, about, program)
            .only(WITH_TREES)
            .target(Faster { times: 1.0, than: &[Contender::ByHand] })
    };
    vec![
        Workload::new("cancel-calls", "cancel, each of 2,500 running calls", |contender, clock| {
            tree::cancel(contender, clock, Shape::Calls, 2_500).boxed()
        })
        .only(WITH_TREES),
        cancel("wide-10k", "cancel, each of 10,000 siblings", wide::<10_000>()),
        cancel("wide-100k", "cancel, each of 100,000 siblings", wide::<100_000>()),
        cancel("wide-1m", "cancel, each of 1,000,000 siblings", wide::<1_000_000>())
            .rounds(1)
            .target(Flat { from: "wide-10k" }),
        cancel("deep-10k", "cancel, each of a chain of 10,000", deep::<10_000>()),
        cancel("deep-100k", "cancel, each of a chain of 100,000", deep::<100_000>()),
        cancel("deep-1m", "cancel, each of a chain of 1,000,000", deep::<1_000_000>())
            .rounds(1)
            .target(Flat { from: "deep-10k" }),
    ]
}

fn sharing_cores() -> Vec<Workload> {
    // `main` would be one thread more, and actix has no workers.
    let scale = |name, about, program| {
        Workload::new(name, about, program)
            .unit(Unit::Speedup)
            .stage(Stage::Scaling)
            .without(&[CallboardMain, Contender::Actix])
            .rounds(5)
    };
    vec![
        Workload::new("p99", "a quiet actor beside a flood, 99%", each!(latency::run, 100))
            .rounds(5)
            .target(over_kameo_and_ractor(1.0)),
        Workload::new("p99.9", "a quiet actor beside a flood, 99.9%", each!(latency::run, 1_000))
            .rounds(3),
        scale("scale-shared", "2 workers over 1: heavy `&self` calls", each!(scaling::shared))
            .target(AtLeast(1.8)),
        scale("scale-actors", "2 workers over 1: heavy calls, 8 actors", each!(scaling::actors))
            .target(AtLeast(1.8)),
        scale("scale-pairs", "2 workers over 1: round trips, 8 pairs", each!(scaling::pairs)),
        scale("callers-64", "64 workers over 2: `callers`", each!(calls::many_callers))
            .stage(Stage::Crowded)
            .target(AtLeast(0.7)),
    ]
}

fn watching() -> Vec<Workload> {
    let ask = |name, about, program| {
        Workload::new(name, about, program)
            .unit(Unit::Milliseconds)
            .only(&[Contender::Callboard])
            .rounds(5)
    };
    vec![
        ask("overview", "the dashboard's, of 10^6 idle tasks", |_, _| {
            dashboard::overview(Overview::Idle).boxed()
        })
        .target(AtMost(500.0)),
        ask("overview-queue", "the same, of 10^6 queued calls", |_, _| {
            dashboard::overview(Overview::Queued).boxed()
        })
        .target(AtMost(500.0)),
        ask("overview-stall", "the slowest call to that actor meanwhile", |_, _| {
            dashboard::overview(Overview::Stall).boxed()
        }),
    ]
}

fn footprint() -> Vec<Workload> {
    let count = |name, about, program| {
        Workload::new(name, about, program).unit(Unit::Allocations).rounds(1)
    };
    let weigh = |name, about, program| {
        Workload::new(name, about, program)
            .unit(Unit::Bytes)
            .stage(Stage::OneWorker)
            .without(&[CallboardMain])
            .rounds(1)
    };
    vec![
        count("allocs", "a round trip", each!(memory::call)).target(AtMost(1.0)),
        count("allocs-async", "a round trip to an async method", each!(memory::async_call))
            .target(AtMost(2.0)),
        weigh("idle-actor", "an idle actor", each!(memory::idle_actor)).target(AtMost(685.0)),
        weigh("queued-call", "a queued call, reply pending", each!(memory::queued_call))
            .target(AtMost(151.0)),
        weigh("after-burst", "still held, each call of a past burst", each!(memory::after_burst))
            .target(AtMost(1.0)),
        weigh("sleeping-task", "a sleeping task in a tree", |contender, _| {
            memory::sleeping_task(contender).boxed()
        })
        .only(WITH_TREES)
        .target(AtMost(600.0)),
    ]
}

pub(crate) fn building() -> Vec<Workload> {
    let build = |name, about, program| {
        Workload::new(name, about, program)
            .unit(Unit::Milliseconds)
            .only(&[Contender::Callboard, Contender::Kameo])
            .target(Faster { times: 1.0, than: &[Contender::Kameo] })
    };
    vec![
        build("build", "a clean build of the counter example", |contender, _| {
            async move { builds::clean(contender, builds::Features::Default) }.boxed()
        })
        .rounds(1),
        build("build-lean", "the same, without default features", |contender, _| {
            async move { builds::clean(contender, builds::Features::Needed) }.boxed()
        })
        .rounds(1),
        build("rebuild", "an edit to an actor with 50 methods", |contender, _| {
            async move { builds::again(contender) }.boxed()
        })
        .rounds(5),
    ]
}
