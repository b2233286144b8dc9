//! Frees that were refused: each prints one line and is counted.

use super::blocks::Found;
use super::slot::Owner;
use crate::sys::report;
use std::fmt;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

static COUNT: AtomicUsize = AtomicUsize::new(0);

pub fn count() -> usize {
    COUNT.load(Relaxed)
}

fn refuse(address: usize, cause: fmt::Arguments<'_>) {
    COUNT.fetch_add(1, Relaxed);
    report(format_args!(
        "invalid free of {address:#x}: {cause}; nothing was freed"
    ));
}

/// `around` is the live block that holds the address.
#[cold]
pub fn invalid_free(address: usize, around: Option<Found>) {
    match around {
        None => refuse(
            address,
            format_args!(
                "it is already free, or is a foreign pointer that pinfold did not allocate"
            ),
        ),
        Some(Found {
            owner: Owner::Caller,
            extent,
            kind,
            ..
        }) => refuse(
            address,
            format_args!(
                "it is an interior pointer, {} bytes into the {kind} buffer of {} bytes at {:#x}",
                address - extent.base,
                extent.len,
                extent.base
            ),
        ),
        Some(_) => refuse(
            address,
            format_args!("a handle or a garbage collector owns it, and must release it"),
        ),
    }
}

#[cold]
pub fn freed_twice_at_once(address: usize) {
    refuse(
        address,
        format_args!("it was already free: two threads freed it at once"),
    );
}
