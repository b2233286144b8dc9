//! A buffer with one owner.

use super::shared::SharedBuffer;
use crate::allocate::{allocate, allocate_zeroed};
use crate::error::Error;
use crate::handle::Handle;
use crate::kind::Kind;
use crate::layout::array_size;
use crate::pool::{self, Owner};
use bytemuck::Zeroable;
use std::fmt;
use std::mem::{ManuallyDrop, MaybeUninit};
use std::ops::{Deref, DerefMut};
use std::ptr::NonNull;

/// Like `Box<[T]>`, in memory of a chosen [`Kind`] and alignment. Any thread may drop it.
///
/// Elements are `Copy`, which keeps destructors and atomics out of memory that a device shares.
/// The alignment is never less than `T`'s own.
///
/// ```
/// use pinfold::{Buffer, Kind};
///
/// let mut samples = Buffer::<f32>::zeroed(Kind::Aligned, 1000, 64)?;
/// samples[7] = 1.5;
/// assert_eq!(samples.iter().sum::<f32>(), 1.5);
/// assert_eq!(samples.as_ptr() as usize % 64, 0);
/// # Ok::<(), pinfold::Error>(())
/// ```
pub struct Buffer<T: Copy = MaybeUninit<u8>> {
    data: NonNull<T>,
    len: usize,
    kind: Kind,
}

// SAFETY: the buffer owns its elements, as a box does.
unsafe impl<T: Copy + Send> Send for Buffer<T> {}
// SAFETY: as above.
unsafe impl<T: Copy + Sync> Sync for Buffer<T> {}

impl Buffer {
    /// Allocates `size` uninitialised bytes.
    #[inline]
    pub fn new(kind: Kind, size: usize, align: usize) -> Result<Self, Error> {
        Ok(Self {
            data: allocate(kind, size, align, Owner::Library)?.cast(),
            len: size,
            kind,
        })
    }
}

/// The size and alignment of `len` elements. An invalid alignment stays as it is, to be refused.
#[inline]
fn array_layout<T>(len: usize, align: usize) -> Result<(usize, usize), Error> {
    let align = if align.is_power_of_two() {
        align.max(align_of::<T>())
    } else {
        align
    };
    Ok((array_size(len, size_of::<T>())?, align))
}

impl<T: Copy> Buffer<T> {
    /// Allocates `len` uninitialised elements.
    #[inline]
    pub fn uninit(kind: Kind, len: usize, align: usize) -> Result<Buffer<MaybeUninit<T>>, Error> {
        let (size, align) = array_layout::<T>(len, align)?;
        Ok(Buffer {
            data: allocate(kind, size, align, Owner::Library)?.cast(),
            len,
            kind,
        })
    }

    /// Allocates `len` zeroed elements. Pages fresh from the OS are not written again.
    #[inline]
    pub fn zeroed(kind: Kind, len: usize, align: usize) -> Result<Self, Error>
    where
        T: Zeroable,
    {
        let (size, align) = array_layout::<T>(len, align)?;
        Ok(Self {
            data: allocate_zeroed(kind, size, align, Owner::Library)?.cast(),
            len,
            kind,
        })
    }

    /// Allocates `len` elements, each made from its index.
    #[inline]
    pub fn from_fn(
        kind: Kind,
        len: usize,
        align: usize,
        element: impl FnMut(usize) -> T,
    ) -> Result<Self, Error> {
        Ok(Self::uninit(kind, len, align)?.init_with(element))
    }

    /// Allocates a copy of `elements`.
    #[inline]
    pub fn from_slice(kind: Kind, elements: &[T], align: usize) -> Result<Self, Error> {
        let buffer = Self::uninit(kind, elements.len(), align)?;
        // SAFETY: the fresh buffer has as many elements, and the copy writes them all.
        unsafe {
            buffer
                .data
                .as_ptr()
                .cast::<T>()
                .copy_from_nonoverlapping(elements.as_ptr(), elements.len());
            Ok(buffer.assume_init())
        }
    }

    /// The kind of memory.
    pub fn kind(&self) -> Kind {
        self.kind
    }

    /// Turns the buffer into a counted handle, without copying.
    #[inline]
    pub fn into_shared(self) -> Result<SharedBuffer<T>, Error> {
        let buffer = ManuallyDrop::new(self);
        // SAFETY: the block is ours to give, and holds valid elements that nothing else can write.
        unsafe {
            let handle = Handle::owning(buffer.data.cast(), size_of_val::<[T]>(&buffer))?;
            Ok(SharedBuffer::from_handle(handle))
        }
    }
}

impl<T: Copy> Buffer<MaybeUninit<T>> {
    /// Sets each element from its index.
    #[inline]
    pub fn init_with(mut self, mut element: impl FnMut(usize) -> T) -> Buffer<T> {
        for (index, place) in self.iter_mut().enumerate() {
            place.write(element(index));
        }
        // SAFETY: every element was just written.
        unsafe { self.assume_init() }
    }

    /// Declares the elements initialised, as after a device has filled them.
    ///
    /// # Safety
    /// Every element has been written.
    #[inline]
    pub unsafe fn assume_init(self) -> Buffer<T> {
        let buffer = ManuallyDrop::new(self);
        Buffer {
            data: buffer.data.cast(),
            len: buffer.len,
            kind: buffer.kind,
        }
    }
}

impl<T: Copy> Deref for Buffer<T> {
    type Target = [T];

    #[inline]
    fn deref(&self) -> &[T] {
        // SAFETY: the buffer owns `len` valid elements.
        unsafe { NonNull::slice_from_raw_parts(self.data, self.len).as_ref() }
    }
}

impl<T: Copy> DerefMut for Buffer<T> {
    #[inline]
    fn deref_mut(&mut self) -> &mut [T] {
        // SAFETY: the buffer owns `len` valid elements.
        unsafe { NonNull::slice_from_raw_parts(self.data, self.len).as_mut() }
    }
}

impl<T: Copy> AsRef<[T]> for Buffer<T> {
    fn as_ref(&self) -> &[T] {
        self
    }
}

impl<T: Copy> AsMut<[T]> for Buffer<T> {
    fn as_mut(&mut self) -> &mut [T] {
        self
    }
}

impl<T: Copy> Drop for Buffer<T> {
    #[inline]
    fn drop(&mut self) {
        pool::free(self.data.as_ptr() as usize, Owner::Library);
    }
}

/// Leaves out the elements, which may be many and slow to read.
impl<T: Copy> fmt::Debug for Buffer<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { data, len, kind } = self;
        f.debug_struct("Buffer")
            .field("kind", kind)
            .field("data", data)
            .field("len", len)
            .finish()
    }
}
