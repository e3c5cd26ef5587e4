//! Which waiting calls a call may pass.

/// How urgent a call is, from `#[call(priority = ..)]` or
/// [`TaskOptions::priority`](crate::TaskOptions::priority).
///
/// A call passes the waiting calls of a lower priority, and interrupts none that runs. Calls of one
/// priority keep their order. The call that has waited longest for a slot loses it at most 16 times, so
/// none is starved.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[cfg_attr(feature = "wire", derive(serde::Serialize, serde::Deserialize))]
pub enum Priority {
    /// For work that can wait.
    Low,
    /// The default.
    #[default]
    Normal,
    /// For a call that a backlog must not hold up, such as a health check.
    High,
}
