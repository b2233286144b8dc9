//! Connecting to the runtime, checking it, and parting from it.

use super::step;
use crate::ghc::collector::{COLLECTOR, Collector};
use crate::ghc::loans;
use crate::ghc::runtime::{Runtime, Witness};

#[unsafe(no_mangle)]
extern "C" fn pinfold_hs_start(runtime: &'static Runtime) {
    COLLECTOR
        .lock()
        .get_or_insert_with(|| Collector::new(runtime));
}

/// A C finalizer, which runs when the runtime shuts down.
#[unsafe(no_mangle)]
extern "C" fn pinfold_hs_shut_down(_: usize) {
    loans::shut_down();
}

/// For the check at start-up: stamps a new witness, and gives the stamp.
#[unsafe(no_mangle)]
unsafe extern "C" fn pinfold_hs_stamp(payload: usize) -> u64 {
    // SAFETY: the caller holds the witness.
    unsafe { Witness::new(payload) }.stamp
}

#[unsafe(no_mangle)]
extern "C" fn pinfold_hs_is_dead(payload: usize, stamp: u64) -> bool {
    step(|collector| collector.runtime.death_test(true)(Witness { payload, stamp })) == Some(true)
}

/// The check at start-up has failed.
#[unsafe(no_mangle)]
extern "C" fn pinfold_hs_distrust_witnesses() {
    step(|collector| collector.is_distrusted = true);
}
