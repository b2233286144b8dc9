//! Getting more memory from a source.

use super::Supply;
use crate::error::{Error, Status, error};
use crate::layout::Layout;
use crate::policy::{self, GRANULE, Merge, WholeBlocks};
use crate::pool::budget;
use crate::pool::cache::{Entered, threads};
use crate::pool::central::{Allocation, Central, InPlace, Shape, Shortfall, SpanRef, State};
use crate::pool::class::Class;
use crate::pool::map::{self, Block, Owner};
use crate::source::Region;
use crate::sys::memory::{self, Extent};
use crate::sys::thread::Uncancellable;
use crate::sys::{capacity, checker};
use spin::mutex::SpinMutexGuard;
use std::sync::atomic::Ordering::Relaxed;

#[derive(Clone, Copy)]
pub struct Request {
    pub layout: Layout,
    pub owner: Owner,
    /// The block replaces a shorter one, so it may soon grow again.
    pub is_growing: bool,
}

/// Why a pool could not grow.
pub struct Refusal {
    pub error: Error,
    /// Freed bytes whose claims will end by themselves. With any, a later attempt may succeed.
    pub awaited_bytes: usize,
    /// Whether one may succeed after the open epoch has ended, if it may wait for a device.
    pub needs_idle_device: bool,
}

impl From<Error> for Refusal {
    fn from(error: Error) -> Self {
        Self {
            error,
            awaited_bytes: 0,
            needs_idle_device: false,
        }
    }
}

type Locked = SpinMutexGuard<'static, Central>;

impl Supply {
    /// The shape to try first.
    #[inline]
    pub fn usual_shape(&self, layout: Layout) -> Shape {
        let padded = || {
            let red_zone = policy::red_zone(self.kind, layout.size(), self.limit());
            Layout::new(layout.size() + red_zone, layout.align()).unwrap_or(layout)
        };
        Shape::usual(
            if checker::is_active() {
                padded()
            } else {
                layout
            },
            threads::own_lane(),
        )
    }

    /// The classes whose free blocks may serve a request for `class`, from its own upwards.
    #[inline]
    pub fn classes_serving(&self, class: Class) -> impl Iterator<Item = Class> + Clone + use<> {
        // A larger part of a slab may lack the alignment.
        let is_span = !class.is_in_slabs() && class != Class::UNCACHED;
        let largest = || Class::of(policy::largest_oversized(self.usage(0), class.size())?, 1);
        class.through(is_span.then(largest).flatten().unwrap_or(class))
    }

    /// Tries ever harder: all that is cached is used or given back before the request fails.
    #[cold]
    pub fn allocate(&self, request: Request, may_wait: bool) -> Result<Allocation, Refusal> {
        let _uncancellable = Uncancellable::new();
        let (layout, kind) = (request.layout, self.kind);
        let (usual, least) = (
            self.usual_shape(layout),
            Shape::least(layout, threads::own_lane()),
        );
        if self.has_untold_loss.swap(false, Relaxed) {
            let cause = self.source().loss();
            Err(error!(
                MemoryLost,
                "{kind} memory from before the fork was lost: {cause}"
            ))?;
        } else if least.len > self.limit() {
            Err(self.limit_reached(layout.size()))?;
        }
        let mut result = self.carve_or_grow(usual, request, may_wait);
        if result.as_ref().is_err_and(Error::is_shortage) {
            threads::drain_all(kind, || {});
            result = self.carve_or_grow(usual, request, may_wait);
        }
        let is_own_limit = match result {
            Err(error) if error.is_shortage() => error.status() == Status::LimitReached,
            result => return Ok(result?),
        };
        // The OS's limits count other kinds' cached memory too.
        let concerned = || super::all().filter(|supply| supply.kind == kind || !is_own_limit);
        for supply in concerned().filter(|supply| supply.may_release(may_wait)) {
            supply.give_back_all();
        }
        // Counted before the attempt, since a block may come back just too late for it.
        let awaited_bytes = self.central().freed_in_flight();
        let needs_idle_device =
            concerned().any(|supply| !supply.may_release(false) && supply.has_unused());
        (self.allocate_before_others(least, request, may_wait)).map_err(|error| {
            match error.is_shortage() {
                true => Refusal {
                    error,
                    awaited_bytes,
                    needs_idle_device,
                },
                false => error.into(),
            }
        })
    }

    fn carve_or_grow(
        &self,
        shape: Shape,
        request: Request,
        may_wait: bool,
    ) -> Result<Allocation, Error> {
        let carve =
            |central: &mut Central| central.allocate(shape, request.layout.size(), request.owner);
        let _source_calls = self.source_calls.lock();
        let cache = Entered::own();
        let in_cache = cache
            .as_ref()
            .map_or(0, |cache| cache.cached_bytes(self.kind));
        let mut central = self.central();
        if let Some(allocation) = carve(&mut central)? {
            return Ok(allocation);
        }
        let whole = WholeBlocks {
            in_cache,
            others_places: cache.as_ref().map_or(0, |cache| cache.others_places()),
            shelved: central.shelved_bytes(),
            threads: threads::count(),
        };
        let merge = policy::merge_before_growing(self.usage(central.spans.cached.bytes()), whole);
        if let Some(cache) = cache.filter(|_| merge == Merge::Own) {
            cache.drain(self.kind, &mut central);
        }
        match merge {
            Merge::Own => central.clear_shelves(),
            Merge::All => {
                drop(central);
                threads::drain_all(self.kind, || {});
                central = self.central();
            }
            Merge::Unneeded => {}
        }
        loop {
            if let Some(allocation) = carve(&mut central)? {
                return Ok(allocation);
            }
            if !central.take_over_slab(shape) {
                let usage = self.usage(central.spans.cached.bytes());
                drop(central);
                self.shrink_if_allowed(may_wait, policy::misfits(usage));
                central = self.add_memory(shape, request)?;
            }
        }
    }

    /// The last resort. No other thread can grow the pool meanwhile, or it could take each byte
    /// that this gives back, and cache it, before this asks for it.
    fn allocate_before_others(
        &self,
        shape: Shape,
        request: Request,
        may_wait: bool,
    ) -> Result<Allocation, Error> {
        let carve =
            |central: &mut Central| central.allocate(shape, request.layout.size(), request.owner);
        let _source_calls = self.source_calls.lock();
        let mut rounds_left = policy::LAST_RESORT_ROUNDS;
        loop {
            let (mut allocation, mut has_spare) = (Ok(None), false);
            threads::drain_all(self.kind, || {
                let mut central = self.central();
                central.shorten_quarantine(0);
                central.clear_shelves();
                allocation = carve(&mut central);
                has_spare = self.may_release(may_wait) && self.has_spare(&central);
            });
            if let Some(allocation) = allocation? {
                return Ok(allocation);
            }
            self.shrink_if_allowed(may_wait, usize::MAX);
            rounds_left -= 1;
            let grown = || carve(&mut *self.add_memory(shape, request)?);
            match std::iter::repeat_with(grown).find_map(Result::transpose) {
                // Others may have taken what was spare before it could go back.
                Some(Err(error)) if error.is_shortage() && has_spare && rounds_left > 0 => {}
                result => return result.expect("the search ends only with a result"),
            }
        }
    }

    /// Lengthens a block into the vacant addresses above it, and returns whether that worked.
    pub fn grow_in_place(
        &self,
        block: Block,
        shape: Shape,
        request: Request,
    ) -> Result<bool, Error> {
        let _uncancellable = Uncancellable::new();
        let _source_calls = self.source_calls.lock();
        let mut central = self.central();
        loop {
            let Shortfall { vacant, len } =
                match central.resize(block, shape, request.layout.size(), request.owner)? {
                    InPlace::Short(shortfall) => shortfall,
                    outcome => return Ok(matches!(outcome, InPlace::Done)),
                };
            let needed = len.next_multiple_of(memory::page_size());
            if needed > self.headroom() {
                return Ok(false);
            }
            let part = self.step_from(vacant.extent(), needed, usize::MAX);
            let span = central.spans.take(vacant, part)?;
            drop(central);
            central = self.restore(span, shape)?;
        }
    }

    /// Adds what `shape` needs to the free spans, and returns them still locked. It asks for a step
    /// worth sharing, and for less each time that is refused. The caller has `source_calls`.
    pub(super) fn add_memory(&self, shape: Shape, request: Request) -> Result<Locked, Error> {
        let (page, size) = (memory::page_size(), request.layout.size());
        let (needed, headroom) = (shape.len.next_multiple_of(page), self.headroom());
        if needed > headroom {
            return Err(match shape.len <= headroom {
                true => self.region_over_limit(needed, size),
                false => self.limit_reached(size),
            });
        }
        let mut most = policy::growth(self.usage(0), needed, page).min(headroom / page * page);
        loop {
            let added = match self.source().traits().vacates {
                true => self
                    .take_vacant(shape, most, request.is_growing)
                    .and_then(|span| self.restore(span, shape)),
                false => self.add_whole_region(most, shape.align, size),
            };
            match added {
                Err(error) if most > needed && error.is_shortage() => {
                    most = (most / 2 / page * page).max(needed)
                }
                added => return added,
            }
        }
    }

    fn headroom(&self) -> usize {
        self.limit().saturating_sub(self.held())
    }

    /// The start of `vacant` that a step of growth takes: at least `needed`, and at most `most`.
    fn step_from(&self, vacant: Extent, needed: usize, most: usize) -> Extent {
        let page = memory::page_size();
        let len = policy::extension(self.usage(0), vacant.base, needed, page);
        let len = len
            .min(most)
            .min(self.headroom() / page * page)
            .min(vacant.len);
        Extent { len, ..vacant }
    }

    /// Takes vacant addresses for `shape`, in a new region if none has enough.
    fn take_vacant(&self, shape: Shape, most: usize, is_growing: bool) -> Result<SpanRef, Error> {
        let page = memory::page_size();
        let (needed, align) = (shape.len.next_multiple_of(page), shape.align.max(page));
        // A step may run on to the end of its huge page, unless the source has refused as much.
        let is_refused = most < policy::growth(self.usage(0), needed, page);
        let most = if is_refused { most } else { usize::MAX };
        let mut central = self.central();
        let wanted = policy::addresses_wanted(needed, is_growing);
        if let Some(vacant) = central.spans.vacant.find(wanted, align, shape.patience) {
            let from = Extent::between(
                vacant.base.get().next_multiple_of(align),
                vacant.extent().end(),
            );
            // A free span just below serves as the block's start.
            let below = vacant
                .below
                .get()
                .filter(|below| below.state.get() == State::Cached);
            let there = below.map_or(0, |below| {
                from.base
                    .saturating_sub(below.start_for(shape.len, shape.align))
            });
            let there = if from.base == vacant.base.get() {
                there
            } else {
                0
            };
            let missing = shape
                .len
                .saturating_sub(there)
                .max(1)
                .next_multiple_of(page);
            let part = self.step_from(from, missing, most);
            return central.spans.take(vacant, part);
        }
        drop(central);
        let len = self
            .step_from(Extent::between(0, usize::MAX), needed, most)
            .len;
        let roomy = policy::region_len(self.usage(0), len, is_growing, capacity::spare_addresses());
        let region = match self.acquire(roomy, align) {
            Err(_) if roomy > len => self.acquire(len, align),
            region => region,
        }?;
        let span = self.central().spans.add_region(region, 0, len);
        span.inspect_err(|_| self.give_back(region))
    }

    /// Brings a span that was vacant into use, and returns the free spans still locked.
    fn restore(&self, span: SpanRef, shape: Shape) -> Result<Locked, Error> {
        let (part, region) = (span.extent(), self.region_of(span));
        // SAFETY: the span is taken, so nothing uses its pages.
        let undo = |_: &Error| _ = unsafe { self.source().vacate(&region, part) };
        // The map comes second, since its leaves would outlast an absurd request.
        if let Err(error) = self
            .source()
            .restore(part, shape.len)
            .and_then(|()| map::cover(part).inspect_err(undo))
        {
            self.central().spans.put(span, State::Vacant);
            self.release_emptied();
            return Err(error);
        }
        self.note_added(part);
        let mut central = self.central();
        span.region().held.update(|held| held + part.len);
        central.spans.put(span, State::Cached);
        Ok(central)
    }

    fn region_of(&self, span: SpanRef) -> Region {
        let _central = self.central();
        span.region().region.get()
    }

    fn add_whole_region(&self, len: usize, align: usize, size: usize) -> Result<Locked, Error> {
        let region = self.acquire(len, align)?;
        let len = region.extent.len;
        let span = match len <= self.headroom() {
            true => map::cover(region.extent)
                .and_then(|()| self.central().spans.add_region(region, len, len)),
            false => Err(self.region_over_limit(len, size)),
        };
        let span = span.inspect_err(|_| self.give_back(region))?;
        self.note_added(region.extent);
        let mut central = self.central();
        central.spans.put(span, State::Cached);
        Ok(central)
    }

    fn note_added(&self, pages: Extent) {
        checker::pages_added(pages);
        let held = self.held.fetch_add(pages.len, Relaxed) + pages.len;
        self.peak_held.fetch_max(held, Relaxed);
        if held > GRANULE {
            budget::renew();
        }
    }

    /// A revoked region's addresses can come back from the OS while its blocks are still live.
    /// Using them would let a free of the old block free a new one, so they are set aside.
    fn acquire(&self, len: usize, align: usize) -> Result<Region, Error> {
        let mut set_aside = Vec::new();
        let result = loop {
            if let Err(error) = set_aside.try_reserve(1) {
                break Err(error.into());
            }
            match self.source().acquire(len, align) {
                Ok(region) if super::all().any(|supply| supply.still_lists(region.extent)) => {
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

    fn still_lists(&self, extent: Extent) -> bool {
        let is_revoked = |region: Region| region.revocable && region.extent.overlaps(extent);
        // Sources that vacate use plain mappings of our own.
        !self.source().traits().vacates
            && self
                .central()
                .spans
                .regions()
                .any(|record| is_revoked(record.region.get()))
    }

    fn region_over_limit(&self, len: usize, size: usize) -> Error {
        let (kind, reached) = (self.kind, self.limit_reached(size));
        error!(
            LimitReached,
            "{kind} memory grows by {len} bytes at a time here: {reached}"
        )
    }

    fn limit_reached(&self, size: usize) -> Error {
        let (kind, limit, held) = (self.kind, self.limit(), self.held());
        error!(
            LimitReached,
            "cannot allocate {size} bytes of {kind} memory: the limit is {limit} bytes and {held} are held; \
             free buffers, or raise the limit with pinfold_set_limit (setLimit)"
        )
    }
}
