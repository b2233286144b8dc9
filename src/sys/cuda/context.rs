//! Contexts: making them, entering them, and telling when they have died.

use super::api::{Api, Code, Failure, Handle, if_present};
use super::attributes::attributes;
use super::device::Device;
use cudarc::driver::sys::CUpointer_attribute::CU_POINTER_ATTRIBUTE_BUFFER_ID;
use cudarc::driver::sys::CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_RELAXED;
use cudarc::driver::sys::{CU_MEMHOSTALLOC_PORTABLE, CUlimit::CU_LIMIT_STACK_SIZE};
use std::marker::PhantomData;

/// A `CUcontext`. A primary context keeps its handle when it is destroyed and made again.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ContextHandle(pub(super) Handle);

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

    pub fn current(&self) -> Result<Option<ContextHandle>, Failure> {
        let mut handle = 0;
        // SAFETY: `handle` is a valid place for the result.
        unsafe { self.api.cuCtxGetCurrent(&mut handle) }?;
        Ok((handle != 0).then_some(ContextHandle(handle)))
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
        if self.current()? != Some(context) {
            // SAFETY: handles come from the driver, and destroying one while it is in use is the destroyer's fault.
            unsafe { self.api.cuCtxPushCurrent_v2(context.0) }?;
            self.pushed += 1;
        }
        Ok(())
    }

    pub fn is_primary_active(&self, device: i32) -> Result<bool, Failure> {
        let (mut flags, mut active) = (0, 0);
        // SAFETY: both are valid places for results.
        unsafe {
            self.api
                .cuDevicePrimaryCtxGetState(device, &mut flags, &mut active)
        }?;
        Ok(active != 0)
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

    /// Enters the device's primary context, and keeps it retained for good.
    pub fn share_primary(&mut self, device: &Device) -> Result<Context, Failure> {
        let handle = self.enter_primary(device.handle)?;
        self.follow(handle).inspect(|_| self.retained = None)
    }

    /// Makes and enters a context that will run no device code.
    pub fn create_context(&mut self, device: &Device) -> Result<Context, Failure> {
        let mut handle = 0;
        // SAFETY: `handle` is a valid place for the result, and nobody else has the new context.
        unsafe {
            self.api.cuCtxCreate_v2(&mut handle, 0, device.handle)?;
            self.pushed += 1;
            // Stacks for device threads are half of a context's device memory. It works with them too.
            let _ = self.api.cuCtxSetLimit(CU_LIMIT_STACK_SIZE as u32, 0);
            self.follow(ContextHandle(handle)).inspect_err(|_| {
                // Destroying a context also pops it.
                self.pushed -= usize::from(self.api.cuCtxDestroy_v2(handle).is_ok());
            })
        }
    }

    /// Enters a live context and starts to watch it.
    pub fn follow(&mut self, handle: ContextHandle) -> Result<Context, Failure> {
        self.enter(handle)?;
        let (api, mut id, mut canary) = (self.api, 0, 0);
        // SAFETY: both are valid places for results, and the canary is ours alone.
        unsafe {
            let id = if_present(api.cuCtxGetId(handle.0, &mut id))?.then_some(id);
            api.cuMemHostAlloc(&mut canary, 1, CU_MEMHOSTALLOC_PORTABLE)?;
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
