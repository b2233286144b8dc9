//! Every thread's cache: made on first need, borrowed to be drained, and dropped at thread exit.

use super::stacks::{Cache, NOT_YET, OWN, OWN_OFFSET};
use crate::kind::Kind;
use crate::policy::BARRIER_BY_WAITING;
use crate::pool::central::{self, Lane};
use crate::pool::map::Keeper;
use crate::sys::lock::Lock;
use crate::sys::roster::Roster;
use crate::sys::thread::{self, ExitHook};
use crate::sys::{barrier, checker, wait};
use std::alloc::{Layout, alloc_zeroed};
use std::cell::Cell;
use std::ffi::c_void;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

struct Threads {
    enrolled: Roster<Enrolled>,
    exit_hook: Option<ExitHook>,
}

struct Enrolled {
    cache: &'static Cache,
    /// Its thread did not come along into this forked child.
    is_orphan: Cell<bool>,
}

static THREADS: Lock<Threads> = Lock::new(Threads {
    enrolled: Roster::new(),
    exit_hook: None,
});
static COUNT: AtomicUsize = AtomicUsize::new(0);

/// Stands in for the cache of a thread that is exiting or forking, or that cannot have one.
// SAFETY: all zero is a closed, empty cache.
static NO_CACHE: Cache = unsafe { std::mem::zeroed() };

thread_local! {
    /// The thread's cache, while it forks.
    static SET_ASIDE: Cell<&'static Cache> = const { Cell::new(&NOT_YET) };
}

fn pointer_to(cache: &'static Cache) -> *const c_void {
    std::ptr::from_ref(cache).cast()
}

/// For when the library is loaded.
pub fn note_offset() {
    OWN_OFFSET.note();
}

/// Gives this thread a cache if it has none. Never waits, because a free may call it.
#[inline]
pub fn ensure_cache() {
    #[cold]
    fn create() {
        if checker::is_active() || !barrier::is_available() {
            OWN.set(&NO_CACHE);
        } else if let Some(cache) = THREADS.try_lock().and_then(|mut threads| threads.enrol()) {
            OWN.set(cache);
        }
    }
    if std::ptr::eq(Cache::own(), &NOT_YET) {
        create();
    }
}

#[inline]
pub fn own_lane() -> Lane {
    Cache::own().lane.get()
}

/// How many threads have a cache.
pub fn count() -> usize {
    COUNT.load(Relaxed)
}

/// The requested sizes of a kind's live blocks.
pub fn live_bytes(kind: Kind) -> usize {
    let threads = THREADS.lock();
    let live = (threads.live_bytes(kind)).wrapping_add(central::of(kind).lock().live_bytes());
    // A free can be counted before its allocation while threads are at work.
    (live as isize).max(0) as usize
}

/// Moves a kind's blocks out of all caches and lets them merge, and runs `then` before any cache
/// can fill again.
pub fn drain_all(kind: Kind, then: impl FnOnce()) {
    let mut threads = THREADS.lock();
    threads.dismiss(|enrolled| enrolled.is_orphan.get());
    threads.close();
    for cache in threads.caches().filter(|cache| cache.has_places()) {
        cache.drain(kind, &mut central::of(kind).lock());
    }
    let mut central = central::of(kind).lock();
    central.clear_shelves();
    // SAFETY: all caches and shelves were just emptied.
    unsafe { central.free_spare_records() };
    drop(central);
    then();
    threads.caches().for_each(|cache| cache.gate.open());
}

unsafe extern "C" fn on_thread_exit(cache: *mut c_void) {
    // Later destructors may still allocate and free.
    OWN.set(&NO_CACHE);
    THREADS
        .lock()
        .dismiss(|enrolled| pointer_to(enrolled.cache) == cache);
}

impl Threads {
    fn caches(&self) -> impl Iterator<Item = &'static Cache> + use<> {
        self.enrolled.iter().map(|enrolled| enrolled.cache)
    }

    fn enrol(&mut self) -> Option<&'static Cache> {
        self.exit_hook = self.exit_hook.or_else(|| ExitHook::new(on_thread_exit));
        let exit_hook = self.exit_hook?;
        // SAFETY: all zero is a valid cache, which lives until `dismiss`.
        let cache = unsafe {
            alloc_zeroed(Layout::new::<Cache>())
                .cast::<Cache>()
                .as_ref()
        }?;
        // Address 0 stands for the pool.
        let mut taken = self
            .caches()
            .map(|other| pointer_to(other).addr())
            .chain([0]);
        if taken
            .any(|other| Keeper::could_clash(other, pointer_to(cache).addr(), size_of::<Cache>()))
        {
            // It stays allocated, so that the next attempt gets another address.
            return None;
        }
        cache.lane.set(Lane::least_used(
            self.caches().map(|other| other.lane.get()),
        ));
        cache.gate.open();
        let is_orphan = Cell::new(false);
        if self.enrolled.add(Enrolled { cache, is_orphan }).is_err() {
            // SAFETY: nothing has seen the cache.
            unsafe { destroy(cache) };
            return None;
        }
        COUNT.fetch_add(1, Relaxed);
        if !exit_hook.arm(pointer_to(cache)) {
            self.dismiss(|enrolled| std::ptr::eq(enrolled.cache, cache));
            return None;
        }
        Some(cache)
    }

    /// Drops the caches that `is_gone` picks, whose threads will not use them again.
    fn dismiss(&mut self, is_gone: impl Fn(&Enrolled) -> bool) {
        for enrolled in self.enrolled.iter().filter(|enrolled| is_gone(enrolled)) {
            for kind in Kind::ALL {
                let mut central = central::of(kind).lock();
                enrolled.cache.drain(kind, &mut central);
                central.add_live(enrolled.cache.take_live_bytes(kind));
            }
            // SAFETY: the walk has passed the record, and nothing else points to its cache.
            unsafe { destroy(self.enrolled.remove(enrolled).cache) };
            COUNT.fetch_sub(1, Relaxed);
        }
    }

    fn live_bytes(&self, kind: Kind) -> usize {
        self.caches()
            .map(|cache| cache.live_bytes(kind))
            .fold(0, usize::wrapping_add)
    }

    /// Keeps every owner out of its cache. See Note [Borrowing a cache].
    fn close(&self) {
        let is_alone = self.caches().all(|cache| std::ptr::eq(cache, Cache::own()));
        if !is_alone {
            barrier::register();
        }
        self.caches().for_each(|cache| cache.gate.close());
        if !is_alone && barrier::impose_on_all_threads().is_err() {
            thread::sleep(BARRIER_BY_WAITING);
        }
        wait::until(|| self.caches().all(|cache| cache.gate.is_vacant()));
    }
}

/// # Safety
/// The cache came from `enrol`, and nothing uses it afterwards.
unsafe fn destroy(cache: &'static Cache) {
    // SAFETY: it was allocated as a box would be. It is dropped in place, as it may not fit on the stack.
    drop(unsafe { Box::from_raw(std::ptr::from_ref(cache).cast_mut()) });
}

/// Until [`resume_after_fork`], this thread's calls go to a lock. In a child that runs our handler
/// first, even if another handler makes the call.
pub fn suspend_for_fork() {
    SET_ASIDE.set(OWN.replace(&NO_CACHE));
    SET_ASIDE.get().is_forking.store(true, Relaxed);
}

pub fn resume_after_fork() {
    SET_ASIDE.get().is_forking.store(false, Relaxed);
    OWN.set(SET_ASIDE.get());
}

/// Lets the other threads' caches be drained and dropped later, when `malloc` is sure to work.
///
/// # Safety
/// This is a forked child's handler.
pub unsafe fn reset_in_child() {
    // SAFETY: by the caller's promise, and the roster is mended here.
    let is_torn = unsafe { THREADS.reset_in_child() };
    let mut threads = THREADS.lock();
    if is_torn {
        threads.enrolled.mend();
        COUNT.store(threads.caches().count(), Relaxed);
    }
    for enrolled in threads.enrolled.iter() {
        enrolled
            .is_orphan
            .set(!enrolled.cache.is_forking.load(Relaxed));
        enrolled.cache.gate.leave();
        enrolled.cache.gate.open();
    }
}

/// Empties all caches of a kind without a look at their blocks, for a forked child whose pool has
/// been rebuilt from its slots.
pub fn forget_in_child(kind: Kind) {
    for cache in THREADS.lock().caches() {
        cache.empty(kind, |_| {});
        cache.take_live_bytes(kind);
    }
}

/// [`drain_all`] for a forked child's handler, which must not call `malloc`.
pub fn dissolve_in_child(kind: Kind) {
    let threads = THREADS.lock();
    let mut central = central::of(kind).lock();
    threads
        .caches()
        .for_each(|cache| cache.dissolve(kind, &mut central));
    central.clear_shelves();
}
