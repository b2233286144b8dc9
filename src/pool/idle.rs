//! The thread that returns cached memory once it has lain idle, and does the sources' own chores.

use super::cache::{self, threads};
use super::{budget, supply};
use crate::kind::{Kind, for_each_kind};
use crate::policy;
use crate::source;
use crate::sys::clock;
use crate::sys::lock::Lock;
use crate::sys::worker::Worker;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::time::Duration;

static WORKER: Worker = Worker::new(c"pinfold-idle", round);
/// Whether anything has missed a thread's cache since the kind's last tick. A tick leaves the
/// caches with no places, so the next allocation or free of any thread sets it.
static IS_ACTIVE: [AtomicBool; 5] = [const { AtomicBool::new(false) }; 5];
/// In milliseconds.
static IDLE_RETURN: [AtomicU64; 5] =
    for_each_kind!(|kind| AtomicU64::new(policy::tuning(kind).idle_return.as_millis() as u64));
const NEVER: u64 = u64::MAX;
/// Only the thread takes it.
static TIMERS: Lock<[Timer; 5]> = Lock::new([Timer::STOPPED; 5]);

#[derive(Clone, Copy)]
struct Timer {
    last_tick: Option<Duration>,
    quiet_ticks: u32,
}

pub fn set_idle_return(kind: Kind, within: Option<Duration>) {
    let milliseconds = within.and_then(|within| within.as_millis().try_into().ok());
    IDLE_RETURN[kind as usize].store(milliseconds.unwrap_or(NEVER), Relaxed);
    if supply::of(kind).held() > 0 {
        wake(kind);
    }
}

fn tick_of(kind: Kind) -> Option<Duration> {
    let milliseconds = IDLE_RETURN[kind as usize].load(Relaxed);
    (milliseconds != NEVER).then(|| policy::idle_tick(Duration::from_millis(milliseconds)))
}

#[inline]
pub fn notice_activity(kind: Kind) {
    #[cold]
    fn start_timer(kind: Kind) {
        match tick_of(kind) {
            Some(_) => wake(kind),
            None => IS_ACTIVE[kind as usize].store(true, Relaxed),
        }
    }
    if !IS_ACTIVE[kind as usize].load(Relaxed) {
        start_timer(kind);
    }
}

#[cold]
pub fn wake(kind: Kind) {
    IS_ACTIVE[kind as usize].store(true, Relaxed);
    if !WORKER.wake_if_possible() {
        // A later miss tries again. Trim and limits work without the thread.
        IS_ACTIVE[kind as usize].store(false, Relaxed);
    }
}

/// # Safety
/// This is a forked child's handler.
pub unsafe fn reset_in_child() {
    WORKER.reset_in_child();
    IS_ACTIVE
        .iter()
        .for_each(|is_active| is_active.store(false, Relaxed));
    // SAFETY: by the caller's promise.
    unsafe { TIMERS.replace_in_child([Timer::STOPPED; 5]) };
}

fn round() -> Option<Duration> {
    let mut timers = TIMERS.lock();
    let chores = Kind::ALL
        .into_iter()
        .filter_map(|kind| source::of(kind).tend())
        .min();
    let most_held = supply::all().map(|supply| supply.held()).max();
    let allowance_lifetime = most_held
        .and_then(budget::renew_for)
        .unwrap_or(Duration::MAX);
    let tend = |kind| timers[kind as usize].tend(kind);
    let next_tick = Kind::ALL.into_iter().filter_map(tend).min();
    chores
        .into_iter()
        .chain(next_tick.map(|pause| pause.min(allowance_lifetime)))
        .min()
}

impl Timer {
    const STOPPED: Self = Self {
        last_tick: None,
        quiet_ticks: 0,
    };

    /// Gives back what is due, and says how soon the next tick is.
    fn tend(&mut self, kind: Kind) -> Option<Duration> {
        let (supply, is_active, now) = (supply::of(kind), &IS_ACTIVE[kind as usize], clock::now());
        // A program that leaves the kind alone is left alone, once all that can go back has gone.
        let is_running = self.last_tick.is_some() || is_active.load(Relaxed);
        let Some(tick) = tick_of(kind).filter(|_| is_running) else {
            *self = Self::STOPPED;
            supply.try_shed(false);
            return None;
        };
        let is_tick = now - *self.last_tick.get_or_insert(now) >= tick;
        if is_tick {
            self.last_tick = Some(now);
            self.quiet_ticks = if is_active.swap(false, Relaxed) {
                0
            } else {
                self.quiet_ticks + 1
            };
        }
        if supply.held() > 0 && (is_tick || cache::are_over_budget()) {
            threads::drain_all(kind, || {});
        }
        if !supply.try_shed(is_tick) {
            self.quiet_ticks = 0;
        }
        // While the flag is set, nothing would wake the thread again.
        if !is_active.load(Relaxed)
            && (self.quiet_ticks >= policy::TICKS_TO_RETURN || supply.held() == 0)
        {
            *self = Self::STOPPED;
        }
        Some(tick - (now - self.last_tick?))
    }
}
