//! Uploads and downloads between any host memory and a device.

use super::place;
use super::staging::{self, Direction, Transfer};
use super::streams::{self, stream_of};
use crate::error::{Error, error};
use crate::layout::Layout;
use crate::lookup::{check_if_ours, pointee};
use crate::policy::LEAST_STAGED_DOWNLOAD;
use crate::pool::Purpose;
use crate::source::cuda_home as home;
use crate::sys::cuda::{self, Failure, Scope, Stream};
use crate::sys::memory::Extent;
use crate::sys::thread::Uncancellable;
use bytemuck::Pod;
use cudarc::driver::{CudaStream, DevicePtr, DevicePtrMut};

/// Copies a slice to a device, after the work on `stream`. The copy may still be running when this
/// returns, but `from` is no longer needed.
///
/// Large slices are staged on several threads. A stream that is capturing a graph is refused.
///
/// ```no_run
/// use cudarc::driver::CudaContext;
/// use pinfold::cuda::{download, upload};
///
/// let stream = CudaContext::new(0)?.default_stream();
/// let (mut samples, mut device) = (vec![0.5f32; 1 << 28], stream.alloc_zeros(1 << 28)?);
/// upload(&stream, &samples, &mut device)?;
/// download(&stream, &device, &mut samples)?;
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub fn upload<T: Pod>(
    stream: &CudaStream,
    from: &[T],
    to: &mut impl DevicePtrMut<T>,
) -> Result<(), Error> {
    check_lengths(from.len(), to.len())?;
    let _scope = enter_unless_capturing(stream)?;
    let (to, _after) = to.device_ptr_mut(stream);
    // SAFETY: cudarc orders the slice's other uses around the stream's work.
    unsafe {
        upload_raw(
            to as *mut u8,
            from.as_ptr().cast(),
            size_of_val(from),
            stream_of(stream),
        )
    }
}

/// Copies all of `from` to the start of a slice, after the work on `stream`, as [`upload`] does. The
/// elements are there when this returns.
pub fn download<T: Pod>(
    stream: &CudaStream,
    from: &impl DevicePtr<T>,
    to: &mut [T],
) -> Result<(), Error> {
    check_lengths(from.len(), to.len())?;
    let to = &mut to[..from.len()];
    let _scope = enter_unless_capturing(stream)?;
    let (from, _after) = from.device_ptr(stream);
    // SAFETY: as in `upload`, and any bytes are valid elements.
    unsafe {
        download_raw(
            to.as_mut_ptr().cast(),
            from as *const u8,
            size_of_val(to),
            stream_of(stream),
        )
    }
}

/// It comes before cudarc waits for the slice's events, which would break the capture.
fn enter_unless_capturing(stream: &CudaStream) -> Result<Scope, Error> {
    let (scope, _) = streams::enter_cudarc(stream)?;
    streams::refuse_capture(&scope, stream_of(stream)).map(|()| scope)
}

fn check_lengths(from: usize, to: usize) -> Result<(), Error> {
    (from <= to)
        .then_some(())
        .ok_or_else(|| error!(OutOfRange, "{from} elements do not fit in a slice of {to}"))
}

/// [`upload`] for bare addresses. The device's range must lie in one allocation.
///
/// # Safety
/// `from` has `size` bytes. Nothing else uses the device's range, or frees it unless a handle wraps
/// it, until the stream has done the copy.
pub unsafe fn upload_raw(
    to: *mut u8,
    from: *const u8,
    size: usize,
    stream: Stream,
) -> Result<(), Error> {
    let (direction, host, device) = (Direction::Upload, from.addr(), to.addr());
    // SAFETY: by the caller's promise.
    unsafe {
        run(Transfer {
            direction,
            host,
            device,
            size,
            stream,
        })
    }
}

/// [`download`] for bare addresses. The device's range must lie in one allocation.
///
/// # Safety
/// `to` has `size` bytes, and nothing else uses them or frees the device's range during the call.
pub unsafe fn download_raw(
    to: *mut u8,
    from: *const u8,
    size: usize,
    stream: Stream,
) -> Result<(), Error> {
    let (direction, host, device) = (Direction::Download, to.addr(), from.addr());
    // SAFETY: by the caller's promise.
    unsafe {
        run(Transfer {
            direction,
            host,
            device,
            size,
            stream,
        })
    }
}

unsafe fn run(transfer: Transfer) -> Result<(), Error> {
    let Transfer {
        direction,
        host,
        device,
        size,
        stream,
    } = transfer;
    let _uncancellable = Uncancellable::new();
    cuda::started()?;
    Layout::new(size, 1)?;
    if size == 0 {
        return Ok(());
    }
    let end = place::locate(device, size)?;
    let on_device = end.on_device.ok_or_else(|| {
        error!(
            InvalidArgument,
            "{device:#x} is host memory, where device memory is needed; are the two ends swapped?"
        )
    })?;
    let is_direct = is_direct(transfer)?;
    let (mut scope, context) = streams::enter(stream, Some(&on_device))?;
    streams::refuse_capture(&scope, stream)?;
    let mut kept = Vec::new();
    if !end.is_foreign {
        streams::keep(device, Purpose::InFlight, &mut kept)?;
    }
    // SAFETY: the device's range has been checked, and the host's is the caller's until we return.
    unsafe {
        match is_direct {
            true => transfer.queue(&scope, host, 0, size),
            false => staging::run(transfer, &mut scope, context, kept),
        }?;
    }
    if !is_direct && direction == Direction::Upload {
        return Ok(());
    }
    // After staging there is nothing left to wait for, but only this tells of a device that faulted.
    let explain = |failure: Failure| failure.explain(format_args!("copy {size} bytes"));
    scope.synchronize_surely(stream).map_err(explain)
}

/// Checks the host's end, and says whether the driver should copy with no staging of ours.
fn is_direct(
    Transfer {
        direction,
        host,
        size,
        ..
    }: Transfer,
) -> Result<bool, Error> {
    if host == 0 || host.checked_add(size).is_none() {
        return Err(error!(
            InvalidArgument,
            "the {size} bytes at {host:#x} are null or overflow"
        ));
    }
    check_if_ours(host, size)?;
    let is_download = direction == Direction::Download;
    match pointee(host)? {
        // CUDA does not promise to be done with a pageable source when it returns.
        None => Ok(is_download && size < LEAST_STAGED_DOWNLOAD),
        Some(memory) if !memory.is_host => Err(error!(
            InvalidArgument,
            "{host:#x} is device memory, where host memory is needed; copy between devices with pinfold_copy_async"
        )),
        Some(memory) => {
            let is_read_only = || {
                home::is_read_only(Extent {
                    base: host,
                    len: size,
                })
            };
            Ok(host + size <= memory.extent.end() && !(is_download && is_read_only()))
        }
    }
}
