//! One kind's spans, slabs and blocks that no thread has cached: all that the pool's lock guards.
//! Nothing here calls a source.

mod claim_count;
mod claims;
mod delay;
mod free_lists;
mod lane;
mod open_slabs;
mod quarantine;
mod rebuild;
mod record;
mod resize;
mod shape;
mod shelves;
mod slab;
mod span;
mod spans;

pub use claim_count::Purpose;
pub use lane::Lane;
pub use resize::{InPlace, Shortfall};
pub use shape::Shape;
pub use span::{RegionRef, SpanRef, State};

use super::class::{BinId, Class, UNIT};
use super::map::{self, Block, Entry, Keeper, Label, Owner};
use super::waiting::Waiting;
use crate::error::{Error, error};
use crate::kind::{Kind, for_each_kind};
use crate::source::{self, Region};
use crate::sys::brief_lock::BriefLock;
use crate::sys::checker;
use crate::sys::memory::Extent;
use crate::sys::roster::in_order;
use open_slabs::OpenSlabs;
use quarantine::Quarantine;
use slab::SpareSlabs;
use spans::Spans;

#[inline]
pub fn of(kind: Kind) -> &'static BriefLock<Central> {
    static ALL: [BriefLock<Central>; 5] = for_each_kind!(|kind| BriefLock::new(Central::new(kind)));
    &ALL[kind as usize]
}

/// A block on its way to a caller.
#[derive(Clone, Copy)]
pub struct Allocation {
    pub address: usize,
    /// Every byte is known to read as zero.
    pub zeroed: bool,
}

/// A live block.
#[derive(Clone, Copy, Debug)]
pub struct Found {
    pub kind: Kind,
    /// Its length is as requested.
    pub extent: Extent,
    pub owner: Owner,
    /// The region it is cut from.
    pub region: Region,
}

impl Found {
    /// An error for a block that no longer keeps its kind's promise.
    pub fn unless_lost(self) -> Result<Self, Error> {
        let Self { kind, extent, .. } = self;
        match self.region.lost {
            false => Ok(self),
            true => Err(error!(
                MemoryLost,
                "the {kind} buffer of {} bytes at {:#x} was lost: {}",
                extent.len,
                extent.base,
                source::of(kind).loss()
            )),
        }
    }

    /// An error for a lost block whose contents went too.
    pub fn unless_gone(self) -> Result<Self, Error> {
        match source::of(self.kind).traits().is_lost_silently {
            true => Ok(self),
            false => self.unless_lost(),
        }
    }
}

pub struct Central {
    kind: Kind,
    pub spans: Spans,
    open_slabs: OpenSlabs,
    spare_slabs: SpareSlabs,
    /// For each class, whole blocks that pass from one thread's cache to another's.
    shelves: [Vec<Block>; Class::COUNT],
    shelved_bytes: usize,
    /// Whether the last block to come back had been in flight; see [`Central::retire_claimed`].
    is_merging_at_once: bool,
    quarantined: Quarantine,
    pub waiting: Waiting,
    /// The bytes of freed blocks whose claims are all in flight.
    freed_in_flight: usize,
    /// The part of the live bytes that no thread's cache counts. It wraps.
    live: usize,
}

impl Central {
    const fn new(kind: Kind) -> Self {
        Self {
            kind,
            spans: Spans::new(),
            open_slabs: OpenSlabs::new(),
            spare_slabs: SpareSlabs::new(),
            shelves: [const { Vec::new() }; Class::COUNT],
            shelved_bytes: 0,
            is_merging_at_once: false,
            quarantined: Quarantine::new(),
            waiting: Waiting::new(),
            freed_in_flight: 0,
            live: 0,
        }
    }

    pub fn shelved_bytes(&self) -> usize {
        self.shelved_bytes
    }

    pub fn is_merging_at_once(&self) -> bool {
        self.is_merging_at_once
    }

    pub fn live_bytes(&self) -> usize {
        self.live
    }

    /// Takes over live bytes that a cache has counted.
    pub fn add_live(&mut self, bytes: usize) {
        self.live = self.live.wrapping_add(bytes);
    }

    /// Gives the shape's lane a slab that another lane can spare, if there is one.
    pub fn take_over_slab(&mut self, shape: Shape) -> bool {
        self.open_slabs.take_over(shape.class, shape.lane, false)
    }

    /// Serves a request from what the pool has. `None` means that it must grow.
    #[inline]
    pub fn allocate(
        &mut self,
        shape: Shape,
        size: usize,
        owner: Owner,
    ) -> Result<Option<Allocation>, Error> {
        self.end_waits();
        if shape.is_least() {
            self.open_slabs.take_over(shape.class, shape.lane, true);
        }
        let (block, zeroed) = match self.pop(shape.class, shape.lane) {
            Some(block) => (block, false),
            None => {
                let Some(span) = self.carve(shape)? else {
                    return Ok(None);
                };
                span.requested.set(size);
                let whole = Block::new(span.base.get(), &span.slot);
                let block = span
                    .slab
                    .get()
                    .and_then(|_| self.pop(shape.class, shape.lane));
                (block.unwrap_or(whole), span.zeroed.replace(false))
            }
        };
        block.slot().hand_out(block.address, size, owner);
        self.live = self.live.wrapping_add(size);
        if checker::is_active() {
            return Ok(Some(quarantine::announce(self.kind, block.address, size)));
        }
        Ok(Some(Allocation {
            address: block.address,
            zeroed,
        }))
    }

    /// # Safety
    /// The caches are closed, and no cache or shelf has a block. See Note [Double frees].
    pub unsafe fn free_spare_records(&mut self) {
        // SAFETY: by the caller's promise.
        unsafe {
            self.spare_slabs.free_all();
            self.spans.free_spare_records();
        }
    }

    /// Frees a live block now, or when its claims are dropped. Returns whether `owner` may.
    #[inline]
    pub fn free(&mut self, address: usize, owner: Owner) -> bool {
        let Some(entry) = Entry::at(address).filter(|entry| entry.bin().kind() == self.kind) else {
            return false;
        };
        // SAFETY: we hold the lock of the entry's pool.
        let block = Block::new(address, unsafe { entry.slot(address) });
        let must_wait = self.must_wait(block);
        let is_freed = match must_wait {
            true => block.slot().take_to_wait(address, owner),
            false => block.slot().can_free(address, owner),
        };
        if is_freed {
            self.make_place_on_shelf(entry.bin().class());
            self.retire(entry.bin().class(), block, must_wait);
        } else if block.slot().owner(address) != Some(owner) {
            return false;
        } else {
            self.free_claimed(block);
        }
        true
    }

    /// Stops counting a block as live, and takes it back. `class` is the one in its entry.
    #[inline]
    fn retire(&mut self, class: Class, block: Block, must_wait: bool) {
        let size = match class {
            Class::UNCACHED => self.span_of(block).requested_size(block),
            _ => block.slot().size(),
        };
        self.live = self.live.wrapping_sub(size);
        if must_wait {
            self.delay(block, size);
        } else if checker::is_active() {
            self.quarantine(block, size);
        } else {
            self.push(class, block);
        }
    }

    /// The live block whose requested bytes include `address`. An empty one includes its base.
    pub fn find(&self, address: usize) -> Option<(Found, Block)> {
        let label = Label::at_or_before(address).filter(|label| label.kind() == self.kind)?;
        // SAFETY: we hold the lock of the label's pool.
        let span = Some(unsafe { SpanRef::labelled(label) })
            .filter(|span| address < span.extent().end())?;
        let block = span.block_around(address);
        let owner = match block.slot().is_with(Keeper::CLAIMS) {
            true => span
                .claims_on(block)
                .keeps_in_use()
                .then_some(Owner::Library)?,
            false => block.slot().owner(block.address)?,
        };
        let found = Found {
            kind: self.kind,
            extent: Extent {
                base: block.address,
                len: span.requested_size(block),
            },
            owner,
            region: span.region().region.get(),
        };
        (address - block.address < found.extent.len.max(1)).then_some((found, block))
    }

    /// Makes sure that nothing in the regions that `is_lost` picks is handed out again, and returns
    /// whether it picked any. No cache or shelf has their blocks.
    pub fn lose_regions(&mut self, is_lost: impl Fn(RegionRef) -> bool) -> bool {
        let regions = self.spans.regions();
        let lost = regions.filter(|&record| !record.is_lost() && is_lost(record));
        lost.map(|record| self.lose(record)).count() > 0
    }

    fn lose(&mut self, record: RegionRef) {
        for span in record
            .spans()
            .filter(|span| Entry::at(span.base.get()).is_some())
        {
            self.enter(span, Some(Class::UNCACHED));
            if span.slab.get().is_some_and(|slab| !slab.is_exhausted()) {
                self.open_slabs.list_of(span).remove(span);
            }
        }
        self.spans.lose(record);
    }

    #[inline]
    fn carve(&mut self, shape: Shape) -> Result<Option<SpanRef>, Error> {
        let Some(free) = self
            .spans
            .cached
            .find(shape.len, shape.align, shape.patience)
        else {
            return Ok(None);
        };
        let base = free.start_for(shape.len, shape.align);
        let span = self.spans.take(
            free,
            Extent {
                base,
                len: shape.len,
            },
        )?;
        span.class.set(shape.class);
        if shape.class.is_in_slabs() {
            let slab = self.spare_slabs.take(span.extent(), shape.class);
            let slab = slab.inspect_err(|_| self.spans.put(span, State::Cached))?;
            in_order(|| span.slab.set(Some(slab)));
            span.lane.set(shape.lane);
            self.open_slabs.list_of(span).push(span);
        }
        self.enter(span, Some(shape.class));
        Ok(Some(span))
    }

    #[inline]
    fn pop_from_slab(&mut self, class: Class, lane: Lane) -> Option<Block> {
        let span = self.open_slabs.first(class, lane)?;
        let slab = span.slab.get()?;
        let block = slab.pop();
        if slab.is_exhausted() {
            self.open_slabs.list_of(span).remove(span);
        }
        block
    }

    /// Returns a free block to its slab, and an unused slab or a whole span to the free lists.
    #[inline]
    pub fn dissolve(&mut self, block: Block) {
        let span = self.span_of(block);
        if span.claims_on(block).is_any() {
            return self.keep_for_late_claims(block);
        }
        block.slot().give_to(Keeper::POOL);
        if let Some(slab) = span.slab.get() {
            let open = (!span.region().is_lost()).then(|| self.open_slabs.list_of(span));
            let was_open = !slab.is_exhausted();
            slab.push(block.address);
            match (open, was_open, slab.is_unused()) {
                (Some(open), false, false) => open.push(span),
                (Some(open), true, true) => open.remove(span),
                _ => {}
            }
            if !slab.is_unused() {
                return;
            }
        }
        self.enter(span, None);
        if let Some(slab) = span.slab.take() {
            self.spare_slabs.put(slab, span.class.get());
        }
        self.spans.put(span, State::Cached);
    }

    #[inline]
    fn span_of(&self, block: Block) -> SpanRef {
        self.span_at(block.address)
    }

    /// The span of a block of this pool's that starts at `address`.
    #[inline]
    fn span_at(&self, address: usize) -> SpanRef {
        // SAFETY: we hold the lock of the block's pool.
        unsafe { SpanRef::labelled(Label::at(address)) }
    }

    /// Enters a span in the map, so that its blocks are freed into `class`, or removes it.
    #[inline]
    fn enter(&self, span: SpanRef, class: Option<Class>) {
        let bin = class.map(|class| BinId::new(self.kind, class));
        let (label, extent) = (Label::new(span.address(), self.kind), span.extent());
        if let Some(slab) = span.slab.get() {
            for unit in (extent.base..extent.end()).step_by(UNIT) {
                map::enter(unit, bin.map(|bin| (slab.entry(unit, bin), label)));
            }
        } else {
            map::enter(
                extent.base,
                bin.map(|bin| (Entry::new(&span.slot, bin, UNIT.ilog2()), label)),
            );
            map::set_milestones(extent, bin.map(|_| label));
        }
    }
}
