//! A buffer with many owners.

use crate::error::{Error, error};
use crate::handle::{Deleter, Handle};
use crate::layout::array_size;
use std::ffi::c_void;
use std::fmt;
use std::marker::PhantomData;
use std::mem::MaybeUninit;
use std::ops::Deref;
use std::ptr::NonNull;

/// A counted, read-only handle on a buffer or a part of one: the C interface's `pinfold_buffer`.
///
/// ```
/// use pinfold::{Buffer, Kind};
///
/// let whole = Buffer::from_slice(Kind::Aligned, &[1u32, 2, 3, 4], 64)?.into_shared()?;
/// let middle = whole.slice(1, 2)?;
/// drop(whole);
/// assert_eq!(*middle, [2, 3]);
/// # Ok::<(), pinfold::Error>(())
/// ```
#[derive(Clone)]
pub struct SharedBuffer<T: Copy = MaybeUninit<u8>> {
    handle: Handle,
    elements: PhantomData<std::sync::Arc<[T]>>,
}

impl<T: Copy> SharedBuffer<T> {
    /// # Safety
    /// The handle's bytes are valid, aligned elements, which nothing writes while this lives.
    #[inline]
    pub(crate) unsafe fn from_handle(handle: Handle) -> Self {
        const {
            assert!(
                size_of::<T>() > 0,
                "a handle counts bytes, so elements must have some"
            )
        };
        Self {
            handle,
            elements: PhantomData,
        }
    }

    /// Shares the elements of `owner`, such as a `Vec` or a mapped file, without copying.
    ///
    /// After the last handle is gone, `owner` is dropped on a background thread.
    pub fn wrap<O: AsRef<[T]> + Send + 'static>(owner: O) -> Result<Self, Error> {
        let handle = Deleter::with_owner(owner, |owner, deleter| {
            let elements = O::as_ref(owner);
            Handle::wrap(
                elements.as_ptr() as usize,
                size_of_val(elements),
                Some(deleter),
            )
        })?;
        // SAFETY: the owner stays where it is, untouched, until the deleter drops it.
        Ok(unsafe { Self::from_handle(handle) })
    }

    /// O(1). A handle on `len` elements from `start`, which keeps the whole buffer alive.
    #[inline]
    pub fn slice(&self, start: usize, len: usize) -> Result<Self, Error> {
        let bytes = |count| array_size(count, size_of::<T>());
        let handle = self.handle.slice(bytes(start)?, bytes(len)?)?;
        Ok(Self {
            handle,
            elements: PhantomData,
        })
    }

    /// Gives this count to C or Haskell, as a `pinfold_buffer *`.
    pub fn into_raw(self) -> *mut c_void {
        self.handle.into_raw().as_ptr().cast()
    }

    /// Takes over one count of a `pinfold_buffer *`.
    ///
    /// # Safety
    /// `buffer` is null or a live handle. It holds valid elements, which nothing writes from now on.
    pub unsafe fn from_raw(buffer: *mut c_void) -> Result<Self, Error> {
        let header = NonNull::new(buffer.cast())
            .ok_or_else(|| error!(InvalidArgument, "the handle is null"))?;
        // SAFETY: by the caller's promise.
        let shared = unsafe { Self::from_handle(Handle::from_raw(header)) };
        let extent = shared.handle.extent();
        if extent.base % align_of::<T>() != 0 || extent.len % size_of::<T>() != 0 {
            let (name, size, base) = (std::any::type_name::<T>(), extent.len, extent.base);
            // The caller keeps the count.
            shared.into_raw();
            return Err(error!(
                InvalidArgument,
                "{size} bytes at {base:#x} are no aligned array of {name}"
            ));
        }
        Ok(shared)
    }
}

impl<T: Copy> Deref for SharedBuffer<T> {
    type Target = [T];

    #[inline]
    fn deref(&self) -> &[T] {
        let extent = self.handle.extent();
        // SAFETY: the handle keeps valid elements alive, and nothing writes them.
        unsafe { std::slice::from_raw_parts(extent.base as *const T, extent.len / size_of::<T>()) }
    }
}

impl<T: Copy> AsRef<[T]> for SharedBuffer<T> {
    fn as_ref(&self) -> &[T] {
        self
    }
}

impl<T: Copy> fmt::Debug for SharedBuffer<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SharedBuffer")
            .field("data", &self.as_ptr())
            .field("len", &self.len())
            .finish()
    }
}
