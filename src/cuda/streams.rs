//! Work on streams: marking buffers, and copies that mark their own.

use super::place;
use crate::device::{contexts, loss, marks};
use crate::error::{Error, error};
use crate::handle::{self, Handle};
use crate::lookup::lookup;
use crate::pool::Purpose;
use crate::source::cuda_home as home;
use crate::sys::cuda::{self, Code, Context, ContextHandle, Failure, Pointee, Scope, Stream};
use crate::sys::memory::Extent;
use cudarc::driver::CudaStream;

/// A scope in the context of `stream`.
///
/// A default stream on a thread with no context is, as for the CUDA runtime, the primary
/// context's. If that is not active it has no work, and the home will do.
pub(super) fn enter(stream: Stream, memory: Option<&Pointee>) -> Result<(Scope, Context), Error> {
    let explain = |failure: Failure| failure.explain(format_args!("use the stream"));
    let mut scope = Scope::open(cuda::started()?).map_err(explain)?;
    if !stream.is_default() {
        scope
            .context_of(stream)
            .and_then(|context| scope.enter(context))
            .map_err(explain)?;
    // Even asking for the legacy stream's context breaks a capture.
    } else if cuda::current_context().map_err(explain)?.is_none() {
        let device = home::chosen_device().unwrap_or(0);
        match memory {
            Some(memory) => scope.enter_owner_of(memory),
            None if scope.is_primary_active(device).map_err(explain)? => {
                scope.enter_primary(device).map(drop)
            }
            None => scope.enter(loss::ready()?.context.handle),
        }
        .map_err(explain)?;
    }
    let handle = cuda::current_context().map_err(explain)?;
    let context = contexts::see(&mut scope, handle.expect("a context was just entered"))?;
    Ok((scope, context))
}

pub(super) fn stream_of(stream: &CudaStream) -> Stream {
    // SAFETY: each caller keeps cudarc's stream while it uses the handle, or only compares that.
    unsafe { Stream::from_raw(stream.cu_stream().cast()) }
}

/// A scope in the context of cudarc's stream. In it cudarc's own calls leave the thread as it was.
pub(super) fn enter_cudarc(stream: &CudaStream) -> Result<(Scope, Context), Error> {
    let mut scope = Scope::open(cuda::started()?)
        .and_then(|mut scope| {
            scope
                .enter(ContextHandle::of(stream.context()))
                .map(|()| scope)
        })
        .map_err(|failure| failure.explain(format_args!("use the stream")))?;
    let context = contexts::see(&mut scope, ContextHandle::of(stream.context()))?;
    Ok((scope, context))
}

pub(super) fn refuse_capture(scope: &Scope, stream: Stream) -> Result<(), Error> {
    match is_capturing(scope, stream)? {
        false => Ok(()),
        true => Err(error!(
            InvalidArgument,
            "the stream is capturing a graph, which cannot hold a copy that the host takes part in or waits for; \
             use CudaHost memory and the asynchronous copy"
        )),
    }
}

pub(super) fn is_capturing(scope: &Scope, stream: Stream) -> Result<bool, Error> {
    scope
        .is_capturing(stream)
        .map_err(|failure| failure.explain(format_args!("use the stream")))
}

/// Adds a handle on everything of ours that keeps `address` valid: its block, and each range that
/// wraps it.
pub(super) fn keep(address: usize, purpose: Purpose, kept: &mut Vec<Handle>) -> Result<(), Error> {
    let block = Handle::on_block(address, purpose)?.map(|(block, _)| block);
    let wrapped = handle::all_wrapped(address)?;
    kept.try_reserve(wrapped.len() + usize::from(block.is_some()))?;
    kept.extend(block.into_iter().chain(wrapped));
    Ok(())
}

/// The handles that a mark on `address` keeps. The buffer must be one that we keep alive.
pub fn markable(address: usize, purpose: Purpose) -> Result<Vec<Handle>, Error> {
    cuda::started()?;
    let (info, mut kept) = (lookup(address as *const u8)?, Vec::new());
    keep(address, purpose, &mut kept)?;
    Some(kept).filter(|kept| !kept.is_empty()).ok_or_else(|| {
        error!(
            InvalidArgument,
            "the CUDA buffer of {} bytes at {:#x} is not pinfold's, so pinfold cannot keep it; wrap it in a handle",
            info.size,
            info.base
        )
    })
}

/// Marks the buffer around `address` as in use on `stream`, up to the work queued so far. If it is
/// freed, it is reused only after every stream that it is marked on has passed its mark.
///
/// It is needed only after [`set_marks_everything`](super::set_marks_everything), for memory of
/// another kind or wrapped, and for a graph. Call it after queueing the work and before the free. On a stream that is capturing, the buffer
/// is kept for as long as the graph. If the driver cannot place the mark, the call waits for the
/// stream before it gives the error.
pub fn record_stream<T: ?Sized>(address: *const T, stream: Stream) -> Result<(), Error> {
    let kept = markable(address.addr(), Purpose::InFlight)?;
    let inspect = || {
        let (scope, context) = enter(stream, None)?;
        is_capturing(&scope, stream).map(|is_capturing| (scope, context, is_capturing))
    };
    // Only a stream that cannot be used at all may leave the buffer unmarked.
    match inspect().or_else(|_| inspect())? {
        (scope, _, true) => {
            scope.keep_with_graph(stream, markable(address.addr(), Purpose::Recorded)?)
        }
        (mut scope, context, false) => marks::mark(&mut scope, context, stream, kept).map(drop),
    }
}

/// Queues a copy of `size` bytes on `stream`, if each range lies in one live buffer, and marks the
/// ends that are pinfold's. They may be freed as soon as this returns.
///
/// # Safety
/// Until the stream has done the copy, nothing writes either range, reads the first, or frees an
/// end that is not pinfold's.
pub unsafe fn copy_async(
    to: *mut u8,
    from: *const u8,
    size: usize,
    stream: Stream,
) -> Result<(), Error> {
    cuda::started()?;
    let (to, from) = (to.addr(), from.addr());
    let (target, source) = (place::locate(to, size)?, place::locate(from, size)?);
    refuse_overlap(to, from, size)?;
    if size == 0 {
        return Ok(());
    }
    if target.is_wrapped
        && home::is_read_only(Extent {
            base: to,
            len: size,
        })
    {
        return Err(error!(
            InvalidArgument,
            "the {size} bytes at {to:#x} are page-locked only for devices to read"
        ));
    }
    let (mut scope, context) = enter(stream, target.on_device.or(source.on_device).as_ref())?;
    let (is_capturing, mut kept) = (is_capturing(&scope, stream)?, Vec::new());
    for (address, end) in [(to, &target), (from, &source)] {
        if !end.is_foreign {
            keep(
                address,
                if is_capturing {
                    Purpose::Recorded
                } else {
                    Purpose::InFlight
                },
                &mut kept,
            )?;
        }
    }
    let mut kept = Some(kept).filter(|kept| !kept.is_empty());
    // A graph gets the buffers first, so that it never has the copy without them.
    if is_capturing && let Some(kept) = kept.take() {
        scope.keep_with_graph(stream, kept)?;
    }
    // SAFETY: both ranges are in live buffers, and stay so by our handles or the caller's promise.
    unsafe { scope.copy(to, from, size, stream) }
        .map_err(|failure| failure.explain(format_args!("copy {size} bytes")))?;
    kept.map_or(Ok(()), |kept| {
        marks::mark(&mut scope, context, stream, kept).map(drop)
    })
}

pub fn refuse_overlap(to: usize, from: usize, size: usize) -> Result<(), Error> {
    if to.abs_diff(from) < size {
        return Err(error!(
            InvalidArgument,
            "the {size} bytes at {from:#x} and at {to:#x} overlap, which CUDA cannot copy"
        ));
    }
    Ok(())
}

/// Queues `work` on device memory and waits for it.
///
/// The thread's own default stream comes after the legacy stream's work, as `cudaMemcpy` does. The
/// legacy stream itself would break other threads' captures.
pub fn run_now(
    memory: &Pointee,
    verb: &str,
    size: usize,
    work: impl FnOnce(&Scope, Stream) -> Result<(), Failure>,
) -> Result<(), Error> {
    let explain = |failure: Failure| match failure.code {
        Code::INVALID_VALUE => error!(
            CudaFailed,
            "cannot {verb} {size} bytes: {failure}; part of the range may not be mapped"
        ),
        _ => failure.explain(format_args!("{verb} {size} bytes")),
    };
    let (mut scope, stream) = (
        Scope::open(cuda::started()?).map_err(explain)?,
        Stream::PER_THREAD,
    );
    scope.enter_owner_of(memory).map_err(explain)?;
    refuse_capture(&scope, stream)?;
    work(&scope, stream).map_err(explain)?;
    scope.synchronize_surely(stream).map_err(explain)
}
