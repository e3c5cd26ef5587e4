//! A `snapshot` call reads the state from before the atomic call that is running.

use std::sync::Arc;

use callboard::{ActorOptions, cancel, context, spawn};
use callboard_tests::{DropProbe, Gate, apply, both_schedulers, crash, paused, settle};

#[derive(Clone, Default)]
struct Chat {
    lines: Vec<&'static str>,
    probe: Option<Arc<DropProbe>>,
}

#[callboard::actor]
impl Chat {
    #[call(atomic)]
    async fn turn(&mut self, gate: Gate) {
        self.lines.push("question");
        self.probe = None;
        gate.pass().await;
        self.lines.push("answer");
    }

    #[call(atomic, blocking)]
    fn slow_turn(&mut self, gate: Gate) {
        self.lines.push("question");
        gate.pass_blocking();
        self.lines.push("answer");
    }

    #[call(atomic)]
    async fn ask_myself(&mut self) -> usize {
        self.lines.push("question");
        context::myself::<Self>().unwrap().history().await.unwrap().len()
    }

    #[call(atomic)]
    async fn break_down(&mut self, gate: Gate) {
        gate.pass().await;
        crash();
    }

    #[call(interruptible)]
    async fn edit(&mut self, gate: Gate) {
        self.lines.push("edit");
        gate.pass().await;
    }

    #[call(snapshot)]
    fn history(&self) -> Vec<&'static str> {
        self.lines.clone()
    }

    #[call(snapshot)]
    async fn export(&self, gate: Gate) -> usize {
        gate.pass().await;
        self.lines.len()
    }

    fn count(&self) -> usize {
        self.lines.len()
    }
}

#[apply(both_schedulers)]
async fn it_passes_the_running_turn_and_those_that_wait() {
    for turn in [ChatRef::turn, ChatRef::slow_turn] {
        let (chat, first, second) = (spawn(Chat::default()), Gate::new(), Gate::new());
        let (one, two, count) = (turn(&chat, first), turn(&chat, second), chat.count());
        first.reached(1).await;
        assert_eq!(chat.history().await.unwrap(), [""; 0]);
        first.open();
        one.await.unwrap();
        assert_eq!(chat.history().await.unwrap(), ["question", "answer"]);
        second.open();
        two.await.unwrap();
        assert_eq!((chat.history().await.unwrap().len(), count.await.unwrap()), (4, 4));
    }
}

#[apply(paused)]
async fn it_waits_for_a_call_that_keeps_no_copy() {
    let (chat, gate) = (spawn(Chat::default()), Gate::new());
    let (_edit, history) = (chat.edit(gate), chat.history());
    settle().await;
    assert!(!history.state().has_ended());
    gate.open();
    assert_eq!(history.await.unwrap(), ["edit"]);
}

#[apply(both_schedulers)]
async fn a_long_read_keeps_its_view_whether_the_turn_commits_or_is_put_back() {
    for commits in [true, false] {
        let (chat, writing, reading) = (spawn(Chat::default()), Gate::new(), Gate::new());
        let (turn, export) = (chat.turn(writing), chat.export(reading));
        reading.reached(1).await;
        if commits {
            writing.open();
        } else {
            cancel(&turn, true);
        }
        assert_eq!(turn.await.is_ok(), commits);
        assert_eq!(chat.count().await.unwrap(), 2 * usize::from(commits));

        writing.open();
        let next = chat.turn(writing);
        reading.open();
        assert_eq!(export.await.unwrap(), 0);
        next.await.unwrap();
        assert_eq!(chat.count().await.unwrap(), 2 + 2 * usize::from(commits));
    }
}

#[apply(both_schedulers)]
async fn the_last_reader_drops_the_old_state_where_it_may_call_its_actor() {
    let (gate, dropped, reading) = (Gate::new(), Gate::new(), Gate::new());
    let probe = DropProbe::new(move || {
        drop(callboard::get_actor::<Chat>("chat").unwrap().count());
        dropped.open();
    });
    let state = Chat { probe: Some(Arc::new(probe)), ..Chat::default() };
    let chat = ActorOptions::new().name("chat").spawn(state).unwrap();
    let (turn, export) = (chat.turn(gate), chat.export(reading));
    reading.reached(1).await;
    gate.open();
    turn.await.unwrap();
    reading.open();
    export.await.unwrap();
    dropped.pass().await;
}

#[apply(both_schedulers)]
async fn an_atomic_call_can_await_a_snapshot_of_its_own_actor() {
    assert_eq!(spawn(Chat::default()).ask_myself().await.unwrap(), 0);
}

#[apply(both_schedulers)]
async fn a_crash_ends_the_readers_and_the_next_state_is_whole() {
    let build = async || Ok::<_, String>(Chat::default());
    let chat = ActorOptions::new().max_restarts(1).spawn_with(build).unwrap();
    let (writing, reading) = (Gate::new(), Gate::new());
    let (turn, export) = (chat.break_down(writing), chat.export(reading));
    reading.reached(1).await;
    writing.open();
    assert!(turn.await.is_err() && export.await.is_err());
    chat.turn(writing).await.unwrap();
    assert_eq!(chat.history().await.unwrap(), ["question", "answer"]);
}
