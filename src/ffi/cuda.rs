//! Streams, transfers, device addresses and page-locking in place.

use super::buffer::{borrow, null_handle, pinfold_buffer, pinfold_buffer_release, pinfold_deleter};
use super::control::time_or_never;
use super::error::{made, pinfold_error, status};
use super::store;
use crate::cuda::{self, ContextChoice, Stream};
use crate::error::{Status, error};
use crate::handle::Deleter;
use crate::sys::memory::Extent;
use std::ffi::{c_int, c_void};

/// Which CUDA context page-locked memory belongs to: one of the values below.
pub type pinfold_cuda_context = u32;
/// As for cuMemHostAlloc, the one that is current for the first thread to allocate. If that thread has
/// none on the device, the device's primary context.
pub const PINFOLD_CUDA_CURRENT_CONTEXT: pinfold_cuda_context = 0;
/// The device's primary context.
pub const PINFOLD_CUDA_PRIMARY_CONTEXT: pinfold_cuda_context = 1;

/// Chooses the device and the context that CUDA memory belongs to, before the first is allocated.
/// The default is the context that is current for the first thread to allocate, or else device 0's
/// primary one. Every device and context can use the memory, whatever is chosen.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn pinfold_cuda_choose(
    device: c_int,
    context: pinfold_cuda_context,
    error: *mut pinfold_error,
) -> Status {
    let choose = || match context {
        PINFOLD_CUDA_CURRENT_CONTEXT => cuda::choose(device, ContextChoice::Current),
        PINFOLD_CUDA_PRIMARY_CONTEXT => cuda::choose(device, ContextChoice::Primary),
        _ => Err(error!(
            InvalidArgument,
            "unknown choice of context {}: the choices are 0 and 1", context as i32
        )),
    };
    // SAFETY: `error` is null or the caller's.
    unsafe { status(error, choose) }
}

/// Declares that the program marks every buffer that it frees while a device may still use it. Then
/// only marks delay reuse: there is no fence and no cap, and a kernel that never ends holds back only
/// its own buffers. Call it before the first CUDA allocation.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn pinfold_cuda_set_marks_everything(
    marks_everything: bool,
    error: *mut pinfold_error,
) -> Status {
    let set = || {
        cuda::set_marks_everything(marks_everything);
        Ok(())
    };
    // SAFETY: `error` is null or the caller's.
    unsafe { status(error, set) }
}

/// For how many milliseconds an allocation or a trim waits for a device that finishes nothing, before
/// it fails with PINFOLD_TIMED_OUT. The default is 300000, and PINFOLD_NEVER waits for ever.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn pinfold_cuda_set_timeout(
    milliseconds: i64,
    error: *mut pinfold_error,
) -> Status {
    // SAFETY: `error` is null or the caller's.
    unsafe {
        status(error, || {
            time_or_never(milliseconds, "timeout").map(cuda::set_timeout)
        })
    }
}

/// Copies any host memory to a device, after the work on `stream`, a CUstream or cudaStream_t. When it
/// returns, `from` may be reused, though the copy may still be running. Large copies are staged on
/// several threads. The device's range must lie in one allocation. A capturing stream is refused.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn pinfold_upload(
    to: *mut c_void,
    from: *const c_void,
    size: usize,
    stream: *mut c_void,
    error: *mut pinfold_error,
) -> Status {
    // SAFETY: the bytes, the stream and `error` are the caller's.
    unsafe {
        status(error, || {
            cuda::upload_raw(to.cast(), from.cast(), size, Stream::from_raw(stream))
        })
    }
}

/// Copies from a device to any host memory, as pinfold_upload does. When it returns, the bytes are there.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn pinfold_download(
    to: *mut c_void,
    from: *const c_void,
    size: usize,
    stream: *mut c_void,
    error: *mut pinfold_error,
) -> Status {
    // SAFETY: the bytes, the stream and `error` are the caller's.
    unsafe {
        status(error, || {
            cuda::download_raw(to.cast(), from.cast(), size, Stream::from_raw(stream))
        })
    }
}

/// Marks the buffer around `address` as in use on `stream`, a CUstream or cudaStream_t, up to the
/// work queued so far. Call it after queueing the work and before the free. The memory is reused
/// only after every stream that it is marked on has passed its mark. On a stream that is capturing,
/// it is kept for as long as the graph. By default CUDA memory needs a mark only for that.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn pinfold_record_stream(
    address: *const c_void,
    stream: *mut c_void,
    error: *mut pinfold_error,
) -> Status {
    // SAFETY: the stream and `error` are the caller's.
    unsafe {
        status(error, || {
            cuda::record_stream(address, Stream::from_raw(stream))
        })
    }
}

/// Queues a copy on `stream`, if each range is all in one live buffer and they do not overlap. It
/// marks the ends that are pinfold's, so they may be freed as soon as this returns.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn pinfold_copy_async(
    to: *mut c_void,
    from: *const c_void,
    size: usize,
    stream: *mut c_void,
    error: *mut pinfold_error,
) -> Status {
    // SAFETY: the bytes, the stream and `error` are the caller's.
    unsafe {
        status(error, || {
            cuda::copy_async(to.cast(), from.cast(), size, Stream::from_raw(stream))
        })
    }
}

/// The address at which kernels reach the byte at `address`. It need not be the host's. The buffer
/// is of a CUDA kind, page-locked in place, or anyone's CUDA memory.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn pinfold_device_address(
    address: *const c_void,
    device_address: *mut *mut c_void,
    error: *mut pinfold_error,
) -> Status {
    // SAFETY: `device_address` and `error` are null or the caller's.
    unsafe {
        status(error, || {
            store(
                device_address,
                "device_address",
                cuda::device_address(address)? as *mut c_void,
            )
        })
    }
}

/// Whether the CPU may use atomic instructions on the buffer around `address`. It may not on
/// device memory, on write-combined memory, or on CUDA host memory on Tegra before Xavier.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn pinfold_atomics_safe(
    address: *const c_void,
    safe: *mut bool,
    error: *mut pinfold_error,
) -> Status {
    // SAFETY: `safe` and `error` are null or the caller's.
    unsafe { status(error, || store(safe, "safe", cuda::atomics_safe(address)?)) }
}

/// Like pinfold_buffer_wrap, and page-locks the memory for CUDA where it is. Memory that devices may
/// not write, such as a mapped file, is page-locked for them to read. After the last release, a later
/// trim, page lock or CUDA allocation unlocks it once the devices are done, and a background thread then
/// runs the deleter. Free the memory in the deleter, or after pinfold_buffer_page_unlock.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn pinfold_buffer_page_lock(
    data: *mut c_void,
    size: usize,
    deleter: pinfold_deleter,
    context: *mut c_void,
    error: *mut pinfold_error,
) -> *mut pinfold_buffer {
    let deleter = deleter.map(|function| Deleter { function, context });
    let extent = Extent {
        base: data as usize,
        len: size,
    };
    // SAFETY: the memory and `error` are the caller's.
    unsafe {
        made(error, || {
            Ok(cuda::page_lock::page_lock(extent, deleter)?.into_raw())
        })
    }
}

/// Releases a handle from pinfold_buffer_page_lock, and waits until the memory is unlocked: for the
/// work on the devices, for other counts and slices to be released, and for its deleter.
/// On failure the handle is still the caller's.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn pinfold_buffer_page_unlock(
    buffer: *mut pinfold_buffer,
    error: *mut pinfold_error,
) -> Status {
    // SAFETY: both pointers are null or the caller's, who gives up this count.
    unsafe {
        status(error, || {
            let id = cuda::page_lock::registration_of(&*borrow(buffer).ok_or_else(null_handle)?)?;
            pinfold_buffer_release(buffer);
            cuda::page_lock::await_unlocked(id);
            Ok(())
        })
    }
}
