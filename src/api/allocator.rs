//! Collections in pinfold's memory.

use crate::allocate::{allocate, allocate_zeroed, reallocate};
use crate::error::Error;
use crate::kind::Kind;
use crate::pool::{self, Owner};
use std::alloc::Layout;
use std::ptr::NonNull;

/// An [`allocator_api2`] (0.2 or 0.4) allocator, for its `Vec` and `Box` and for crates such as `hashbrown`.
///
/// That interface cannot say why a request failed; [`Buffer`](crate::Buffer) can.
///
/// ```
/// use allocator_api2::vec::Vec;
/// use pinfold::{Allocator, Kind};
///
/// let mut squares = Vec::new_in(Allocator::new(Kind::Aligned, 64)?);
/// squares.extend((0..100u32).map(|n| n * n));
/// assert_eq!(squares.as_ptr() as usize % 64, 0);
/// # Ok::<(), pinfold::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Allocator {
    kind: Kind,
    align: usize,
}

impl Allocator {
    /// Allocates memory of `kind`, aligned to at least `align`.
    pub fn new(kind: Kind, align: usize) -> Result<Self, Error> {
        crate::layout::Layout::new(0, align)?;
        Ok(Self { kind, align })
    }

    #[inline]
    fn request(
        &self,
        layout: Layout,
        how: impl FnOnce(Kind, usize, usize, Owner) -> Result<NonNull<u8>, Error>,
    ) -> Option<NonNull<[u8]>> {
        let align = layout.align().max(self.align);
        let data = match layout.size() {
            // Collections make up their own empty blocks and give them back, and drop ours unfreed.
            0 => NonNull::new(std::ptr::without_provenance_mut(align))?,
            size => how(self.kind, size, align, Owner::Library).ok()?,
        };
        Some(NonNull::slice_from_raw_parts(data, layout.size()))
    }

    /// # Safety
    /// `data` is a block of this allocator's with the `old` layout, and is given up on success.
    #[inline]
    unsafe fn resize(&self, data: NonNull<u8>, old: Layout, new: Layout) -> Option<NonNull<[u8]>> {
        if old.size() == 0 || new.size() == 0 {
            return self.request(new, allocate).inspect(|_| free(data, old));
        }
        // SAFETY: by the caller's promise.
        self.request(new, |kind, size, align, owner| unsafe {
            reallocate(kind, data, size, align, owner)
        })
    }
}

#[inline]
fn free(data: NonNull<u8>, layout: Layout) {
    if layout.size() > 0 {
        pool::free(data.as_ptr() as usize, Owner::Library);
    }
}

macro_rules! implement_allocator {
    ($api:ident) => {
        // SAFETY: blocks stay valid until they are freed, whatever becomes of the allocator.
        unsafe impl $api::alloc::Allocator for Allocator {
            #[inline]
            fn allocate(&self, layout: Layout) -> Result<NonNull<[u8]>, $api::alloc::AllocError> {
                self.request(layout, allocate)
                    .ok_or($api::alloc::AllocError)
            }

            #[inline]
            fn allocate_zeroed(
                &self,
                layout: Layout,
            ) -> Result<NonNull<[u8]>, $api::alloc::AllocError> {
                self.request(layout, allocate_zeroed)
                    .ok_or($api::alloc::AllocError)
            }

            #[inline]
            unsafe fn deallocate(&self, data: NonNull<u8>, layout: Layout) {
                free(data, layout);
            }

            #[inline]
            unsafe fn grow(
                &self,
                data: NonNull<u8>,
                old: Layout,
                new: Layout,
            ) -> Result<NonNull<[u8]>, $api::alloc::AllocError> {
                // SAFETY: the caller's promise is the same.
                unsafe { self.resize(data, old, new) }.ok_or($api::alloc::AllocError)
            }

            #[inline]
            unsafe fn shrink(
                &self,
                data: NonNull<u8>,
                old: Layout,
                new: Layout,
            ) -> Result<NonNull<[u8]>, $api::alloc::AllocError> {
                // SAFETY: the caller's promise is the same.
                unsafe { self.resize(data, old, new) }.ok_or($api::alloc::AllocError)
            }
        }
    };
}

implement_allocator!(allocator_api2);
// The release that hashbrown and bumpalo use.
implement_allocator!(allocator_api2_02);
