//! Calls that involve no group: scoped buffers, handles for C, and checks.

use super::step_with_root;
use super::wish::Wish;
use crate::error::{Error, Status};
use crate::ffi::buffer::pinfold_buffer;
use crate::ffi::error::{guard, made, pinfold_error, status};
use crate::ghc::loans;
use crate::ghc::memory::{self, Block};
use crate::pool::Purpose;

/// A block for `pinfold_hs_free`. With an `error` it can wait; with none it gives null instead.
#[unsafe(no_mangle)]
unsafe extern "C" fn pinfold_hs_allocate_scoped(
    wish: Wish,
    size: usize,
    align: usize,
    error: *mut pinfold_error,
) -> usize {
    let order = wish.order(size, align);
    let allocate = || match error.is_null() {
        true => Ok(Block::without_waiting(order)),
        false => Block::new(order).map(Some),
    };
    // SAFETY: `error` is null or the caller's.
    let block = unsafe { guard(error, allocate) }.ok().flatten();
    block.map_or(0, Block::into_address)
}

#[unsafe(no_mangle)]
unsafe extern "C" fn pinfold_hs_free(address: usize) {
    // SAFETY: the caller has it from `pinfold_hs_allocate_scoped`.
    drop(unsafe { Block::from_address(address) });
}

/// A handle on memory that `root`, a stable pointer, keeps valid. It takes over `root` in any case.
#[unsafe(no_mangle)]
unsafe extern "C" fn pinfold_hs_to_handle(
    root: usize,
    address: usize,
    size: usize,
    error: *mut pinfold_error,
) -> *mut pinfold_buffer {
    // SAFETY: the caller gives up `root`, and `error` is null or the caller's.
    unsafe {
        made(error, || {
            let root = step_with_root(root, |_, root| root);
            let root = root.ok_or(Error::no_bookkeeping())?;
            Ok(loans::handle_on(root, address, size)?.into_raw())
        })
    }
}

/// The kind of the buffer at `address`, or -1.
#[unsafe(no_mangle)]
extern "C" fn pinfold_hs_kind_at(address: usize) -> isize {
    memory::kind_at(address).map_or(-1, |kind| kind as isize)
}

/// Fails unless `count` elements of `each` bytes make a valid size.
#[unsafe(no_mangle)]
unsafe extern "C" fn pinfold_hs_check_array(
    count: usize,
    each: usize,
    error: *mut pinfold_error,
) -> Status {
    // SAFETY: `error` is null or the caller's.
    unsafe { status(error, || crate::layout::array_size(count, each).map(drop)) }
}

/// Fails unless the buffer around `address` can be marked on a stream. It can wait.
#[unsafe(no_mangle)]
unsafe extern "C" fn pinfold_hs_check_markable(
    address: usize,
    error: *mut pinfold_error,
) -> Status {
    // SAFETY: `error` is null or the caller's.
    unsafe {
        status(error, || {
            crate::cuda::streams::markable(address, Purpose::InFlight).map(drop)
        })
    }
}
