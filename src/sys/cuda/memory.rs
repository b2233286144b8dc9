//! Page-locking host memory, and asking the driver about an address.

use super::api::{self, Code, Failure};
use super::attributes::attributes;
use super::context::{ContextHandle, FOR_ALL_DEVICES, Scope};
use super::start::is_forked_child;
use crate::sys::memory::Extent;
use cudarc::driver::sys::CUmemorytype::CU_MEMORYTYPE_HOST;
use cudarc::driver::sys::CUpointer_attribute::*;
use cudarc::driver::sys::{
    CU_MEMHOSTALLOC_WRITECOMBINED, CU_MEMHOSTREGISTER_DEVICEMAP, CU_MEMHOSTREGISTER_PORTABLE,
    CU_MEMHOSTREGISTER_READ_ONLY,
};

impl Scope {
    /// # Safety
    /// The extent stays mapped until it is unregistered or the context dies.
    pub unsafe fn register(&self, extent: Extent, is_read_only: bool) -> Result<(), Failure> {
        let access = if is_read_only {
            CU_MEMHOSTREGISTER_READ_ONLY
        } else {
            0
        };
        let flags = CU_MEMHOSTREGISTER_PORTABLE | CU_MEMHOSTREGISTER_DEVICEMAP | access;
        // SAFETY: by the caller's promise.
        unsafe {
            self.api
                .cuMemHostRegister_v2(extent.base, extent.len, flags)
        }
    }

    /// # Safety
    /// We registered it, and no device uses it.
    pub unsafe fn unregister(&self, base: usize) -> Result<(), Failure> {
        // SAFETY: by the caller's promise.
        match unsafe { self.api.cuMemHostUnregister(base) } {
            Err(Failure {
                code: Code::NOT_REGISTERED,
                ..
            }) => Ok(()),
            result => result,
        }
    }

    pub fn allocate_host(&self, len: usize, write_combined: bool) -> Result<usize, Failure> {
        let caching = if write_combined {
            CU_MEMHOSTALLOC_WRITECOMBINED
        } else {
            0
        };
        let mut base = 0;
        // SAFETY: `base` is a valid place for the result.
        unsafe {
            self.api
                .cuMemHostAlloc(&mut base, len, FOR_ALL_DEVICES | caching)
        }?;
        Ok(base)
    }

    /// # Safety
    /// It came from `allocate_host` in a context that still lives, and nothing uses it.
    pub unsafe fn free_host(&self, base: usize) -> Result<(), Failure> {
        // SAFETY: by the caller's promise.
        unsafe { self.api.cuMemFreeHost(base) }
    }

    /// Where the current context's device finds page-locked host memory.
    pub fn device_address(&self, host: usize) -> Result<usize, Failure> {
        let mut address = 0;
        // SAFETY: `address` is a valid place for the result, and the driver checks `host`.
        unsafe { self.api.cuMemHostGetDevicePointer_v2(&mut address, host, 0) }.map(|()| address)
    }

    pub fn is_write_combined(&self, host: usize) -> Result<bool, Failure> {
        let mut flags = 0;
        // SAFETY: `flags` is a valid place for the result, and the driver checks `host`.
        match unsafe { self.api.cuMemHostGetFlags(&mut flags, host) } {
            // Only what cuMemHostAlloc made is sure to have flags, and only that is write-combined.
            Err(Failure {
                code: Code::INVALID_VALUE,
                ..
            }) => Ok(false),
            result => result.map(|()| flags & CU_MEMHOSTALLOC_WRITECOMBINED != 0),
        }
    }

    /// Enters a context in which the memory can be used.
    pub fn enter_owner_of(&mut self, pointee: &Pointee) -> Result<(), Failure> {
        match pointee.context {
            Some(context) => self.enter(context),
            None if self.current_device()? == Some(pointee.device) => Ok(()),
            None => self.enter_primary(pointee.device).map(drop),
        }
    }
}

/// An allocation or registration that the driver knows.
#[derive(Clone, Copy, Debug)]
pub struct Pointee {
    pub extent: Extent,
    /// Whether the CPU reaches it at these addresses.
    pub is_host: bool,
    pub device: i32,
    /// Memory from a pool or from `cuMemCreate` has none.
    context: Option<ContextHandle>,
}

/// What the driver has at `address`. A driver that nobody has started has nothing, and stays so.
pub fn pointee(address: usize) -> Result<Option<Pointee>, Failure> {
    let Some(api) = api::load().ok().filter(|_| !is_forked_child()) else {
        return Ok(None);
    };
    let wanted = [
        CU_POINTER_ATTRIBUTE_MEMORY_TYPE,
        CU_POINTER_ATTRIBUTE_HOST_POINTER,
        CU_POINTER_ATTRIBUTE_RANGE_START_ADDR,
        CU_POINTER_ATTRIBUTE_RANGE_SIZE,
        CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL,
        CU_POINTER_ATTRIBUTE_CONTEXT,
    ];
    match attributes(api, address, wanted) {
        Ok([0, ..]) => Ok(None),
        Ok([sort, host, base, len, device, context]) => Ok(Some(Pointee {
            extent: Extent { base, len },
            is_host: sort == CU_MEMORYTYPE_HOST as usize && host == address,
            device: device as i32,
            context: (context != 0).then_some(ContextHandle(context)),
        })),
        Err(Failure {
            code:
                Code::INVALID_VALUE
                | Code::NOT_INITIALIZED
                | Code::DEINITIALIZED
                | Code::STUB_LIBRARY
                | Code::NO_DEVICE
                | Code::INVALID_CONTEXT
                | Code::MISSING
                | Code::CONTEXT_IS_DESTROYED
                | Code::DRIVER_MISMATCH,
            ..
        }) => Ok(None),
        Err(failure) => Err(failure),
    }
}
