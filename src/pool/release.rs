//! Giving memory back to a source.

use super::blocks::Blocks;
use super::growth::GRANULE;
use super::span::{RegionRef, SpanRef, State};
use super::{Pool, housekeeper, threads};
use crate::source::{Region, Vacated};
use crate::sys::memory::Extent;
use crate::sys::worker::{Worker, wait_while_progressing};
use crate::sys::{checker, memory};
use std::sync::atomic::Ordering::Relaxed;

/// Releases that can wait for a device have a thread to themselves.
pub static RELEASER: Worker = Worker::new(c"pinfold-release", || {
    let pools = Pool::all().filter(|pool| pool.source().policy().release_waits);
    pools.for_each(Pool::release_emptied);
    None
});

impl Pool {
    /// Gives back all that no buffer uses, and waits for that unless a device holds it up.
    /// Returns whether all has gone back.
    pub fn trim(&self) -> bool {
        self.held.load(Relaxed) == 0 || {
            housekeeper::collect_finished_work();
            self.trim_now();
            wait_while_progressing(|| self.unreleased_bytes())
        }
    }

    pub(super) fn trim_now(&self) {
        threads::drain_all([self], || self.blocks.lock().shorten_quarantine(0));
        let _source_calls = self.source_calls.lock();
        let cached = self.blocks.lock().spans.cached.bytes();
        self.shrink(cached);
    }

    /// Drops the cached blocks of the regions that `is_lost` picks. Their live blocks can still
    /// be freed, and are never handed out again. `is_lost` runs under the pool's lock.
    pub fn lose_regions(&self, is_lost: impl Fn(&Region) -> bool) {
        threads::drain_all([self], || {
            self.lose_drained(|record| is_lost(&record.region.get()))
        });
        housekeeper::wake();
    }

    pub(super) fn lose_drained(&self, is_lost: impl Fn(RegionRef) -> bool) {
        let mut blocks = self.blocks.lock();
        blocks.clear_shelves();
        for position in 0..blocks.spans.regions().len() {
            let record = blocks.spans.regions()[position];
            if !record.is_lost() && is_lost(record) {
                blocks.lose(record);
            }
        }
    }

    /// The part of `cached` that should go back at once, without waiting until it is idle.
    #[inline]
    pub(super) fn excess(&self, cached: usize) -> usize {
        let held = self.held.load(Relaxed);
        let allowed = held.saturating_sub(cached).max(memory::total() / 16);
        cached
            .saturating_sub(allowed)
            .max(held.saturating_sub(self.limit()).min(cached))
    }

    /// [`Pool::shrink`] on the pool's own judgement, which some sources allow only above the limit.
    pub(super) fn shrink_unasked(&self, bytes: usize) {
        let is_allowed = self.source().returns_unasked() || self.held.load(Relaxed) > self.limit();
        self.shrink(if is_allowed { bytes } else { 0 });
    }

    /// A cached span, and the part of it, of about `bytes` at most, that the source can take back.
    pub(super) fn next_spare(&self, blocks: &Blocks, bytes: usize) -> Option<(SpanRef, Extent)> {
        let (vacates, page) = (self.source().policy().vacates, memory::page_size());
        blocks.spans.cached.longest_first(page).find_map(|span| {
            let mut part = span.extent();
            if vacates {
                // The top end, because blocks are carved from the bottom.
                let len = part.len.min(bytes.min(part.len).next_multiple_of(page));
                let base = part.end() - len;
                // A cut through a huge page would leave small pages under memory that is in use.
                let is_cut = len < part.len && self.held.load(Relaxed) <= self.limit();
                part = Extent { base, len }.shrunk_to(if is_cut { GRANULE } else { page });
            }
            let is_spare = vacates || span.is_whole_region() && part.len <= bytes;
            (is_spare && part.len > 0).then_some((span, part))
        })
    }

    /// Gives back about `bytes` of cached spans, the longest first. The caller holds `source_calls`.
    pub(super) fn shrink(&self, mut bytes: usize) {
        let source = self.source();
        while bytes > 0 {
            let mut blocks = self.blocks.lock();
            let Some((free, part)) = self.next_spare(&blocks, bytes) else {
                break;
            };
            let Ok(span) = blocks.spans.take(free, part) else {
                break;
            };
            bytes = bytes.saturating_sub(part.len);
            if !span.is_whole_region() {
                let region = span.region().region.get();
                drop(blocks);
                // SAFETY: the span is taken, so nothing else can be given its pages.
                let vacated = unsafe { source.vacate(&region, part) };
                blocks = self.blocks.lock();
                if vacated == Vacated::No {
                    blocks.spans.put(span, State::Cached);
                    break;
                }
                span.zeroed.set(vacated == Vacated::Zeroed);
                span.region().held.update(|held| held - part.len);
                self.held.fetch_sub(part.len, Relaxed);
            }
            blocks.spans.put(span, State::Vacant);
        }
        if self.blocks.lock().spans.emptied().next().is_some()
            && (!source.policy().release_waits || RELEASER.wake().is_err())
        {
            self.release_emptied();
        }
    }

    fn release_emptied(&self) {
        loop {
            let mut blocks = self.blocks.lock();
            let Some((region, held)) = blocks.spans.pop_emptied() else {
                return;
            };
            self.releasing.fetch_add(held, Relaxed);
            drop(blocks);
            self.give_back(region);
            let _blocks = self.blocks.lock();
            self.held.fetch_sub(held, Relaxed);
            self.releasing.fetch_sub(held, Relaxed);
        }
    }

    /// Releases a region that is in no list.
    pub(super) fn give_back(&self, region: Region) {
        checker::region_removed(region.extent);
        // SAFETY: the region is this source's, and none of it is handed out.
        unsafe { self.source().release(region) };
    }

    pub(super) fn unreleased_bytes(&self) -> usize {
        let blocks = self.blocks.lock();
        let waiting: usize = blocks.spans.emptied().map(|record| record.held.get()).sum();
        waiting + self.releasing.load(Relaxed)
    }

    /// Bytes that the program has freed and a device has yet to let go of.
    pub(super) fn awaited_bytes(&self) -> usize {
        self.unreleased_bytes() + self.blocks.lock().bytes_freed_in_flight()
    }
}
