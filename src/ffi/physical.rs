//! Physical addresses.

use super::error::{made, pinfold_error, status};
use super::store;
use crate::error::Status;
use crate::physical::{PhysicalLayout, physical_address};
use crate::sys::heap;
use crate::sys::pagemap::PhysicalRun;
use std::ffi::c_void;
use std::ptr::NonNull;

/// Bytes that are adjacent in physical memory. Runs come in arrays, so this struct never grows.
#[repr(C)]
pub struct pinfold_physical_run {
    /// The physical address of the first byte. It is never 0.
    pub address: u64,
    pub size: usize,
}

const _: () = assert!(size_of::<pinfold_physical_run>() == size_of::<PhysicalRun>());

/// The runs of physical memory behind a range of a buffer, held where they are.
pub struct pinfold_physical_layout;

/// The physical address of the byte at `address`, in a PINFOLD_CONTIGUOUS buffer. It holds until
/// the buffer is freed. The process needs CAP_SYS_ADMIN.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn pinfold_physical_address(
    address: *const c_void,
    physical: *mut u64,
    error: *mut pinfold_error,
) -> Status {
    // SAFETY: `physical` and `error` are null or the caller's.
    unsafe {
        status(error, || {
            store(physical, "physical", physical_address(address)?)
        })
    }
}

/// The layout of `size` bytes inside any live buffer, for a scatter-gather list. Until it is freed,
/// the pages are resident and stay at those addresses, and the buffer is not reused even if its
/// owner frees it. The process needs CAP_SYS_ADMIN.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn pinfold_physical_layout_new(
    data: *const c_void,
    size: usize,
    error: *mut pinfold_error,
) -> *mut pinfold_physical_layout {
    // SAFETY: `error` is null or the caller's.
    unsafe { made(error, || heap::place(PhysicalLayout::new(data, size)?)) }
}

/// # Safety
/// `layout` is null or outlives the result.
unsafe fn runs<'a>(layout: *const pinfold_physical_layout) -> Option<&'a [PhysicalRun]> {
    // SAFETY: by the caller's promise.
    unsafe { layout.cast::<PhysicalLayout>().as_ref() }.map(PhysicalLayout::runs)
}

/// The number of runs, or 0 for a NULL layout.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn pinfold_physical_layout_count(
    layout: *const pinfold_physical_layout,
) -> usize {
    // SAFETY: the layout is null or the caller's.
    unsafe { runs(layout) }.map_or(0, <[_]>::len)
}

/// The runs in the order of the bytes, or NULL for a NULL layout. The array is the layout's.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn pinfold_physical_layout_runs(
    layout: *const pinfold_physical_layout,
) -> *const pinfold_physical_run {
    // SAFETY: the layout is null or the caller's.
    unsafe { runs(layout) }.map_or(std::ptr::null(), |runs| runs.as_ptr().cast())
}

/// Lets the pages move again. NULL is ignored.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn pinfold_physical_layout_free(layout: *mut pinfold_physical_layout) {
    // SAFETY: the layout is null or the caller's, who gives it up.
    drop(
        NonNull::new(layout.cast::<PhysicalLayout>())
            .map(|layout| unsafe { heap::reclaim(layout) }),
    );
}
