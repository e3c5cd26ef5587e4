//! A [`Tree`] as text.

use std::collections::HashMap;
use std::fmt::{self, Display, Formatter};

use super::{Node, Nodes, Tree, Wait};
use crate::actor::view::ActorView;
use crate::types::{ActorState, TaskState};
use crate::util::OneLine;

/// Of siblings that look alike, this many are shown. If their ages are known, those are the oldest,
/// which are the likeliest to be stuck.
const ALIKE: usize = 10;

/// How many of the tasks that one task waits on are named.
const NAMED: usize = 3;

/// Deeper lines give their depth as a number, so that the text grows no faster than the tree.
const DEEPEST: usize = 24;

pub(crate) struct Dump<'a>(pub(crate) &'a Tree);

enum Line<'a> {
    Task(Node<'a>),
    /// How many siblings like this one are left out.
    Folded(Node<'a>, usize),
}

impl Display for Dump<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let (tree, actors) = (self.0, self.0.actors());
        let idle = actors.iter().filter(|actor| is_idle(actor)).count();
        writeln!(f, "actors: {} ({idle} idle, not shown)", actors.len())?;
        for actor in actors.iter().filter(|actor| !is_idle(actor)) {
            self.actor(actor, f)?;
        }

        write!(f, "live tasks: {}", tree.live())?;
        if tree.nodes().any(|task| task.age().is_none() && task.wait() != Wait::Nothing) {
            f.write_str(" (those submitted before `System::set_history` have no age)")?;
        }
        writeln!(f)?;
        let mut stack: Vec<_> = fold(tree.roots()).rev().map(|line| (1, line)).collect();
        while let Some((depth, line)) = stack.pop() {
            write!(f, "{:1$}", "", 2 * depth.min(DEEPEST))?;
            if depth > DEEPEST {
                write!(f, "[depth {depth}] ")?;
            }
            match line {
                Line::Task(task) => {
                    self.task(task, f)?;
                    stack.extend(fold(task.children()).rev().map(|line| (depth + 1, line)));
                }
                Line::Folded(like, count) => writeln!(f, "... and {count} more like {like}")?,
            }
        }
        Ok(())
    }
}

impl Dump<'_> {
    fn actor(&self, actor: &ActorView, f: &mut Formatter<'_>) -> fmt::Result {
        let ActorView { state, running, limit, pending_calls, restarts, .. } = actor;
        write!(f, "  {}: {state:?}", actor.label())?;
        if !actor.is_remote {
            write!(f, ", slots {running}/{limit}")?;
        }
        write!(f, ", pending {pending_calls}, restarts {restarts}")?;
        if let Some(crash) = &actor.last_crash {
            write!(f, "; {:.1?} ago it {}", self.0.taken() - crash.at, OneLine(&crash.message))?;
        }
        writeln!(f)
    }

    fn task(&self, task: Node<'_>, f: &mut Formatter<'_>) -> fmt::Result {
        write!(f, "{task}")?;
        if let Some(actor) = task.actor() {
            write!(f, " on {}", actor.label())?;
        }
        write!(f, ": {:?}", task.state())?;
        if let Some(running) = task.running().filter(|_| task.state() == TaskState::Running) {
            write!(f, " for {running:.1?}")?;
        }
        if let Some(age) = task.age() {
            write!(f, ", age {age:.1?}")?;
        }
        match task.deadline().map(|at| at.checked_duration_since(self.0.taken())) {
            Some(Some(left)) => write!(f, ", deadline in {left:.1?}")?,
            Some(None) => f.write_str(", past its deadline")?,
            None => {}
        }
        if task.is_shielded() {
            f.write_str(", shielded")?;
        }
        f.write_str(match task.wait() {
            Wait::Tasks => "; awaits",
            Wait::Slot => "; waits for a slot held by",
            Wait::Actor => "; waits for its actor to start",
            Wait::Group => "; waits for",
            Wait::Node => "; waits for another node",
            Wait::Worker => "; waits for a thread",
            Wait::Unknown => "; awaits no task",
            Wait::Nothing => "",
        })?;
        if let Some(purpose) = task.purpose() {
            write!(f, " {}", OneLine(purpose))?;
        }
        if matches!(task.wait(), Wait::Actor | Wait::Group) && task.waits_on().len() > 0 {
            f.write_str(", held up by")?;
        }
        for (index, other) in task.waits_on().take(NAMED).enumerate() {
            write!(f, "{} {other}", if index == 0 { "" } else { "," })?;
        }
        match task.waits_on().len().saturating_sub(NAMED) {
            0 => writeln!(f),
            more => writeln!(f, " and {more} more"),
        }
    }
}

fn is_idle(actor: &ActorView) -> bool {
    actor.state == ActorState::Running
        && (actor.running, actor.pending_calls, actor.restarts) == (0, 0, 0)
}

/// The lines for a list of siblings.
fn fold(siblings: Nodes<'_>) -> impl DoubleEndedIterator<Item = Line<'_>> {
    let (mut lines, mut kinds) = (Vec::new(), HashMap::new());
    for task in siblings {
        let actor = task.actor().map(|actor| actor.id);
        let kind = (task.name().to_owned(), task.state(), actor, task.descendants());
        // How many of this kind are shown, and the line of the last, or of the fold after it.
        let (shown, last) = kinds.entry(kind).or_insert((0, 0));
        match lines.get_mut(*last).filter(|_| *shown == ALIKE) {
            Some(Line::Folded(_, count)) => *count += 1,
            Some(&mut Line::Task(like)) => {
                *last = lines.len();
                lines.push(Line::Folded(like, 1));
            }
            None => {
                (*shown, *last) = (*shown + 1, lines.len());
                lines.push(Line::Task(task));
            }
        }
    }
    lines.into_iter()
}
