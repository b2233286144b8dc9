//! Whole free blocks, on their way from one thread's cache to another's.

use super::Central;
use super::lane::Lane;
use crate::policy;
use crate::pool::class::Class;
use crate::pool::map::{Block, Keeper};
use crate::pool::{budget, misuse};

impl Central {
    #[inline]
    pub fn has_shelved(&self, class: Class) -> bool {
        (self.shelves.get(class.index())).is_some_and(|shelf| !shelf.is_empty())
    }

    /// A block of `class` that is cut already.
    #[inline]
    pub fn pop(&mut self, class: Class, lane: Lane) -> Option<Block> {
        loop {
            let (block, keeper) = match self.shelves.get_mut(class.index())?.pop() {
                Some(block) => {
                    self.shelved_bytes -= class.size();
                    (block, Keeper::shelf(class))
                }
                None => (self.pop_from_slab(class, lane)?, Keeper::POOL),
            };
            if !self.vouch(block, keeper) {
                continue;
            }
            if keeper == Keeper::POOL
                || !class.is_in_slabs()
                || self.span_of(block).lane.get() == lane
            {
                return Some(block);
            }
            // Back to its own lane.
            self.dissolve(block);
        }
    }

    /// Whether `keeper` really has the block; if not, undoes the free. See Note [Double frees].
    #[inline]
    pub fn vouch(&mut self, block: Block, keeper: Keeper) -> bool {
        let is_kept = block.slot().is_with(keeper);
        if !is_kept {
            self.live = self.live.wrapping_add(block.slot().size());
            misuse::freed_twice_at_once(block.address);
        }
        is_kept
    }

    /// Takes back a block that is no longer counted as live.
    #[inline]
    pub fn push(&mut self, class: Class, block: Block) {
        self.is_merging_at_once = false;
        if !self.is_shelf_full(class)
            && let Some(shelf) = self.shelves.get_mut(class.index())
            && shelf.try_reserve(1).is_ok()
        {
            block.slot().give_to(Keeper::shelf(class));
            shelf.push(block);
            self.shelved_bytes += class.size();
        } else {
            self.dissolve(block);
        }
    }

    #[inline]
    fn is_shelf_full(&self, class: Class) -> bool {
        self.shelves.get(class.index()).is_some_and(|shelf| {
            shelf.len() >= policy::shelf_depth(class.size())
                || self.shelved_bytes + class.size() > budget::bounds().shelves
        })
    }

    /// A block must not be dissolved in the instant of its free. See Note [Double frees].
    #[inline]
    pub(super) fn make_place_on_shelf(&mut self, class: Class) {
        let mut shelves = std::iter::once(class).chain(Class::all());
        while self.is_shelf_full(class)
            && self.shelved_bytes > 0
            && let Some(other) = shelves.next()
        {
            while self.is_shelf_full(class)
                && let Some(block) = self.shelves[other.index()].pop()
            {
                self.shelved_bytes -= other.size();
                if self.vouch(block, Keeper::shelf(other)) {
                    self.dissolve(block);
                }
            }
        }
    }

    /// Lets shelved blocks merge, so that they can serve any size.
    pub fn clear_shelves(&mut self) {
        self.end_waits();
        for class in Class::all() {
            while let Some(block) = self.shelves[class.index()].pop() {
                if self.vouch(block, Keeper::shelf(class)) {
                    self.dissolve(block);
                }
            }
        }
        self.shelved_bytes = 0;
    }
}
