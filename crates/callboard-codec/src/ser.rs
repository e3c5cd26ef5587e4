//! Writing a value.

use serde::{Serialize, Serializer, ser};

use super::{
    BIG_NEGATIVE, BIG_UNSIGNED, BREAK, BYTE, Depth, Error, F32, F64, FALSE, INDEFINITE, MAX_VALUE,
    NULL, PACKED, SOME, TRUE, major,
};

type Result<T = ()> = std::result::Result<T, Error>;

/// A shorter sequence of bytes is not worth packing. A method has fewer arguments than this.
const PACKED_FROM: usize = 17;

pub(super) struct Writer {
    pub(super) bytes: Vec<u8>,
    pub(super) has_128_bits: bool,
    depth: Depth,
}

pub(super) fn write<T: Serialize + ?Sized>(value: &T) -> Result<Writer> {
    let (bytes, depth) = (Vec::with_capacity(64), Depth::default());
    let mut writer = Writer { bytes, has_128_bits: false, depth };
    value.serialize(&mut writer)?;
    if writer.bytes.len() > MAX_VALUE { Err(too_large()) } else { Ok(writer) }
}

#[cold]
fn too_large() -> Error {
    Error::new(format_args!("the limit is {} MiB", MAX_VALUE >> 20))
}

impl Writer {
    #[inline]
    fn put(&mut self, bytes: &[u8]) -> Result {
        // Packing may yet halve what has been written.
        if self.bytes.len() + bytes.len() > 2 * MAX_VALUE {
            return Err(too_large());
        }
        self.bytes.extend_from_slice(bytes);
        Ok(())
    }

    #[inline]
    fn head(&mut self, major: u8, number: u64) -> Result {
        let bytes = number.to_be_bytes();
        let (info, size) = match number {
            0..24 => return self.put(&[major | bytes[7]]),
            24..0x100 => (24, 1),
            0x100..0x1_0000 => (25, 2),
            0x1_0000..0x1_0000_0000 => (26, 4),
            _ => (27, 8),
        };
        self.bytes.push(major | info);
        self.put(&bytes[8 - size..])
    }

    #[inline]
    fn string(&mut self, major: u8, bytes: &[u8]) -> Result {
        self.head(major, bytes.len() as u64)?;
        self.put(bytes)
    }

    fn wide(&mut self, major: u8, tag: &[u8], number: u128) -> Result {
        self.has_128_bits = true;
        if let Ok(number) = u64::try_from(number) {
            return self.head(major, number);
        }
        self.put(tag)?;
        self.put(&number.to_be_bytes())
    }

    #[inline]
    fn wrapped<T: Serialize + ?Sized>(&mut self, value: &T) -> Result {
        self.depth.wrap()?;
        value.serialize(&mut *self)?;
        self.depth.wrappers -= 1;
        Ok(())
    }

    /// A variant with content is a map from its name to that.
    fn variant(&mut self, name: &str) -> Result {
        self.depth.descend()?;
        self.head(major::MAP, 1)?;
        self.string(major::TEXT, name.as_bytes())
    }

    #[inline]
    fn open(&mut self, major: u8, length: Option<usize>, levels: usize) -> Result<Compound<'_>> {
        self.depth.descend()?;
        let head = self.bytes.len();
        match length {
            Some(length) => self.head(major, length as u64)?,
            None => self.put(&[major | INDEFINITE])?,
        }
        Ok(Compound { head, first: self.bytes.len(), writer: self, length, count: 0, levels })
    }
}

/// An array or a map that is being written.
pub(super) struct Compound<'a> {
    writer: &'a mut Writer,
    /// Where it begins, and where its first item does.
    head: usize,
    first: usize,
    length: Option<usize>,
    count: usize,
    /// How many levels of depth end with it.
    levels: usize,
}

impl Compound<'_> {
    #[inline]
    fn item<T: Serialize + ?Sized>(&mut self, value: &T) -> Result {
        self.count += 1;
        value.serialize(&mut *self.writer)
    }

    #[inline]
    fn field<T: Serialize + ?Sized>(&mut self, name: &str, value: &T) -> Result {
        self.writer.string(major::TEXT, name.as_bytes())?;
        self.item(value)
    }

    fn close(self) -> Result {
        let Self { writer, head, first, length, count, levels } = self;
        writer.depth.levels -= levels;
        if let Some(length) = length.filter(|&length| length != count) {
            return Err(Error::new(format_args!("it announced {length} items, and gave {count}")));
        }
        let items = &writer.bytes[first..];
        let pairs = items.as_chunks::<2>().0;
        if count >= PACKED_FROM
            && items.len() == 2 * count
            && writer.bytes[head] & major::MASK == major::ARRAY
            && pairs.iter().fold(0, |others, pair| others | (pair[0] ^ BYTE)) == 0
        {
            let bytes: Vec<_> = pairs.iter().map(|pair| pair[1]).collect();
            writer.bytes.truncate(head);
            writer.put(PACKED)?;
            return writer.string(major::BYTES, &bytes);
        }
        if length.is_none() { writer.put(&[BREAK]) } else { Ok(()) }
    }
}

macro_rules! widened {
    ($($method:ident($narrow:ty) as $wide:ident;)*) => {$(
        #[inline]
        fn $method(self, number: $narrow) -> Result {
            self.$wide(number.into())
        }
    )*};
}

impl<'a> Serializer for &'a mut Writer {
    type Ok = ();
    type Error = Error;
    type SerializeSeq = Compound<'a>;
    type SerializeTuple = Compound<'a>;
    type SerializeTupleStruct = Compound<'a>;
    type SerializeTupleVariant = Compound<'a>;
    type SerializeMap = Compound<'a>;
    type SerializeStruct = Compound<'a>;
    type SerializeStructVariant = Compound<'a>;

    widened! {
        serialize_i8(i8) as serialize_i64;
        serialize_i16(i16) as serialize_i64;
        serialize_i32(i32) as serialize_i64;
        serialize_u16(u16) as serialize_u64;
        serialize_u32(u32) as serialize_u64;
    }

    /// Always in two bytes, by which [`Compound::close`] knows a sequence that it can pack.
    #[inline]
    fn serialize_u8(self, number: u8) -> Result {
        self.put(&[BYTE, number])
    }

    #[inline]
    fn serialize_u64(self, number: u64) -> Result {
        self.head(major::UNSIGNED, number)
    }

    #[inline]
    fn serialize_i64(self, number: i64) -> Result {
        match u64::try_from(number) {
            Ok(number) => self.head(major::UNSIGNED, number),
            Err(_) => self.head(major::NEGATIVE, !number.cast_unsigned()),
        }
    }

    fn serialize_u128(self, number: u128) -> Result {
        self.wide(major::UNSIGNED, BIG_UNSIGNED, number)
    }

    fn serialize_i128(self, number: i128) -> Result {
        match u128::try_from(number) {
            Ok(number) => self.serialize_u128(number),
            Err(_) => self.wide(major::NEGATIVE, BIG_NEGATIVE, !number.cast_unsigned()),
        }
    }

    #[inline]
    fn serialize_f32(self, number: f32) -> Result {
        self.bytes.push(F32);
        self.put(&number.to_be_bytes())
    }

    #[inline]
    fn serialize_f64(self, number: f64) -> Result {
        self.bytes.push(F64);
        self.put(&number.to_be_bytes())
    }

    #[inline]
    fn serialize_bool(self, value: bool) -> Result {
        self.put(&[if value { TRUE } else { FALSE }])
    }

    fn serialize_char(self, value: char) -> Result {
        self.serialize_str(value.encode_utf8(&mut [0; 4]))
    }

    #[inline]
    fn serialize_str(self, text: &str) -> Result {
        self.string(major::TEXT, text.as_bytes())
    }

    fn serialize_bytes(self, bytes: &[u8]) -> Result {
        self.string(major::BYTES, bytes)
    }

    #[inline]
    fn serialize_none(self) -> Result {
        self.put(&[NULL])
    }

    fn serialize_some<T: Serialize + ?Sized>(self, value: &T) -> Result {
        let start = self.bytes.len();
        self.wrapped(value)?;
        if self.bytes[start] == NULL || self.bytes[start..].starts_with(SOME) {
            self.bytes.splice(start..start, SOME.iter().copied());
        }
        Ok(())
    }

    #[inline]
    fn serialize_unit(self) -> Result {
        self.put(&[NULL])
    }

    fn serialize_unit_struct(self, _: &'static str) -> Result {
        self.put(&[NULL])
    }

    fn serialize_unit_variant(self, _: &'static str, _: u32, variant: &'static str) -> Result {
        self.serialize_str(variant)
    }

    fn serialize_newtype_struct<T: Serialize + ?Sized>(self, _: &'static str, value: &T) -> Result {
        self.wrapped(value)
    }

    fn serialize_newtype_variant<T: Serialize + ?Sized>(
        self,
        _: &'static str,
        _: u32,
        variant: &'static str,
        value: &T,
    ) -> Result {
        self.variant(variant)?;
        value.serialize(&mut *self)?;
        self.depth.levels -= 1;
        Ok(())
    }

    #[inline]
    fn serialize_seq(self, length: Option<usize>) -> Result<Compound<'a>> {
        self.open(major::ARRAY, length, 1)
    }

    #[inline]
    fn serialize_tuple(self, length: usize) -> Result<Compound<'a>> {
        self.open(major::ARRAY, Some(length), 1)
    }

    fn serialize_tuple_struct(self, _: &'static str, length: usize) -> Result<Compound<'a>> {
        self.open(major::ARRAY, Some(length), 1)
    }

    fn serialize_tuple_variant(
        self,
        _: &'static str,
        _: u32,
        variant: &'static str,
        length: usize,
    ) -> Result<Compound<'a>> {
        self.variant(variant)?;
        self.open(major::ARRAY, Some(length), 2)
    }

    fn serialize_map(self, length: Option<usize>) -> Result<Compound<'a>> {
        self.open(major::MAP, length, 1)
    }

    fn serialize_struct(self, _: &'static str, length: usize) -> Result<Compound<'a>> {
        self.open(major::MAP, Some(length), 1)
    }

    fn serialize_struct_variant(
        self,
        _: &'static str,
        _: u32,
        variant: &'static str,
        length: usize,
    ) -> Result<Compound<'a>> {
        self.variant(variant)?;
        self.open(major::MAP, Some(length), 2)
    }
}

macro_rules! compounds {
    ($($name:ident::$method:ident($($key:ident)?) by $write:ident;)*) => {$(
        impl ser::$name for Compound<'_> {
            type Ok = ();
            type Error = Error;

            #[inline]
            fn $method<T: Serialize + ?Sized>(&mut self, $($key: &'static str,)? value: &T) -> Result {
                self.$write($($key,)? value)
            }

            #[inline]
            fn end(self) -> Result {
                self.close()
            }
        }
    )*};
}

compounds! {
    SerializeSeq::serialize_element() by item;
    SerializeTuple::serialize_element() by item;
    SerializeTupleStruct::serialize_field() by item;
    SerializeTupleVariant::serialize_field() by item;
    SerializeStruct::serialize_field(name) by field;
    SerializeStructVariant::serialize_field(name) by field;
}

impl ser::SerializeMap for Compound<'_> {
    type Ok = ();
    type Error = Error;

    fn serialize_key<T: Serialize + ?Sized>(&mut self, key: &T) -> Result {
        key.serialize(&mut *self.writer)
    }

    fn serialize_value<T: Serialize + ?Sized>(&mut self, value: &T) -> Result {
        self.item(value)
    }

    fn end(self) -> Result {
        self.close()
    }
}
