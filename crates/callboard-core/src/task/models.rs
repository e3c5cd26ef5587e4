//! The task's state machine and tree under loom.

use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::task::{Context, Wake, Waker};

use loom::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use loom::thread;

use super::birth::Birth;
use super::record::{Body, Outcome, Record, Task};
use super::state::{DONE, FAILING, RAN, SHIELDED};
use super::{TaskHandle, TaskId, TaskRef, TaskState, cancel};

/// Each model is run with every schedule that has at most this many pre-emptions. The number of
/// schedules grows exponentially with it; `LOOM_MAX_PREEMPTIONS` chooses another.
const PREEMPTIONS: usize = 3;

fn model(test: impl Fn() + Send + Sync + 'static) {
    let mut builder = loom::model::Builder::new();
    builder.preemption_bound.get_or_insert(PREEMPTIONS);
    builder.check(test);
}

/// A body that counts what is done to it.
#[derive(Default)]
struct Probe {
    discarded: AtomicUsize,
}

impl Body for Probe {
    fn name(&self) -> &'static str {
        "probe"
    }

    fn withdraw(&self) {}

    fn discard_output(&self) {
        self.discarded.fetch_add(1, Relaxed);
    }
}

impl Outcome<()> for Probe {
    fn take_output(&self) -> Option<()> {
        Some(())
    }
}

struct Made {
    task: Arc<Task<Probe>>,
    handle: TaskHandle<()>,
    run: Record,
}

fn queued(parent: Option<&Record>, flags: u64) -> Made {
    let task = Birth::below(parent, flags).deliver(Probe::default());
    let run: Record = task.clone();
    if let Some(parent) = parent.and_then(|parent| run.join(parent)) {
        parent.pass_cancel_to(&run);
    }
    Made { handle: TaskHandle::new(task.clone()), run, task }
}

fn running(parent: Option<&Record>) -> Made {
    let made = queued(parent, 0);
    assert!(made.run.start());
    made
}

fn finish(run: &Record) {
    assert!(run.try_finish());
}

/// A running root, and a running leaf below a task that has ended and whose handle is returned.
fn three_generations() -> (Made, TaskHandle<()>, Made) {
    let root = running(None);
    let middle = running(Some(&root.run));
    let leaf = running(Some(&middle.run));
    finish(&middle.run);
    (root, middle.handle, leaf)
}

#[test]
fn cancel_against_start_either_prevents_the_run_or_is_seen_by_it() {
    model(|| {
        let Made { task, handle, run } = queued(None, 0);
        let runner = thread::spawn(move || (run.start(), run));
        cancel(&handle, false);
        let after_cancel = handle.state();

        let (started, run) = runner.join().unwrap();
        if started {
            assert_eq!(after_cancel, TaskState::Cancelling);
            finish(&run);
        } else {
            assert_eq!(after_cancel, TaskState::Cancelled);
        }
        assert_eq!(task.state.load().has(RAN), started);
        assert!(handle.read().unwrap_err().is_cancelled());
    });
}

#[test]
fn neither_of_two_cancels_returns_before_a_queued_task_has_resolved() {
    model(|| {
        let made = queued(None, 0);
        let cancel_and_look = |task: TaskRef| {
            cancel(&task, true);
            assert_eq!(task.state(), TaskState::Cancelled);
        };
        let task = made.handle.task_ref();
        let other = thread::spawn(move || cancel_and_look(task));
        cancel_and_look(made.handle.task_ref());
        other.join().unwrap();
    });
}

#[test]
fn cancel_against_finish_gives_one_outcome() {
    model(|| {
        let Made { task, handle, run } = running(None);
        let runner = thread::spawn(move || finish(&run));
        cancel(&handle, false);
        let after_cancel = handle.state();
        runner.join().unwrap();

        let kept = handle.read().is_ok();
        assert_eq!(kept, after_cancel == TaskState::Finished);
        assert_eq!(task.body.discarded.load(Relaxed), usize::from(!kept));
    });
}

#[test]
fn a_waiter_that_races_with_the_finish_sees_it_or_is_woken() {
    struct Woken(AtomicBool);
    impl Wake for Woken {
        fn wake(self: Arc<Self>) {
            self.0.store(true, Relaxed);
        }
    }

    model(|| {
        let Made { handle, run, .. } = running(None);
        let woken = Arc::new(Woken(AtomicBool::new(false)));
        let mut ended = pin!(handle.task_ref().ended());
        let runner = thread::spawn(move || finish(&run));
        let polled = ended.as_mut().poll(&mut Context::from_waker(&Waker::from(woken.clone())));
        runner.join().unwrap();
        assert!(polled.is_ready() || woken.0.load(Relaxed));
    });
}

#[test]
fn cancel_against_a_birth_reaches_the_child() {
    model(|| {
        let Made { handle, run, .. } = running(None);
        let parent = thread::spawn(move || (queued(Some(&run), 0), run));
        cancel(&handle, true);
        let (child, _run) = parent.join().unwrap();
        assert_eq!(child.handle.state(), TaskState::Cancelled);
    });
}

#[test]
fn cancel_against_a_shielded_birth_spares_the_child() {
    model(|| {
        let Made { handle, run, .. } = running(None);
        let parent = thread::spawn(move || (queued(Some(&run), SHIELDED), run));
        cancel(&handle, true);
        let (child, _run) = parent.join().unwrap();
        assert_eq!(child.handle.state(), TaskState::Queued);
    });
}

#[test]
fn finish_against_the_handles_drop_discards_the_value_once() {
    model(|| {
        let Made { task, handle, run } = running(None);
        let runner = thread::spawn(move || finish(&run));
        drop(handle);
        runner.join().unwrap();
        assert_eq!(task.body.discarded.load(Relaxed), 1);
    });
}

#[test]
fn cancel_against_the_drop_that_splices_out_the_middle_reaches_the_leaf() {
    model(|| {
        let (root, middle, leaf) = three_generations();
        let dropper = thread::spawn(move || drop(middle));
        cancel(&root.handle, true);
        assert!(leaf.task.state.load().has(FAILING));
        dropper.join().unwrap();
        assert_eq!(leaf.run.parent().map(|parent| parent.id()), Some(root.task.id));
    });
}

#[test]
fn a_splice_against_the_leafs_end_still_completes_the_subtree() {
    model(|| {
        let (root, middle, leaf) = three_generations();
        finish(&root.run);
        let dropper = thread::spawn(move || drop(middle));
        assert!(!root.task.state.load().has(DONE));
        finish(&leaf.run);
        dropper.join().unwrap();
        assert!(root.task.state.load().has(DONE));
    });
}

#[test]
fn a_look_up_the_tree_against_a_splice_still_finds_the_root() {
    model(|| {
        let (root, middle, leaf) = three_generations();
        let dropper = thread::spawn(move || drop(middle));
        assert_eq!(leaf.run.lineage().last().unwrap().id(), root.task.id);
        dropper.join().unwrap();
    });
}

/// A running root, and a running leaf below the stump of a crowded task whose handle is returned.
fn stump_below_an_ended_crowd() -> (Made, TaskHandle<()>, Made) {
    let root = running(None);
    let crowded = running(Some(&root.run));
    let (stump, sibling) = (running(Some(&crowded.run)), running(Some(&crowded.run)));
    let leaf = running(Some(&stump.run));
    for Made { handle, run, .. } in [stump, sibling] {
        drop(handle);
        finish(&run);
    }
    assert_ne!(held_parent(&leaf), crowded.task.id);
    assert_eq!(leaf.run.parent().unwrap().id(), crowded.task.id);
    finish(&crowded.run);
    (root, crowded.handle, leaf)
}

fn held_parent(task: &Made) -> TaskId {
    task.run.links.lock().parent.as_ref().unwrap().id
}

#[test]
fn cancel_against_the_move_of_a_stump_reaches_the_leaf_and_leaves_no_stump() {
    model(|| {
        let (root, crowded, leaf) = stump_below_an_ended_crowd();
        let dropper = thread::spawn(move || drop(crowded));
        cancel(&root.handle, true);
        assert!(leaf.task.state.load().has(FAILING));
        dropper.join().unwrap();
        assert_eq!(leaf.run.parent().unwrap().id(), root.task.id);
        assert_eq!(held_parent(&leaf), root.task.id);
    });
}

#[test]
fn the_move_of_a_stump_against_the_leafs_end_still_completes_the_subtree() {
    model(|| {
        let (root, crowded, leaf) = stump_below_an_ended_crowd();
        finish(&root.run);
        let dropper = thread::spawn(move || drop(crowded));
        assert!(!root.task.state.load().has(DONE));
        finish(&leaf.run);
        dropper.join().unwrap();
        assert!(root.task.state.load().has(DONE));
    });
}

/// A crowded root, and two leaves that will crowd its stump once the returned handle is dropped.
fn fork_below_a_stump() -> (Made, TaskHandle<()>, [Made; 2]) {
    let root = running(None);
    let (stump, sibling) = (running(Some(&root.run)), running(Some(&root.run)));
    let fork = running(Some(&stump.run));
    let leaves = [(); 2].map(|()| running(Some(&fork.run)));
    for Made { handle, run, .. } in [stump, sibling] {
        drop(handle);
        finish(&run);
    }
    assert_ne!(held_parent(&fork), root.task.id);
    finish(&fork.run);
    (root, fork.handle, leaves)
}

#[test]
fn cancel_against_the_crowding_of_a_stump_reaches_the_leaves_and_leaves_no_stump() {
    model(|| {
        let (root, fork, leaves) = fork_below_a_stump();
        let dropper = thread::spawn(move || drop(fork));
        cancel(&root.handle, true);
        assert!(leaves.iter().all(|leaf| leaf.task.state.load().has(FAILING)));
        dropper.join().unwrap();
        assert_eq!(leaves.each_ref().map(held_parent), [root.task.id; 2]);
    });
}

#[test]
fn the_crowding_of_a_stump_against_a_leafs_end_still_completes_the_subtree() {
    model(|| {
        let (root, fork, [first, second]) = fork_below_a_stump();
        finish(&root.run);
        let dropper = thread::spawn(move || drop(fork));
        finish(&first.run);
        assert!(!root.task.state.load().has(DONE));
        finish(&second.run);
        dropper.join().unwrap();
        assert!(root.task.state.load().has(DONE));
    });
}

#[test]
fn a_parent_and_child_that_end_together_free_both_records() {
    model(|| {
        let parent = running(None);
        let child = running(Some(&parent.run));
        let records =
            [&parent.task, &child.task].map(|task| Arc::downgrade(&(task.clone() as Record)));
        let end = |Made { handle, run, .. }| {
            drop(handle);
            finish(&run);
        };
        let other = thread::spawn(move || end(child));
        end(parent);
        other.join().unwrap();
        assert_eq!(records.map(|record| record.strong_count()), [0, 0]);
    });
}
