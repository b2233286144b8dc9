//! Giving memory back to a source.

use super::Supply;
use crate::policy::{self, GRANULE};
use crate::pool::budget;
use crate::pool::cache::threads;
use crate::pool::central::{Central, SpanRef, State};
use crate::source::{Region, Vacated};
use crate::sys::memory::Extent;
use crate::sys::thread::Uncancellable;
use crate::sys::{checker, memory};
use std::sync::atomic::Ordering::Relaxed;

impl Supply {
    /// Gives back all that no buffer uses, from every thread's cache.
    pub fn give_back_all(&self) {
        // A region that another thread is unmapping is in no list, and is held until that is done.
        if self.held() > 0 || self.central().spans.regions().next().is_some() {
            threads::drain_all(self.kind, || self.central().shorten_quarantine(0));
            let _source_calls = self.source_calls.lock();
            let free_spans = self.central().spans.cached.bytes();
            self.shrink(free_spans);
        }
    }

    /// Whether memory may go back in a call that may, or may not, wait for a device.
    pub(super) fn may_release(&self, may_wait: bool) -> bool {
        may_wait || !self.source().traits().release_waits
    }

    pub fn has_unused(&self) -> bool {
        let mut has_unused = false;
        if self.held() > 0 {
            threads::drain_all(self.kind, || {
                let central = self.central();
                has_unused = !central.waiting.is_empty() || self.has_spare(&central);
            });
        }
        has_unused
    }

    /// Whether so many bytes of free spans may be more than the pool should keep.
    #[inline]
    pub fn may_have_excess(&self, free_spans: usize) -> bool {
        free_spans > budget::bounds().free_spans || self.held() > self.limit()
    }

    /// Gives back the excess on a thread that has just freed memory, as the program may need it in
    /// the next instant.
    #[cold]
    pub fn shed_excess_now(&self) {
        let usage = self.usage(self.central().spans.cached.bytes());
        if self.may_release(false) && policy::excess(usage, budget::bounds()) > 0 {
            let _source_calls = self.source_calls.lock();
            self.shed(false);
        }
    }

    /// [`Supply::shed`], unless the pool is growing or being trimmed. Returns whether it did.
    pub fn try_shed(&self, is_tick: bool) -> bool {
        let source_calls = self.source_calls.try_lock();
        source_calls.inspect(|_| self.shed(is_tick)).is_some()
    }

    /// Gives back the excess and, on an idle tick, what has not been needed since the last.
    /// The caller has `source_calls`.
    fn shed(&self, is_tick: bool) {
        let _uncancellable = Uncancellable::new();
        let central = self.central();
        let usage = self.usage(central.spans.cached.bytes());
        let idle = if is_tick {
            policy::idle(usage, central.spans.least_cached)
        } else {
            0
        };
        drop(central);
        self.shrink_if_allowed(false, idle.max(policy::excess(usage, budget::bounds())));
        if is_tick {
            let spans = &mut self.central().spans;
            spans.least_cached = spans.cached.bytes();
        }
    }

    /// [`Supply::shrink`], as far as [`Supply::may_release`] allows.
    pub(super) fn shrink_if_allowed(&self, may_wait: bool, bytes: usize) {
        self.shrink(if self.may_release(may_wait) { bytes } else { 0 });
    }

    pub(super) fn has_spare(&self, central: &Central) -> bool {
        self.next_spare(central, usize::MAX).is_some()
    }

    /// A cached span, and the part of it, of about `bytes` at most, that the source can take back.
    fn next_spare(&self, central: &Central, bytes: usize) -> Option<(SpanRef, Extent)> {
        let (vacates, page) = (self.source().traits().vacates, memory::page_size());
        central.spans.cached.longest_first(page).find_map(|span| {
            let mut part = span.extent();
            let is_all_held = part.len == span.region().held.get();
            if vacates && !(is_all_held && policy::releases_region(self.usage(0), part.len, bytes))
            {
                // The top end, because blocks are carved from the bottom.
                let len = part.len.min(bytes.min(part.len).next_multiple_of(page));
                let base = part.end() - len;
                // A cut through a huge page would leave small pages under memory that is in use.
                let is_cut = len < part.len && self.held() <= self.limit();
                part = Extent { base, len }.shrunk_to(if is_cut { GRANULE } else { page });
            }
            let is_spare = vacates || span.is_whole_region() && part.len <= bytes;
            (is_spare && part.len > 0).then_some((span, part))
        })
    }

    /// Gives back about `bytes` of cached spans, the longest first. The caller has `source_calls`.
    pub(super) fn shrink(&self, mut bytes: usize) {
        let source = self.source();
        while bytes > 0 {
            let mut central = self.central();
            let Some((free, part)) = self.next_spare(&central, bytes) else {
                break;
            };
            let Ok(span) = central.spans.take(free, part) else {
                break;
            };
            bytes = bytes.saturating_sub(part.len);
            // The last pages of a region go with the region.
            if part.len < span.region().held.get() {
                let region = span.region().region.get();
                drop(central);
                // SAFETY: the span is taken, so nothing else can be given its pages.
                let vacated = unsafe { source.vacate(&region, part) };
                central = self.central();
                if vacated == Vacated::No {
                    central.spans.put(span, State::Cached);
                    break;
                }
                span.zeroed.set(vacated == Vacated::Zeroed);
                span.region().held.update(|held| held - part.len);
                self.held.fetch_sub(part.len, Relaxed);
            }
            central.spans.put(span, State::Vacant);
        }
        self.release_emptied();
    }

    /// The caller has `source_calls`.
    pub(super) fn release_emptied(&self) {
        while let Some((region, held)) = { self.central().spans.pop_emptied() } {
            self.give_back(region);
            self.held.fetch_sub(held, Relaxed);
        }
    }

    /// Releases a region that is in no list.
    pub(super) fn give_back(&self, region: Region) {
        checker::region_removed(region.extent);
        // SAFETY: the region is this source's, and none of it is handed out.
        unsafe { self.source().release(region) };
    }
}
