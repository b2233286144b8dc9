//! Getting more memory from a source, within the limit.

use super::blocks::{Allocation, Blocks, Shape};
use super::cache::Entered;
use super::span::{SpanRef, State};
use super::{Owner, Pool, housekeeper, map, threads};
use crate::error::{Error, Status, error};
use crate::kind::Kind;
use crate::layout::Layout;
use crate::source::Region;
use crate::sys::checker;
use crate::sys::memory::{self, Extent};
use crate::sys::thread::Uncancellable;
use crate::sys::worker::wait_while_progressing;
use spin::mutex::SpinMutexGuard;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

/// Regions up to `MAX_ROUNDED` are whole multiples of this, so that huge pages can back them.
pub const GRANULE: usize = 2 << 20;
const MAX_ROUNDED: usize = 16 << 20;
/// The pool may grow with this much cached, or with a quarter of what it holds.
const SLACK: usize = 32 << 20;
/// The last resort ends after so many, as a source may refuse for ever to take pages back.
const MOST_ATTEMPTS: usize = 32;

fn is_shortage(error: &Error) -> bool {
    matches!(
        error.status(),
        Status::LimitReached | Status::OutOfMemory | Status::LockLimit
    )
}

/// The slack for a program that goes through memory faster than it could write it.
const HURRIED_SLACK: usize = 128 << 20;
const BYTES_WRITTEN_PER_NS: u128 = 32;

/// What a pool remembers between calls to its source.
pub struct Growth {
    last_merge: Option<Instant>,
}

impl Growth {
    pub const fn new() -> Self {
        Self { last_merge: None }
    }

    /// Whether to merge the `whole_bytes` that are cached as whole blocks, rather than grow.
    ///
    /// Merging keeps the pool small, and costs a miss for each block. That is nothing beside
    /// filling the block, so it matters only to a program that does not.
    fn should_merge_first(&mut self, whole_bytes: usize, shape: Shape, pool: &Pool) -> bool {
        let held = pool.held.load(Relaxed);
        // The other kinds cost more to get, so they are merged less eagerly.
        let slack = if pool.kind == Kind::Aligned {
            SLACK / 4
        } else {
            SLACK
        };
        if whole_bytes <= slack.max(held / 4) {
            return false;
        }
        let now = Instant::now();
        let could_write = |since: Instant| (now - since).as_nanos() * BYTES_WRITTEN_PER_NS;
        let is_hurried = !pool.kind.is_cuda()
            && shape.len <= HURRIED_SLACK / 32
            && self
                .last_merge
                .is_some_and(|since| could_write(since) < whole_bytes as u128);
        let should = !is_hurried || whole_bytes > HURRIED_SLACK.max(held / 3 * 2);
        self.last_merge = Some(now);
        should
    }
}

impl Pool {
    /// Tries ever harder: all that is cached or on its way back is used before the request fails.
    #[cold]
    pub(super) fn allocate_growing(
        &self,
        layout: Layout,
        owner: Owner,
    ) -> Result<Allocation, Error> {
        let _uncancellable = Uncancellable::new();
        let (usual, least) = (self.usual_shape(layout), Shape::least(layout));
        let attempt = |shape| self.carve_or_grow(shape, layout.size(), owner);
        let last_resort = |waits| self.allocate_before_others(least, layout.size(), owner, waits);
        if least.len > self.limit() {
            return Err(self.limit_reached(layout.size()));
        }
        housekeeper::collect_finished_work();
        let mut result = attempt(usual);
        if result.as_ref().is_err_and(is_shortage) {
            threads::drain_all([self], || {});
            result = attempt(usual);
        }
        let mut awaited = 0;
        if let Err(error) = &result
            && is_shortage(error)
        {
            // The OS's limits count other kinds' cached memory too.
            let is_own_limit = error.status() == Status::LimitReached;
            for other in Self::all().filter(|pool| !is_own_limit && pool.kind != self.kind) {
                other.trim();
            }
            let is_held_up = !self.trim();
            awaited = self.awaited_bytes();
            result = last_resort(!is_held_up);
        }
        // Freed buffers that a device still works on come back one by one. They are counted before
        // each attempt, since one may come back just too late for it.
        wait_while_progressing(|| {
            if !result.as_ref().is_err_and(is_shortage) || awaited == 0 {
                return 0;
            }
            housekeeper::collect_finished_work();
            result = attempt(usual).or_else(|_| {
                self.trim_now();
                awaited = self.awaited_bytes();
                last_resort(false)
            });
            if result.is_ok() { 0 } else { awaited }
        });
        result
    }

    fn carve_or_grow(&self, shape: Shape, size: usize, owner: Owner) -> Result<Allocation, Error> {
        let mut growth = self.source_calls.lock();
        let cache = Entered::own();
        let mut blocks = self.blocks.lock();
        let in_cache = cache
            .as_ref()
            .map_or(0, |cache| cache.cached_bytes(self.kind));
        if let Some(allocation) = blocks.allocate(shape, size, owner)? {
            return Ok(allocation);
        }
        if growth.should_merge_first(in_cache + blocks.shelved_bytes, shape, self) {
            cache.inspect(|cache| cache.drain(self.kind, &mut blocks));
            blocks.clear_shelves();
        } else {
            drop(cache);
        }
        loop {
            if let Some(allocation) = blocks.allocate(shape, size, owner)? {
                return Ok(allocation);
            }
            if blocks.open_slabs.take_over(shape.class, shape.lane, false) {
                continue;
            }
            // What is cached does not fit, so a program whose sizes keep growing must not keep it all.
            let cached = blocks.spans.cached.bytes();
            let in_use = self.held.load(Relaxed).saturating_sub(cached);
            drop(blocks);
            self.shrink_unasked(cached.saturating_sub(SLACK.max(in_use)));
            blocks = self.add_memory(shape, size)?;
        }
    }

    /// The last resort. No other thread can grow the pool meanwhile, or it could take each byte
    /// that this gives back, and cache it, before this asks for it.
    /// It `waits` for regions to be released, unless a device is known to hold that up.
    fn allocate_before_others(
        &self,
        shape: Shape,
        size: usize,
        owner: Owner,
        mut waits: bool,
    ) -> Result<Allocation, Error> {
        let _source_calls = self.source_calls.lock();
        let mut attempts_left = MOST_ATTEMPTS;
        loop {
            let (mut allocation, mut has_spare) = (Ok(None), false);
            threads::drain_all([self], || {
                let mut blocks = self.blocks.lock();
                blocks.shorten_quarantine(0);
                blocks.clear_shelves();
                allocation = blocks.allocate(shape, size, owner);
                has_spare = self.next_spare(&blocks, usize::MAX).is_some();
            });
            if let Some(allocation) = allocation? {
                return Ok(allocation);
            }
            self.shrink(usize::MAX);
            waits = waits && wait_while_progressing(|| self.unreleased_bytes());
            attempts_left -= 1;
            let grown = || self.add_memory(shape, size)?.allocate(shape, size, owner);
            match std::iter::repeat_with(grown).find_map(Result::transpose) {
                // Others may have taken what was spare before it could go back.
                Some(Err(error)) if is_shortage(&error) && has_spare && attempts_left > 0 => {}
                result => return result.expect("the search ends only with a result"),
            }
        }
    }

    /// Puts room for `shape` in the free lists, and returns them still locked.
    fn add_memory(&self, shape: Shape, size: usize) -> Result<SpinMutexGuard<'_, Blocks>, Error> {
        let addition = self.grow(shape, size)?;
        let mut blocks = self.blocks.lock();
        match addition {
            Addition::Restored(span) => blocks.spans.put(span, State::Cached),
            Addition::Acquired(region) => {
                if let Err(error) = blocks.spans.add_region(region) {
                    drop(blocks);
                    self.held.fetch_sub(region.extent.len, Relaxed);
                    self.give_back(region);
                    return Err(error);
                }
            }
        }
        Ok(blocks)
    }

    /// Asks for a region worth sharing, and for less each time that is refused.
    fn grow(&self, shape: Shape, size: usize) -> Result<Addition, Error> {
        let page = memory::page_size();
        let needed = shape.len.next_multiple_of(page);
        let mut len = self.preferred_len(needed);
        loop {
            let room = self.limit().saturating_sub(self.held.load(Relaxed));
            if needed > room {
                return Err(match shape.len <= room {
                    true => self.region_over_limit(needed, size),
                    false => self.limit_reached(size),
                });
            }
            len = len.min(room / page * page);
            let addition = match self.restore(needed, len, shape.align.max(page)) {
                Ok(None) => self
                    .acquire(len, shape.align, room, size)
                    .map(Addition::Acquired),
                Ok(Some(span)) => Ok(Addition::Restored(span)),
                Err(error) => Err(error),
            };
            match addition {
                Err(error) if len > needed && is_shortage(&error) => {
                    len = (len / 2 / page * page).max(needed)
                }
                addition => return addition,
            }
        }
    }

    fn preferred_len(&self, needed: usize) -> usize {
        let (shortest, longest) = self.source().policy().shared_region;
        let shared = (self.held.load(Relaxed) / 8)
            .clamp(shortest, longest)
            .min(self.limit() / 8);
        // A region shared by blocks of over a quarter of it could waste as much.
        let len = if needed <= shared / 4 { shared } else { needed };
        let is_rounded = shared >= GRANULE && needed <= MAX_ROUNDED;
        len.next_multiple_of(if is_rounded {
            GRANULE
        } else {
            memory::page_size()
        })
    }

    /// Brings `needed` to `wanted` vacated bytes back into use, if any span has so many.
    fn restore(
        &self,
        needed: usize,
        wanted: usize,
        align: usize,
    ) -> Result<Option<SpanRef>, Error> {
        let mut blocks = self.blocks.lock();
        let Some(vacant) = blocks.spans.vacant.find(needed, align, 4) else {
            return Ok(None);
        };
        let base = vacant.base.get().next_multiple_of(align);
        let part = Extent {
            base,
            len: wanted.min(vacant.extent().end() - base),
        };
        let span = blocks.spans.take(vacant, part)?;
        drop(blocks);
        let restored = self.source().restore(part);
        let mut blocks = self.blocks.lock();
        restored.inspect_err(|_| blocks.spans.put(span, State::Vacant))?;
        span.region().held.update(|held| held + part.len);
        self.charge(part.len);
        Ok(Some(span))
    }

    fn acquire(&self, len: usize, align: usize, room: usize, size: usize) -> Result<Region, Error> {
        let region = self.acquire_unclaimed(len, align)?;
        let usable = match region.extent.len <= room {
            true => map::cover(region.extent),
            false => Err(self.region_over_limit(region.extent.len, size)),
        };
        usable.inspect_err(|_| self.give_back(region))?;
        self.charge(region.extent.len);
        Ok(region)
    }

    /// A revoked region's addresses can come back from the OS while its blocks are still live.
    /// Using them would let a free of the old block free a new one.
    fn acquire_unclaimed(&self, len: usize, align: usize) -> Result<Region, Error> {
        let mut set_aside = Vec::new();
        let result = loop {
            if let Err(error) = set_aside.try_reserve(1) {
                break Err(error.into());
            }
            match self.source().acquire(len, align) {
                Ok(region) if Self::all().any(|pool| pool.claims(region.extent)) => {
                    set_aside.push(region)
                }
                result => break result,
            }
        };
        for region in set_aside {
            // SAFETY: the region is this source's, and none of it is handed out.
            unsafe { self.source().release(region) };
        }
        result.inspect(|region| checker::region_added(region.extent))
    }

    fn claims(&self, extent: Extent) -> bool {
        // Sources that vacate use plain mappings of our own, and can have very many.
        !self.source().policy().vacates && {
            let blocks = self.blocks.lock();
            let mut regions = blocks
                .spans
                .regions()
                .iter()
                .map(|record| record.region.get());
            regions.any(|region| region.revocable && region.extent.overlaps(extent))
        }
    }

    fn charge(&self, bytes: usize) {
        let held = self.held.fetch_add(bytes, Relaxed) + bytes;
        self.peak_held.fetch_max(held, Relaxed);
    }

    fn region_over_limit(&self, len: usize, size: usize) -> Error {
        let (kind, reached) = (self.kind, self.limit_reached(size));
        error!(
            LimitReached,
            "{kind} memory grows by {len} bytes at a time here: {reached}"
        )
    }

    fn limit_reached(&self, size: usize) -> Error {
        let (kind, limit, held) = (self.kind, self.limit(), self.held.load(Relaxed));
        error!(
            LimitReached,
            "cannot allocate {size} bytes of {kind} memory: the limit is {limit} bytes and {held} are held; \
             free buffers, or raise the limit with pinfold_set_limit (setLimit)"
        )
    }
}

/// Memory that is charged to the limit and not yet in the free lists.
enum Addition {
    Restored(SpanRef),
    Acquired(Region),
}
