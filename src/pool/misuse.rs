//! Frees that were refused: each prints one line and is counted.

use crate::sys::report;
use std::fmt;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

static COUNT: AtomicUsize = AtomicUsize::new(0);

pub fn count() -> usize {
    COUNT.load(Relaxed)
}

#[cold]
pub fn refuse(address: usize, cause: fmt::Arguments<'_>) {
    COUNT.fetch_add(1, Relaxed);
    report(format_args!(
        "invalid free of {address:#x}: {cause}; nothing was freed"
    ));
}

#[cold]
pub fn freed_twice_at_once(address: usize) {
    refuse(
        address,
        format_args!("it was already free: two threads freed it at once"),
    );
}
