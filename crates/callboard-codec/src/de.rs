//! Reading a value.

use std::collections::BTreeSet;

use serde::de::{
    self, DeserializeOwned, DeserializeSeed, EnumAccess, MapAccess, SeqAccess, VariantAccess,
    Visitor,
};
use serde::{Deserializer, forward_to_deserialize_any};

use super::{
    BIG_NEGATIVE, BIG_UNSIGNED, BREAK, Depth, Error, F32, F64, FALSE, INDEFINITE, NULL, PACKED,
    SOME, TRUE, major,
};

type Result<T> = std::result::Result<T, Error>;

pub(super) fn read<T: DeserializeOwned>(bytes: &[u8]) -> Result<T> {
    read_noting(bytes).map(|(value, _)| value)
}

/// Also gives the names of the fields that were passed over.
pub(super) fn read_noting<T: DeserializeOwned>(bytes: &[u8]) -> Result<(T, BTreeSet<&str>)> {
    let mut reader = Reader { rest: bytes, ..Reader::default() };
    let value = T::deserialize(&mut reader)?;
    if reader.rest.is_empty() { Ok((value, reader.ignored)) } else { Err(too_many()) }
}

pub(super) fn read_arguments<T: DeserializeOwned>(bytes: &[u8]) -> Result<T> {
    let mut reader =
        Reader { rest: bytes, depth: Depth { levels: 1, wrappers: 0 }, ..Reader::default() };
    // A tuple of none is the unit.
    let left = if reader.skip(&[NULL]) { 0 } else { reader.head(major::ARRAY)? };
    let value = T::deserialize(Arguments(Items { reader: &mut reader, left: Some(left) }))?;
    if reader.rest.iter().all(|&byte| byte == NULL) { Ok(value) } else { Err(too_many()) }
}

fn too_many() -> Error {
    Error::new("there are more values than expected")
}

fn too_short() -> Error {
    Error::new("the bytes end too soon")
}

fn malformed() -> Error {
    Error::new("the bytes are malformed")
}

#[derive(Default)]
struct Reader<'de> {
    rest: &'de [u8],
    depth: Depth,
    /// The last name that was read.
    field: &'de str,
    ignored: BTreeSet<&'de str>,
}

/// An item, as far as it is read before a visitor is called. That keeps the code for each type small.
#[derive(Clone, Copy)]
enum Item<'de> {
    Null,
    Some,
    Bool(bool),
    Unsigned(u64),
    Negative(i64),
    BigUnsigned(u128),
    BigNegative(i128),
    F32(f32),
    F64(f64),
    Text(&'de str),
    Bytes(&'de [u8]),
    Packed(&'de [u8]),
    Array(Option<u64>),
    Map(Option<u64>),
}

impl<'de> Reader<'de> {
    #[inline]
    fn skip(&mut self, prefix: &[u8]) -> bool {
        self.rest.strip_prefix(prefix).map(|rest| self.rest = rest).is_some()
    }

    #[inline]
    fn take<const N: usize>(&mut self) -> Result<[u8; N]> {
        let (bytes, rest) = self.rest.split_first_chunk().ok_or_else(too_short)?;
        self.rest = rest;
        Ok(*bytes)
    }

    /// The number in the head of an item that must have this `major` type.
    #[inline]
    fn head(&mut self, major: u8) -> Result<u64> {
        let [first] = self.take()?;
        match first ^ major {
            small @ 0..24 => Ok(small.into()),
            24 => Ok(u8::from_be_bytes(self.take()?).into()),
            25 => Ok(u16::from_be_bytes(self.take()?).into()),
            26 => Ok(u32::from_be_bytes(self.take()?).into()),
            27 => Ok(u64::from_be_bytes(self.take()?)),
            _ => Err(malformed()),
        }
    }

    fn string(&mut self, major: u8) -> Result<&'de [u8]> {
        let length = usize::try_from(self.head(major)?).map_err(|_| too_short())?;
        self.rest.split_off(..length).ok_or_else(too_short)
    }

    fn length(&mut self, major: u8) -> Result<Option<u64>> {
        if self.skip(&[major | INDEFINITE]) { Ok(None) } else { self.head(major).map(Some) }
    }

    #[inline]
    fn item(&mut self) -> Result<Item<'de>> {
        let major = self.rest.first().ok_or_else(too_short)? & major::MASK;
        Ok(match major {
            major::UNSIGNED => Item::Unsigned(self.head(major)?),
            major::NEGATIVE => {
                let number = !i128::from(self.head(major)?);
                number.try_into().map_or(Item::BigNegative(number), Item::Negative)
            }
            major::BYTES => Item::Bytes(self.string(major)?),
            major::TEXT => Item::Text(str::from_utf8(self.string(major)?).map_err(Error::new)?),
            major::ARRAY => Item::Array(self.length(major)?),
            major::MAP => Item::Map(self.length(major)?),
            major::TAG => return self.tagged(),
            _ => match self.take()? {
                [NULL] => Item::Null,
                [FALSE] => Item::Bool(false),
                [TRUE] => Item::Bool(true),
                [F32] => Item::F32(f32::from_be_bytes(self.take()?)),
                [F64] => Item::F64(f64::from_be_bytes(self.take()?)),
                _ => return Err(malformed()),
            },
        })
    }

    fn tagged(&mut self) -> Result<Item<'de>> {
        if self.skip(SOME) {
            Ok(Item::Some)
        } else if self.skip(PACKED) {
            self.string(major::BYTES).map(Item::Packed)
        } else if self.skip(BIG_UNSIGNED) {
            Ok(Item::BigUnsigned(u128::from_be_bytes(self.take()?)))
        } else if self.skip(BIG_NEGATIVE) {
            let number = i128::try_from(u128::from_be_bytes(self.take()?));
            Ok(Item::BigNegative(!number.map_err(Error::new)?))
        } else {
            Err(malformed())
        }
    }

    #[inline]
    fn wrapped<T>(&mut self, read: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        self.depth.wrap()?;
        let value = read(self)?;
        self.depth.wrappers -= 1;
        Ok(value)
    }

    /// Has `read` take all the items of an array or a map.
    #[inline]
    fn items<T>(
        &mut self,
        left: Option<u64>,
        read: impl FnOnce(&mut Items<'_, 'de>) -> Result<T>,
    ) -> Result<T> {
        self.depth.descend()?;
        let mut items = Items { reader: self, left };
        let value = read(&mut items)?;
        if items.has_next() {
            return Err(too_many());
        }
        self.depth.levels -= 1;
        Ok(value)
    }

    #[inline]
    fn visit<V: Visitor<'de>>(&mut self, item: Item<'de>, visitor: V) -> Result<V::Value> {
        match item {
            Item::Null => visitor.visit_unit(),
            Item::Some => self.wrapped(|this| visitor.visit_some(this)),
            Item::Bool(value) => visitor.visit_bool(value),
            Item::Unsigned(number) => visitor.visit_u64(number),
            Item::Negative(number) => visitor.visit_i64(number),
            Item::BigUnsigned(number) => visitor.visit_u128(number),
            Item::BigNegative(number) => visitor.visit_i128(number),
            Item::F32(number) => visitor.visit_f32(number),
            Item::F64(number) => visitor.visit_f64(number),
            Item::Text(text) => visitor.visit_borrowed_str(text),
            Item::Bytes(bytes) => visitor.visit_borrowed_bytes(bytes),
            Item::Packed(mut bytes) => {
                let value = visitor.visit_seq(Packed(&mut bytes))?;
                if bytes.is_empty() { Ok(value) } else { Err(too_many()) }
            }
            Item::Array(length) => self.items(length, |items| visitor.visit_seq(items)),
            Item::Map(length) => self.items(length, |items| visitor.visit_map(items)),
        }
    }
}

impl<'de> Deserializer<'de> for &mut Reader<'de> {
    type Error = Error;

    forward_to_deserialize_any! {
        bool i8 i16 i32 i64 i128 u8 u16 u32 u64 u128 f32 f64 char str string bytes byte_buf unit
        unit_struct tuple tuple_struct map struct
    }

    fn deserialize_identifier<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        let item = self.item()?;
        if let Item::Text(name) = item {
            self.field = name;
        }
        self.visit(item, visitor)
    }

    fn deserialize_ignored_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        self.ignored.insert(self.field);
        self.deserialize_any(visitor)
    }

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        let item = self.item()?;
        self.visit(item, visitor)
    }

    /// So that `Bytes` and `Vec<u8>` can stand for each other.
    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        let item = match self.item()? {
            Item::Bytes(bytes) => Item::Packed(bytes),
            item => item,
        };
        self.visit(item, visitor)
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        if self.skip(&[NULL]) {
            return visitor.visit_none();
        }
        self.skip(SOME);
        self.wrapped(|this| visitor.visit_some(this))
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(
        self,
        _: &'static str,
        visitor: V,
    ) -> Result<V::Value> {
        self.wrapped(|this| visitor.visit_newtype_struct(this))
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        _: &'static str,
        _: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value> {
        match self.item()? {
            Item::Text(name) => visitor.visit_enum(de::value::BorrowedStrDeserializer::new(name)),
            Item::Map(Some(1)) => self.items(Some(0), |it| visitor.visit_enum(&mut *it.reader)),
            item => self.visit(item, visitor),
        }
    }
}

impl<'de> EnumAccess<'de> for &mut Reader<'de> {
    type Error = Error;
    type Variant = Self;

    fn variant_seed<S: DeserializeSeed<'de>>(self, seed: S) -> Result<(S::Value, Self)> {
        Ok((seed.deserialize(&mut *self)?, self))
    }
}

impl<'de> VariantAccess<'de> for &mut Reader<'de> {
    type Error = Error;

    fn unit_variant(self) -> Result<()> {
        de::Deserialize::deserialize(self)
    }

    fn newtype_variant_seed<S: DeserializeSeed<'de>>(self, seed: S) -> Result<S::Value> {
        seed.deserialize(self)
    }

    fn tuple_variant<V: Visitor<'de>>(self, _: usize, visitor: V) -> Result<V::Value> {
        self.deserialize_any(visitor)
    }

    fn struct_variant<V: Visitor<'de>>(
        self,
        _: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value> {
        self.deserialize_any(visitor)
    }
}

/// The elements of an array, or the entries of a map.
struct Items<'a, 'de> {
    reader: &'a mut Reader<'de>,
    /// `None` until the [`BREAK`] of one that gives no length.
    left: Option<u64>,
}

impl Items<'_, '_> {
    #[inline]
    fn has_next(&mut self) -> bool {
        if self.left.is_none() && self.reader.skip(&[BREAK]) {
            self.left = Some(0);
        }
        self.left != Some(0)
    }

    /// No more than the bytes could hold, so that a length which lies takes no memory.
    fn hint(&self) -> Option<usize> {
        Some(usize::try_from(self.left?).ok()?.min(self.reader.rest.len()))
    }
}

impl<'de> SeqAccess<'de> for Items<'_, 'de> {
    type Error = Error;

    #[inline]
    fn next_element_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<Option<S::Value>> {
        if !self.has_next() {
            return Ok(None);
        }
        self.left = self.left.map(|left| left - 1);
        seed.deserialize(&mut *self.reader).map(Some)
    }

    fn size_hint(&self) -> Option<usize> {
        self.hint()
    }
}

impl<'de> MapAccess<'de> for Items<'_, 'de> {
    type Error = Error;

    fn next_key_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<Option<S::Value>> {
        self.next_element_seed(seed)
    }

    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<S::Value> {
        seed.deserialize(&mut *self.reader)
    }

    fn size_hint(&self) -> Option<usize> {
        self.hint()
    }
}

/// The numbers of a packed array.
struct Packed<'a, 'de>(&'a mut &'de [u8]);

impl<'de> SeqAccess<'de> for Packed<'_, 'de> {
    type Error = Error;

    #[inline]
    fn next_element_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<Option<S::Value>> {
        self.0.split_off_first().map(|&byte| seed.deserialize(Byte(byte, 0))).transpose()
    }

    fn size_hint(&self) -> Option<usize> {
        Some(self.0.len())
    }
}

/// One of those, and how many options and newtypes have been entered to get at it.
struct Byte(u8, usize);

impl Byte {
    fn unwrapped(self) -> Result<Self> {
        let mut depth = Depth { levels: 0, wrappers: self.1 };
        depth.wrap().map(|()| Self(self.0, depth.wrappers))
    }
}

impl<'de> Deserializer<'de> for Byte {
    type Error = Error;

    forward_to_deserialize_any! {
        bool i8 i16 i32 i64 i128 u8 u16 u32 u64 u128 f32 f64 char str string bytes byte_buf unit
        unit_struct seq tuple tuple_struct map struct enum identifier ignored_any
    }

    #[inline]
    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        visitor.visit_u64(self.0.into())
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        visitor.visit_some(self.unwrapped()?)
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(
        self,
        _: &'static str,
        visitor: V,
    ) -> Result<V::Value> {
        visitor.visit_newtype_struct(self.unwrapped()?)
    }
}

/// A method's arguments, followed by as many [`Missing`] ones as are asked for.
struct Arguments<'a, 'de>(Items<'a, 'de>);

impl<'de> Deserializer<'de> for Arguments<'_, 'de> {
    type Error = Error;

    forward_to_deserialize_any! {
        bool i8 i16 i32 i64 i128 u8 u16 u32 u64 u128 f32 f64 char str string bytes byte_buf option
        unit_struct newtype_struct seq tuple tuple_struct map struct enum identifier ignored_any
    }

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        visitor.visit_seq(self)
    }

    fn deserialize_unit<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        visitor.visit_unit()
    }
}

impl<'de> SeqAccess<'de> for Arguments<'_, 'de> {
    type Error = Error;

    fn next_element_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<Option<S::Value>> {
        if self.0.has_next() {
            self.0.next_element_seed(seed)
        } else {
            seed.deserialize(Missing).map(Some)
        }
    }
}

/// An argument that the caller's version of the method does not have.
struct Missing;

impl<'de> Deserializer<'de> for Missing {
    type Error = Error;

    forward_to_deserialize_any! {
        bool i8 i16 i32 i64 i128 u8 u16 u32 u64 u128 f32 f64 char str string bytes byte_buf unit
        unit_struct newtype_struct seq tuple tuple_struct map struct enum identifier ignored_any
    }

    fn deserialize_any<V: Visitor<'de>>(self, _: V) -> Result<V::Value> {
        Err(Error::new("there are fewer values than expected"))
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        visitor.visit_none()
    }
}
