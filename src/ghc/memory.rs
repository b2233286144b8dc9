//! All that the collector asks of the pool.

use crate::allocate::{allocate_any_cached, allocate_cached, allocate_layout, is_ready};
use crate::error::Error;
use crate::handle::Handle;
use crate::kind::Kind;
use crate::layout::Layout;
use crate::pool::{self, Allocation, Owner, Pool};
use crate::sys::capacity;
use crate::sys::figures::{remembered, soft_limit};
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{AcqRel, Acquire};

/// Zeroing more than this in an unsafe foreign call would hold up other capabilities' collections.
const MAX_QUICKLY_ZEROED: usize = 256 << 10;

/// Memory that goes back when this is dropped.
pub enum Memory {
    Block(#[expect(dead_code, reason = "kept for its drop")] Block),
    Handle(#[expect(dead_code, reason = "kept for its drop")] Handle),
}

/// An address, with its lowest bit set if the block is hidden. A flag of its own would stall each copy.
pub struct Block(usize);

#[derive(Clone, Copy)]
pub struct Order {
    pub kind: Kind,
    pub size: usize,
    pub align: usize,
    pub is_zeroed: bool,
    /// No lookup finds it.
    pub is_hidden: bool,
}

impl Order {
    /// For a block that skips the size classes and the threads' caches, as the pool's do when they are
    /// aligned above a page. It merges with its neighbours when it is freed, so that buffers of any
    /// size then reuse memory that the CPU still has cached.
    pub fn merging(self) -> Self {
        let align = self.align.max(pool::UNCACHED_ALIGN);
        Self { align, ..self }
    }
}

fn owner(is_hidden: bool) -> Owner {
    match is_hidden {
        true => Owner::Hidden,
        false => Owner::Library,
    }
}

impl Block {
    /// May wait for the OS or the driver.
    pub fn new(order: Order) -> Result<Self, Error> {
        let layout = Layout::new(order.size, order.align)?;
        let allocation = allocate_layout(order.kind, layout, owner(order.is_hidden))?;
        Ok(Self::from_fresh(allocation, order))
    }

    /// Gives `None` rather than wait, and for any error.
    #[inline(always)]
    pub fn without_waiting(order: Order) -> Option<Self> {
        let Order {
            kind, size, align, ..
        } = order;
        let owner = owner(order.is_hidden);
        if order.is_zeroed && size > MAX_QUICKLY_ZEROED {
            return None;
        }
        let cached = allocate_cached(kind, size, align, owner)
            .or_else(|| allocate_any_cached(kind, size, align, owner));
        let allocation = match cached {
            Some(data) => Allocation {
                address: data.as_ptr() as usize,
                zeroed: false,
            },
            None => uncached_without_waiting(kind, Layout::new(size, align).ok()?, owner)?,
        };
        Some(Self::from_fresh(allocation, order))
    }

    #[inline]
    fn from_fresh(allocation: Allocation, order: Order) -> Self {
        if order.is_zeroed {
            // SAFETY: the block is fresh, and has this size.
            unsafe { Pool::of(order.kind).zero(allocation, order.size) };
        }
        Self(allocation.address | usize::from(order.is_hidden))
    }

    pub fn address(&self) -> usize {
        self.0 & !1
    }

    /// For [`Block::from_address`]. The block is not hidden.
    pub fn into_address(self) -> usize {
        std::mem::ManuallyDrop::new(self).address()
    }

    /// # Safety
    /// The address came from [`Block::into_address`], and is used once.
    pub unsafe fn from_address(address: usize) -> Self {
        Self(address)
    }
}

/// A place for one block, which takes no lock.
#[derive(Default)]
pub struct Parked(AtomicUsize);

impl Parked {
    /// Gives false, and frees the block, if another is there already.
    pub fn put(&self, block: Block) -> bool {
        let is_put = self.0.compare_exchange(0, block.0, AcqRel, Acquire).is_ok();
        if is_put {
            std::mem::forget(block);
        }
        is_put
    }

    pub fn take(&self) -> Option<Block> {
        Some(self.0.swap(0, AcqRel))
            .filter(|&word| word != 0)
            .map(Block)
    }
}

impl Drop for Parked {
    fn drop(&mut self) {
        drop(self.take());
    }
}

impl Drop for Block {
    #[inline]
    fn drop(&mut self) {
        pool::free(self.address(), owner(self.0 & 1 == 1));
    }
}

#[inline(never)]
fn uncached_without_waiting(kind: Kind, layout: Layout, owner: Owner) -> Option<Allocation> {
    // Mapping ordinary memory is as quick as GHC's own growth, whereas a safe call can cost the
    // caller a time slice.
    if kind == Kind::Aligned && Pool::of(kind).limit() == usize::MAX {
        allocate_layout(kind, layout, owner).ok()
    } else if is_ready(kind) {
        Pool::of(kind).allocate_held(layout, owner).ok()?
    } else {
        None
    }
}

/// The program's limit on a kind or, if that is lower, the OS's on locked memory.
pub fn limit(kind: Kind) -> usize {
    static LOCK_LIMIT: AtomicUsize = AtomicUsize::new(0);
    // A process that may lock so little can use the kind only if it is exempt.
    let read = || soft_limit(libc::RLIMIT_MEMLOCK).map_or(!0, |bytes| bytes.max(1 << 20));
    match kind {
        Kind::Locked => Pool::of(kind).limit().min(remembered(&LOCK_LIMIT, read)),
        _ => Pool::of(kind).limit(),
    }
}

/// Whether a request could be met once other memory is freed.
pub fn may_fit_later(kind: Kind, size: usize) -> bool {
    size <= Pool::of(kind).limit() && size <= capacity::read().total
}

/// Whether `address` is in a block of the pool that is one buffer.
pub fn has_exact_bounds(address: usize) -> bool {
    pool::find(address).is_some_and(|found| found.owner != owner(true))
}

/// The kind of the buffer at `address`, if the pool knows its bounds. It never asks CUDA.
pub fn kind_at(address: usize) -> Option<Kind> {
    pool::find(address)
        .filter(|found| !found.region.lost && found.owner != owner(true))
        .map(|found| found.kind)
}
