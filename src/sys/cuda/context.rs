//! Contexts: entering them, and telling when they have died.

use super::api::{self, Api, Code, Failure, Handle, if_present};
use super::attributes::attributes;
use cudarc::driver::sys::CUpointer_attribute::CU_POINTER_ATTRIBUTE_BUFFER_ID;
use cudarc::driver::sys::CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_RELAXED;
use cudarc::driver::sys::{CU_MEMHOSTALLOC_DEVICEMAP, CU_MEMHOSTALLOC_PORTABLE};
use std::marker::PhantomData;

/// A `CUcontext`. A primary context keeps its handle when it is destroyed and made again.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ContextHandle(pub(super) Handle);

impl ContextHandle {
    pub fn of(context: &cudarc::driver::CudaContext) -> Self {
        Self(context.cu_ctx() as Handle)
    }
}

/// The flags of the host memory that we have the driver allocate.
pub(super) const FOR_ALL_DEVICES: u32 = CU_MEMHOSTALLOC_PORTABLE | CU_MEMHOSTALLOC_DEVICEMAP;

/// The thread's context. In a callback, where the driver refuses every call, it has none.
#[inline]
pub fn current_context() -> Result<Option<ContextHandle>, Failure> {
    let mut handle = 0;
    // SAFETY: `handle` is a valid place for the result.
    match api::load().map(|api| unsafe { api.cuCtxGetCurrent(&mut handle) }) {
        Ok(Err(failure)) if failure.code != Code::NOT_PERMITTED => Err(failure),
        _ => Ok((handle != 0).then_some(ContextHandle(handle))),
    }
}

pub(super) fn is_primary_active(api: &Api, device: i32) -> Result<bool, Failure> {
    let (mut flags, mut active) = (0, 0);
    // SAFETY: both are valid places for results.
    unsafe { api.cuDevicePrimaryCtxGetState(device, &mut flags, &mut active) }.map(|()| active != 0)
}

/// A stretch of calls on one thread that other threads' graph captures do not forbid. When it
/// ends, the thread's capture mode and current context are as they were.
pub struct Scope {
    pub(super) api: &'static Api,
    previous_mode: u32,
    pushed: usize,
    retained: Option<i32>,
    on_this_thread: PhantomData<*const ()>,
}

impl Scope {
    pub fn open(api: &'static Api) -> Result<Self, Failure> {
        let mut mode = CU_STREAM_CAPTURE_MODE_RELAXED as u32;
        // SAFETY: `mode` is a valid place for the result.
        if_present(unsafe { api.cuThreadExchangeStreamCaptureMode(&mut mode) })?;
        Ok(Self {
            api,
            previous_mode: mode,
            pushed: 0,
            retained: None,
            on_this_thread: PhantomData,
        })
    }

    /// The device of the current context. The driver's device handles are its ordinals.
    pub fn current_device(&self) -> Result<Option<i32>, Failure> {
        let mut device = 0;
        // SAFETY: `device` is a valid place for the result.
        match unsafe { self.api.cuCtxGetDevice(&mut device) } {
            Err(Failure {
                code: Code::INVALID_CONTEXT | Code::CONTEXT_IS_DESTROYED | Code::MISSING,
                ..
            }) => Ok(None),
            result => result.map(|()| Some(device)),
        }
    }

    /// Makes a context current that is known to be alive.
    pub fn enter(&mut self, context: ContextHandle) -> Result<(), Failure> {
        if current_context()? != Some(context) {
            // SAFETY: handles come from the driver, and destroying one while it is in use is the destroyer's fault.
            unsafe { self.api.cuCtxPushCurrent_v2(context.0) }?;
            self.pushed += 1;
        }
        Ok(())
    }

    pub fn is_primary_active(&self, device: i32) -> Result<bool, Failure> {
        is_primary_active(self.api, device)
    }

    /// Makes the device's primary context current. A scope does this once at most.
    pub fn enter_primary(&mut self, device: i32) -> Result<ContextHandle, Failure> {
        let mut handle = 0;
        // SAFETY: `handle` is a valid place for the result.
        unsafe { self.api.cuDevicePrimaryCtxRetain(&mut handle, device) }?;
        self.retained = Some(device);
        self.enter(ContextHandle(handle))
            .map(|()| ContextHandle(handle))
    }

    /// Keeps the primary context that this scope has entered retained for good.
    pub fn keep_primary(&mut self) {
        self.retained = None;
    }

    /// [`Scope::follow`] for the thread's context, unless it has none. One that has been destroyed
    /// can still be current.
    pub fn follow_current(&mut self) -> Result<Option<Context>, Failure> {
        match current_context()?
            .map(|handle| self.follow(handle))
            .transpose()
        {
            Err(failure) if judge(failure) == Ok(false) => Ok(None),
            followed => followed,
        }
    }

    /// Enters a live context and starts to watch it.
    pub fn follow(&mut self, handle: ContextHandle) -> Result<Context, Failure> {
        self.enter(handle)?;
        let (api, mut id, mut canary) = (self.api, 0, 0);
        // SAFETY: both are valid places for results, and the canary is ours alone.
        unsafe {
            let id = if_present(api.cuCtxGetId(handle.0, &mut id))?.then_some(id);
            api.cuMemHostAlloc(&mut canary, 1, FOR_ALL_DEVICES)?;
            let canary_id =
                buffer_id(api, canary).inspect_err(|_| _ = api.cuMemFreeHost(canary))?;
            Ok(Context {
                api,
                handle,
                id,
                canary,
                canary_id,
            })
        }
    }
}

impl Drop for Scope {
    fn drop(&mut self) {
        // SAFETY: each call undoes one that this scope made on this thread. If one fails, the driver is gone.
        unsafe {
            for _ in 0..self.pushed {
                let _ = self.api.cuCtxPopCurrent_v2(&mut 0);
            }
            if let Some(device) = self.retained {
                let _ = self.api.cuDevicePrimaryCtxRelease(device);
            }
            let _ = self
                .api
                .cuThreadExchangeStreamCaptureMode(&mut self.previous_mode);
        }
    }
}

/// One life of a context.
///
/// The driver frees a destroyed context's handle, and has no ids for contexts before API 12.0. So
/// we also keep a canary: one byte of host memory that dies with the context, whose buffer id is
/// never used again.
#[derive(Clone, Copy)]
pub struct Context {
    api: &'static Api,
    pub handle: ContextHandle,
    id: Option<u64>,
    canary: usize,
    canary_id: usize,
}

impl Context {
    /// Opens a scope in the context.
    pub fn enter(&self) -> Result<Scope, Failure> {
        let mut scope = Scope::open(self.api)?;
        scope.enter(self.handle).map(|()| scope)
    }

    /// Host memory that devices can reach, and whose value does not matter.
    pub(super) fn spare_byte(&self) -> usize {
        self.canary
    }

    /// The quick test, for a handle that the driver has just given us or that nobody else holds.
    #[inline(always)]
    pub fn is_unchanged(&self) -> Result<bool, Failure> {
        let Some(expected) = self.id else {
            return self.has_canary();
        };
        let mut id = 0;
        // SAFETY: `id` is a valid place for the result, and the call has a code for destroyed contexts.
        let asked = unsafe { self.api.cuCtxGetId(self.handle.0, &mut id) };
        asked.map(|()| id == expected).or_else(judge)
    }

    /// The test for a handle that its owner may have freed long ago.
    pub fn is_alive(&self) -> Result<bool, Failure> {
        Ok(self.has_canary()? && (self.id.is_none() || self.is_unchanged()?))
    }

    #[inline(never)]
    fn has_canary(&self) -> Result<bool, Failure> {
        buffer_id(self.api, self.canary)
            .map(|id| id == self.canary_id)
            .or_else(judge)
    }
}

/// Two are equal if they stand for the same life of the same context.
impl PartialEq for Context {
    fn eq(&self, other: &Self) -> bool {
        (self.handle, self.id, self.canary_id) == (other.handle, other.id, other.canary_id)
    }
}

/// 0 if the driver has no such buffer, or cannot say.
fn buffer_id(api: &Api, address: usize) -> Result<usize, Failure> {
    let mut id = 0;
    if_present(
        attributes(api, address, [CU_POINTER_ATTRIBUTE_BUFFER_ID]).map(|[found]| id = found),
    )?;
    Ok(id)
}

/// Whether a context is alive, by the way that a question about it failed.
fn judge(failure: Failure) -> Result<bool, Failure> {
    match failure.code {
        Code::INVALID_CONTEXT | Code::CONTEXT_IS_DESTROYED => Ok(false),
        // In a callback the driver refuses every call, so nothing can come to harm there.
        Code::NOT_PERMITTED => Ok(true),
        _ => Err(failure),
    }
}
