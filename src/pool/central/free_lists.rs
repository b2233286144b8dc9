//! Free spans by length, so that a good fit is found in constant time.

use super::span::{SpanList, SpanRef};
use crate::pool::class::UNIT;

/// Sixteen lists for each doubling, up to 256 TiB.
const LISTS: usize = 576;

pub struct FreeLists {
    lists: [SpanList; LISTS],
    occupied: [u64; LISTS / 64],
    bytes: usize,
}

#[inline]
fn list_for(len: usize) -> usize {
    let units = len / UNIT;
    let shift = (units | 16).ilog2() as usize - 4;
    (units >> shift) + 16 * shift
}

impl FreeLists {
    pub const fn new() -> Self {
        Self {
            lists: [SpanList::EMPTY; LISTS],
            occupied: [0; LISTS / 64],
            bytes: 0,
        }
    }

    #[inline]
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    #[inline]
    pub fn insert(&mut self, span: SpanRef) {
        let list = list_for(span.len.get());
        self.lists[list].push(span);
        self.occupied[list / 64] |= 1 << (list % 64);
        self.bytes += span.len.get();
    }

    #[inline]
    pub fn remove(&mut self, span: SpanRef) {
        let list = list_for(span.len.get());
        self.lists[list].remove(span);
        if self.lists[list].first().is_none() {
            self.occupied[list / 64] &= !(1 << (list % 64));
        }
        self.bytes -= span.len.get();
    }

    #[inline]
    fn occupied_from(&self, list: usize) -> Option<usize> {
        let mut word = list / 64;
        let mut bits = self.occupied.get(word)? & (!0 << (list % 64));
        while bits == 0 {
            word += 1;
            bits = *self.occupied.get(word)?;
        }
        Some(word * 64 + bits.trailing_zeros() as usize)
    }

    /// A short span with room for `len` bytes at `align`, trying up to `patience` of each list.
    #[inline]
    pub fn find(&self, len: usize, align: usize, patience: usize) -> Option<SpanRef> {
        let fits = |span: &SpanRef| span.start_for(len, align) + len <= span.extent().end();
        let mut from = list_for(len);
        loop {
            let list = self.occupied_from(from)?;
            if let Some(span) = self.lists[list].iter().take(patience).find(fits) {
                return Some(span);
            }
            from = list + 1;
        }
    }

    /// The spans of at least `least` bytes, roughly from the longest down.
    pub fn longest_first(&self, least: usize) -> impl Iterator<Item = SpanRef> {
        self.lists[list_for(least)..]
            .iter()
            .rev()
            .flat_map(SpanList::iter)
    }
}
