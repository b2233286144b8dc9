//! The slabs that have a free block, kept apart for each lane.

use super::lane::Lane;
use super::span::{SpanList, SpanRef};
use crate::policy::{LANES, SLABS_KEPT_BY_LANE};
use crate::pool::class::Class;

pub struct OpenSlabs([[SpanList; LANES]; Class::IN_SLABS]);

impl OpenSlabs {
    pub const fn new() -> Self {
        Self([[SpanList::EMPTY; LANES]; _])
    }

    pub fn clear(&mut self) {
        self.0.as_flattened_mut().fill(SpanList::EMPTY);
    }

    #[inline]
    pub fn first(&self, class: Class, lane: Lane) -> Option<SpanRef> {
        self.0.get(class.index())?[lane.index()].first()
    }

    #[inline]
    pub fn list_of(&mut self, slab: SpanRef) -> &mut SpanList {
        &mut self.0[slab.class.get().index()][slab.lane.get().index()]
    }

    /// Moves a slab that another lane can spare, or with `is_short` any, to this one.
    pub fn take_over(&mut self, class: Class, lane: Lane, is_short: bool) -> bool {
        let skipped = if is_short { 0 } else { SLABS_KEPT_BY_LANE };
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
