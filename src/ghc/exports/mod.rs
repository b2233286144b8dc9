//! What the Haskell package imports. Each call is one whole step of Note [Lifetimes].
//!
//! All are unsafe imports, except where a comment says that they can wait.

mod wish;

mod advice;
mod buffers;
mod groups;
mod startup;

use super::collector::{COLLECTOR, Collector};
use super::runtime::Root;
use crate::error::Error;
use crate::ffi::error::guard;
use std::ptr::null_mut;

/// Gives `None` for an error, or for a panic, which has been printed.
#[inline(always)]
fn quietly<T>(call: impl FnOnce() -> Result<T, Error>) -> Option<T> {
    // SAFETY: no error is written.
    unsafe { guard(null_mut(), call) }.ok()
}

fn step<T>(change: impl FnOnce(&mut Collector) -> T) -> Option<T> {
    quietly(|| Ok(COLLECTOR.lock().as_mut().map(change)))?
}

/// A [`step`] that takes over a stable pointer.
///
/// # Safety
/// `root` is the caller's to give.
unsafe fn step_with_root<T>(
    root: usize,
    change: impl FnOnce(&mut Collector, Root) -> T,
) -> Option<T> {
    // SAFETY: by the caller's promise.
    step(|collector| change(collector, unsafe { Root::new(root, collector.runtime) }))
}
