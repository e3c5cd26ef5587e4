//! Users' values as bytes.
//!
//! They are CBOR, which names fields and types. So another version's value is an error that says
//! what differs, where a format without names would be misread.

use std::cell::{RefCell, RefMut};
use std::io;
use std::rc::Rc;
use std::sync::Arc;

use callboard_core::__private::remote::{Held, Passport, TaskPort, contain, with_task_port};
use callboard_core::TaskRef;
use ciborium::de::Error as ReadError;
use ciborium::ser::Error as WriteError;
use serde::Serialize;
use serde::de::DeserializeOwned;
use smallvec::SmallVec;

use crate::address::Address;
use crate::shared::Shared;

pub(crate) const MAX_VALUE: usize = 64 << 20;
/// How deeply ciborium lets a value be nested. Reading it recurses.
const MAX_DEPTH: usize = 256;
/// Writing recurses too, and ciborium does not count. A value within the limit needs far less
/// stack than this, and one that is a little too deep is refused by its reader.
const MAX_STACK: usize = 1 << 20;

/// The bytes of `value`, which can hold no reference to an actor or a task.
pub(crate) fn to_bytes<T: Serialize + ?Sized>(value: &T) -> Result<Vec<u8>, String> {
    let mut out = Bounded { bytes: Vec::with_capacity(64), stack: stack_position() };
    match contain(|| ciborium::into_writer(value, &mut out))? {
        Ok(()) => Ok(out.bytes),
        Err(WriteError::Io(error)) if error.kind() == io::ErrorKind::InvalidInput => {
            Err(too_deep())
        }
        Err(WriteError::Io(_)) => Err(format!("the limit is {} MiB", MAX_VALUE >> 20)),
        Err(WriteError::Value(why)) => Err(why),
    }
}

pub(crate) fn from_bytes<T: DeserializeOwned>(mut bytes: &[u8]) -> Result<T, String> {
    // Room for any name in the value. Left to itself, ciborium zeroes 4 KiB for each.
    let mut scratch = SmallVec::<[u8; 128]>::from_elem(0, bytes.len().min(4096));
    match contain(|| ciborium::from_reader_with_buffer(&mut bytes, &mut scratch))? {
        Ok(value) if bytes.is_empty() => Ok(value),
        Ok(value) => {
            let _ = contain(|| drop(value));
            Err("there are more values than expected".to_owned())
        }
        Err(ReadError::Semantic(_, why)) => Err(why),
        Err(ReadError::Syntax(offset)) => Err(format!("byte {offset} is malformed")),
        Err(ReadError::Io(_)) => Err("the bytes end too soon".to_owned()),
        Err(ReadError::RecursionLimitExceeded) => Err(too_deep()),
    }
}

fn too_deep() -> String {
    format!("the nesting is deeper than {MAX_DEPTH} levels")
}

#[inline]
fn stack_position() -> usize {
    let local = 0_u8;
    (&raw const local).addr()
}

/// Fails as soon as a value is too large, or so deep that it could overflow the stack.
struct Bounded {
    bytes: Vec<u8>,
    /// Where the writing began.
    stack: usize,
}

impl io::Write for Bounded {
    #[inline]
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.bytes.len() + bytes.len() > MAX_VALUE {
            return Err(io::ErrorKind::FileTooLarge.into());
        }
        if self.stack.abs_diff(stack_position()) > MAX_STACK {
            return Err(io::ErrorKind::InvalidInput.into());
        }
        self.bytes.extend_from_slice(bytes);
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// A value that is ready to send.
#[derive(Debug, Default)]
pub(crate) struct Encoded {
    pub(crate) bytes: Vec<u8>,
    /// Most values hold no reference.
    pub(crate) attached: Option<Box<Attached>>,
}

impl Encoded {
    /// The tasks that it refers to.
    #[inline]
    pub(crate) fn tasks(&self) -> &[TaskRef] {
        self.attached.as_ref().map_or(&[], |attached| &attached.tasks)
    }
}

/// What the references in some bytes lead to. It keeps them alive, as the value would.
#[derive(Clone, Debug, Default)]
pub(crate) struct Attached {
    pub(crate) actors: Vec<Held>,
    pub(crate) addresses: Vec<Address>,
    pub(crate) tasks: Vec<TaskRef>,
}

/// Where references leave and enter a node, while one value is written or read.
pub(crate) struct Port<'a> {
    pub(crate) node: &'a Arc<Shared>,
    attached: &'a RefCell<Option<Box<Attached>>>,
}

// Apart, so that the node is borrowed: its callers and its engine would fight over its count.
scoped_tls::scoped_thread_local!(static NODE: Arc<Shared>);
scoped_tls::scoped_thread_local!(static ATTACHED: RefCell<Option<Box<Attached>>>);

impl Port<'_> {
    /// Runs `code` with the port of the value that is being written or read, if there is one.
    pub(crate) fn with<R>(code: impl FnOnce(Port<'_>) -> R) -> Option<R> {
        NODE.is_set().then(|| Self::with_open(code))
    }

    /// What the value's references have led to so far.
    pub(crate) fn attached(&self) -> RefMut<'_, Attached> {
        RefMut::map(self.attached.borrow_mut(), |it| &mut **it.get_or_insert_default())
    }

    fn with_open<R>(code: impl FnOnce(Port<'_>) -> R) -> R {
        NODE.with(|node| ATTACHED.with(|attached| code(Port { node, attached })))
    }

    fn open<R>(node: &Arc<Shared>, code: impl FnOnce() -> R) -> (R, Option<Box<Attached>>) {
        thread_local!(static TASKS: Rc<dyn TaskPort> = Rc::new(Tasks));
        let attached = RefCell::default();
        let with_tasks = || TASKS.with(|tasks| with_task_port(tasks, code));
        let result = NODE.set(node, || ATTACHED.set(&attached, with_tasks));
        (result, attached.into_inner())
    }
}

/// Passes references to tasks through the current [`Port`].
struct Tasks;

impl TaskPort for Tasks {
    fn export(&self, task: &TaskRef) -> u64 {
        Port::with_open(|port| {
            port.attached().tasks.push(task.clone());
            port.node.life().id
        })
    }

    fn import(&self, passport: Passport) -> TaskRef {
        Port::with_open(|port| port.node.follow(passport))
    }
}

impl Shared {
    pub(crate) fn encode<T>(self: &Arc<Self>, value: &T) -> Result<Encoded, String>
    where
        T: Serialize + ?Sized,
    {
        let (bytes, attached) = Port::open(self, || to_bytes(value));
        Ok(Encoded { bytes: bytes?, attached })
    }

    pub(crate) fn decode<T: DeserializeOwned>(self: &Arc<Self>, bytes: &[u8]) -> Result<T, String> {
        Port::open(self, || from_bytes(bytes)).0
    }
}
