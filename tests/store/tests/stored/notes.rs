//! The actor of most tests: a list of lines, and a method for each thing that a call can do.

use std::time::Duration;

use callboard::store::{Store, StoredOptions};
use callboard::{Emitter, Keyed, context};
use callboard_tests::{Gate, Journal, crash};
use serde::{Deserialize, Serialize};

#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Notes {
    lines: Vec<String>,
    #[serde(skip)]
    journal: Option<Journal>,
}

#[callboard::actor(stored)]
impl Notes {
    /// The line `err` makes it fail, and `panic` makes it panic, after it has done all else.
    pub(crate) fn add(&mut self, line: &str) -> Result<usize, String> {
        self.lines.push(line.to_owned());
        if let Some(journal) = self.journal {
            journal.record(format!("ran {line}"));
            let (committed, undone) = (format!("committed {line}"), format!("undone {line}"));
            context::on_commit(move || journal.record(committed));
            context::on_cancel(journal.on_poll(undone));
        }
        if line == "panic" {
            crash();
        }
        match line {
            "err" => Err("it says err".to_owned()),
            _ => Ok(self.lines.len()),
        }
    }

    /// Sends `lines`, and adds `own`.
    pub(crate) fn send(
        &mut self,
        to: &str,
        lines: Vec<String>,
        own: &str,
    ) -> Result<usize, String> {
        for line in lines {
            context::outbox::<Self>(to).add(&line);
        }
        self.add(own)
    }

    /// Has `name` added to `to`'s lines, once or again and again.
    pub(crate) fn remind(&mut self, to: &str, name: &str, time: Duration, repeats: bool) {
        let named = context::outbox::<Self>(to).named(name);
        if repeats { named.every(time) } else { named.after(time) }.add(name);
        self.lines.shrink_to_fit();
    }

    #[call(stream)]
    pub(crate) async fn dictate(&mut self, lines: Vec<String>, out: Emitter<usize>) {
        for line in lines {
            self.lines.push(line);
            out.send(self.lines.len()).await;
        }
    }

    pub(crate) fn lines(&self) -> Vec<String> {
        self.lines.clone()
    }
}

#[callboard::actor(stored, extend)]
impl Notes {
    pub(crate) async fn think(&mut self, line: String, time: Duration) {
        self.lines.push(line);
        tokio::time::sleep(time).await;
    }

    pub(crate) fn think_later(&mut self, to: &str, delay: Duration) {
        context::outbox::<Self>(to)
            .named("think")
            .after(delay)
            .think("thought".into(), Duration::from_secs(1));
        self.lines.shrink_to_fit();
    }

    pub(crate) fn forget(&mut self, to: &str, name: &str) {
        context::outbox::<Self>(to).cancel_named(name);
        self.lines.shrink_to_fit();
    }

    #[call(snapshot)]
    pub(crate) fn count(&self) -> usize {
        self.lines.len()
    }
}

/// The store's notes, once their first commit is out of the way, and what their calls have done.
pub(crate) async fn notes(store: &Store) -> (Keyed<Notes>, Journal) {
    let journal = Journal::new();
    let options = StoredOptions::new().prepare(move |_, it: &mut Notes| it.journal = Some(journal));
    let notes = store.actors_with(options).unwrap();
    notes.get("first").count().await.unwrap();
    (notes, journal)
}

pub(crate) fn lines(texts: &[&str]) -> Vec<String> {
    texts.iter().map(|&text| text.to_owned()).collect()
}

/// Waits until a commit is held at `gate`, and all else has run.
pub(crate) async fn held(gate: Gate) {
    gate.reached(1).await;
    callboard_tests::settle().await;
}
