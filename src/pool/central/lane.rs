//! Lanes keep threads' slabs apart.
//!
//! Eight slots share a cache line, and every allocation and free writes one. Two threads that took
//! blocks from one slab would each run several times slower.

use crate::policy::LANES;

/// All zero is the first lane, which threads without a cache use too.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Lane(u8);

impl Lane {
    /// The first of the lanes that the fewest threads have.
    pub fn least_used(taken: impl Iterator<Item = Lane>) -> Lane {
        let mut threads = [0usize; LANES];
        taken.for_each(|lane| threads[lane.index()] += 1);
        Lane((0..LANES).min_by_key(|&lane| threads[lane]).unwrap_or(0) as u8)
    }

    #[inline]
    pub fn index(self) -> usize {
        self.0 as usize
    }
}
