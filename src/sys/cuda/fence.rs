//! Two calls that wait for all work in the current context, and break no graph capture.

use super::api::{Failure, Handle};
use super::context::{Context, Scope};
use super::stream::Stream;
use crate::policy::SELF_TEST_DELAY;
use crate::sys::thread;
use cudarc::driver::sys::CUstream_flags::CU_STREAM_NON_BLOCKING;
use std::ffi::c_void;
use std::ptr::null_mut;
use std::sync::atomic::{AtomicU8, Ordering::SeqCst};

/// A `CUmodule` with no code and no data, which lives until its context dies.
pub struct EmptyModule(Handle);

impl Scope {
    /// What `cudaFreeHost` does. Other threads' launches wait meanwhile.
    pub fn fence_blocking_launches(&self) -> Result<(), Failure> {
        // SAFETY: nothing has seen the byte.
        unsafe { self.free_host(self.allocate_host(1, false)?) }
    }

    /// It waits for running kernels, and other threads' launches wait meanwhile.
    pub fn load_empty_module(&self) -> Result<EmptyModule, Failure> {
        let (mut module, source) = (0, c".version 6.0\n.target sm_50\n.address_size 64\n");
        // SAFETY: `module` is a valid place for the result, and the source ends in NUL.
        unsafe { self.api.cuModuleLoadData(&mut module, source.as_ptr()) }
            .map(|()| EmptyModule(module))
    }

    /// Where [`Scope::does_unloading_wait`], a fence that lets other threads go on launching.
    ///
    /// # Safety
    /// The module was loaded in this life of the current context.
    pub unsafe fn unload(&self, module: EmptyModule) -> Result<(), Failure> {
        // SAFETY: by the caller's promise.
        unsafe { self.api.cuModuleUnload(module.0) }
    }

    /// Whether unloading a module waits for a write that another stream has yet to make. NVIDIA does
    /// not say that it does. `context` is the current one.
    ///
    /// # Safety
    /// As for [`Scope::unload`].
    pub unsafe fn does_unloading_wait(
        &self,
        context: &Context,
        module: EmptyModule,
    ) -> Result<bool, Failure> {
        unsafe extern "C" fn delay(_: *mut c_void) {
            thread::sleep(SELF_TEST_DELAY);
        }
        let (api, mut stream) = (self.api, 0);
        let target = self.device_address(context.spare_byte())?;
        // SAFETY: the byte lives as long as the context, and nothing else uses it. The stream is ours.
        unsafe {
            let byte = AtomicU8::from_ptr(context.spare_byte() as *mut u8);
            byte.store(0, SeqCst);
            api.cuStreamCreate(&mut stream, CU_STREAM_NON_BLOCKING as u32)?;
            let attempt = || {
                api.cuLaunchHostFunc(stream, delay, null_mut())?;
                self.fill(target, 1, 1, Stream::from_raw(stream as *mut c_void))?;
                // A write that is done already would prove nothing.
                let was_pending = byte.load(SeqCst) == 0;
                self.unload(module)?;
                Ok(was_pending && byte.load(SeqCst) == 1)
            };
            let verdict = attempt();
            api.cuStreamSynchronize(stream)
                .and(api.cuStreamDestroy_v2(stream))
                .and(verdict)
        }
    }
}
