//! Page-locking memory that the program already has.

use crate::device::{loss, marks};
use crate::error::{Error, error};
use crate::handle::{Deleter, Handle, deleters};
use crate::layout::Layout;
use crate::lookup::Info;
use crate::pool::Purpose;
use crate::source::cuda_home as home;
use crate::sys::memory::Extent;
use crate::sys::{heap, wait};
use std::ffi::c_void;
use std::marker::PhantomData;
use std::ops::{Deref, DerefMut};
use std::ptr::NonNull;

struct Registration {
    id: usize,
    deleter: Option<Deleter>,
    /// If the memory is a block of ours, it must not go back to the OS while it is registered.
    _block: Option<Handle>,
}

/// A handle that owns the registration of `extent`. On failure the deleter is not called.
///
/// # Safety
/// The memory stays mapped until the deleter runs.
pub unsafe fn page_lock(extent: Extent, deleter: Option<Deleter>) -> Result<Handle, Error> {
    let Extent { base, len } = extent;
    Layout::new(len, 1)?;
    if base == 0 || len == 0 || base.checked_add(len).is_none() {
        return Err(error!(
            InvalidArgument,
            "cannot page-lock {len} bytes at {base:#x}: the range is null, empty or overflows"
        ));
    }
    let home = loss::ready()?;
    if !home.device.can_register {
        return Err(error!(
            Unsupported,
            "{} cannot page-lock existing memory (CUDA_ERROR_NOT_SUPPORTED); allocate CudaHost memory instead",
            home.device.name
        ));
    }
    let block = Handle::on_block(base, Purpose::Use)?;
    if let Some((_, found)) = &block {
        Info::of_block(*found)?.check_range(base, len)?;
    }
    if home::has_locked(extent) {
        // The last handle on this range may have been released a moment ago.
        marks::poll();
        // If this gives up, the driver refuses the range.
        let _ = deleters::await_queued();
    }
    // SAFETY: by the caller's promise. Until a handle owns the registration, nothing else knows of it.
    unsafe {
        let id = home.register(extent)?;
        let handle = heap::place(Registration {
            id,
            deleter,
            _block: block.map(|(block, _)| block),
        })
        .and_then(|record| {
            let deleter = Deleter {
                function: undo,
                context: record.as_ptr().cast(),
            };
            Handle::wrap(base, len, Some(deleter)).inspect_err(|_| drop(heap::reclaim(record)))
        });
        handle.inspect_err(|_| _ = home::unregister(id))
    }
}

/// The registration that `handle` owns, for [`await_unlocked`].
pub fn registration_of(handle: &Handle) -> Result<usize, Error> {
    let is_ours = |deleter: &Deleter| {
        std::ptr::fn_addr_eq(deleter.function, undo as unsafe extern "C" fn(_, _))
    };
    match handle.deleter().filter(is_ours) {
        None => Err(error!(
            InvalidArgument,
            "the handle is not one that page-locked its memory"
        )),
        Some(_) if deleters::is_current_thread() => Err(error!(
            InvalidArgument,
            "a deleter cannot wait for memory to be unlocked; release the handle instead"
        )),
        // SAFETY: `page_lock` placed the record, and it lasts as long as the handle.
        Some(deleter) => Ok(unsafe { (*deleter.context.cast::<Registration>()).id }),
    }
}

/// Waits until the registration's handles and marks are all gone, it is undone, and its deleter has
/// returned.
pub fn await_unlocked(id: usize) {
    wait::until(|| {
        marks::poll();
        !home::is_registered(id)
    });
    deleters::await_queued_patiently();
}

#[inline(never)]
unsafe extern "C" fn undo(registration: *mut c_void, data: *mut c_void) {
    // SAFETY: `page_lock` placed the record, and the last handle and the last mark are gone.
    unsafe {
        let registration =
            heap::reclaim(NonNull::new_unchecked(registration.cast::<Registration>()));
        if !home::unregister(registration.id) {
            // Whoever got these addresses next would have the device read the old pages.
            std::mem::forget(registration);
        } else if let Some(deleter) = registration.deleter {
            (deleter.function)(deleter.context, data);
        }
    }
}

/// Elements that the program already had, page-locked where they are.
///
/// Dropping it never waits. Once the streams that it is marked on are done with it, a background
/// thread unlocks the elements and drops their owner. So nothing short-lived can be stored in it:
///
/// ```compile_fail
/// use pinfold::cuda::PageLocked;
///
/// fn shorten<'a>(names: PageLocked<&'static str>) -> PageLocked<&'a str> {
///     names
/// }
/// ```
pub struct PageLocked<T: Copy> {
    handle: Handle,
    elements: PhantomData<Box<[T]>>,
    /// The owner reads the elements as the type that it had, so that may not be shortened.
    invariant: PhantomData<fn(T) -> T>,
}

impl<T: Copy> PageLocked<T> {
    /// Page-locks the elements of `owner`, such as a `Vec` or a mapped file, without copying.
    pub fn new<O: AsMut<[T]> + Send + 'static>(owner: O) -> Result<Self, Error> {
        let handle = Deleter::with_owner(owner, |owner, deleter| {
            let elements = owner.as_mut();
            let extent = Extent {
                len: size_of_val(elements),
                base: elements.as_mut_ptr() as usize,
            };
            // SAFETY: the owner keeps the elements where they are until the deleter drops it.
            unsafe { page_lock(extent, Some(deleter)) }
        })?;
        Ok(Self {
            handle,
            elements: PhantomData,
            invariant: PhantomData,
        })
    }

    /// Drops it, and waits until its streams are done and the elements are unlocked.
    pub fn unlock(self) -> Result<(), Error> {
        let id = registration_of(&self.handle)?;
        drop(self);
        await_unlocked(id);
        Ok(())
    }

    fn elements(&self) -> *mut [T] {
        let extent = self.handle.extent();
        std::ptr::slice_from_raw_parts_mut(extent.base as *mut T, extent.len / size_of::<T>())
    }
}

impl<T: Copy> Deref for PageLocked<T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        // SAFETY: the handle keeps the elements alive, and we alone can reach them.
        unsafe { &*self.elements() }
    }
}

impl<T: Copy> DerefMut for PageLocked<T> {
    fn deref_mut(&mut self) -> &mut [T] {
        // SAFETY: as above.
        unsafe { &mut *self.elements() }
    }
}
