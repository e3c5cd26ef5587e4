//! Groups whose ranks are in several processes. Nothing here does I/O.
//!
//! One process runs the [`Relay`], which holds the group's [`Rounds`](crate::rounds::Rounds) and
//! passes values on as bytes. Each rank has a *link* to it: [`Request`]s one way and [`Notice`]s
//! the other. Whoever carries them must keep them in order, lose none, and tell both ends if the
//! link breaks. The groups that `split` and `shrink` form share the links of the first.
//!
//! At a rank, each group has a *mirror*: a [`Group`](crate::group::Group) that opens no round, but
//! learns from notices who has left and how the group has failed. The rank's own inbox there holds
//! its messages. Each other inbox holds a placeholder for every message that this rank has sent and
//! that one has not read. So sending, pacing and receiving run the same code as in a local group.

mod call;
mod frame;
mod link;
mod reductions;
mod relay;
mod relayed_group;
mod type_name;

pub(crate) use call::{all_reduce, barrier, exchange, is_mirror, pop, send, shrink, split};
pub use frame::{Notice, Request, Violation};
pub use link::Downlink;
pub(crate) use link::open_link;
pub use relay::Relay;
