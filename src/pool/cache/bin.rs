//! One thread's stack of free blocks of one class.
//!
//! It is whole at every instant, so that a forked child can drain it whatever its owner was doing.

use crate::pool::map::{Block, Keeper};
use crate::sys::roster::in_order;
use std::cell::Cell;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

/// All zero is an empty stack with no places.
#[repr(align(32))]
pub struct Bin {
    bottom: Cell<*mut Block>,
    top: Cell<*mut Block>,
    limit: Cell<*mut Block>,
    /// Bytes allocated less bytes freed here. It wraps, and only the owner writes it.
    live: AtomicUsize,
}

impl Bin {
    #[inline(always)]
    fn pop_if(&self, is_wanted: impl FnOnce(Block) -> bool) -> Option<Block> {
        let top = self.top.get();
        if top == self.bottom.get() {
            return None;
        }
        // SAFETY: the stack is not empty.
        let (top, block) = unsafe { (top.sub(1), top.sub(1).read()) };
        is_wanted(block).then(|| {
            in_order(|| self.top.set(top));
            block
        })
    }

    pub fn pop(&self) -> Option<Block> {
        self.pop_if(|_| true)
    }

    /// It leaves a block that the stack does not really have; see Note [Double frees].
    #[inline(always)]
    pub fn pop_if_kept(&self) -> Option<Block> {
        self.pop_if(|block| block.slot().is_with(self.keeper()))
    }

    #[inline(always)]
    pub fn has_place(&self) -> bool {
        self.top.get() != self.limit.get()
    }

    #[inline(always)]
    pub fn keeper(&self) -> Keeper {
        Keeper::stack_at(std::ptr::from_ref(self).addr())
    }

    /// # Safety
    /// The stack has a place.
    #[inline(always)]
    pub unsafe fn push(&self, block: Block) {
        let top = self.top.get();
        // SAFETY: `top` is below `limit`, which is inside the array.
        unsafe {
            top.write(block);
            block.slot().give_to(self.keeper());
            in_order(|| self.top.set(top.add(1)));
        }
    }

    pub fn live(&self) -> usize {
        self.live.load(Relaxed)
    }

    #[inline(always)]
    pub fn add_live(&self, bytes: usize) {
        self.live
            .store(self.live.load(Relaxed).wrapping_add(bytes), Relaxed);
    }

    fn count_up_to(&self, end: &Cell<*mut Block>) -> usize {
        end.get().addr().saturating_sub(self.bottom.get().addr()) / size_of::<Block>()
    }

    pub fn len(&self) -> usize {
        self.count_up_to(&self.top)
    }

    pub fn capacity(&self) -> usize {
        self.count_up_to(&self.limit)
    }

    /// Gets an array for `depth` places, unless the stack has one.
    pub fn ensure_array(&self, depth: usize) -> bool {
        if self.bottom.get().is_null() {
            // SAFETY: the call takes no pointers.
            let array = unsafe { libc::malloc(depth * size_of::<Block>()) }.cast();
            for end in [&self.bottom, &self.top, &self.limit] {
                in_order(|| end.set(array));
            }
        }
        !self.bottom.get().is_null()
    }

    /// # Safety
    /// The array has so many more.
    pub unsafe fn add_places(&self, count: usize) {
        // SAFETY: by the caller's promise.
        in_order(|| self.limit.set(unsafe { self.limit.get().add(count) }));
    }

    /// Drops all places, and any blocks in them.
    pub fn close(&self) {
        self.top.set(self.bottom.get());
        in_order(|| self.limit.set(self.bottom.get()));
    }
}

impl Drop for Bin {
    fn drop(&mut self) {
        // SAFETY: the array is null or came from `malloc`.
        unsafe { libc::free(self.bottom.get().cast()) };
    }
}
