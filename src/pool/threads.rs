//! Every thread's cache: made on first need, borrowed to be drained, and dropped at thread exit.

use super::Pool;
use super::cache::Cache;
use super::lanes::Lane;
use super::slot::Keeper;
use crate::kind::Kind;
use crate::sys::lock::Lock;
use crate::sys::thread::{self, ExitHook};
use crate::sys::{barrier, checker};
use std::alloc::{Layout, alloc_zeroed};
use std::ffi::c_void;
use std::time::Duration;

pub struct Threads {
    caches: Vec<&'static Cache>,
    exit_hook: Option<ExitHook>,
}

pub static THREADS: Lock<Threads> = Lock::new(Threads {
    caches: Vec::new(),
    exit_hook: None,
});

/// Stands in for the cache of a thread that is exiting, or that cannot have one.
// SAFETY: all zero is a closed, empty cache.
static NO_CACHE: Cache = unsafe { std::mem::zeroed() };

fn word_for(cache: &'static Cache) -> *const c_void {
    std::ptr::from_ref(cache).cast()
}

/// Gives this thread a cache if it has none. Never waits, because a free may call it.
#[inline]
pub fn ensure_cache() {
    #[cold]
    fn create() {
        if checker::is_watching() || !barrier::is_available() {
            thread::set_word(word_for(&NO_CACHE));
        } else if let Some(cache) = THREADS.try_lock().and_then(|mut threads| threads.enrol()) {
            thread::set_word(word_for(cache));
        }
    }
    if thread::word().is_null() {
        create();
    }
}

#[inline]
pub fn own_lane() -> Lane {
    // SAFETY: the word is null or a cache that lives until this thread exits.
    unsafe { thread::word().cast::<Cache>().as_ref() }
        .map_or(Lane::default(), |cache| cache.lane.get())
}

unsafe extern "C" fn on_thread_exit(cache: *mut c_void) {
    // Later destructors may still allocate and free.
    thread::set_word(word_for(&NO_CACHE));
    THREADS.lock().dismiss(|other| word_for(other) == cache);
}

impl Threads {
    fn enrol(&mut self) -> Option<&'static Cache> {
        self.exit_hook = self.exit_hook.or_else(|| ExitHook::new(on_thread_exit));
        let exit_hook = self.exit_hook?;
        self.caches.try_reserve(1).ok()?;
        // SAFETY: all zero is a valid cache, which lives until `dismiss`.
        let cache = unsafe {
            alloc_zeroed(Layout::new::<Cache>())
                .cast::<Cache>()
                .as_ref()
        }?;
        // Address 0 stands for the pool.
        let mut taken = self
            .caches
            .iter()
            .map(|&other| word_for(other).addr())
            .chain([0]);
        if taken.any(|other| Keeper::could_clash(other, word_for(cache).addr(), size_of::<Cache>()))
        {
            // It stays allocated, so that the next attempt gets another address.
            return None;
        }
        cache.lane.set(Lane::least_used(
            self.caches.iter().map(|other| other.lane.get()),
        ));
        cache.gate.open();
        self.caches.push(cache);
        if !exit_hook.arm(word_for(cache)) {
            self.dismiss(|other| std::ptr::eq(other, cache));
            return None;
        }
        Some(cache)
    }

    /// Drops the caches that `is_gone` picks, whose threads will not use them again.
    fn dismiss(&mut self, is_gone: impl Fn(&'static Cache) -> bool) {
        for cache in self.caches.extract_if(.., |cache| is_gone(cache)) {
            for pool in Pool::all() {
                let mut blocks = pool.blocks.lock();
                cache.drain(pool.kind, &mut blocks);
                blocks.live = blocks.live.wrapping_add(cache.live_bytes(pool.kind));
            }
            // SAFETY: it was allocated as a box would be, and nothing points to it now.
            // It is dropped in place, as it may not fit on the thread's stack.
            drop(unsafe { Box::from_raw(std::ptr::from_ref(cache).cast_mut()) });
        }
    }

    /// In a forked child, drops the caches of the threads that did not come along.
    pub fn dismiss_others(&mut self) {
        self.dismiss(|cache| word_for(cache) != thread::word());
    }

    pub fn live_bytes(&self, kind: Kind) -> usize {
        self.caches
            .iter()
            .map(|cache| cache.live_bytes(kind))
            .fold(0, usize::wrapping_add)
    }

    /// Keeps every owner out of its cache until `reopen`. See Note [Borrowing a cache].
    pub fn close(&self) {
        self.caches.iter().for_each(|cache| cache.gate.close());
        let is_alone = self
            .caches
            .iter()
            .all(|cache| word_for(cache) == thread::word());
        if !is_alone && barrier::fence_all_threads().is_err() {
            // Forbidden since we registered, as by a seccomp filter. Stores reach other cores in
            // far less than this, and a thread that is descheduled has passed a fence.
            thread::sleep(Duration::from_millis(10));
        }
        for cache in &self.caches {
            while !cache.gate.is_vacant() {
                thread::sleep(Duration::from_micros(10));
            }
        }
    }

    pub fn reopen(&self) {
        self.caches.iter().for_each(|cache| cache.gate.open());
    }

    /// Moves the pool's blocks out of all caches, which are closed, and lets them merge.
    pub fn drain_closed(&self, pool: &Pool) {
        for cache in self.caches.iter().filter(|cache| cache.has_room_for_any()) {
            cache.drain(pool.kind, &mut pool.blocks.lock());
        }
        let mut blocks = pool.blocks.lock();
        blocks.clear_shelves();
        // SAFETY: all were just emptied.
        unsafe { blocks.free_spare_records() };
    }
}

/// Drains all caches of these pools' blocks, and runs `then` before any can fill again.
pub fn drain_all<'a>(pools: impl IntoIterator<Item = &'a Pool>, then: impl FnOnce()) {
    let threads = THREADS.lock();
    threads.close();
    pools
        .into_iter()
        .for_each(|pool| threads.drain_closed(pool));
    then();
    threads.reopen();
}
