//! What happened in a run, in order. It is what a failure prints, and what tells two runs apart.

use std::collections::BTreeMap;
use std::fmt::{self, Display, Formatter};
use std::io::{self, Write};
use std::panic::Location;
use std::path::Path;
use std::time::Duration;

use tokio::time::Instant;

use super::world::World;
use crate::runtime::sim::{self, Moment};
use crate::task::{CurrentTask, Queued, RawTask, background};
use crate::types::{ActorLabel, Name, TaskErrorKind, TaskId};
use crate::util::{Json, OneLine};

type Line = &'static Location<'static>;

#[derive(Clone, Default)]
pub(super) struct Story {
    /// When the current runtime was built, and how long those before it lasted.
    epoch: Option<(Instant, Duration)>,
    events: Vec<Event>,
    tasks: BTreeMap<TaskId, Task>,
    /// Whether code that is no task's is the scenario's.
    in_scenario: bool,
}

#[derive(Clone)]
struct Task {
    name: Name,
    callee: Option<ActorLabel>,
    /// A timer, a watch or a subscription made it, or one of its ancestors.
    is_background: bool,
    was_awaited: bool,
    place: Place,
}

/// Where a task waits.
#[derive(Clone, Copy, Default, PartialEq)]
struct Place {
    /// The latest await that it reached in an actor's method.
    in_method: Option<Line>,
    /// The handle that was last pending in its latest poll.
    handle: Option<(TaskId, Line)>,
}

#[derive(Clone, PartialEq)]
struct Event {
    time: Duration,
    who: Who,
    what: What,
}

#[derive(Clone, Copy, PartialEq)]
enum Who {
    Scenario,
    Task(TaskId),
    /// A hook, or a task that is Tokio's alone.
    Other,
}

#[derive(Clone, PartialEq)]
enum What {
    Submits(TaskId),
    Begins,
    Waits(Place),
    Resumes,
    Finishes,
    Fails(TaskErrorKind, Detail),
    Panics(Detail),
    Notes(String),
    Fault(String),
}

/// Text that may hold an address or the like, and so tells no two runs apart.
#[derive(Clone)]
struct Detail(String);

impl PartialEq for Detail {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

/// What is about to be awaited in an actor's method.
#[derive(Debug)]
pub struct Awaited<T>(pub T);

impl<T> Awaited<T> {
    /// Gives it back, and notes the await's line.
    #[inline(always)]
    #[track_caller]
    pub fn here(self) -> T {
        fn note(line: Line) {
            World::with(|world| {
                world.story.lock().current().map(|it| it.place.in_method = Some(line))
            });
        }
        if sim::is_on() {
            note(Location::caller());
        }
        self.0
    }
}

impl Story {
    /// Starts the clock of a new runtime where that of the last stopped.
    pub(super) fn start_clock(&mut self) {
        self.epoch =
            Some((Instant::now(), self.events.last().map_or(Duration::ZERO, |it| it.time)));
    }

    pub(super) fn elapsed(&self) -> Duration {
        self.epoch.map_or(Duration::ZERO, |(epoch, earlier)| earlier + epoch.elapsed())
    }

    pub(super) fn set_in_scenario(&mut self, in_scenario: bool) {
        self.in_scenario = in_scenario;
        if in_scenario {
            self.push(
                Who::Scenario,
                if self.events.is_empty() { What::Begins } else { What::Resumes },
            );
        }
    }

    pub(super) fn see(&mut self, task: &RawTask, moment: Moment) {
        let id = task.id();
        if moment == Moment::Submitted {
            return self.add(task);
        }
        if let Moment::Awaited(line) = moment {
            let handle = Some((id, line));
            if let Some(waiter) = self.current() {
                waiter.place.handle = handle;
            } else if self.who() == Who::Scenario {
                self.push(Who::Scenario, What::Waits(Place { in_method: None, handle }));
            }
            return;
        }
        let Some(Task { place, .. }) = self.tasks.get_mut(&id) else { return };
        let state = task.load();
        let what = match moment {
            // Such a poll only drops the body, as a rule.
            Moment::Begins | Moment::Resumes if state.is_failing() || state.is_evicted() => return,
            Moment::Begins => What::Begins,
            Moment::Waits => What::Waits(*place),
            Moment::Resumes => {
                place.handle = None;
                What::Resumes
            }
            Moment::Returns => return *place = Place::default(),
            Moment::Ended if state.is_failing() => {
                let error = task.error();
                What::Fails(error.kind(), Detail(error.to_string()))
            }
            Moment::Ended => What::Finishes,
            _ => return,
        };
        self.push(Who::Task(id), what);
    }

    fn add(&mut self, task: &RawTask) {
        let callee = task.body().queue().map(Queued::callee);
        let is_background = callee.as_ref().is_some_and(|it| background::timing(it.id).is_some())
            || self.current().is_some_and(|parent| parent.is_background);
        let (name, place) = (task.name(), Place::default());
        self.tasks
            .insert(task.id(), Task { name, callee, is_background, was_awaited: false, place });
        self.push(self.who(), What::Submits(task.id()));
    }

    pub(super) fn note(&mut self, text: String) {
        self.push(self.who(), What::Notes(text));
    }

    pub(super) fn fault(&mut self, text: String) {
        self.push(Who::Other, What::Fault(text));
    }

    pub(super) fn panic(&mut self, text: String) {
        self.push(self.who(), What::Panics(Detail(text)));
    }

    /// Notes that the task's handle is being polled, and returns whether that is the first time.
    pub(super) fn is_first_await(&mut self, id: TaskId) -> bool {
        self.tasks.get_mut(&id).is_some_and(|task| !std::mem::replace(&mut task.was_awaited, true))
    }

    pub(super) fn is_background(&self, id: TaskId) -> bool {
        self.tasks.get(&id).is_some_and(|task| task.is_background)
    }

    /// What the scenario's latest panic said, and where.
    pub(super) fn last_panic(&self) -> Option<&str> {
        self.events.iter().rev().find_map(|event| match &event.what {
            What::Panics(Detail(text)) if event.who == Who::Scenario => Some(&**text),
            _ => None,
        })
    }

    pub(super) fn faults(&self) -> impl Iterator<Item = &str> {
        self.events.iter().filter_map(|event| match &event.what {
            What::Fault(text) => Some(&**text),
            _ => None,
        })
    }

    /// Says when `victim` is struck: at a `moment` of the task `id` that has yet to be told.
    pub(super) fn when(&self, victim: Option<TaskId>, id: TaskId, moment: Moment) -> String {
        let place = |id| self.tasks.get(&id).map(|task| task.place).unwrap_or_default();
        let is_own = victim == Some(id);
        let task = if is_own { "it".to_owned() } else { self.name(Who::Task(id)).to_string() };
        let when = match moment {
            Moment::Begins => format!("as {task} is about to begin"),
            Moment::Waits => format!("as {task} begins to wait{}", self.place(place(id))),
            Moment::Resumes => format!("as {task} ends its wait{}", self.place(place(id))),
            _ => format!("as {task} is returning"),
        };
        match victim.map(place).filter(|place| !is_own && *place != Place::default()) {
            Some(place) => format!("in its wait{}, {when}", self.place(place)),
            None => when,
        }
    }

    /// The latest thing that one of the tasks which pass `test` did.
    pub(super) fn latest(&self, test: impl Fn(TaskId) -> bool) -> Option<String> {
        let is_theirs = |event: &&Event| matches!(event.who, Who::Task(id) if test(id));
        self.events.iter().rfind(is_theirs).map(|event| self.tell(event).to_string())
    }

    /// The first event in which two runs differ, as each has it.
    pub(super) fn parting(&self, other: &Self) -> Option<[String; 2]> {
        let index = (0..self.events.len().max(other.events.len()))
            .find(|&index| self.essence(index) != other.essence(index))?;
        Some([self, other].map(|story| match story.events.get(index) {
            Some(event) => format!("at {:?}, {}", event.time, story.tell(event)),
            None => "it is over".to_owned(),
        }))
    }

    /// An event, with what is submitted in it and to whom.
    fn essence(&self, index: usize) -> Option<impl PartialEq> {
        let event = self.events.get(index)?;
        let task = if let What::Submits(id) = event.what { self.tasks.get(&id) } else { None };
        Some((event, task.map(|it| (&*it.name, it.callee.as_ref().map(|callee| callee.id)))))
    }

    /// Writes the last `most` events, one to a line.
    pub(super) fn write(&self, most: usize, f: &mut Formatter<'_>) -> fmt::Result {
        let skipped = self.events.len().saturating_sub(most);
        if skipped > 0 {
            writeln!(f, "  (and before these, {skipped} that a replay prints)")?;
        }
        let mut shown = None;
        self.events[skipped..].iter().try_for_each(|event| {
            let is_new = shown.replace(event.time) != Some(event.time);
            let time = if is_new { format!("{:?}", event.time) } else { String::new() };
            writeln!(f, "  {time:>8}  {}", self.tell(event))
        })
    }

    /// Most events fall at one instant of paused time, so the axis here counts events. Each task has a
    /// row, and each event a slice of a microsecond.
    pub(super) fn write_chrome_trace(&self, out: &mut dyn Write) -> io::Result<()> {
        let row = |who| match who {
            Who::Scenario => 1,
            Who::Other => 2,
            Who::Task(id) => 2 + TaskId::number(id),
        };
        let process = r#"{"ph":"M","pid":0,"name":"process_name","args":{"name":"simulation"}}"#;
        write!(out, r#"{{"traceEvents":[{process}"#)?;
        for who in [Who::Scenario, Who::Other]
            .into_iter()
            .chain(self.tasks.keys().map(|&id| Who::Task(id)))
        {
            let (tid, name) = (row(who), Json(&self.name(who).to_string()).to_string());
            writeln!(out, ",")?;
            write!(
                out,
                r#"{{"ph":"M","pid":0,"tid":{tid},"name":"thread_name","args":{{"name":{name}}}}}"#
            )?;
        }
        for (ts, event) in self.events.iter().enumerate() {
            let (tid, name) = (row(event.who), Json(&self.tell(event).to_string()).to_string());
            writeln!(out, ",")?;
            write!(out, r#"{{"ph":"X","pid":0,"tid":{tid},"ts":{ts},"dur":1,"name":{name},"#)?;
            write!(out, r#""args":{{"time":"{:?}"}}}}"#, event.time)?;
        }
        writeln!(out, "]}}")
    }

    fn who(&self) -> Who {
        match CurrentTask::with(|task| task.id()) {
            Some(id) if self.tasks.contains_key(&id) => Who::Task(id),
            None if self.in_scenario => Who::Scenario,
            _ => Who::Other,
        }
    }

    fn current(&mut self) -> Option<&mut Task> {
        self.tasks.get_mut(&CurrentTask::with(|task| task.id())?)
    }

    fn push(&mut self, who: Who, what: What) {
        self.events.push(Event { time: self.elapsed(), who, what });
    }

    fn name(&self, who: Who) -> impl Display {
        fmt::from_fn(move |f| match who {
            Who::Scenario => f.write_str("the scenario"),
            Who::Other => f.write_str("other code"),
            Who::Task(id) => match self.tasks.get(&id) {
                Some(task) => write!(f, "{} (task {id})", OneLine(&*task.name)),
                None => write!(f, "task {id}"),
            },
        })
    }

    fn place(&self, Place { in_method, handle }: Place) -> impl Display {
        fmt::from_fn(move |f| {
            if let Some((id, _)) = handle {
                write!(f, " for {}", self.name(Who::Task(id)))?;
            }
            // Cargo gives the workspace's own files relative paths. Any other is a combinator's.
            let own = handle.map(|it| it.1).filter(|line| Path::new(line.file()).is_relative());
            in_method
                .or(own)
                .map_or(Ok(()), |line| write!(f, " at {}:{}", line.file(), line.line()))
        })
    }

    fn tell(&self, event: &Event) -> impl Display {
        let who = self.name(event.who);
        fmt::from_fn(move |f| match &event.what {
            What::Submits(id) => {
                let task = self.name(Who::Task(*id));
                match self.tasks.get(id).and_then(|task| task.callee.as_ref()) {
                    Some(callee) => write!(f, "{who} calls {task} on {callee}"),
                    None => write!(f, "{who} spawns {task}"),
                }
            }
            What::Begins => write!(f, "{who} begins"),
            What::Waits(place) => write!(f, "{who} waits{}", self.place(*place)),
            What::Resumes => write!(f, "{who} goes on"),
            What::Finishes => write!(f, "{who} finishes"),
            What::Fails(_, Detail(error)) => write!(f, "{}", OneLine(error)),
            What::Panics(Detail(text)) => write!(f, "{who} {}", OneLine(text.replace('\n', " "))),
            What::Notes(text) => write!(f, "{who} notes: {}", OneLine(text)),
            What::Fault(text) => write!(f, "FAULT: {}", OneLine(text)),
        })
    }
}
