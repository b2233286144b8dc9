//! Growing and shrinking a pool, within its limit. When memory is short it says so, and calls
//! nothing above it.

mod grow;
mod reserve;
mod shrink;

pub use grow::{Refusal, Request};

use super::cache::threads;
use super::central::{self, Central};
use super::epoch;
use crate::kind::{Kind, for_each_kind};
use crate::policy::{self, Usage};
use crate::source::{self, Source};
use crate::sys::lock::Lock;
use spin::mutex::SpinMutexGuard;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};

/// One kind's dealings with its source.
pub struct Supply {
    kind: Kind,
    /// Taken while the pool grows or shrinks, so that a request never fails for memory in transit.
    source_calls: Lock<()>,
    held: AtomicUsize,
    peak_held: AtomicUsize,
    limit: AtomicUsize,
    /// The held bytes that go back only by trim or at a limit.
    reserved: AtomicUsize,
    /// Whether the next allocation has to say that a fork lost memory.
    has_untold_loss: AtomicBool,
}

#[inline]
pub fn of(kind: Kind) -> &'static Supply {
    static ALL: [Supply; 5] = for_each_kind!(|kind| Supply {
        kind,
        source_calls: Lock::new(()),
        held: AtomicUsize::new(0),
        peak_held: AtomicUsize::new(0),
        limit: AtomicUsize::new(usize::MAX),
        reserved: AtomicUsize::new(0),
        has_untold_loss: AtomicBool::new(false),
    });
    &ALL[kind as usize]
}

pub fn all() -> impl Iterator<Item = &'static Supply> {
    Kind::ALL.into_iter().map(of)
}

impl Supply {
    #[inline]
    pub fn held(&self) -> usize {
        self.held.load(Relaxed)
    }

    pub fn peak_held(&self) -> usize {
        self.peak_held.load(Relaxed)
    }

    #[inline]
    pub fn limit(&self) -> usize {
        self.limit.load(Relaxed)
    }

    pub fn set_limit(&self, bytes: usize) {
        let _source_calls = self.source_calls.lock();
        self.limit.store(bytes, Relaxed);
    }

    #[inline]
    pub fn has_untold_loss(&self) -> bool {
        self.has_untold_loss.load(Relaxed)
    }

    fn source(&self) -> &'static dyn Source {
        source::of(self.kind)
    }

    fn central(&self) -> SpinMutexGuard<'static, Central> {
        central::of(self.kind).lock()
    }

    fn usage(&self, free_spans: usize) -> Usage {
        Usage {
            tuning: policy::tuning(self.kind),
            held: self.held(),
            limit: self.limit(),
            reserved: self.reserved.load(Relaxed),
            free_spans,
            writes: self.source().writes(),
        }
    }

    /// Frees the locks, mends what they guarded, and lets the source renew its promise.
    ///
    /// # Safety
    /// This is a forked child's handler, which has reset the threads' caches.
    unsafe fn reset_in_child(&self) {
        // SAFETY: by the caller's promise, and a torn pool is rebuilt.
        let is_torn =
            unsafe { self.source_calls.reset_in_child() | central::of(self.kind).reset_in_child() };
        // A chain of waiting blocks can be torn with no lock held.
        if is_torn || epoch::is_delayed(self.kind) && self.held() > 0 {
            self.central().rebuild();
            threads::forget_in_child(self.kind);
            let held = self
                .central()
                .spans
                .regions()
                .map(|record| record.held.get())
                .sum();
            self.held.store(held, Relaxed);
        }
        let (source, traits) = (self.source(), self.source().traits());
        // Walking memory that needs nothing would only copy its records' pages.
        if self.held() > 0 && !traits.survives_fork {
            threads::dissolve_in_child(self.kind);
            let is_any_lost = self
                .central()
                .lose_regions(|record| !record.held_runs().all(|run| source.inherit(run)));
            self.has_untold_loss
                .fetch_or(is_any_lost && traits.is_lost_silently, Relaxed);
        }
    }
}

/// # Safety
/// This is a forked child's handler, which has reset the threads' caches.
pub unsafe fn reset_in_child() {
    // SAFETY: by the caller's promise.
    all().for_each(|supply| unsafe { supply.reset_in_child() });
}
