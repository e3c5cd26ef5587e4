use std::collections::BTreeMap;
use std::fmt::Debug;
use std::net::IpAddr;

use bytes::Bytes;
use fastrand::Rng;
use serde::de::{IgnoredAny, Visitor};
use serde::ser::SerializeSeq;
use serde::{Deserialize, Deserializer, Serializer};
use serde_json::json;

use super::*;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Unit;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Newtype<T>(T);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Pair(Tree, Tree);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Named {
    first: Tree,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Flat {
    own: u8,
    #[serde(flatten)]
    rest: Named,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind")]
enum Internal {
    Holds { tree: Tree },
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", content = "content")]
enum Adjacent {
    Holds(Tree),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(untagged)]
enum Untagged {
    Never(bool),
    Holds(Tree),
}

/// Every part of serde's data model, every kind of enum, and the types that are known to suffer.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[allow(clippy::option_option, clippy::type_complexity)]
enum Tree {
    UnitVariant,
    Signed(i8, i16, i32, i64),
    Unsigned(u8, u16, u32, u64),
    Wide(i128, u128),
    Floats { single: f32, double: f64 },
    Text(char, String, bool),
    Bytes(Bytes, Vec<u8>, [u8; 32]),
    Wrapped(Vec<Option<u8>>, Vec<Newtype<u8>>, Vec<u32>),
    Nulls(Option<()>, Option<Unit>, Option<Option<Option<u8>>>, Option<Newtype<Option<bool>>>),
    NullKeys(BTreeMap<Option<Option<()>>, u8>),
    Json(Option<serde_json::Value>),
    Address(IpAddr),
    Maybe(Option<Box<Tree>>),
    List(Vec<Tree>),
    Map(BTreeMap<(i8, bool), Tree>),
    Structs(Box<(Newtype<Tree>, Pair, Named)>),
    Flat(Box<Flat>),
    Internal(Box<Internal>),
    Adjacent(Box<Adjacent>),
    Untagged(Box<Untagged>),
}

fn maybe<T>(rng: &mut Rng, make: impl FnOnce(&mut Rng) -> T) -> Option<T> {
    rng.bool().then(|| make(rng))
}

fn many<T, C: FromIterator<T>>(rng: &mut Rng, most: usize, make: impl Fn(&mut Rng) -> T) -> C {
    (0..rng.usize(..=most)).map(|_| make(rng)).collect()
}

/// Sets `has_wide` if it holds a number of 128 bits.
fn tree(rng: &mut Rng, depth: u8, has_wide: &std::cell::Cell<bool>) -> Tree {
    let below = |rng: &mut Rng| tree(rng, depth - 1, has_wide);
    let byte = |rng: &mut Rng| rng.u8(..);
    let (shift, wide_shift) = (rng.u32(..64), rng.u32(..128));
    match rng.u8(..if depth == 0 { 12 } else { 28 }) {
        0 => Tree::UnitVariant,
        1 => Tree::Signed(rng.i8(..), rng.i16(..), rng.i32(..), rng.i64(..) >> shift),
        2 => Tree::Unsigned(rng.u8(..), rng.u16(..), rng.u32(..), rng.u64(..) >> shift),
        3 => {
            has_wide.set(true);
            Tree::Wide(rng.i128(..) >> wide_shift, rng.u128(..) >> wide_shift)
        }
        4 => Tree::Floats { single: rng.f32(), double: -1.0 / rng.f64() },
        5 => Tree::Text(rng.char(..), many(rng, 30, |rng| rng.char(..)), rng.bool()),
        6 => Tree::Bytes(many(rng, 40, byte), many(rng, 300, byte), [byte(rng); 32]),
        7 => Tree::Wrapped(
            many(rng, 30, |rng| (rng.u8(..30) > 0).then(|| byte(rng))),
            many(rng, 30, |rng| Newtype(byte(rng))),
            many(rng, 30, |rng| rng.u32(20..260)),
        ),
        8 => Tree::Nulls(
            maybe(rng, |_| ()),
            maybe(rng, |_| Unit),
            maybe(rng, |rng| maybe(rng, |rng| maybe(rng, byte))),
            maybe(rng, |rng| Newtype(maybe(rng, Rng::bool))),
        ),
        9 => Tree::NullKeys(many(rng, 5, |rng| (maybe(rng, |it| maybe(it, |_| ())), byte(rng)))),
        10 => Tree::Json(maybe(rng, |rng| {
            rng.choice([json!(null), json!({"a": [null, -1, 0.5]}), json!(vec![99; 20])]).unwrap()
        })),
        11 => {
            Tree::Address(if rng.bool() { [byte(rng); 4].into() } else { [byte(rng); 16].into() })
        }
        12 | 13 => Tree::Maybe(maybe(rng, |rng| below(rng).into())),
        14 | 15 => Tree::List(many(rng, 3, below)),
        16 | 17 => Tree::Map(many(rng, 3, |rng| ((rng.i8(..), rng.bool()), below(rng)))),
        18 | 19 => {
            let (newtype, pair) = (Newtype(below(rng)), Pair(below(rng), below(rng)));
            Tree::Structs((newtype, pair, Named { first: below(rng) }).into())
        }
        20 | 21 => Tree::Flat(Flat { own: byte(rng), rest: Named { first: below(rng) } }.into()),
        22 | 23 => Tree::Internal(Internal::Holds { tree: below(rng) }.into()),
        24 | 25 => Tree::Adjacent(Adjacent::Holds(below(rng)).into()),
        _ => Tree::Untagged(Untagged::Holds(below(rng)).into()),
    }
}

#[test]
fn every_value_arrives_equal_or_is_not_sent() {
    for seed in 0..3000 {
        let has_wide = false.into();
        let value = tree(&mut Rng::with_seed(seed), 3, &has_wide);
        match to_readable_bytes(&value) {
            Ok(bytes) => {
                assert_eq!(from_bytes::<Tree>(&bytes).as_ref(), Ok(&value), "seed {seed}");
                let other = ciborium::from_reader::<ciborium::Value, _>(&bytes[..]);
                assert!(other.is_ok(), "seed {seed} is no CBOR");
            }
            Err(why) => assert!(has_wide.get(), "seed {seed}: {why}"),
        }
    }
}

#[track_caller]
fn assert_arrives<T: Serialize + DeserializeOwned + PartialEq + Debug>(value: &T) {
    assert_eq!(from_bytes::<T>(&to_readable_bytes(value).unwrap()).as_ref(), Ok(value));
}

#[test]
fn the_ends_of_the_numbers_arrive() {
    assert_arrives(&(i128::MIN, i128::MAX, u128::MAX, i64::MIN, i128::from(i64::MIN) - 1));
    for bits in [f64::NAN.to_bits() | 7, (-0.0_f64).to_bits()] {
        let bytes = to_bytes(&f64::from_bits(bits)).unwrap();
        assert_eq!(from_bytes::<f64>(&bytes).unwrap().to_bits(), bits);
    }
}

#[test]
fn a_long_text_can_be_borrowed() {
    struct Length(usize);
    impl<'de> Deserialize<'de> for Length {
        fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
            <&str>::deserialize(deserializer).map(|text| Self(text.len()))
        }
    }
    assert_eq!(from_bytes::<Length>(&to_bytes(&"x".repeat(5000)).unwrap()).unwrap().0, 5000);
}

#[test]
fn a_vector_of_bytes_is_as_small_as_bytes_and_can_stand_for_them() {
    let vector: Vec<_> = (0..=255).cycle().take(100_000).collect();
    let bytes = Bytes::from(vector.clone());
    let (packed, plain) = (to_bytes(&vector).unwrap(), to_bytes(&bytes).unwrap());
    assert_eq!(packed.len(), plain.len() + PACKED.len());
    assert_eq!(from_bytes::<Bytes>(&packed).unwrap(), bytes);
    assert_eq!(from_bytes::<Vec<u8>>(&plain).unwrap(), vector);
}

#[test]
fn a_sequence_that_gives_a_wrong_length_is_not_sent() {
    struct Liar;
    impl Serialize for Liar {
        fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
            serializer.serialize_seq(Some(1))?.end()
        }
    }
    assert_eq!(to_bytes(&Liar).unwrap_err(), "it announced 1 items, and gave 0");
}

#[test]
fn either_side_may_have_more_arguments_if_they_are_none() {
    fn read<T: DeserializeOwned>(sent: impl Serialize) -> Result<T, String> {
        arguments_from_bytes(&to_bytes(&sent).unwrap())
    }
    assert_eq!(read(()), Ok((None::<u8>,)));
    assert_eq!(read((1,)), Ok((1, None::<u8>, None::<()>)));
    assert_eq!(read((None::<u8>,)), Ok(()));
    assert_eq!(read((1, None::<u8>)), Ok((1,)));
    assert!(read::<(u8,)>((1, Some(()))).unwrap_err().contains("more values"));
    assert!(read::<()>((1,)).unwrap_err().contains("more values"));
    assert!(read::<(u8, ())>((1,)).unwrap_err().contains("fewer values"));
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
struct Chain(Option<Box<Chain>>);

#[test]
fn what_is_shallow_enough_to_write_can_be_read() {
    let lists = |depth| (0..depth).fold(Tree::UnitVariant, |inner, _| Tree::List(vec![inner]));
    assert_arrives(&lists(128));
    assert!(to_bytes(&lists(129)).unwrap_err().contains("deeper than 256 levels"));
    let chain = |depth| (0..depth).fold(Chain(None), |inner, _| Chain(Some(inner.into())));
    assert_arrives(&chain(511));
    assert!(to_bytes(&chain(512)).unwrap_err().contains("deeper than"));
}

#[test]
fn nesting_past_the_limit_does_not_overflow_the_stack() {
    for opener in [&[0x81][..], &[0x9f], &[0xa1], SOME] {
        assert!(from_bytes::<IgnoredAny>(&opener.repeat(1 << 16)).unwrap_err().contains("deeper"));
    }
    assert!(from_bytes::<Chain>(&[1]).unwrap_err().contains("deeper"));
    assert!(from_bytes::<Vec<Chain>>(&to_bytes(&[7_u8; 32]).unwrap()).is_err());
}

#[test]
fn a_length_that_lies_takes_no_memory() {
    struct Hint;
    impl<'de> Visitor<'de> for Hint {
        type Value = Self;
        fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
            f.write_str("a sequence")
        }
        fn visit_seq<A: serde::de::SeqAccess<'de>>(self, items: A) -> Result<Self, A::Error> {
            Err(serde::de::Error::custom(format_args!("{:?}", items.size_hint())))
        }
    }
    impl<'de> Deserialize<'de> for Hint {
        fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
            deserializer.deserialize_seq(Self)
        }
    }
    let huge = |first| [first, 0x7f, 0, 0, 0, 0, 0, 0, 0];
    assert_eq!(from_bytes::<Hint>(&huge(0x9b)).err().unwrap(), "Some(0)");
    for first in [0x5b, 0x7b, 0x9b, 0xbb] {
        assert!(from_bytes::<IgnoredAny>(&huge(first)).is_err());
    }
}
