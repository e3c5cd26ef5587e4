//! Telling whether a repeated call has the same arguments.
//!
//! Equal arguments can have different bytes: a `HashMap` has a new order each time it is built, and a newer
//! version of a method may have a trailing `None`. So this hashes what the bytes mean.

use std::fmt;

use serde::de::{Deserialize, Deserializer, MapAccess, SeqAccess, Visitor};
use xxhash_rust::xxh3::xxh3_128_with_seed;

use super::{Result, format};

pub(super) fn of(method: &str, arguments: &[u8]) -> Result<[u8; 16]> {
    let mut arguments =
        format::decode::<Option<Vec<Hash>>>("its arguments", arguments)?.unwrap_or_default();
    while arguments.pop_if(|last| *last == Hash::NONE).is_some() {}
    Ok(arguments.into_iter().fold(Hash::of(b't', method.as_bytes()), Hash::then).0.to_le_bytes())
}

#[derive(Clone, Copy, PartialEq, Eq)]
struct Hash(u128);

impl Hash {
    const NONE: Self = Self(0);

    fn of(kind: u8, bytes: &[u8]) -> Self {
        Self(xxh3_128_with_seed(bytes, kind.into()))
    }

    fn then(self, next: Self) -> Self {
        Self::of(b'+', [self.0.to_le_bytes(), next.0.to_le_bytes()].as_flattened())
    }
}

impl<'de> Deserialize<'de> for Hash {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Self::NONE)
    }
}

macro_rules! scalars {
    ($($visit:ident($value:ident: $type:ty) => $kind:literal, $bytes:expr;)*) => {$(
        fn $visit<E>(self, $value: $type) -> Result<Self, E> {
            Ok(Self::of($kind, $bytes))
        }
    )*};
}

impl<'de> Visitor<'de> for Hash {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("any value")
    }

    scalars! {
        visit_bool(value: bool) => b'?', &[value.into()];
        visit_u64(value: u64) => b'u', &u128::from(value).to_le_bytes();
        visit_u128(value: u128) => b'u', &value.to_le_bytes();
        visit_i64(value: i64) => b'i', &i128::from(value).to_le_bytes();
        visit_i128(value: i128) => b'i', &value.to_le_bytes();
        visit_f64(value: f64) => b'f', &value.to_le_bytes();
        visit_str(value: &str) => b't', value.as_bytes();
        visit_bytes(value: &[u8]) => b'b', value;
    }

    fn visit_unit<E>(self) -> Result<Self, E> {
        Ok(Self::NONE)
    }

    fn visit_none<E>(self) -> Result<Self, E> {
        Ok(Self::NONE)
    }

    fn visit_some<D: Deserializer<'de>>(self, deserializer: D) -> Result<Self, D::Error> {
        Ok(Self::of(b's', &[]).then(Self::deserialize(deserializer)?))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Self, A::Error> {
        let mut hash = Self::of(b'[', &[]);
        while let Some(item) = items.next_element()? {
            hash = hash.then(item);
        }
        Ok(hash)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<Self, A::Error> {
        let mut sum = 0_u128;
        while let Some((key, value)) = entries.next_entry::<Self, Self>()? {
            sum = sum.wrapping_add(key.then(value).0);
        }
        Ok(Self::of(b'{', &sum.to_le_bytes()))
    }
}
