//! The thread that returns cached memory once it has lain idle.

use super::{Pool, threads};
use crate::sys::lock::Lock;
use crate::sys::worker::Worker;
use std::sync::atomic::{AtomicBool, AtomicPtr, Ordering::Relaxed};
use std::time::{Duration, Instant};

const TICK: Duration = Duration::from_secs(1);

static HOUSEKEEPER: Worker = Worker::new(c"pinfold-idle", round);
/// Whether anything has missed a thread's cache since the last tick. A tick leaves the caches
/// with no room, so the next allocation or free of any thread sets it.
static ACTIVE: AtomicBool = AtomicBool::new(false);
pub(super) static CLOCK: Lock<Clock> = Lock::new(Clock {
    next_tick: None,
    ticks: 0,
    quiet_ticks: 0,
});
/// A `OnceLock` could be caught half-way by a fork.
static COLLECTOR: AtomicPtr<()> = AtomicPtr::new(std::ptr::null_mut());

pub(super) struct Clock {
    next_tick: Option<Instant>,
    ticks: u64,
    quiet_ticks: u64,
}

/// Names the function that drops the holds of finished device work, and says whether any remain.
/// It is called with no lock held: before a pool grows, by trim, and on each tick.
pub fn set_collector(collector: fn() -> bool) {
    COLLECTOR.store(collector as *mut (), Relaxed);
}

pub fn collect_finished_work() -> bool {
    // SAFETY: the pointer is null, or came from such a function.
    let collector: Option<fn() -> bool> = unsafe { std::mem::transmute(COLLECTOR.load(Relaxed)) };
    collector.is_some_and(|collector| collector())
}

#[inline]
pub fn notice_activity() {
    if !ACTIVE.load(Relaxed) {
        wake();
    }
}

#[cold]
pub fn wake() {
    ACTIVE.store(true, Relaxed);
    if HOUSEKEEPER.wake().is_err() {
        // Try again on the next miss. Trim and limits work without the thread.
        ACTIVE.store(false, Relaxed);
    }
}

pub(super) fn reset_in_child() {
    HOUSEKEEPER.reset_in_child();
    ACTIVE.store(false, Relaxed);
}

fn round() -> Option<Duration> {
    let now = Instant::now();
    let tick = CLOCK.lock().tick_if_due(now);
    if tick.is_some() {
        if collect_finished_work() {
            ACTIVE.store(true, Relaxed);
        }
        threads::drain_all(
            Pool::all().filter(|pool| pool.held.load(Relaxed) > 0),
            || {},
        );
    }
    Pool::all().for_each(|pool| pool.return_unneeded(tick));
    CLOCK.lock().pause(now)
}

impl Clock {
    fn tick_if_due(&mut self, now: Instant) -> Option<u64> {
        if now < *self.next_tick.get_or_insert(now + TICK) {
            return None;
        }
        self.next_tick = Some(now + TICK);
        self.ticks += 1;
        self.quiet_ticks = if ACTIVE.swap(false, Relaxed) {
            0
        } else {
            self.quiet_ticks + 1
        };
        Some(self.ticks)
    }

    /// A program that leaves pinfold alone is left alone, once all that can go back has gone.
    fn pause(&mut self, now: Instant) -> Option<Duration> {
        let slowest = Pool::all()
            .filter(|pool| pool.held.load(Relaxed) > 0)
            .map(|pool| pool.source().policy().idle_seconds)
            .max();
        // While `ACTIVE` is set, nothing would wake the thread again.
        if !ACTIVE.load(Relaxed) && Some(self.quiet_ticks / 3) >= slowest {
            (self.next_tick, self.quiet_ticks) = (None, 0);
        }
        Some(self.next_tick? - now)
    }
}

impl Pool {
    fn return_unneeded(&self, tick: Option<u64>) {
        // If it is taken, the pool is growing or being trimmed, and either sheds what it must.
        let Some(_source_calls) = self.source_calls.try_lock() else {
            return;
        };
        let is_period_over =
            tick.is_some_and(|tick| tick % self.source().policy().idle_seconds == 0);
        let blocks = self.blocks.lock();
        let idle = if is_period_over {
            blocks.spans.least_cached
        } else {
            0
        };
        let unneeded = idle.max(self.excess(blocks.spans.cached.bytes()));
        drop(blocks);
        self.shrink_unasked(unneeded);
        if is_period_over {
            let spans = &mut self.blocks.lock().spans;
            spans.least_cached = spans.cached.bytes();
        }
    }
}
