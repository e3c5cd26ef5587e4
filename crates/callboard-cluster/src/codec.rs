//! Users' values as bytes, with their code run as no task's and its panics as errors.

pub(crate) use callboard_codec::MAX_VALUE;
use callboard_core::__private::remote::contain;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

/// Which encoding some stored bytes have.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Encoding {
    /// What ciborium wrote. Only a value's own type can tell how that maps to the current one.
    Format1,
    #[default]
    Format2,
}

pub(crate) fn to_bytes<T: Serialize + ?Sized>(value: &T) -> Result<Vec<u8>, String> {
    contain(|| callboard_codec::to_bytes(value))?
}

pub(crate) fn to_readable_bytes<T: Serialize + DeserializeOwned>(
    value: &T,
) -> Result<Vec<u8>, String> {
    contain(|| callboard_codec::to_readable_bytes(value))?
}

pub(crate) fn from_bytes<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, String> {
    contain(|| callboard_codec::from_bytes(bytes))?
}

pub(crate) fn arguments_from_bytes<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, String> {
    contain(|| callboard_codec::arguments_from_bytes(bytes))?
}

pub(crate) fn from_stored<T: DeserializeOwned>(
    bytes: &[u8],
    encoding: Encoding,
) -> Result<T, String> {
    match encoding {
        Encoding::Format1 => contain(|| ciborium::from_reader(bytes))?.map_err(|it| it.to_string()),
        Encoding::Format2 => from_bytes(bytes),
    }
}
