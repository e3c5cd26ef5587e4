//! The events of all nodes, in one order.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::Path;
use std::sync::{Arc, Mutex};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// A state of the actor has been built.
    Built,
    Submitted,
    SubmittedWithRetry,
    Ran,
    /// `cancel` has returned.
    Cancelled,
    /// The handle gave a value.
    Answered,
    /// The handle gave an error with `started()`.
    Failed,
    /// The handle gave an error without.
    NeverStarted,
}

const KINDS: [Kind; 8] = {
    use Kind::{
        Answered, Built, Cancelled, Failed, NeverStarted, Ran, Submitted, SubmittedWithRetry,
    };
    [Built, Submitted, SubmittedWithRetry, Ran, Cancelled, Answered, Failed, NeverStarted]
};

#[derive(Clone, Copy, Debug)]
pub struct Event {
    pub kind: Kind,
    pub actor: u64,
    /// The actor's calls all come from one task, which numbers them in order.
    pub call: u64,
    /// The state that was built, ran the call or gave the answer.
    pub state: u64,
}

#[derive(Debug)]
pub(super) enum History {
    /// Every process appends to it, so the OS orders them.
    File(File),
    Memory(Arc<Mutex<Vec<Event>>>),
}

impl History {
    pub(super) fn open(path: &Path) -> io::Result<Self> {
        File::options().append(true).open(path).map(Self::File)
    }

    pub(super) fn record(&self, kind: Kind, actor: u64, call: u64, state: u64) {
        match self {
            Self::File(file) => {
                let event = [kind as u64, actor, call, state].map(u64::to_le_bytes);
                (&*file).write_all(event.as_flattened()).unwrap();
            }
            Self::Memory(events) => events.lock().unwrap().push(Event { kind, actor, call, state }),
        }
    }

    pub(super) fn read(path: &Path) -> Vec<Event> {
        let bytes = fs::read(path).unwrap();
        let events = bytes.as_chunks().0.as_chunks().0.iter().map(|fields: &[[u8; 8]; 4]| {
            let [kind, actor, call, state] = fields.map(u64::from_le_bytes);
            Event { kind: KINDS[usize::try_from(kind).unwrap()], actor, call, state }
        });
        events.collect()
    }
}
