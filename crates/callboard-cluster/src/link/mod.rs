//! An ordered, lossless stream of frames between two lives, over messages that may be lost,
//! repeated or late. Nothing here does I/O or reads a clock.
//!
//! Frames are laid end to end, and the stream is cut into packets wherever it suits. That both
//! batches small frames and chunks large ones. A packet says where its bytes belong, and how many
//! of the other direction's have arrived. The receiver takes bytes only in order, and a sender that
//! hears nothing goes back to the first that is unconfirmed.

#[cfg(test)]
mod tests;

use bytes::{Buf, BufMut, BytesMut};

use crate::wire::Segment;

/// How many bytes may be unconfirmed. It keeps the server's buffer for a slow node small.
const WINDOW: usize = 1 << 20;
/// The most bytes in one packet, so that a window is several.
const MAX_SEGMENT: usize = WINDOW / 4;
/// Ticks of silence before bytes are sent again: at first, and after many tries.
const PATIENCE: (u32, u32) = (10, 100);
/// An empty buffer that is larger than this is freed.
const SPARE: usize = 64 << 10;
const PREFIX: usize = size_of::<u32>();
/// What is kept of a frame that is too large: enough to tell what it answers or asks.
const STUB: usize = 16;

/// What has arrived.
#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Arrival {
    Whole(Frames),
    /// The beginning of a frame that is too large. The rest is passed over.
    Stub(BytesMut),
}

/// One or more frames, end to end.
#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Frames(BytesMut);

impl Frames {
    pub(crate) fn iter(&self) -> impl Iterator<Item = &[u8]> {
        whole_frames(&self.0)
    }
}

#[derive(Debug, Default)]
pub(crate) struct Link {
    /// What is not confirmed, which begins at the offset `confirmed`.
    outgoing: BytesMut,
    confirmed: u64,
    /// How much of `outgoing` is on its way.
    sent: usize,
    /// Ticks since something was confirmed.
    silence: u32,
    /// How often it has gone back since then. While it has, only one packet goes at a time.
    setbacks: u32,
    /// How many beats have come since then, while something was unconfirmed.
    stalled: u32,

    incoming: BytesMut,
    received: u64,
    /// How many bytes have come since the other end was last told, counting repeats.
    unreported: usize,
    report_due: bool,
    /// How much of a frame that is too large is still to come.
    skipping: usize,
}

impl Link {
    /// Queues the frame that `write` appends.
    pub(crate) fn push(&mut self, write: impl FnOnce(&mut BytesMut)) {
        let start = self.outgoing.len();
        self.outgoing.put_bytes(0, PREFIX);
        write(&mut self.outgoing);
        let size = self.outgoing.len() - start - PREFIX;
        let size = u32::try_from(size).expect("what goes into a frame has a limit");
        self.outgoing[start..start + PREFIX].copy_from_slice(&size.to_be_bytes());
    }

    /// The next thing to send, with at most `max` bytes of data.
    pub(crate) fn next_segment(&mut self, max: usize) -> Option<Segment<'_>> {
        let room = match self.setbacks {
            0 => WINDOW.saturating_sub(self.sent),
            _ if self.sent == 0 => WINDOW,
            _ => 0,
        };
        let size = (self.outgoing.len() - self.sent).min(room).min(max).min(MAX_SEGMENT);
        if size == 0 && !self.report_due {
            return None;
        }
        let start = self.sent;
        self.sent += size;
        (self.unreported, self.report_due) = (0, false);
        Some(Segment {
            offset: self.confirmed + start as u64,
            received: self.received,
            data: &self.outgoing[start..self.sent],
        })
    }

    pub(crate) fn receive(&mut self, segment: Segment<'_>) {
        if let Some(news @ 1..) = distance(self.confirmed, segment.received)
            && news <= self.outgoing.len()
        {
            self.outgoing.advance(news);
            shrink(&mut self.outgoing);
            self.confirmed = segment.received;
            self.sent = self.sent.saturating_sub(news);
            (self.silence, self.setbacks, self.stalled) = (0, 0, 0);
        }
        let known = distance(segment.offset, self.received);
        if let Some(new) = known.and_then(|known| segment.data.get(known..)) {
            self.received += new.len() as u64;
            let skipped = new.len().min(self.skipping);
            self.skipping -= skipped;
            self.incoming.extend_from_slice(&new[skipped..]);
        }
        // A report usually rides on an answer, but the window must not wait for one.
        self.unreported += segment.data.len();
        self.report_due |= self.unreported >= MAX_SEGMENT;
    }

    /// All the next frames that are here and have at most `max` bytes, or else one that has more.
    pub(crate) fn next_arrival(&mut self, max: usize) -> Option<Arrival> {
        let sizes = whole_frames(&self.incoming).map(<[u8]>::len).take_while(|&size| size <= max);
        if let whole @ 1.. = sizes.map(|size| PREFIX + size).sum() {
            return Some(Arrival::Whole(Frames(self.take(whole))));
        }
        let (size, rest) = split_prefix(&self.incoming)?;
        let stub = rest.get(..STUB).filter(|_| size > max)?.into();
        let here = size.min(rest.len());
        self.take(PREFIX + here);
        self.skipping = size - here;
        Some(Arrival::Stub(stub))
    }

    fn take(&mut self, size: usize) -> BytesMut {
        let taken = self.incoming.split_to(size);
        if size > SPARE {
            // What is left would keep the whole allocation.
            self.incoming = self.incoming[..].into();
        }
        taken
    }

    /// Lets one unit of time pass.
    pub(crate) fn tick(&mut self) {
        self.report_due |= self.unreported > 0;
        if self.sent > 0 {
            self.silence += 1;
            if self.silence >= (PATIENCE.0 << self.setbacks.min(8)).min(PATIENCE.1) {
                self.resend();
                self.setbacks = self.setbacks.saturating_add(1);
            }
        }
    }

    /// Goes back to the first byte that is unconfirmed, without waiting any longer.
    pub(crate) fn resend(&mut self) {
        (self.sent, self.silence) = (0, 0);
    }

    /// Lets one of a lease's beats pass.
    pub(crate) fn beat(&mut self) {
        self.stalled = self.stalled.saturating_add((!self.is_flushed()).into());
    }

    /// For how many beats it has had bytes to confirm, and has confirmed none.
    pub(crate) fn stalled(&self) -> u32 {
        self.stalled
    }

    /// Whether all that was queued has arrived.
    pub(crate) fn is_flushed(&self) -> bool {
        self.outgoing.is_empty()
    }

    /// How many bytes are not known to have arrived.
    pub(crate) fn unconfirmed(&self) -> usize {
        self.outgoing.len()
    }

    /// Whether it has bytes that it could not send yet, or only part of a frame.
    pub(crate) fn is_backed_up(&self) -> bool {
        self.sent < self.outgoing.len() || !self.incoming.is_empty()
    }

    /// Whether it may have a segment to send, or has come to rest.
    pub(crate) fn has_news(&self) -> bool {
        self.sent < self.outgoing.len() || self.report_due || self.is_at_rest()
    }

    /// Whether ticks mean nothing to it.
    pub(crate) fn is_at_rest(&self) -> bool {
        self.is_flushed() && self.unreported == 0
    }
}

/// The size of the frame that `bytes` begin with, and what follows that number.
fn split_prefix(bytes: &[u8]) -> Option<(usize, &[u8])> {
    let (prefix, rest) = bytes.split_first_chunk()?;
    Some((u32::from_be_bytes(*prefix) as usize, rest))
}

fn whole_frames(mut bytes: &[u8]) -> impl Iterator<Item = &[u8]> {
    std::iter::from_fn(move || {
        let (size, mut rest) = split_prefix(bytes)?;
        let frame = rest.split_off(..size)?;
        bytes = rest;
        Some(frame)
    })
}

fn distance(from: u64, to: u64) -> Option<usize> {
    to.checked_sub(from)?.try_into().ok()
}

/// Gives back the memory of a burst.
fn shrink(buffer: &mut BytesMut) {
    if buffer.is_empty() && buffer.try_reclaim(SPARE + 1) {
        *buffer = BytesMut::new();
    }
}
