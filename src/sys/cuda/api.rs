//! The driver's entry points and result codes.
//!
//! cudarc gives us the constants, but its loader and wrappers cannot serve a library:
//! - `culib` tries `libcuda.so` before `libcuda.so.1`, so it takes the toolkit's stub where that is
//!   on the search path, even in a program that has the real driver loaded.
//! - It exists only under `dynamic-loading`, and cudarc refuses to build when that feature meets a
//!   user's `dynamic-linking` or `static-linking`.
//! - The wrappers panic on a symbol that an old driver lacks, and return a closed enum that cannot
//!   hold a code that a new driver adds.
//!
//! Old drivers and shims lack some functions. Each then fails only what needs it.

use crate::error::{Error, Status, error};
use crate::sys::heap;
use std::ffi::{CStr, c_char, c_int, c_uint, c_void};
use std::fmt;
use std::ptr::{null, null_mut};
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicPtr};

/// A context, module, stream, event, graph or user object.
pub type Handle = usize;
/// A host or device address. Linux on 64 bits passes both alike.
pub type Address = usize;

/// A `CUresult`.
#[repr(transparent)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Code(pub c_uint);

impl Code {
    pub const SUCCESS: Self = Self(0);
    pub const INVALID_VALUE: Self = Self(1);
    pub const OUT_OF_MEMORY: Self = Self(2);
    pub const NOT_INITIALIZED: Self = Self(3);
    pub const DEINITIALIZED: Self = Self(4);
    pub const STUB_LIBRARY: Self = Self(34);
    pub const NO_DEVICE: Self = Self(100);
    pub const INVALID_CONTEXT: Self = Self(201);
    pub const OPERATING_SYSTEM: Self = Self(304);
    pub const CONTEXT_IS_DESTROYED: Self = Self(709);
    pub const ALREADY_REGISTERED: Self = Self(712);
    pub const NOT_REGISTERED: Self = Self(713);
    pub const NOT_PERMITTED: Self = Self(800);
    pub const NOT_SUPPORTED: Self = Self(801);
    pub const DRIVER_MISMATCH: Self = Self(803);
    pub const CAPTURE_IMPLICIT: Self = Self(906);
    /// Our own: the driver has no such function.
    pub const MISSING: Self = Self(c_uint::MAX);

    /// Faults on the device, after which the context runs nothing more.
    pub fn is_fatal(self) -> bool {
        matches!(self.0, 226 | 700 | 702 | 710 | 714..=719 | 721 | 810 | 911)
    }

    fn name(self) -> &'static str {
        let mut name = null();
        if let Ok(api) = load() {
            // SAFETY: `name` is a valid place for the result.
            let _ = unsafe { api.cuGetErrorName(self, &mut name) };
        }
        match self {
            // The stub names no codes, not even its own.
            Self::STUB_LIBRARY => "CUDA_ERROR_STUB_LIBRARY",
            _ if name.is_null() => "an unnamed CUDA error",
            // SAFETY: the driver's names are static and end in NUL.
            _ => unsafe { CStr::from_ptr(name) }.to_str().unwrap_or_default(),
        }
    }
}

/// A driver call that failed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Failure {
    call: &'static str,
    pub code: Code,
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.code == Code::MISSING {
            return write!(f, "the driver has no {}", self.call);
        }
        write!(
            f,
            "{} gave {} ({})",
            self.call,
            self.code.name(),
            self.code.0
        )
    }
}

impl Failure {
    /// The error for a failure to do `what`, with what to try.
    #[cold]
    pub fn explain(self, what: fmt::Arguments<'_>) -> Error {
        use Status::{CudaFailed, CudaUnavailable, InvalidArgument, OutOfMemory, Unsupported};
        let (status, remedy) = match self.code {
            Code::OUT_OF_MEMORY => (
                OutOfMemory,
                "free or trim page-locked and device memory, or ask for less",
            ),
            Code::OPERATING_SYSTEM => (
                CudaFailed,
                "check `ulimit -l`, the container's memory limit and dmesg",
            ),
            Code::DEINITIALIZED => (
                CudaUnavailable,
                "the driver has shut down, as it does while the process exits",
            ),
            Code::NOT_PERMITTED => (
                CudaFailed,
                "CUDA allows no calls in a host-function callback; call from another thread",
            ),
            Code::MISSING => (Unsupported, "update or reinstall the NVIDIA driver"),
            Code::NOT_SUPPORTED => (Unsupported, "this device or driver cannot do that"),
            Code::ALREADY_REGISTERED => {
                (InvalidArgument, "part of the range is page-locked already")
            }
            Code::INVALID_CONTEXT | Code::CONTEXT_IS_DESTROYED => {
                (CudaFailed, "make a live context current on this thread")
            }
            Code::CAPTURE_IMPLICIT => (
                CudaFailed,
                "the legacy stream cannot be used during a graph capture; use another",
            ),
            code if code.is_fatal() => (
                CudaFailed,
                "earlier device code faulted; find it with compute-sanitizer",
            ),
            _ => (
                CudaFailed,
                "check the arguments, then `pinfold doctor` and dmesg",
            ),
        };
        Error::new(status, format_args!("cannot {what}: {self}; {remedy}"))
    }
}

/// For a call that we can do without: gives whether the driver has it.
pub fn if_present(result: Result<(), Failure>) -> Result<bool, Failure> {
    match result {
        Err(Failure {
            code: Code::MISSING,
            ..
        }) => Ok(false),
        result => result.map(|()| true),
    }
}

macro_rules! api {
    ($($name:ident($($argument:ident: $type:ty),*);)*) => {
        #[allow(non_snake_case)]
        pub struct Api {
            $($name: Option<unsafe extern "C" fn($($type),*) -> Code>,)*
        }

        #[allow(non_snake_case)]
        impl Api {
            fn resolve(symbol: impl Fn(*const c_char) -> *mut c_void) -> Self {
                // SAFETY: each symbol is null, or a function of the type that cuda.h gives it.
                unsafe {
                    Self { $($name: std::mem::transmute_copy(&symbol(concat!(stringify!($name), "\0").as_ptr().cast())),)* }
                }
            }

            pub fn can_register(&self) -> bool {
                self.cuMemHostRegister_v2.is_some()
            }

            $(#[inline]
            pub unsafe fn $name(&self, $($argument: $type),*) -> Result<(), Failure> {
                // SAFETY: the caller keeps the driver's rules for this function.
                match self.$name.map_or(Code::MISSING, |function| unsafe { function($($argument),*) }) {
                    Code::SUCCESS => Ok(()),
                    code => Err(Failure { call: stringify!($name), code }),
                }
            })*
        }
    };
}

api! {
    cuInit(flags: c_uint);
    cuDriverGetVersion(version: *mut c_int);
    cuGetErrorName(code: Code, name: *mut *const c_char);
    cuDeviceGetCount(count: *mut c_int);
    cuDeviceGet(device: *mut c_int, ordinal: c_int);
    cuDeviceGetName(name: *mut c_char, room: c_int, device: c_int);
    cuDeviceGetAttribute(value: *mut c_int, attribute: c_uint, device: c_int);
    cuDeviceTotalMem_v2(bytes: *mut usize, device: c_int);
    cuDevicePrimaryCtxGetState(device: c_int, flags: *mut c_uint, active: *mut c_int);
    cuDevicePrimaryCtxRetain(context: *mut Handle, device: c_int);
    cuDevicePrimaryCtxRelease(device: c_int);
    cuCtxGetCurrent(context: *mut Handle);
    cuCtxGetDevice(device: *mut c_int);
    cuCtxPushCurrent_v2(context: Handle);
    cuCtxPopCurrent_v2(context: *mut Handle);
    cuThreadExchangeStreamCaptureMode(mode: *mut c_uint);
    cuMemHostAlloc(data: *mut Address, size: usize, flags: c_uint);
    cuMemFreeHost(data: Address);
    cuMemHostRegister_v2(data: Address, size: usize, flags: c_uint);
    cuMemHostUnregister(data: Address);
    cuMemHostGetDevicePointer_v2(address: *mut Address, data: Address, flags: c_uint);
    cuMemHostGetFlags(flags: *mut c_uint, data: Address);
    cuPointerGetAttributes(count: c_uint, which: *const c_uint, values: *const *mut usize, address: Address);
    cuMemcpyAsync(to: Address, from: Address, size: usize, stream: Handle);
    cuMemsetD8Async(to: Address, byte: u8, size: usize, stream: Handle);
    cuModuleLoadData(module: *mut Handle, image: *const c_char);
    cuModuleUnload(module: Handle);
    cuLaunchHostFunc(stream: Handle, function: unsafe extern "C" fn(*mut c_void), data: *mut c_void);
    cuStreamCreate(stream: *mut Handle, flags: c_uint);
    cuStreamDestroy_v2(stream: Handle);
    cuStreamGetCtx(stream: Handle, context: *mut Handle);
    cuStreamIsCapturing(stream: Handle, status: *mut c_uint);
    cuStreamSynchronize(stream: Handle);
    cuEventCreate(event: *mut Handle, flags: c_uint);
    cuEventRecord(event: Handle, stream: Handle);
    cuEventQuery(event: Handle);
    // From API 11.3.
    cuStreamGetCaptureInfo_v2(stream: Handle, status: *mut c_uint, id: *mut u64, graph: *mut Handle, nodes: *mut Address, count: *mut usize);
    cuUserObjectCreate(object: *mut Handle, data: *mut c_void, destroy: unsafe extern "C" fn(*mut c_void), count: c_uint, flags: c_uint);
    cuUserObjectRelease(object: Handle, count: c_uint);
    cuGraphRetainUserObject(graph: Handle, object: Handle, count: c_uint, flags: c_uint);
    // From API 12.0.
    cuCtxGetId(context: Handle, id: *mut u64);
}

/// Loads the driver without starting it. There is no lock for a fork to catch held.
#[inline]
pub fn load() -> Result<&'static Api, Error> {
    static API: AtomicPtr<Api> = AtomicPtr::new(null_mut());
    // Pairs with the store below.
    let mut api = API.load(Acquire);
    if api.is_null() {
        api = heap::place(search()?)?.as_ptr();
        API.store(api, Release);
    }
    // SAFETY: a table is never changed or freed.
    Ok(unsafe { &*api })
}

#[cold]
fn search() -> Result<Api, Error> {
    static IS_ABSENT: AtomicBool = AtomicBool::new(false);
    if !IS_ABSENT.load(Relaxed) {
        // The second name is the toolkit's stub on many search paths.
        for name in [c"libcuda.so.1", c"libcuda.so"] {
            // SAFETY: the driver's constructors are fit to run at any time, and all names end in NUL.
            unsafe {
                let driver = libc::dlopen(name.as_ptr(), libc::RTLD_LAZY);
                if !driver.is_null() {
                    return Ok(Api::resolve(|symbol| libc::dlsym(driver, symbol)));
                }
            }
        }
        IS_ABSENT.store(true, Relaxed);
    }
    Err(error!(
        CudaUnavailable,
        "no CUDA driver: libcuda.so.1 cannot be loaded; install the NVIDIA driver, add its folder to \
         LD_LIBRARY_PATH, or start the container with --gpus all"
    ))
}
