//! Values that hold references to actors and tasks, which mean something only to a node.

use std::cell::{RefCell, RefMut};
use std::rc::Rc;
use std::sync::Arc;

use callboard_core::__private::remote::{Held, Passport, TaskPort, with_task_port};
use callboard_core::TaskRef;

use super::{Portable, Shared};
use crate::codec;
use crate::wire::Address;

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
    pub(crate) fn encode<T: Portable>(self: &Arc<Self>, value: &T) -> Result<Encoded, String> {
        self.write(|| codec::to_readable_bytes(value))
    }

    pub(crate) fn decode<T: Portable>(self: &Arc<Self>, bytes: &[u8]) -> Result<T, String> {
        self.read(|| codec::from_bytes(bytes))
    }

    /// Runs a function of the codec that writes, with references leaving through this node.
    pub(crate) fn write(
        self: &Arc<Self>,
        write: impl FnOnce() -> Result<Vec<u8>, String>,
    ) -> Result<Encoded, String> {
        let (bytes, attached) = Port::open(self, write);
        Ok(Encoded { bytes: bytes?, attached })
    }

    /// Runs one that reads, with references entering through it.
    pub(crate) fn read<R>(self: &Arc<Self>, read: impl FnOnce() -> R) -> R {
        Port::open(self, read).0
    }
}
