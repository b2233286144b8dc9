//! Brings the pools through `fork` whole, whatever other threads are doing.

use super::Pool;
use super::housekeeper::{self, CLOCK};
use super::release::RELEASER;
use super::span::{RegionRef, State};
use super::threads::THREADS;
use crate::kind::Kind;
use crate::sys::memory::Extent;
use std::sync::atomic::Ordering::Relaxed;

pub fn prepare() {
    Pool::all().for_each(|pool| pool.source_calls.hold());
    let threads = THREADS.lock();
    threads.close();
    THREADS.suspend(threads);
    Pool::all().for_each(|pool| pool.blocks.hold());
    CLOCK.hold();
}

/// # Safety
/// Follows [`prepare`] and the fork.
pub unsafe fn finish(is_child: bool) {
    // SAFETY: `prepare` took each of these.
    let mut threads = unsafe {
        drop(CLOCK.resume());
        Pool::all().for_each(|pool| pool.blocks.release());
        Pool::all().for_each(|pool| drop(pool.source_calls.resume()));
        THREADS.resume()
    };
    if is_child {
        RELEASER.reset_in_child();
        threads.dismiss_others();
        for pool in Pool::all().filter(|pool| pool.held.load(Relaxed) > 0) {
            pool.held
                .fetch_sub(pool.releasing.swap(0, Relaxed), Relaxed);
            // Ordinary memory needs nothing, and walking it would copy its records' pages.
            if pool.kind != Kind::Aligned {
                threads.drain_closed(pool);
                pool.lose_drained(|record| !pool.inherit(record));
            }
        }
        housekeeper::reset_in_child();
    }
    threads.reopen();
}

impl Pool {
    /// Offers the source each run of the region that is not vacated.
    fn inherit(&self, record: RegionRef) -> bool {
        let inherit = |base: usize, end: usize| {
            base == end
                || self.source().inherit(Extent {
                    base,
                    len: end - base,
                })
        };
        let whole = record.region.get().extent;
        let mut start = whole.base;
        let mut vacant = record
            .spans()
            .filter(|span| span.state.get() == State::Vacant);
        vacant.all(|span| {
            inherit(
                std::mem::replace(&mut start, span.extent().end()),
                span.base.get(),
            )
        }) && inherit(start, whole.end())
    }
}
