//! Reading one file in Chrome's trace-event format.
//!
//! A span is a complete event (`X`), or a begin and an end: on one thread (`B`, `E`), or async
//! (`b`, `e`, and the older `S`, `F`). Other events, such as metadata and flows, have no duration.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use callboard::context;
use flate2::read::MultiGzDecoder;
use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;

use crate::pairs::{self, Edge};
use crate::{Result, Spans};

#[derive(Deserialize)]
#[serde(expecting = "an array of trace events, or an object that holds one")]
struct Trace<'a> {
    #[serde(borrow, rename = "traceEvents")]
    events: Vec<&'a RawValue>,
}

/// Tracers write most of these as either numbers or strings.
#[derive(Default, Deserialize)]
#[serde(default, expecting = "a trace event")]
struct Event {
    ph: Value,
    name: Value,
    ts: Value,
    dur: Value,
    pid: Value,
    tid: Value,
    cat: Value,
    scope: Value,
    id: Value,
    id2: Value,
}

/// Adds the file's spans to `spans`. Returns a warning if some could not be timed, or it has none.
pub(crate) fn read(path: &Path, spans: &mut Spans) -> Result<Option<String>> {
    let mut text = String::from_utf8(contents(path)?)
        .map_err(|error| format!("not UTF-8 text, so unpack it or save it as that: {error}"))?;
    // A place is given by its line, whatever ends the lines. No step keeps more than two copies.
    text = text.trim_start_matches('\u{feff}').replace("\r\n", "\n");
    text = text.replace('\r', "\n");
    text = closed(&text);
    let events = if text.trim_start().starts_with('[') {
        serde_json::from_str(&text)
    } else {
        serde_json::from_str::<Trace<'_>>(&text).map(|trace| trace.events)
    };
    let events = events.map_err(|error| format!("not a trace in JSON: {error}"))?;

    let (mut timed, mut edges, mut untimed) = (Vec::new(), Vec::new(), Vec::new());
    for raw in events {
        if context::is_cancelled() {
            return Ok(None);
        }
        let offset = raw.get().as_ptr().addr() - text.as_ptr().addr();
        let broken = |problem| format!("the event at {} {problem}", place(&text, offset));
        let event: Event = match raw.get() {
            json if json.starts_with('{') => serde_json::from_str(json)
                .map_err(|error| broken(format!("cannot be read: {error} of the event")))?,
            _ => return Err(broken("is not an object".to_owned()).into()),
        };
        match event.meaning(offset).map_err(broken)? {
            Meaning::Span(name, duration) => timed.push((name, duration)),
            Meaning::Edge(edge) => edges.push(edge),
            Meaning::Unfinished => untimed.push(offset),
            Meaning::Other => {}
        }
    }
    untimed.extend(pairs::join(edges, &mut timed));

    let warning = match untimed.iter().min() {
        Some(&first) => Some(format!(
            "spans left out for want of a begin or an end: {}, the first at {}",
            untimed.len(),
            place(&text, first)
        )),
        None => timed.is_empty().then(|| "no event has a duration".to_owned()),
    };
    for (name, microseconds) in timed {
        #[expect(clippy::cast_possible_truncation, clippy::cast_sign_loss, reason = "see `time`")]
        spans.entry(name).or_default().push((microseconds * 1000.0).round() as u64);
    }
    Ok(warning)
}

/// The file's bytes, unpacked if its name ends in `.gz`.
fn contents(path: &Path) -> io::Result<Vec<u8>> {
    let (mut file, mut bytes) = (File::open(path)?, Vec::new());
    if path.extension().is_some_and(|extension| extension == "gz") {
        MultiGzDecoder::new(file)
            .read_to_end(&mut bytes)
            .map_err(|error| io::Error::other(format!("cannot be unpacked: {error}")))?;
    } else {
        file.read_to_end(&mut bytes)?;
    }
    Ok(bytes)
}

/// A tracer that appends as it goes may end a bare array with a comma, and need not close it.
fn closed(text: &str) -> String {
    if !text.trim_start().starts_with('[') {
        return text.to_owned();
    }
    let text = text.trim_end();
    let text = text.strip_suffix(']').unwrap_or(text).trim_end();
    format!("{}]", text.strip_suffix(',').unwrap_or(text))
}

fn place(text: &str, offset: usize) -> String {
    let before = &text[..offset];
    let column = before.chars().rev().take_while(|&c| c != '\n').count() + 1;
    format!("line {} column {column}", before.matches('\n').count() + 1)
}

enum Meaning {
    /// A name, and microseconds.
    Span(String, f64),
    Edge(Edge),
    Unfinished,
    Other,
}

impl Event {
    /// An error continues the sentence "the event at line 3 column 1".
    fn meaning(&self, offset: usize) -> std::result::Result<Meaning, String> {
        let name = text(&self.name);
        let nameless = || "has no \"name\"".to_owned();
        let (begin, place) = match self.ph.as_str() {
            Some("X") if self.dur.is_null() || self.dur == -1 => return Ok(Meaning::Unfinished),
            Some("X") => {
                let duration = time("dur", &self.dur, 0.0)?;
                return Ok(Meaning::Span(name.ok_or_else(nameless)?, duration));
            }
            Some("B" | "E") => ("B", vec![&self.pid, &self.tid]),
            Some("b" | "e") => ("b", self.async_track()),
            Some("S" | "F") => ("S", self.async_track()),
            Some(_) => return Ok(Meaning::Other),
            // Some tracers end the array with `{}`, to be rid of the last comma.
            None if name.is_none() && self.ts.is_null() => return Ok(Meaning::Other),
            None => return Err("has no phase (\"ph\")".to_owned()),
        };
        let begins = self.ph == begin;
        if begins && name.is_none() {
            return Err(nameless());
        }
        Ok(Meaning::Edge(Edge {
            track: place.into_iter().map(text).chain([Some(begin.to_owned())]).collect(),
            process: text(&self.pid).unwrap_or_default(),
            time: time("ts", &self.ts, -LATEST)?,
            begins,
            name: name.unwrap_or_default(),
            offset,
        }))
    }

    /// An async span can end on another thread, and unless its id is local, in another process.
    fn async_track(&self) -> Vec<&Value> {
        let (process, id) = match (self.id2.get("local"), self.id2.get("global")) {
            (Some(id), _) => (&self.pid, id),
            (None, id) => (&Value::Null, id.unwrap_or(&self.id)),
        };
        vec![process, &self.cat, &self.scope, id]
    }
}

fn text(value: &Value) -> Option<String> {
    (!value.is_null()).then(|| value.as_str().map_or_else(|| value.to_string(), str::to_owned))
}

/// Some 285 years in microseconds, so that any difference of two times fits a `u64` of nanoseconds.
const LATEST: f64 = 9e15;

fn time(field: &str, value: &Value, least: f64) -> std::result::Result<f64, String> {
    let time = value.as_f64().or_else(|| value.as_str()?.parse().ok());
    time.filter(|time| (least..=LATEST).contains(time)).ok_or_else(|| match value {
        Value::Null => format!("has no {field:?}"),
        _ => format!("has a {field:?} of {value}, which is not a time in microseconds"),
    })
}
