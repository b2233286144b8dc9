//! Size classes: blocks of one class can stand in for each other, so they can be cached.

use super::hint::in_register;
use crate::kind::Kind;
use crate::policy::{MAX_CACHED, MAX_IN_SLAB};

/// Spans start and end at multiples of this, whatever the OS's page size.
pub const UNIT: usize = 4096;

/// The least alignment that has no class. Such a block is whole pages, skips the threads' caches and
/// merges when it is freed.
pub const UNCACHED_ALIGN: usize = 2 * UNIT;

/// Eight classes for each doubling up to here, and sixteen from here on.
const COARSE_END: usize = 16 << 20;
const COARSE_CLASSES: usize = 161;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Class(usize);

impl Class {
    pub const COUNT: usize = COARSE_CLASSES + 32;
    /// The first so many are cut from slabs.
    pub const IN_SLABS: usize = 89;
    /// Blocks too large or too aligned to cache. No cache has room for them.
    pub const UNCACHED: Class = Class(Self::COUNT);

    pub fn all() -> impl Iterator<Item = Class> {
        // Below 128 bytes, some numbers stand for no class.
        (0..Self::COUNT)
            .map(Class)
            .filter(|class| class.size() % 16 == 0)
    }

    /// The class for unchecked arguments, if they are valid and the size is from 1 to 16 MiB.
    ///
    /// The size is first rounded up to the alignment. That makes the class's size a multiple of
    /// the alignment too, so every block of the class has it.
    #[inline(always)]
    pub fn of_common(size: usize, align: usize) -> Option<Class> {
        let mask = align.wrapping_sub(1);
        let last = size.wrapping_sub(1) | mask | 15;
        // One branch for all that can be wrong.
        let faults =
            in_register((mask & (align | !(UNCACHED_ALIGN / 2 - 1))) | (last / COARSE_END));
        // A float's exponent and top three bits are the class, and it holds these numbers exactly.
        let number = |last: usize| (last as i32 as f32).to_bits() as usize >> 20;
        (faults == 0).then(|| Class(number(last) - number(15)))
    }

    /// [`Class::of_common`], for sizes over 16 MiB too.
    #[inline]
    pub fn of(size: usize, align: usize) -> Option<Class> {
        if size <= COARSE_END {
            return Self::of_common(size, align);
        }
        Self::of_common(1, align).filter(|_| size <= MAX_CACHED)?;
        let shift = (size - 1).ilog2() as usize - 4;
        Some(Class(
            ((size - 1) >> shift) - 16 + 16 * (shift - 20) + COARSE_CLASSES,
        ))
    }

    #[inline]
    pub fn size(self) -> usize {
        match self.0.checked_sub(COARSE_CLASSES) {
            None => (9 + (self.0 + 7) % 8) << self.0.div_ceil(8),
            Some(fine) => (17 + fine % 16) << (fine / 16 + 20),
        }
    }

    #[inline]
    pub fn index(self) -> usize {
        self.0
    }

    #[inline]
    pub fn is_in_slabs(self) -> bool {
        self.0 < Self::IN_SLABS
    }

    /// The classes from this one to `last`.
    #[inline]
    pub fn through(self, last: Class) -> impl Iterator<Item = Class> + Clone {
        (self.0..last.0 + 1).map(Class)
    }

    /// The usual length of a slab, which leaves nothing over.
    pub fn slab_len(self) -> usize {
        let size = self.size();
        let whole_units = size * (UNIT >> size.trailing_zeros().min(UNIT.ilog2()));
        MAX_IN_SLAB.next_multiple_of(whole_units)
    }
}

/// A class of one kind: where a thread's cache keeps such blocks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct BinId(usize);

impl BinId {
    const PER_KIND: usize = Class::COUNT + 1;
    pub const COUNT: usize = Self::PER_KIND * Kind::ALL.len();

    #[inline(always)]
    pub fn new(kind: Kind, class: Class) -> Self {
        Self(kind as usize * Self::PER_KIND + class.0)
    }

    /// # Safety
    /// `index` came from [`BinId::index`].
    #[inline(always)]
    pub unsafe fn from_index(index: usize) -> Self {
        Self(index)
    }

    /// Always below `COUNT`.
    #[inline(always)]
    pub fn index(self) -> usize {
        self.0
    }

    #[inline]
    pub fn kind(self) -> Kind {
        Kind::ALL[self.0 / Self::PER_KIND]
    }

    #[inline]
    pub fn class(self) -> Class {
        Class(self.0 % Self::PER_KIND)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_size_gets_the_smallest_class_that_holds_it() {
        let mut below = 0;
        for class in Class::all() {
            assert_eq!(Class::of(below + 1, 1), Some(class));
            assert_eq!(Class::of(class.size(), 1), Some(class));
            below = class.size();
        }
        assert_eq!((below, Class::of(below + 1, 1)), (MAX_CACHED, None));
    }

    #[test]
    fn every_block_of_a_class_has_the_alignment_that_chose_it() {
        for align in (0..=12).map(|log| 1 << log) {
            for size in Class::all().flat_map(|class| [class.size() - 15, class.size()]) {
                assert_eq!(Class::of(size, align).unwrap().size() % align, 0);
            }
        }
    }

    #[test]
    fn spans_and_slabs_are_whole_units() {
        for class in Class::all() {
            assert_eq!(class.is_in_slabs(), class.size() <= MAX_IN_SLAB);
            let len = if class.is_in_slabs() {
                class.slab_len()
            } else {
                class.size()
            };
            assert_eq!((len % UNIT, len % class.size()), (0, 0));
        }
    }

    #[test]
    fn bad_arguments_have_no_class() {
        for (size, align) in [
            (0, 8),
            (8, 0),
            (8, 3),
            (8, 8192),
            (usize::MAX, 8),
            (8, usize::MAX),
        ] {
            assert_eq!(Class::of(size, align), None);
        }
    }
}
