//! The task's state machine and tree under loom.

use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::task::{Context, Wake, Waker};

use loom::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use loom::thread;

use super::cancel::cancel;
use super::create::{self, NewTask};
use super::{Body, Outcome, RawTask, Run, Task, TaskHandle, TaskRef, Traits, run, tree};
use crate::runtime::RuntimeContext;
use crate::types::TaskState;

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

    fn traits(&self) -> Traits {
        Traits::default()
    }

    fn runtime(&self) -> Option<&Arc<RuntimeContext>> {
        None
    }

    fn discard_output(&self) {
        self.discarded.fetch_add(1, Relaxed);
    }
}

impl Outcome<()> for Probe {
    fn take_output(&self) -> Option<()> {
        Some(())
    }

    fn set_output(&self, (): ()) {}
}

struct Made {
    task: Arc<Task<Probe>>,
    handle: TaskHandle<()>,
    run: RawTask,
}

fn queued(parent: Option<&RawTask>, is_shielded: bool) -> Made {
    let task = NewTask::below(parent.cloned(), is_shielded).with_body(Probe::default());
    let run: RawTask = task.clone();
    if let Some(parent) = parent {
        create::join(&run, parent);
    }
    Made { handle: TaskHandle::new(task.clone()), run, task }
}

fn running(parent: Option<&RawTask>) -> Made {
    let made = queued(parent, false);
    assert!(run::start(&made.run));
    made
}

fn finish(run: &RawTask) {
    assert!(Run::finish(run).is_none(), "there are no cleanups");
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
        let Made { task, handle, run } = queued(None, false);
        let runner = thread::spawn(move || (run::start(&run), run));
        cancel(&handle, false);
        let after_cancel = handle.state();

        let (started, run) = runner.join().unwrap();
        if started {
            assert_eq!(after_cancel, TaskState::Cancelling);
            finish(&run);
        } else {
            assert_eq!(after_cancel, TaskState::Cancelled);
        }
        assert_eq!(task.load().has_run(), started);
        assert!(handle.read().unwrap_err().is_cancelled());
    });
}

#[test]
fn neither_of_two_cancels_returns_before_a_queued_task_has_resolved() {
    model(|| {
        let made = queued(None, false);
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
        assert_eq!(task.body().discarded.load(Relaxed), usize::from(!kept));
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
        let parent = thread::spawn(move || (queued(Some(&run), false), run));
        cancel(&handle, true);
        let (child, _run) = parent.join().unwrap();
        assert_eq!(child.handle.state(), TaskState::Cancelled);
    });
}

#[test]
fn cancel_against_a_shielded_birth_spares_the_child() {
    model(|| {
        let Made { handle, run, .. } = running(None);
        let parent = thread::spawn(move || (queued(Some(&run), true), run));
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
        assert_eq!(task.body().discarded.load(Relaxed), 1);
    });
}

#[test]
fn cancel_against_the_drop_that_splices_out_the_middle_reaches_the_leaf() {
    model(|| {
        let (root, middle, leaf) = three_generations();
        let dropper = thread::spawn(move || drop(middle));
        cancel(&root.handle, true);
        assert!(leaf.task.load().is_failing());
        dropper.join().unwrap();
        assert_eq!(tree::parent(&leaf.run).map(|parent| parent.id()), Some(root.task.id()));
    });
}

#[test]
fn a_splice_against_the_leafs_end_still_completes_the_subtree() {
    model(|| {
        let (root, middle, leaf) = three_generations();
        finish(&root.run);
        let dropper = thread::spawn(move || drop(middle));
        assert!(!root.task.load().is_done());
        finish(&leaf.run);
        dropper.join().unwrap();
        assert!(root.task.load().is_done());
    });
}

#[test]
fn a_look_up_the_tree_against_a_splice_still_finds_the_root() {
    model(|| {
        let (root, middle, leaf) = three_generations();
        let dropper = thread::spawn(move || drop(middle));
        assert_eq!(tree::ancestors(&leaf.run).last().unwrap().id(), root.task.id());
        dropper.join().unwrap();
    });
}

/// A running root, and two running leaves below a task that has ended and whose handle is returned.
fn fork() -> (Made, TaskHandle<()>, [Made; 2]) {
    let root = running(None);
    let middle = running(Some(&root.run));
    let leaves = [(); 2].map(|()| running(Some(&middle.run)));
    finish(&middle.run);
    (root, middle.handle, leaves)
}

#[test]
fn cancel_against_the_splice_of_a_fork_reaches_both_leaves() {
    model(|| {
        let (root, fork, leaves) = fork();
        let dropper = thread::spawn(move || drop(fork));
        cancel(&root.handle, true);
        assert!(leaves.iter().all(|leaf| leaf.task.load().is_failing()));
        dropper.join().unwrap();
        assert!(leaves.iter().all(|leaf| leaf.task.lock().has_parent(&root.run)));
    });
}

#[test]
fn the_splice_of_a_fork_against_a_leafs_end_still_completes_the_subtree() {
    model(|| {
        let (root, fork, [first, second]) = fork();
        finish(&root.run);
        let dropper = thread::spawn(move || drop(fork));
        finish(&first.run);
        assert!(!root.task.load().is_done());
        finish(&second.run);
        dropper.join().unwrap();
        assert!(root.task.load().is_done());
    });
}

#[test]
fn cancel_against_a_commit_either_fails_the_task_or_leaves_it_its_value() {
    model(|| {
        let Made { handle, run, .. } = running(None);
        let runner = thread::spawn(move || {
            let is_committed = run.state().commit();
            finish(&run);
            is_committed
        });
        cancel(&handle, false);
        assert_eq!(runner.join().unwrap(), handle.read().is_ok());
    });
}

#[test]
fn a_parent_and_child_that_end_together_free_both_tasks() {
    model(|| {
        let parent = running(None);
        let child = running(Some(&parent.run));
        let tasks =
            [&parent.task, &child.task].map(|task| Arc::downgrade(&(task.clone() as RawTask)));
        let end = |Made { handle, run, .. }| {
            drop(handle);
            finish(&run);
        };
        let other = thread::spawn(move || end(child));
        end(parent);
        other.join().unwrap();
        assert_eq!(tasks.map(|task| task.strong_count()), [0, 0]);
    });
}
