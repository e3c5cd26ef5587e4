//! How a crate that stands on this one shows its own work to an onlooker.

use std::any::Any;
use std::sync::Arc;

use slab::Slab;

use crate::runtime::{Registry, RuntimeContext};
use crate::task::{CurrentTask, RawTask};
use crate::util::sync::Mutex;

type Posted = (Option<RawTask>, Arc<dyn Any + Send + Sync>);

#[derive(Default)]
struct Notices(Mutex<Slab<Posted>>);

impl Registry for Notices {
    fn index() -> usize {
        3
    }
}

pub(super) fn posted(runtime: &RuntimeContext) -> Vec<Posted> {
    runtime.registry::<Notices>().0.lock().iter().map(|(_, posted)| posted.clone()).collect()
}

/// Keeps a value among the [notices](super::Inspector::notices) until it is dropped.
#[derive(Debug)]
#[must_use]
pub struct Notice {
    runtime: Arc<RuntimeContext>,
    key: usize,
}

impl Notice {
    /// Posts `value` in the name of the running task, if there is one.
    pub fn post(value: impl Any + Send + Sync) -> Option<Self> {
        Self::post_for(Some(CurrentTask::get()?), value)
    }

    /// Posts `value` among the [standing notices](super::Inspector::standing_notices) of the current
    /// runtime, if there is one.
    pub fn post_standing(value: impl Any + Send + Sync) -> Option<Self> {
        Self::post_for(None, value)
    }

    fn post_for(task: Option<RawTask>, value: impl Any + Send + Sync) -> Option<Self> {
        let runtime = RuntimeContext::try_current()?;
        let key = runtime.registry::<Notices>().0.lock().insert((task, Arc::new(value)));
        Some(Self { runtime, key })
    }
}

impl Drop for Notice {
    fn drop(&mut self) {
        let _posted = self.runtime.registry::<Notices>().0.lock().remove(self.key);
    }
}
