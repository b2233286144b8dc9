//! One kind's blocks that no thread has cached: all that the pool's lock guards.

mod shape;
mod shelves;

pub use shape::Shape;

use super::class::{BinId, Class, UNIT};
use super::hold::Holds;
use super::lanes::{Lane, OpenSlabs};
use super::map::{self, Entry, Mark};
use super::slab::SpareSlabs;
use super::slot::{Block, Keeper, Owner};
use super::span::{RegionRef, SpanRef, State};
use super::spans::Spans;
use super::watched::{self, Quarantine};
use crate::error::Error;
use crate::kind::Kind;
use crate::source::Region;
use crate::sys::checker;
use crate::sys::memory::Extent;
use rustc_hash::FxBuildHasher;
use std::collections::HashMap;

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

pub struct Blocks {
    kind: Kind,
    pub spans: Spans,
    pub open_slabs: OpenSlabs,
    spare_slabs: SpareSlabs,
    /// For each class, whole blocks that pass from one thread's cache to another's.
    shelves: [Vec<Block>; Class::COUNT],
    pub shelved_bytes: usize,
    /// Whether the last block to come back had been used by a stream; see [`Blocks::retire_held`].
    pub is_streaming: bool,
    pub quarantined: Quarantine,
    /// The held blocks, by address.
    pub holds: HashMap<usize, Holds, FxBuildHasher>,
    /// The part of the live bytes that no thread's cache counts. It wraps.
    pub live: usize,
}

impl Blocks {
    pub const fn new(kind: Kind) -> Self {
        Self {
            kind,
            spans: Spans::new(),
            open_slabs: OpenSlabs::new(),
            spare_slabs: SpareSlabs::new(),
            shelves: [const { Vec::new() }; Class::COUNT],
            shelved_bytes: 0,
            is_streaming: false,
            quarantined: Quarantine::new(),
            holds: HashMap::with_hasher(FxBuildHasher),
            live: 0,
        }
    }

    /// Serves a request from what the pool has. `None` means that it must grow.
    #[inline]
    pub fn allocate(
        &mut self,
        shape: Shape,
        size: usize,
        owner: Owner,
    ) -> Result<Option<Allocation>, Error> {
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
        if checker::is_watching() {
            return Ok(Some(watched::announce(self.kind, block.address, size)));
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

    /// Frees a live block now, or when its holds are dropped. Returns whether `owner` may.
    #[inline]
    pub fn free(&mut self, address: usize, owner: Owner) -> bool {
        let Some(entry) = Entry::at(address).filter(|entry| entry.bin().kind() == self.kind) else {
            return false;
        };
        // SAFETY: we hold the lock of the entry's pool.
        let block = Block::new(address, unsafe { entry.slot(address) });
        if block.slot().can_free(address, owner) {
            self.make_room_on_shelf(entry.bin().class());
            self.retire(entry.bin().class(), block);
        } else if block.slot().owner(address) != Some(owner) {
            return false;
        } else if self.holds.contains_key(&address) {
            block.slot().give_to(Keeper::HOLDS);
        } else {
            self.retire_held(block, true);
        }
        true
    }

    /// Stops counting a block as live, and takes it back. `class` is the one in its entry.
    #[inline]
    fn retire(&mut self, class: Class, block: Block) {
        let size = match class {
            Class::UNCACHED => requested_size(self.span_of(block), block),
            _ => block.slot().size(),
        };
        self.live = self.live.wrapping_sub(size);
        if checker::is_watching() {
            return self.quarantine(block, size);
        }
        self.push(class, block);
    }

    /// Retires a freed block whose holds are gone.
    ///
    /// One that a stream has used merges at once. Batches of varying size then keep to the same few
    /// pages, warm in the CPU's cache, and a trip to the pool costs little beside a driver call.
    pub fn retire_held(&mut self, block: Block, was_streamed: bool) {
        let entry = Entry::at(block.address).expect("a held block is in the map");
        self.retire(
            if was_streamed {
                Class::UNCACHED
            } else {
                entry.bin().class()
            },
            block,
        );
        self.is_streaming = was_streamed;
    }

    /// The live block whose requested bytes include `address`. An empty one includes its base.
    pub fn find(&self, address: usize) -> Option<(Found, Block)> {
        let mark = Mark::at_or_before(address).filter(|mark| mark.kind() == self.kind)?;
        // SAFETY: we hold the lock of the mark's pool.
        let span = Some(unsafe { mark.span() }).filter(|span| address < span.extent().end())?;
        let block = match span.slab.get() {
            Some(slab) => slab.block_around(address),
            None => Block::new(span.base.get(), &span.slot),
        };
        let owner = match self.holds.get(&block.address) {
            Some(holds) if holds.keeps_in_use() => {
                block.slot().owner(block.address).unwrap_or(Owner::Library)
            }
            _ => block.slot().owner(block.address)?,
        };
        let found = Found {
            kind: self.kind,
            extent: Extent {
                base: block.address,
                len: requested_size(span, block),
            },
            owner,
            region: span.region().region.get(),
        };
        (address - block.address < found.extent.len.max(1)).then_some((found, block))
    }

    /// Makes sure that nothing in the region is handed out again. No cache or shelf has its blocks.
    pub fn lose(&mut self, record: RegionRef) {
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
            span.slab.set(Some(
                slab.inspect_err(|_| self.spans.put(span, State::Cached))?,
            ));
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
        block.slot().give_to(Keeper::POOL);
        let span = self.span_of(block);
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
    pub fn span_of(&self, block: Block) -> SpanRef {
        let mark = Mark::at(block.address);
        // SAFETY: the block is this pool's, whose lock we hold.
        unsafe { mark.span() }
    }

    /// Enters a span in the map, so that its blocks are freed into `class`, or removes it.
    #[inline]
    fn enter(&self, span: SpanRef, class: Option<Class>) {
        let bin = class.map(|class| BinId::new(self.kind, class));
        let (mark, extent) = (Mark::new(span, self.kind), span.extent());
        if let Some(slab) = span.slab.get() {
            for unit in (extent.base..extent.end()).step_by(UNIT) {
                map::enter(unit, bin.map(|bin| (slab.entry(unit, bin), mark)));
            }
        } else {
            map::enter(
                extent.base,
                bin.map(|bin| (Entry::new(&span.slot, bin, UNIT.ilog2()), mark)),
            );
            map::set_milestones(extent, bin.map(|_| mark));
        }
    }
}

#[inline]
fn requested_size(span: SpanRef, block: Block) -> usize {
    match span.class.get() {
        Class::UNCACHED => span.requested.get(),
        _ => block.slot().size(),
    }
}
