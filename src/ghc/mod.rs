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

use collector::COLLECTOR;

/// # Safety
/// This is a forked child's handler.
pub unsafe fn reset_in_child() {
    loans::reset_in_child();
    // SAFETY: by the caller's promise, and a torn collector is replaced.
    let is_torn = unsafe { COLLECTOR.reset_in_child() };
    if let Some(collector) = COLLECTOR.lock().as_mut() {
        if is_torn {
            collector.start_afresh();
        }
        // `forkProcess` ends every other Haskell thread.
        collector.janitor_woke();
    }
}
