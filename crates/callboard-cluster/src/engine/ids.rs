//! Maps whose keys end in a task's id.

use std::collections::HashMap;
use std::hash::{BuildHasherDefault, Hasher};

/// Ids mostly come and go in order, so this keeps neighbours together. The engine moves between
/// cores, and with scattered entries each call cost it several cache misses.
pub(super) type IdMap<K, V> = HashMap<K, V, BuildHasherDefault<IdHasher>>;

#[derive(Default)]
pub(super) struct IdHasher(u64);

/// How many low bits of the last number go into the hash as they are.
const RUN: u32 = 6;

impl Hasher for IdHasher {
    fn write(&mut self, bytes: &[u8]) {
        for &byte in bytes {
            self.write_u64(byte.into());
        }
    }

    #[inline]
    fn write_u64(&mut self, number: u64) {
        const ODD: u64 = 0x9e37_79b9_7f4a_7c15;
        let (run, place) = (number >> RUN, number % (1 << RUN));
        let start = (self.0 ^ run).wrapping_mul(ODD).rotate_left(32);
        // The table takes a place from the low bits, and tells neighbours apart by the top seven.
        self.0 = start.wrapping_add(place) ^ place << 57;
    }

    #[inline]
    fn finish(&self) -> u64 {
        self.0
    }
}
