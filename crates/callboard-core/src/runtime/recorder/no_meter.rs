//! Takes the place of `meter.rs` without the feature `metrics`. No meter can exist.

use std::time::Duration;

use crate::types::TaskErrorKind;

pub(crate) enum Meter {}

pub(super) type Waited = Meter;
pub(super) type Outcome = Meter;

pub(super) fn restarted(_actor: &'static str) {}

impl Meter {
    pub(super) fn submitted(_name: &'static str) -> Option<Self> {
        None
    }

    pub(super) fn started(&mut self, _time: Duration) -> Option<Waited> {
        match *self {}
    }

    pub(super) fn ended(self, _error: Option<TaskErrorKind>, _ran: Option<Duration>) -> Outcome {
        self
    }

    pub(crate) fn report(self) {
        match self {}
    }
}
