//! Everything that nodes send or store.
//!
//! A packet carries part of a stream of frames. Records are kept in the store.

mod format_1;
mod frame;
mod group;
#[cfg(test)]
mod group_samples;
mod listing;
mod packet;
mod record;
#[cfg(test)]
mod tests;

pub(crate) use self::frame::{
    About, Answer, Baggage, Exit, Frame, Garbled, Holders, Interest, MAX_FRAME, Order, Question,
    Request, Response, clip, clip_fault,
};
pub(crate) use self::group::{Clash, Entrant, FromHub, ToHub};
pub(crate) use self::listing::{ActorRow, Listing, NodeRow, TaskRow};
pub(crate) use self::packet::{Packet, Segment};
pub(crate) use self::record::{
    Address, Claim, GroupRecord, Member, Record, Stage, Stored, decode, encode,
};
