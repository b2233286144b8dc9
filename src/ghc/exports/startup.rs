//! Connecting to the runtime, checking its names, and parting from it.

use super::step;
use crate::error::error;
use crate::ghc::collector::{COLLECTOR, Collector};
use crate::ghc::loans;
use crate::ghc::runtime::Runtime;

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

/// For the check at start-up: 1 if the name's object is dead, 0 if it is alive, else -1.
#[unsafe(no_mangle)]
extern "C" fn pinfold_hs_is_dead(name: usize) -> isize {
    let object = step(|collector| {
        let read = collector.runtime.object_of(name);
        collector.refusal = read.clone().err();
        read.ok().flatten()
    });
    object
        .flatten()
        .map_or(-1, |object| isize::from(object == 0))
}

/// Whether the name's object is the byte array with this payload.
#[unsafe(no_mangle)]
extern "C" fn pinfold_hs_is_name_of(payload: usize, name: usize) -> bool {
    // An array's header has two words, or four with profiling.
    let is_header = |object: usize| [16, 32].contains(&payload.wrapping_sub(object));
    let object = step(|collector| collector.runtime.object_of(name).ok().flatten());
    object.flatten().is_some_and(is_header)
}

/// The check at start-up has failed.
#[unsafe(no_mangle)]
extern "C" fn pinfold_hs_distrust_names() {
    step(|collector| {
        collector.refusal.get_or_insert(error!(
            Unsupported,
            "this GHC's stable names do not behave as pinfold needs; use GHC 9.0 to 9.14"
        ));
    });
}
