//! One thread's waiting blocks, of the one class that it last asked the pool for. A loop that
//! allocates and frees one size then takes no lock, though its kind delays reuse.

use crate::policy;
use crate::pool::budget;
use crate::pool::class::Class;
use crate::pool::map::Block;
use crate::pool::waiting::Waiting;
use std::cell::Cell;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

/// The weight that all threads' lists have places for.
static ALL_PLACES: AtomicUsize = AtomicUsize::new(0);

/// All zero takes no class.
pub struct OwnWaiting {
    blocks: Waiting,
    /// The class's index, plus one.
    class_number: Cell<usize>,
    /// That of each block.
    weight: Cell<usize>,
    used: Cell<usize>,
    places: Cell<usize>,
}

impl OwnWaiting {
    #[inline]
    pub fn takes(&self, class: Class) -> bool {
        self.class_number.get() == class.index() + 1
    }

    pub fn is_in_use(&self) -> bool {
        self.class_number.get() != 0
    }

    /// The list is empty.
    pub fn begin(&self, class: Class) {
        self.class_number.set(class.index() + 1);
        self.weight.set(policy::waiting_weight(class.size()));
    }

    /// Whether there is a place for one more block, or can be.
    #[inline]
    pub fn make_place(&self) -> bool {
        self.used.get() + self.weight.get() <= self.places.get() || self.widen()
    }

    #[cold]
    fn widen(&self) -> bool {
        let (own, all) = (self.places.get(), ALL_PLACES.load(Relaxed));
        let more = policy::waiting_list_growth(self.weight.get(), own, all, budget::waiting_cap());
        more.inspect(|more| {
            ALL_PLACES.fetch_add(*more, Relaxed);
            self.places.set(own + more);
        })
        .is_some()
    }

    #[inline]
    pub fn push(&self, block: Block) {
        self.used.update(|used| used + self.weight.get());
        self.blocks.push(block, self.weight.get());
    }

    #[inline]
    pub fn pop_ready(&self) -> Option<Block> {
        let block = self.blocks.pop_ready()?;
        self.used.update(|used| used - self.weight.get());
        Some(block)
    }

    pub fn blocks(&self) -> &Waiting {
        &self.blocks
    }

    pub fn others_places(&self) -> usize {
        ALL_PLACES.load(Relaxed).saturating_sub(self.places.get())
    }

    /// Drops the class and its places, and any blocks that nobody has taken over.
    pub fn close(&self) {
        if self.class_number.replace(0) != 0 {
            self.blocks.forget();
            self.used.set(0);
            ALL_PLACES.fetch_sub(self.places.replace(0), Relaxed);
        }
    }
}
