//! Counting the points at which a marked tree could be interrupted, and interrupting it at one.

use std::collections::BTreeSet;
use std::fmt;
use std::iter;
use std::panic::Location;
use std::sync::Arc;

use crate::actor::{Mailbox, control};
use crate::runtime::sim::Moment;
use crate::task::{RawTask, TaskRef, cancel, tree};
use crate::types::{Canceller, Cause, ExitReason, Failure, TaskId};

/// How a [`sweep`](super::Simulation::sweep) interrupts a marked task.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Interruption {
    /// A recursive cancel of the marked task.
    Cancel,
    /// The marked task's deadline passes, whether or not it has one. No time passes.
    Deadline,
    /// The actor crashes under whichever call of the marked tree has reached the point.
    Crash,
    /// Everything stops between two steps, with no cleanup and no destructor. The scenario then starts
    /// again on a new runtime, with only what is [`durable`](super::durable) left.
    ProcessLoss,
}

impl Interruption {
    pub(super) const ALL: [Self; 4] =
        [Self::Cancel, Self::Deadline, Self::Crash, Self::ProcessLoss];

    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Cancel => "cancel",
            Self::Deadline => "deadline",
            Self::Crash => "crash",
            Self::ProcessLoss => "process-loss",
        }
    }
}

#[derive(Clone)]
pub(super) struct Mark {
    pub(super) root: TaskRef,
    pub(super) location: &'static Location<'static>,
}

pub(super) struct Points {
    /// `None` once it has been carried out.
    plan: Option<(Interruption, u32)>,
    marks: Vec<Mark>,
    /// The tasks that have been seen in a marked tree.
    members: BTreeSet<TaskId>,
    pub(super) has_marks: bool,
    /// How many have been reached.
    pub(super) count: u32,
}

/// An interruption that is due.
pub(super) enum Strike {
    Cancel(Mark),
    Deadline(TaskRef),
    Crash(Arc<Mailbox>),
}

impl Points {
    pub(super) fn new(plan: Option<(Interruption, u32)>) -> Self {
        Self { plan, marks: Vec::new(), members: BTreeSet::new(), has_marks: false, count: 0 }
    }

    pub(super) fn mark(&mut self, mark: Mark) {
        self.has_marks = true;
        self.marks.push(mark);
    }

    /// The references must be dropped outside the lock, since that may tidy the tree.
    pub(super) fn take_marks(&mut self) -> Vec<Mark> {
        std::mem::take(&mut self.marks)
    }

    pub(super) fn is_wanted(&self) -> bool {
        self.plan.is_some() && !self.marks.is_empty()
    }

    pub(super) fn is_member(&self, id: TaskId) -> bool {
        self.members.contains(&id)
    }

    /// Counts a point that a task has reached, if that is in a marked tree. Its `line` begins with itself.
    pub(super) fn reach(&mut self, line: &[TaskRef]) -> Option<Strike> {
        let task = line[0].raw();
        if task.has_ended() {
            return None;
        }
        let mark = line.iter().find_map(|it| self.marks.iter().find(|mark| mark.root == *it))?;
        self.members.insert(task.id());
        let strike = match self.plan?.0 {
            Interruption::Cancel => Strike::Cancel(mark.clone()),
            Interruption::Deadline if !mark.root.raw().has_ended() => {
                Strike::Deadline(mark.root.clone())
            }
            Interruption::Crash if task.body().traits().is_call => {
                Strike::Crash(Mailbox::current()?)
            }
            _ => return None,
        };
        self.is_due().then_some(strike)
    }

    /// Counts the gap between two steps as a point, if it is one, and tells whether the process is lost
    /// there. The last is the gap after the marked trees have ended.
    pub(super) fn is_process_lost(&mut self, ended: &mut Vec<Mark>) -> bool {
        let is_point =
            self.is_wanted() && matches!(self.plan, Some((Interruption::ProcessLoss, _)));
        is_point && {
            ended.extend(self.marks.extract_if(.., |mark| mark.root.raw().load().is_done()));
            self.is_due()
        }
    }

    fn is_due(&mut self) -> bool {
        self.count += 1;
        self.plan.take_if(|(_, point)| *point == self.count - 1).is_some()
    }
}

/// An await gives two points. As it begins, what it waits for has yet to happen. At its end, that has
/// happened, and the task has yet to learn of it. A task's return is a point too, since a cancel from
/// another thread can land in its last poll.
pub(super) fn is_point(moment: Moment) -> bool {
    matches!(moment, Moment::Begins | Moment::Waits | Moment::Resumes | Moment::Returns)
}

/// `task` and its ancestors.
pub(super) fn line_of(task: &RawTask) -> Vec<TaskRef> {
    iter::once(TaskRef::new(task)).chain(tree::ancestors(task)).collect()
}

impl Strike {
    /// The task that it is aimed at.
    pub(super) fn victim(&self) -> Option<TaskId> {
        match self {
            Self::Cancel(Mark { root, .. }) | Self::Deadline(root) => Some(root.id()),
            Self::Crash(_) => None,
        }
    }

    pub(super) fn carry_out(self) {
        match self {
            Self::Cancel(Mark { root, location }) => {
                let failure = Failure::cancel(Canceller::Code { task: None, location }, None);
                cancel::cancel_raw(root.raw(), &failure, true, false);
            }
            Self::Deadline(root) => cancel::expire(root.raw()),
            Self::Crash(actor) => {
                let cause = Cause::new("the simulation crashed it".into());
                control::fail(&actor, &ExitReason::Crashed(cause), None);
            }
        }
    }
}

impl fmt::Display for Strike {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Cancel(mark) => write!(f, "{} is cancelled", mark.root.raw()),
            Self::Deadline(root) => write!(f, "{} runs out of time", root.raw()),
            Self::Crash(actor) => write!(f, "{} crashes", actor.label()),
        }
    }
}
