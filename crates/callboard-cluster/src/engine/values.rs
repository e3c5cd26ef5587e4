//! Values that hold references to actors and tasks, which mean something only to a node.

use std::cell::{RefCell, RefMut};
use std::sync::Arc;

use callboard_core::__private::remote::{Held, Passport, TaskPort};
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
        let open = || NODE.with(|node| ATTACHED.with(|attached| code(Port { node, attached })));
        NODE.is_set().then(open)
    }

    /// What the value's references have led to so far.
    pub(crate) fn attached(&self) -> RefMut<'_, Attached> {
        RefMut::map(self.attached.borrow_mut(), |it| &mut **it.get_or_insert_default())
    }

    fn open<R>(node: &Arc<Shared>, code: impl FnOnce() -> R) -> (R, Option<Box<Attached>>) {
        let attached = RefCell::default();
        let result = NODE.set(node, || ATTACHED.set(&attached, code));
        (result, attached.into_inner())
    }
}

/// Passes references to tasks through the current [`Port`].
pub(super) struct Tasks;

impl TaskPort for Tasks {
    fn export(&self, task: &TaskRef) -> Option<u64> {
        Port::with(|port| {
            port.attached().tasks.push(task.clone());
            port.node.life().id
        })
    }

    fn import(&self, passport: Passport) -> Option<TaskRef> {
        Port::with(|port| port.node.follow(passport))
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
