//! Memory that GHC's collector frees. Note [Lifetimes] in `Pinfold.Internal.Lifetime` explains the
//! whole; that module makes the heap objects, and does as the `collector` here advises.
//!
//! Each module uses only those listed before it.

mod policy;

mod memory;
mod runtime;

mod group;
mod loans;

mod collector;

mod exports;

pub use collector::COLLECTOR;

/// # Safety
/// Follows `COLLECTOR.hold()` and the fork.
pub unsafe fn finish_fork(is_child: bool) {
    // SAFETY: by the caller's promise.
    unsafe { COLLECTOR.release() };
    if is_child {
        loans::reset_in_child();
        if let Some(collector) = COLLECTOR.lock().as_mut() {
            // `forkProcess` ends every other Haskell thread.
            collector.janitor_woke();
        }
    }
}
