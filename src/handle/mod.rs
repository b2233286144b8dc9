//! Counted handles, the one way to keep memory alive. The count lives on the ordinary heap, never in or beside the data.

mod count;
pub mod deleters;
mod wrapped;

pub use deleters::Deleter;
pub use wrapped::{all as all_wrapped, find as find_wrapped};

use crate::error::{Error, error};
use crate::layout::Layout;
use crate::pool::{self, Claim, Found, Owner, Purpose, records};
use crate::sys::memory::Extent;
use count::Count;
use std::mem::ManuallyDrop;
use std::ptr::NonNull;

/// All that another copy of the library in this process needs to use one of our handles.
/// A Haskell program and a C library beside it can each have a copy, so this layout is fixed.
#[repr(C)]
pub struct Header {
    count: Count,
    data: usize,
    size: usize,
    /// The handle that a slice keeps alive. It is never itself a slice.
    whole: Option<Handle>,
    destroy: unsafe extern "C" fn(NonNull<Header>),
}

#[repr(C)]
struct Record {
    header: Header,
    backing: Backing,
}

/// What the last release lets go of. A tag of its own is quicker to test than one in a niche.
#[repr(u8)]
enum Backing {
    Slice,
    Block,
    /// A block that something else owns.
    Claimed(#[expect(dead_code, reason = "kept for its drop")] Claim),
    Wrapped(wrapped::Listing),
}

/// One count on a buffer.
#[repr(transparent)]
pub struct Handle(NonNull<Header>);

// SAFETY: only the atomic count ever changes.
unsafe impl Send for Handle {}
// SAFETY: as above.
unsafe impl Sync for Handle {}

impl Handle {
    /// `owned` runs once there is a record, so that its result is built in place.
    #[inline(always)]
    fn new(
        extent: Extent,
        owned: impl FnOnce() -> (Option<Handle>, Backing),
    ) -> Result<Self, Error> {
        let record = records::blank::<Record>()?;
        let (whole, backing) = owned();
        let header = Header {
            count: Count::one(),
            data: extent.base,
            size: extent.len,
            whole,
            destroy,
        };
        // SAFETY: the record is ours, and fits.
        unsafe { record.write(Record { header, backing }) };
        Ok(Self(record.cast()))
    }

    /// Takes over a block that was allocated for [`Owner::Library`]. On failure, frees it.
    ///
    /// # Safety
    /// The block has `size` bytes, and nothing else will free it.
    #[inline(always)]
    pub unsafe fn owning(data: NonNull<u8>, size: usize) -> Result<Self, Error> {
        let extent = Extent {
            base: data.as_ptr() as usize,
            len: size,
        };
        Self::new(extent, || (None, Backing::Block))
            .inspect_err(|_| pool::free(extent.base, Owner::Library))
    }

    /// A handle on the live block around `address`, if any, which then outlasts its owner's free.
    pub fn on_block(address: usize, purpose: Purpose) -> Result<Option<(Self, Found)>, Error> {
        let claimed = Claim::new(address, purpose)?;
        let handle = |(claim, found): (Claim, Found)| {
            Ok((
                Self::new(found.extent, || (None, Backing::Claimed(claim)))?,
                found,
            ))
        };
        claimed.map(handle).transpose()
    }

    /// A handle on memory that is not ours. On failure the deleter is not called.
    pub fn wrap(data: usize, size: usize, deleter: Option<Deleter>) -> Result<Self, Error> {
        Layout::new(size, 1)?;
        if data == 0 {
            return Err(error!(InvalidArgument, "cannot wrap a null pointer"));
        } else if data.checked_add(size).is_none() {
            return Err(error!(
                InvalidSize,
                "{size} bytes at {data:#x} overflow the address space"
            ));
        }
        let extent = Extent {
            base: data,
            len: size,
        };
        let handle = Self::new(extent, || (None, Backing::Slice))?;
        let record = handle.0.cast::<Record>().as_ptr();
        // SAFETY: nothing else sees the record until it is listed.
        wrapped::add(handle.0, extent, deleter, |listing| unsafe {
            (*record).backing = Backing::Wrapped(listing)
        })?;
        Ok(handle)
    }

    /// Wraps a handle of another copy of the library, so that this copy can look its memory up.
    #[cfg(feature = "haskell")]
    pub fn made_known(self) -> Result<Self, Error> {
        if self.backing().is_some() {
            return Ok(self);
        }
        let Extent { base, len } = self.extent();
        Deleter::with_owner(self, |_, deleter| Self::wrap(base, len, Some(deleter)))
    }

    /// A handle on `size` bytes from `offset`, which keeps the whole buffer alive.
    #[inline(always)]
    pub fn slice(&self, offset: usize, size: usize) -> Result<Self, Error> {
        let part = self.part(offset, size)?;
        let whole = self.header().whole.as_ref().unwrap_or(self);
        Self::new(part, || (Some(whole.clone()), Backing::Slice))
    }

    /// [`Handle::slice`], which needs no second record if this is the only count on a claim.
    pub fn into_slice(self, offset: usize, size: usize) -> Result<Self, Error> {
        if !matches!(self.backing(), Some(Backing::Claimed(_))) || !self.header().count.is_one() {
            return self.slice(offset, size);
        }
        let (Extent { base, len }, header) = (self.part(offset, size)?, self.0.as_ptr());
        // SAFETY: nothing else can reach the record.
        unsafe { ((*header).data, (*header).size) = (base, len) };
        Ok(self)
    }

    #[inline(always)]
    fn part(&self, offset: usize, size: usize) -> Result<Extent, Error> {
        #[cold]
        fn out_of_range(offset: usize, size: usize, len: usize) -> Error {
            let past = (offset as u128 + size as u128) - len as u128;
            error!(
                OutOfRange,
                "a slice of {size} bytes at offset {offset} ends {past} bytes past the end of a buffer of {len} bytes"
            )
        }
        let Extent { base, len } = self.extent();
        if offset > len || size > len - offset {
            return Err(out_of_range(offset, size, len));
        }
        Ok(Extent {
            base: base + offset,
            len: size,
        })
    }

    #[inline]
    pub fn extent(&self) -> Extent {
        Extent {
            base: self.header().data,
            len: self.header().size,
        }
    }

    /// The deleter, if this copy of the library wrapped the memory with one.
    pub fn deleter(&self) -> Option<Deleter> {
        match self.backing()? {
            Backing::Wrapped(listing) => listing.deleter(),
            _ => None,
        }
    }

    #[inline]
    pub fn into_raw(self) -> NonNull<Header> {
        ManuallyDrop::new(self).0
    }

    /// # Safety
    /// `header` came from `into_raw`, here or in another copy, and the caller gives up that count.
    #[inline]
    pub unsafe fn from_raw(header: NonNull<Header>) -> Self {
        Self(header)
    }

    #[inline]
    fn header(&self) -> &Header {
        // SAFETY: our count keeps the record alive.
        unsafe { self.0.as_ref() }
    }
}

impl Clone for Handle {
    #[inline]
    fn clone(&self) -> Self {
        self.header().count.retain();
        Self(self.0)
    }
}

impl Drop for Handle {
    #[inline]
    fn drop(&mut self) {
        let header = self.header();
        if header.count.release(|| self.is_unlisted()) {
            // SAFETY: that was the last count.
            unsafe { (header.destroy)(self.0) };
        }
    }
}

impl Handle {
    #[inline]
    fn is_unlisted(&self) -> bool {
        self.backing()
            .is_some_and(|backing| !matches!(backing, Backing::Wrapped(_)))
    }

    /// Another copy of the library keeps its own to itself.
    #[inline]
    fn backing(&self) -> Option<&Backing> {
        let is_ours =
            std::ptr::fn_addr_eq(self.header().destroy, destroy as unsafe extern "C" fn(_));
        // SAFETY: our own headers start a record.
        is_ours.then(|| unsafe { &self.0.cast::<Record>().as_ref().backing })
    }
}

#[inline(never)]
unsafe extern "C" fn destroy(header: NonNull<Header>) {
    let record = header.cast::<Record>();
    // SAFETY: the count is spent, and all that the record owns is moved out before it goes.
    unsafe {
        let Record { header, backing } = record.as_ref();
        match backing {
            Backing::Block => {
                let data = header.data;
                records::reclaim(record);
                pool::free(data, Owner::Library);
            }
            Backing::Slice => {
                let whole = std::ptr::read(&header.whole);
                records::reclaim(record);
                drop(whole);
            }
            _ => destroy_slowly(record),
        }
    }
}

/// # Safety
/// The record's count is spent.
#[inline(never)]
unsafe extern "C" fn destroy_slowly(record: NonNull<Record>) {
    // SAFETY: by the caller's promise, and a wrapped record leaves the list before it is freed.
    unsafe {
        if let Backing::Wrapped(listing) = &record.as_ref().backing {
            wrapped::remove(listing);
        }
        record.drop_in_place();
        records::reclaim(record);
    }
}

/// # Safety
/// This is a forked child's handler.
pub unsafe fn reset_in_child() {
    // SAFETY: by the caller's promise.
    unsafe {
        wrapped::reset_in_child();
        deleters::reset_in_child();
    }
}
