//! Every thread's cache: made on first need, borrowed to be drained, and dropped at thread exit.

use super::Pool;
use super::cache::Cache;
use super::slot::Keeper;
use crate::kind::Kind;
use crate::sys::lock::Lock;
use crate::sys::thread::{self, ExitHook};
use crate::sys::{barrier, heap};
use std::alloc::{Layout, alloc_zeroed};
use std::ffi::c_void;
use std::ptr::NonNull;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::time::Duration;

pub struct Threads {
    caches: Vec<&'static Cache>,
    last_keeper: Keeper,
    exit_hook: Option<ExitHook>,
}

pub static THREADS: Lock<Threads> = Lock::new(Threads {
    caches: Vec::new(),
    last_keeper: Keeper::POOL,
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
        if !barrier::is_available() {
            thread::set_word(word_for(&NO_CACHE));
        } else if let Some(cache) = THREADS.try_lock().and_then(|mut threads| threads.enrol()) {
            thread::set_word(word_for(cache));
        }
    }
    if thread::word().is_null() {
        create();
    }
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
        self.last_keeper = self.last_keeper.next();
        cache.keeper.set(self.last_keeper);
        cache.open.store(true, Relaxed);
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
            // SAFETY: it was allocated as `heap::place` would, and nothing points to it now.
            unsafe { heap::reclaim(NonNull::from(cache)) };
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
        self.caches
            .iter()
            .for_each(|cache| cache.open.store(false, Relaxed));
        let is_alone = self
            .caches
            .iter()
            .all(|cache| word_for(cache) == thread::word());
        if !is_alone && barrier::fence_all_threads().is_err() {
            // Forbidden since we registered, as by a seccomp filter. Stores reach other cores in
            // far less than this, and a thread that is descheduled has passed a fence.
            std::thread::sleep(Duration::from_millis(10));
        }
        for cache in &self.caches {
            // Pairs with the owner's store as it leaves.
            while cache.busy.load(Acquire) {
                std::thread::sleep(Duration::from_micros(10));
            }
        }
    }

    pub fn reopen(&self) {
        self.caches
            .iter()
            .for_each(|cache| cache.open.store(true, Release));
    }

    /// Moves the pool's blocks out of all caches, which are closed, and lets them merge.
    pub fn drain_closed(&self, pool: &Pool) {
        for cache in self.caches.iter().filter(|cache| cache.has_room_for_any()) {
            cache.drain(pool.kind, &mut pool.blocks.lock());
        }
        pool.blocks.lock().clear_shelves();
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
