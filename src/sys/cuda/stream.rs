//! Streams, the events that tell how far they have come, and graphs being captured.

use super::api::{Code, Failure, Handle, if_present};
use super::context::{ContextHandle, Scope, current_context};
use crate::error::{Error, error};
use crate::sys::heap;
use cudarc::driver::sys::CUevent_flags::CU_EVENT_DISABLE_TIMING;
use cudarc::driver::sys::CUuserObject_flags::CU_USER_OBJECT_NO_DESTRUCTOR_SYNC;
use std::ffi::c_void;
use std::ptr::{NonNull, null_mut};

/// A `CUstream` or `cudaStream_t`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Stream(Handle);

impl Stream {
    /// The legacy default stream of the current context.
    pub const DEFAULT: Self = Self(0);
    /// The calling thread's default stream in the current context.
    pub const PER_THREAD: Self = Self(2);

    /// # Safety
    /// `stream` is null, `CU_STREAM_LEGACY`, `CU_STREAM_PER_THREAD`, or a stream that is not
    /// destroyed while a call is using this value.
    pub unsafe fn from_raw(stream: *mut c_void) -> Self {
        Self(stream as Handle)
    }

    /// Whether its meaning depends on the current context.
    pub(crate) fn is_default(self) -> bool {
        self.0 <= Self::PER_THREAD.0
    }
}

/// A `CUevent`, which lives until its context dies.
#[derive(Clone, Copy)]
pub struct Event(Handle);

impl Event {
    /// cudarc's event, and its context.
    pub fn borrowed(event: &cudarc::driver::CudaEvent) -> (Self, ContextHandle) {
        (
            Self(event.cu_event() as Handle),
            ContextHandle::of(event.context()),
        )
    }
}

impl Scope {
    pub fn context_of(&self, stream: Stream) -> Result<ContextHandle, Failure> {
        let mut handle = 0;
        // SAFETY: a `Stream` is valid, and `handle` is a place for the result.
        let asked = unsafe { self.api.cuStreamGetCtx(stream.0, &mut handle) };
        match asked {
            Err(
                missing @ Failure {
                    code: Code::MISSING,
                    ..
                },
            ) => current_context()?.ok_or(missing),
            asked => asked.map(|()| ContextHandle(handle)),
        }
    }

    /// Unlike other uses of the legacy stream, this one fails without breaking a capture.
    pub fn is_capturing(&self, stream: Stream) -> Result<bool, Failure> {
        let mut status = 0;
        // SAFETY: a `Stream` is valid, and `status` is a place for the result.
        if_present(unsafe { self.api.cuStreamIsCapturing(stream.0, &mut status) })
            .map(|_| status != 0)
    }

    pub fn synchronize(&self, stream: Stream) -> Result<(), Failure> {
        // SAFETY: a `Stream` is valid.
        unsafe { self.api.cuStreamSynchronize(stream.0) }
    }

    /// For a caller who may free the buffers next, so a wait that fails is tried again.
    pub fn synchronize_surely(&self, stream: Stream) -> Result<(), Failure> {
        self.synchronize(stream)
            .or_else(|_| self.synchronize(stream))
    }

    /// # Safety
    /// Both ranges stay valid, and nothing else uses `to`, until the stream has done the copy.
    pub unsafe fn copy(
        &self,
        to: usize,
        from: usize,
        size: usize,
        stream: Stream,
    ) -> Result<(), Failure> {
        // SAFETY: by the caller's promise.
        unsafe { self.api.cuMemcpyAsync(to, from, size, stream.0) }
    }

    /// # Safety
    /// As for [`Scope::copy`].
    pub unsafe fn fill(
        &self,
        to: usize,
        byte: u8,
        size: usize,
        stream: Stream,
    ) -> Result<(), Failure> {
        // SAFETY: by the caller's promise.
        unsafe { self.api.cuMemsetD8Async(to, byte, size, stream.0) }
    }

    pub fn create_event(&self) -> Result<Event, Failure> {
        let mut event = 0;
        // SAFETY: `event` is a valid place for the result.
        unsafe {
            self.api
                .cuEventCreate(&mut event, CU_EVENT_DISABLE_TIMING as u32)
        }
        .map(|()| Event(event))
    }

    /// # Safety
    /// The event's context is alive.
    pub unsafe fn record(&self, event: Event, stream: Stream) -> Result<(), Failure> {
        // SAFETY: by the caller's promise.
        unsafe { self.api.cuEventRecord(event.0, stream.0) }
    }

    /// Whether the work before the event is done, or never will be. It never waits.
    ///
    /// # Safety
    /// The event belongs to `context`, which is alive.
    pub unsafe fn is_over(&mut self, event: Event, context: ContextHandle) -> bool {
        let api = self.api;
        // SAFETY: by the caller's promise.
        let query = || unsafe { api.cuEventQuery(event.0) };
        let answer = query().or_else(|failure| match failure.code {
            Code::INVALID_CONTEXT | Code::CONTEXT_IS_DESTROYED => {
                self.enter(context).and_then(|()| query())
            }
            _ => Err(failure),
        });
        answer.err().is_none_or(|failure| failure.code.is_fatal())
    }

    /// Gives `value` to the graph that `stream` is capturing. A thread of the driver's drops it when
    /// the graph, its copies and their launches are all gone; the drop must not call the driver.
    pub fn keep_with_graph<T: Send>(&self, stream: Stream, value: T) -> Result<(), Error> {
        unsafe extern "C" fn destroy<T>(value: *mut c_void) {
            // SAFETY: this is the value placed below, and it is destroyed once.
            drop(unsafe { heap::reclaim(NonNull::new_unchecked(value.cast::<T>())) });
        }
        let explain = |failure: Failure| match failure.code {
            Code::MISSING => error!(
                Unsupported,
                "a captured graph can keep a buffer only from CUDA driver API 11.3 on"
            ),
            _ => failure.explain(format_args!("give a buffer to the graph being captured")),
        };
        let (api, mut status, mut graph, mut object) = (self.api, 0, 0, 0);
        // SAFETY: the pointers are null or valid places. The object owns the value once it exists.
        unsafe {
            api.cuStreamGetCaptureInfo_v2(
                stream.0,
                &mut status,
                null_mut(),
                &mut graph,
                null_mut(),
                null_mut(),
            )
            .map_err(explain)?;
            if graph == 0 {
                // The capture is broken already, and will give no graph.
                return Ok(());
            }
            let value = heap::place(value)?.as_ptr().cast();
            api.cuUserObjectCreate(
                &mut object,
                value,
                destroy::<T>,
                1,
                CU_USER_OBJECT_NO_DESTRUCTOR_SYNC as u32,
            )
            .inspect_err(|_| destroy::<T>(value))
            .map_err(explain)?;
            let retained = api.cuGraphRetainUserObject(graph, object, 1, 0);
            retained
                .and(api.cuUserObjectRelease(object, 1))
                .map_err(explain)
        }
    }
}
