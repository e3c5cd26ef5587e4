//! The history in Chrome's trace-event format.
//!
//! Slices on one of that format's threads must nest, and concurrent calls do not. So an actor is a
//! "process", and its "threads" are rows in which no two slices touch.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, HashMap};
use std::fmt;
use std::io::{self, Write};
use std::time::Duration;

use tokio::time::Instant;

use crate::types::{EndedTask, outcome};
use crate::util::Json;

pub(super) fn write(tasks: &[EndedTask], out: &mut dyn Write) -> io::Result<()> {
    let origin = tasks.iter().map(|task| task.times().submitted).min().unwrap_or_else(Instant::now);
    let mut tasks: Vec<_> = tasks.iter().collect();
    tasks.sort_by_key(|task| (task.actor(), begin(task)));

    out.write_all(br#"{"displayTimeUnit":"ns","traceEvents":["#)?;
    let mut trace = Trace { out, origin, separator: "\n" };
    let mut spots = HashMap::with_capacity(tasks.len());
    // Processes and threads are numbered from one series, since viewers take equal ids to be related.
    let mut last_id = 0;
    for track in tasks.chunk_by(|a, b| a.actor() == b.actor()) {
        let pid = last_id + 1;
        let name = track[0].callee().map_or_else(|| "tasks".to_owned(), ToString::to_string);
        trace.name("process_name", Spot { pid, tid: pid }, &name)?;
        let mut rows = Rows::default();
        for &task in track {
            let row = rows.place(task);
            let spot = Spot { pid, tid: pid + 1 + row };
            if spot.tid > last_id {
                last_id = spot.tid;
                trace.name("thread_name", spot, "row")?;
            }
            trace.task(task, spot)?;
            spots.insert(task.id(), (task, spot));
        }
    }
    for task in tasks {
        if let Some(&parent) = task.parent().and_then(|parent| spots.get(&parent)) {
            trace.arrow(parent, spots[&task.id()])?;
        }
    }
    out.write_all(b"\n]}\n")
}

/// Where a task's slice or mark begins.
fn begin(task: &EndedTask) -> Instant {
    task.times().started.unwrap_or(task.times().ended)
}

/// Gives each task the first row that is free. Tasks come in the order that they begin.
#[derive(Default)]
struct Rows {
    busy: BinaryHeap<Reverse<(Instant, usize)>>,
    free: BinaryHeap<Reverse<usize>>,
}

impl Rows {
    fn place(&mut self, task: &EndedTask) -> usize {
        while let Some(&Reverse((until, row))) = self.busy.peek()
            && until < begin(task)
        {
            self.busy.pop();
            self.free.push(Reverse(row));
        }
        let row = self.free.pop().map_or(self.busy.len(), |Reverse(row)| row);
        self.busy.push(Reverse((task.times().ended, row)));
        row
    }
}

struct Trace<'a> {
    out: &'a mut dyn Write,
    origin: Instant,
    separator: &'static str,
}

impl Trace<'_> {
    /// Opens an event, for the caller to add fields to and close.
    fn open(&mut self, phase: char, spot: Spot, name: &str) -> io::Result<()> {
        let (separator, name) = (std::mem::replace(&mut self.separator, ",\n"), Json(name));
        let Spot { pid, tid } = spot;
        write!(self.out, r#"{separator}{{"ph":"{phase}","pid":{pid},"tid":{tid},"name":{name}"#)
    }

    fn name(&mut self, what: &str, spot: Spot, name: &str) -> io::Result<()> {
        self.open('M', spot, what)?;
        write!(self.out, r#","args":{{"name":{}}}}}"#, Json(name))
    }

    fn task(&mut self, task: &EndedTask, spot: Spot) -> io::Result<()> {
        self.open(if task.times().started.is_some() { 'X' } else { 'i' }, spot, task.name())?;
        let out = &mut *self.out;
        write!(out, r#","cat":"task","ts":{}"#, Micros(begin(task) - self.origin))?;
        match task.time_running() {
            Some(running) => write!(out, r#","dur":{}"#, Micros(running))?,
            None => write!(out, r#","s":"t""#)?,
        }
        let (id, outcome, queued) =
            (task.id(), outcome(task.error_kind()), Micros(task.time_queued()));
        write!(out, r#","args":{{"task":{id},"outcome":"{outcome}","queued_us":{queued}"#)?;
        if let Some(parent) = task.parent() {
            write!(out, r#","parent":{parent}"#)?;
        }
        if let Some(by) = task.cancelled_by() {
            write!(out, r#","cancelled_by":{}"#, Json(&by.to_string()))?;
        }
        if let Some(reason) = task.reason() {
            write!(out, r#","reason":{}"#, Json(reason))?;
        }
        out.write_all(b"}}")
    }

    fn arrow(&mut self, from: (&EndedTask, Spot), to: (&EndedTask, Spot)) -> io::Result<()> {
        let ((parent, from), (child, to)) = (from, to);
        let Some((parent_started, started)) = parent.times().started.zip(child.times().started)
        else {
            return Ok(());
        };
        // Each end must lie within its slice, and an abandoned body can outlive its task.
        let submitted = child.times().submitted.min(parent.times().ended).max(parent_started);
        for (phase, spot, at) in [('s', from, submitted), ('f', to, started)] {
            self.open(phase, spot, "submits")?;
            let (id, at) = (child.id(), Micros(at - self.origin));
            write!(self.out, r#","cat":"task","id":{id},"ts":{at},"bp":"e"}}"#)?;
        }
        Ok(())
    }
}

/// A row of a track.
#[derive(Clone, Copy)]
struct Spot {
    pid: usize,
    tid: usize,
}

struct Micros(Duration);

impl fmt::Display for Micros {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{:03}", self.0.as_micros(), self.0.subsec_nanos() % 1000)
    }
}
