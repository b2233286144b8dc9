//! Runs the child's fork handler before anything else of ours runs in the child.
//!
//! Handlers that were registered before ours run first there, and may call us.

use super::{thread, wait};
use std::sync::OnceLock;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicI32, AtomicUsize};

/// How many threads are inside `fork`. A child starts with at least one.
static FORKS: AtomicUsize = AtomicUsize::new(0);
static PARENT: AtomicI32 = AtomicI32::new(0);
/// The thread that is running the child's handler, or 0.
static MENDER: AtomicUsize = AtomicUsize::new(0);
/// Set only while the library is loaded.
static HANDLERS: OnceLock<Handlers> = OnceLock::new();

pub struct Handlers {
    pub before: fn(),
    /// Runs on the forking thread, in both processes.
    pub after: fn(),
    /// Runs once in the child, while no other thread is inside the library.
    pub mend_child: unsafe fn(),
}

fn handlers() -> &'static Handlers {
    HANDLERS.get().expect("they are set before any fork")
}

fn process() -> i32 {
    // SAFETY: the call takes no pointers.
    unsafe { libc::getpid() }
}

/// # Safety
/// The library is never unloaded.
pub unsafe fn install(ours: Handlers) {
    extern "C" fn before() {
        settle();
        PARENT.store(process(), Relaxed);
        // Pairs with the load in `settle`.
        FORKS.fetch_add(1, Release);
        (handlers().before)();
    }
    extern "C" fn in_parent() {
        FORKS.fetch_sub(1, Relaxed);
        (handlers().after)();
    }
    extern "C" fn in_child() {
        mend();
        (handlers().after)();
    }
    HANDLERS.get_or_init(|| ours);
    // SAFETY: by the caller's promise.
    unsafe { libc::pthread_atfork(Some(before), Some(in_parent), Some(in_child)) };
}

/// Returns once the library's state is this process's own. Every lock calls it first.
#[inline]
pub fn settle() {
    #[cold]
    fn during_fork() {
        if process() != PARENT.load(Relaxed) {
            mend();
        }
    }
    // Pairs with the stores in `before` and `mend`.
    if FORKS.load(Acquire) != 0 {
        during_fork();
    }
}

fn mend() {
    let this_thread = thread::current();
    match MENDER.compare_exchange(0, this_thread, Acquire, Relaxed) {
        Ok(_) => {
            if FORKS.load(Relaxed) != 0 {
                // SAFETY: any other thread of this child waits below.
                unsafe { (handlers().mend_child)() };
                FORKS.store(0, Release);
            }
            MENDER.store(0, Release);
        }
        // The handler takes locks itself.
        Err(mender) if mender == this_thread => {}
        Err(_) => wait::until(|| MENDER.load(Acquire) == 0),
    }
}
