//! The slabs that have a free block, kept apart for each thread.
//!
//! Eight slots share a cache line, and every allocation and free writes one. Two threads that took
//! blocks from one slab would each run several times slower.

use super::class::Class;
use super::span::{SpanList, SpanRef};

/// Threads beyond this number share lanes.
const LANES: usize = 64;
/// The open slabs of one class that a lane keeps to itself, unless memory is short.
const RESERVED: usize = 8;

/// All zero is the first lane, which threads without a cache use too.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Lane(u8);

impl Lane {
    /// The first of the lanes that the fewest threads have.
    pub fn least_used(taken: impl Iterator<Item = Lane>) -> Lane {
        let mut threads = [0usize; LANES];
        taken.for_each(|lane| threads[lane.0 as usize] += 1);
        Lane((0..LANES).min_by_key(|&lane| threads[lane]).unwrap_or(0) as u8)
    }
}

pub struct OpenSlabs([[SpanList; LANES]; Class::IN_SLABS]);

impl OpenSlabs {
    pub const fn new() -> Self {
        Self([[SpanList::EMPTY; LANES]; _])
    }

    #[inline]
    pub fn first(&self, class: Class, lane: Lane) -> Option<SpanRef> {
        self.0.get(class.index())?[lane.0 as usize].first()
    }

    #[inline]
    pub fn list_of(&mut self, slab: SpanRef) -> &mut SpanList {
        &mut self.0[slab.class.get().index()][slab.lane.get().0 as usize]
    }

    /// Moves a slab that another lane can spare, or with `is_short` any, to this one.
    pub fn take_over(&mut self, class: Class, lane: Lane, is_short: bool) -> bool {
        let skipped = if is_short { 0 } else { RESERVED };
        let mut lists = self.0.get(class.index()).into_iter().flatten();
        let Some(slab) = lists.find_map(|list| list.iter().nth(skipped)) else {
            return false;
        };
        self.list_of(slab).remove(slab);
        slab.lane.set(lane);
        self.list_of(slab).push(slab);
        true
    }
}
