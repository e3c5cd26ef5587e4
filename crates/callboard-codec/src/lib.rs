//! Users' values as bytes, for Callboard's cluster and stores. Depend on `callboard` instead.
//!
//! They are CBOR, which names fields and types. So another version's value is an error that says
//! what differs, where a format without names would be misread.
//!
//! Serde's data model is mapped to it as it is to JSON, with three differences that CBOR libraries
//! do not offer:
//!
//! - `Some(x)` is `x`, unless that could be taken for `None`. Then it has the tag `Some`.
//! - A sequence of bytes is a byte string with the tag 64.
//! - Writer and reader count the same limits, so what is too large or too deep is never sent.
//!
//! The format calls itself human-readable, because that is what serde tells a value that it reads
//! from its own buffer, as it does inside a tagged enum.

#![forbid(unsafe_code)]

mod de;
mod ser;
#[cfg(test)]
mod tests;

use std::fmt;

use serde::Serialize;
use serde::de::DeserializeOwned;

/// The most bytes that a value may have.
pub const MAX_VALUE: usize = 64 << 20;

/// The major types of RFC 8949, as they stand in an item's first byte.
mod major {
    pub(super) const UNSIGNED: u8 = 0 << 5;
    pub(super) const NEGATIVE: u8 = 1 << 5;
    pub(super) const BYTES: u8 = 2 << 5;
    pub(super) const TEXT: u8 = 3 << 5;
    pub(super) const ARRAY: u8 = 4 << 5;
    pub(super) const MAP: u8 = 5 << 5;
    pub(super) const TAG: u8 = 6 << 5;
    pub(super) const MASK: u8 = 7 << 5;
}

/// An unsigned number in the next byte.
const BYTE: u8 = 0x18;
/// In place of a length: the items go on until [`BREAK`].
const INDEFINITE: u8 = 31;
const FALSE: u8 = 0xf4;
const TRUE: u8 = 0xf5;
const NULL: u8 = 0xf6;
const F32: u8 = 0xfa;
const F64: u8 = 0xfb;
const BREAK: u8 = 0xff;
/// The tags of a large number, with the head of its 16 bytes.
const BIG_UNSIGNED: &[u8] = &[0xc2, 0x50];
const BIG_NEGATIVE: &[u8] = &[0xc3, 0x50];
/// The tag that RFC 8746 has for an array of `u8`.
const PACKED: &[u8] = &[0xd8, 64];
const SOME: &[u8] = b"\xdaSome";

/// The bytes of `value`.
///
/// # Errors
///
/// If it is too large or too deep, or fails to write itself.
pub fn to_bytes<T: Serialize + ?Sized>(value: &T) -> Result<Vec<u8>, String> {
    Ok(ser::write(value)?.bytes)
}

/// As [`to_bytes`], for a value that will be read as the same type.
///
/// # Errors
///
/// Also if it could not be read back for its 128-bit numbers.
pub fn to_readable_bytes<T: Serialize + DeserializeOwned>(value: &T) -> Result<Vec<u8>, String> {
    let written = ser::write(value)?;
    // Serde's own buffer cannot hold such a number, and only reading shows whether that is used.
    if written.has_128_bits {
        de::read::<T>(&written.bytes)?;
    }
    Ok(written.bytes)
}

/// Reads a value.
///
/// # Errors
///
/// If the bytes are no `T`.
pub fn from_bytes<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, String> {
    Ok(de::read(bytes)?)
}

/// As [`from_bytes`], for a value that will be written in place of these bytes.
///
/// # Errors
///
/// Also if they have a field that a `T` would not write back.
pub fn whole_from_bytes<T: Serialize + DeserializeOwned>(bytes: &[u8]) -> Result<T, String> {
    let (value, ignored) = de::read_noting(bytes)?;
    if !ignored.is_empty() {
        // A type may write what it does not read, such as a tag.
        let again = to_bytes(&value)?;
        if let Some(lost) = ignored.difference(&de::read_noting::<T>(&again)?.1).next() {
            return Err(format!("it has the field `{lost}`, which this program's type would lose"));
        }
    }
    Ok(value)
}

/// Reads the tuple of a method's arguments. Either side may have more, if those are `None`.
///
/// # Errors
///
/// If the bytes are no such tuple.
pub fn arguments_from_bytes<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, String> {
    Ok(de::read_arguments(bytes)?)
}

/// How deep the writer or the reader is. Both recurse.
#[derive(Default)]
struct Depth {
    /// Sequences, maps and variants with content.
    levels: usize,
    /// Options and newtypes, which may leave no trace in the bytes.
    wrappers: usize,
}

impl Depth {
    const MAX_LEVELS: usize = 256;
    const MAX_WRAPPERS: usize = 4 * Self::MAX_LEVELS;

    #[inline]
    fn descend(&mut self) -> Result<(), Error> {
        self.levels += 1;
        if self.levels > Self::MAX_LEVELS { Err(Self::too_deep()) } else { Ok(()) }
    }

    #[inline]
    fn wrap(&mut self) -> Result<(), Error> {
        self.wrappers += 1;
        if self.wrappers > Self::MAX_WRAPPERS { Err(Self::too_deep()) } else { Ok(()) }
    }

    #[cold]
    fn too_deep() -> Error {
        Error::new(format_args!("the nesting is deeper than {} levels", Self::MAX_LEVELS))
    }
}

/// One word, so that a result is returned in registers.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
#[expect(clippy::box_collection)]
struct Error(Box<String>);

impl Error {
    #[cold]
    fn new(why: impl fmt::Display) -> Self {
        Self(Box::new(why.to_string()))
    }
}

impl From<Error> for String {
    fn from(error: Error) -> Self {
        *error.0
    }
}

impl serde::ser::Error for Error {
    fn custom<T: fmt::Display>(why: T) -> Self {
        Self::new(why)
    }
}

impl serde::de::Error for Error {
    fn custom<T: fmt::Display>(why: T) -> Self {
        Self::new(why)
    }
}
