//! One message of a link.

use bytes::{Buf, BufMut, Bytes};

use crate::types::{FORMAT, LifeId};

/// A piece of one direction's stream, with a receipt for the other's.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Segment<'a> {
    /// Where `data` begins in the sender's stream.
    pub(crate) offset: u64,
    /// How many bytes of the other stream the sender has.
    pub(crate) received: u64,
    pub(crate) data: &'a [u8],
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Packet<'a> {
    pub(crate) from: LifeId,
    pub(crate) to: LifeId,
    pub(crate) segment: Segment<'a>,
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum Unreadable {
    #[error("it has format {0}, and this node knows format {FORMAT}")]
    Format(u8),
    #[error("it is too short")]
    Short,
}

impl<'a> Packet<'a> {
    pub(crate) const HEADER: usize = 1 + 4 * size_of::<u64>();

    pub(crate) fn encode(&self) -> Bytes {
        let Segment { offset, received, data } = self.segment;
        let mut bytes = Vec::with_capacity(Self::HEADER + data.len());
        bytes.put_u8(FORMAT);
        for number in [self.from, self.to, offset, received] {
            bytes.put_u64(number);
        }
        bytes.put_slice(data);
        bytes.into()
    }

    pub(crate) fn decode(mut bytes: &'a [u8]) -> Result<Self, Unreadable> {
        match bytes.try_get_u8() {
            Ok(FORMAT) => {}
            Ok(format) => return Err(Unreadable::Format(format)),
            Err(_) => return Err(Unreadable::Short),
        }
        let mut number = || bytes.try_get_u64().map_err(|_| Unreadable::Short);
        let (from, to, offset, received) = (number()?, number()?, number()?, number()?);
        Ok(Self { from, to, segment: Segment { offset, received, data: bytes } })
    }
}
