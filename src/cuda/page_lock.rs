//! Page-locking memory that the program already has.

use crate::api::SharedBuffer;
use crate::device::unlocks::{self, Unlock};
use crate::device::{loss, marks, reuse};
use crate::error::{Error, error};
use crate::handle::deleters::{self, Job};
use crate::handle::{Deleter, Handle};
use crate::layout::Layout;
use crate::lookup::Info;
use crate::policy;
use crate::pool::Purpose;
use crate::source::cuda_home as home;
use crate::sys::memory::Extent;
use crate::sys::{heap, wait};
use std::ffi::c_void;
use std::marker::PhantomData;
use std::ops::{Deref, DerefMut};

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
    if unlocks::has_any_of(extent) || policy::has_too_many_unlocks(unlocks::waiting_weight()) {
        reuse::catch_up(None)?;
    }
    if home::has_locked(extent) {
        unlocks::await_other_threads();
    }
    let job = deleter.map(|deleter| Job::new(deleter, base)).transpose()?;
    // SAFETY: by the caller's promise. Until a handle owns the registration, nothing else knows of it.
    unsafe {
        let id = home.register(extent, true)?;
        let unlock = Unlock::new(id, extent, job, block.map(|(block, _)| block));
        let handle = heap::place(unlock).and_then(|record| {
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
        Some(deleter) => Ok(unsafe { (*deleter.context.cast::<Unlock>()).id }),
    }
}

/// Waits until the registration's handles and marks are all gone, it is undone, and its deleter has
/// returned.
pub fn await_unlocked(id: usize) {
    wait::until(|| {
        marks::poll();
        if unlocks::is_released(id) {
            // After a failure or a timeout this tries again.
            let _ = reuse::catch_up(None);
        }
        !home::is_registered(id)
    });
    unlocks::await_other_threads();
    deleters::await_queued_patiently();
}

#[inline(never)]
unsafe extern "C" fn undo(unlock: *mut c_void, _data: *mut c_void) {
    // SAFETY: `page_lock` placed the record, and the last handle and the last mark are gone.
    unsafe { Box::from_raw(unlock.cast::<Unlock>()) }.release();
}

/// Like [`SharedBuffer::wrap`], and page-locks the elements, which may be a read-only mapping of a file.
/// They are unlocked as those of a [`PageLocked`] are.
pub fn page_lock_shared<T: Copy, O: AsRef<[T]> + Send + 'static>(
    owner: O,
) -> Result<SharedBuffer<T>, Error> {
    let handle = Deleter::with_owner(owner, |owner, deleter| {
        let elements = O::as_ref(owner);
        let extent = Extent {
            base: elements.as_ptr() as usize,
            len: size_of_val(elements),
        };
        // SAFETY: the owner keeps the elements where they are until the deleter drops it.
        unsafe { page_lock(extent, Some(deleter)) }
    })?;
    // SAFETY: the owner stays untouched until then.
    Ok(unsafe { SharedBuffer::from_handle(handle) })
}

/// Elements that the program already had, page-locked where they are.
///
/// Dropping it never waits. A later trim, page lock or CUDA allocation unlocks the elements, once the
/// devices are done with them, and a background thread then drops their owner. [`PageLocked::unlock`]
/// does all that at once. So nothing short-lived can be stored in it:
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

    /// Drops it, and waits until the devices are done and the elements are unlocked.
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
