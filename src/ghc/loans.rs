//! Handles on memory that only a `ForeignPtr` keeps alive, such as a small buffer on GHC's heap.
//!
//! The handle wraps the memory, and its deleter frees a stable pointer to the `ForeignPtr`.

use super::memory;
use super::runtime::Root;
use crate::error::Error;
use crate::handle::{self, Deleter, Handle};
use crate::lookup;
use crate::sys::brief_lock::BriefLock;
use crate::sys::{heap, thread};
use std::ffi::c_void;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

static HAS_SHUT_DOWN: AtomicBool = AtomicBool::new(false);
/// Deleters that are calling the runtime now.
static CALLERS: AtomicUsize = AtomicUsize::new(0);

/// Without `-threaded` only Haskell's own thread may free a stable pointer, so roots wait here.
/// The list has room for all that are out.
struct Deferred {
    returned: Vec<Root>,
    out: usize,
}

static DEFERRED: BriefLock<Deferred> = BriefLock::new(Deferred {
    returned: Vec::new(),
    out: 0,
});

struct Loan {
    root: Option<Root>,
    is_deferred: bool,
}

/// A handle on `size` bytes at `address`, which `root` keeps valid. Where the core itself can keep
/// them, the handle has checked bounds and does not need the runtime.
pub fn handle_on(root: Root, address: usize, size: usize) -> Result<Handle, Error> {
    // An earlier loan does not count, since it may cover less of the same buffer.
    let owns_memory = |wrapped: &Handle| {
        let is_loan = |it: Deleter| std::ptr::fn_addr_eq(it.function, END_LOAN);
        wrapped.deleter().is_some_and(|it| !is_loan(it))
    };
    if memory::has_exact_bounds(address) || handle::all_wrapped(address)?.iter().any(owns_memory) {
        return lookup::share(address, size);
    }
    lend(root, address, size)
}

static END_LOAN: unsafe extern "C" fn(*mut c_void, *mut c_void) = end_loan;

unsafe extern "C" fn end_loan(loan: *mut c_void, _data: *mut c_void) {
    // SAFETY: `lend` placed it, and this is the only call.
    drop(unsafe { Box::from_raw(loan.cast::<Loan>()) });
}

fn lend(root: Root, address: usize, size: usize) -> Result<Handle, Error> {
    let is_deferred = !root.runtime().settings().is_threaded;
    if is_deferred {
        free_returned();
        let mut deferred = DEFERRED.lock();
        let out = deferred.out + 1;
        deferred.returned.try_reserve(out)?;
        deferred.out = out;
    }
    let root = Some(root);
    let loan = heap::place(Loan { root, is_deferred })?;
    let deleter = Deleter {
        function: END_LOAN,
        context: loan.as_ptr().cast(),
    };
    // SAFETY: a wrap that fails does not call the deleter.
    Handle::wrap(address, size, Some(deleter)).inspect_err(|_| drop(unsafe { heap::reclaim(loan) }))
}

impl Drop for Loan {
    fn drop(&mut self) {
        let root = self.root.take();
        if self.is_deferred {
            let mut deferred = DEFERRED.lock();
            deferred.returned.extend(root);
            deferred.out -= 1;
            return;
        }
        // We raise `CALLERS` and then read the flag; `shut_down` sets the flag and then reads `CALLERS`.
        CALLERS.fetch_add(1, SeqCst);
        match HAS_SHUT_DOWN.load(SeqCst) {
            true => std::mem::forget(root),
            false => drop(root),
        }
        CALLERS.fetch_sub(1, SeqCst);
    }
}

/// Frees the roots of released handles, and says whether any handle is still out.
/// Haskell calls it in an unsafe foreign call.
pub fn free_returned() -> bool {
    let mut deferred = DEFERRED.lock();
    deferred.returned.clear();
    deferred.out > 0
}

/// The runtime is about to free its table of stable pointers.
pub fn shut_down() {
    HAS_SHUT_DOWN.store(true, SeqCst);
    while CALLERS.load(SeqCst) > 0 {
        thread::sleep(Duration::from_micros(50));
    }
}

/// The thread that runs deleters is gone, whatever it was doing.
pub fn reset_in_child() {
    CALLERS.store(0, SeqCst);
    // SAFETY: no other thread is left, and a push that was cut short only leaks its root.
    unsafe { DEFERRED.reset_in_child() };
}
