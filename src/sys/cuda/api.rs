//! The driver's entry points and result codes.
//!
//! cudarc gives us the constants. We resolve the functions ourselves because its wrappers panic on a
//! symbol that an old driver lacks, and their closed enum cannot hold a code that a new one adds.

use crate::error::{Error, Status, error};
use crate::sys::heap;
use std::ffi::{CStr, c_char, c_int, c_uint, c_void};
use std::fmt;
use std::ptr::{null, null_mut};
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicPtr};

/// A context, stream, event, graph or user object.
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
    pub const NOT_FOUND: Self = Self(500);
    pub const CONTEXT_IS_DESTROYED: Self = Self(709);
    pub const ALREADY_REGISTERED: Self = Self(712);
    pub const NOT_REGISTERED: Self = Self(713);
    pub const NOT_PERMITTED: Self = Self(800);
    pub const NOT_SUPPORTED: Self = Self(801);
    pub const DRIVER_MISMATCH: Self = Self(803);
    pub const CAPTURE_IMPLICIT: Self = Self(906);

    /// Faults of device code, after which the context runs nothing more.
    pub fn is_fatal(self) -> bool {
        matches!(self.0, 226 | 700 | 702 | 710 | 714..=719 | 721)
    }

    /// The ways in which a device refuses one more context: no memory, exclusive use, or MPS's limits.
    pub fn denies_context(self) -> bool {
        matches!(self.0, 2 | 46 | 101 | 216 | 801 | 808 | 809)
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

macro_rules! api {
    ($($since:ident $name:ident($($argument:ident: $type:ty),*);)*) => {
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

            /// The first function of driver API 10.2 that this driver lacks.
            pub fn missing(&self) -> Option<&'static str> {
                $(if stringify!($since) == "required" && self.$name.is_none() {
                    return Some(stringify!($name));
                })*
                None
            }

            $(#[inline]
            pub unsafe fn $name(&self, $($argument: $type),*) -> Result<(), Failure> {
                // SAFETY: the caller keeps the driver's rules for this function.
                match self.$name.map_or(Code::NOT_FOUND, |function| unsafe { function($($argument),*) }) {
                    Code::SUCCESS => Ok(()),
                    code => Err(Failure { call: stringify!($name), code }),
                }
            })*
        }
    };
}

api! {
    required cuInit(flags: c_uint);
    required cuDriverGetVersion(version: *mut c_int);
    required cuGetErrorName(code: Code, name: *mut *const c_char);
    required cuDeviceGetCount(count: *mut c_int);
    required cuDeviceGet(device: *mut c_int, ordinal: c_int);
    required cuDeviceGetName(name: *mut c_char, room: c_int, device: c_int);
    required cuDeviceGetAttribute(value: *mut c_int, attribute: c_uint, device: c_int);
    required cuDeviceTotalMem_v2(bytes: *mut usize, device: c_int);
    required cuDevicePrimaryCtxGetState(device: c_int, flags: *mut c_uint, active: *mut c_int);
    required cuDevicePrimaryCtxRetain(context: *mut Handle, device: c_int);
    required cuDevicePrimaryCtxRelease(device: c_int);
    required cuCtxCreate_v2(context: *mut Handle, flags: c_uint, device: c_int);
    required cuCtxDestroy_v2(context: Handle);
    required cuCtxSetLimit(limit: c_uint, value: usize);
    required cuCtxGetCurrent(context: *mut Handle);
    required cuCtxGetDevice(device: *mut c_int);
    required cuCtxPushCurrent_v2(context: Handle);
    required cuCtxPopCurrent_v2(context: *mut Handle);
    required cuThreadExchangeStreamCaptureMode(mode: *mut c_uint);
    required cuMemHostAlloc(data: *mut Address, size: usize, flags: c_uint);
    required cuMemFreeHost(data: Address);
    required cuMemHostRegister_v2(data: Address, size: usize, flags: c_uint);
    required cuMemHostUnregister(data: Address);
    required cuMemHostGetDevicePointer_v2(address: *mut Address, data: Address, flags: c_uint);
    required cuMemHostGetFlags(flags: *mut c_uint, data: Address);
    required cuPointerGetAttributes(count: c_uint, which: *const c_uint, values: *const *mut usize, address: Address);
    required cuMemcpyAsync(to: Address, from: Address, size: usize, stream: Handle);
    required cuMemsetD8Async(to: Address, byte: u8, size: usize, stream: Handle);
    required cuStreamGetCtx(stream: Handle, context: *mut Handle);
    required cuStreamIsCapturing(stream: Handle, status: *mut c_uint);
    required cuStreamSynchronize(stream: Handle);
    required cuEventCreate(event: *mut Handle, flags: c_uint);
    required cuEventRecord(event: Handle, stream: Handle);
    required cuEventQuery(event: Handle);
    since_11_3 cuStreamGetCaptureInfo_v2(stream: Handle, status: *mut c_uint, id: *mut u64, graph: *mut Handle, nodes: *mut Address, count: *mut usize);
    since_11_3 cuUserObjectCreate(object: *mut Handle, data: *mut c_void, destroy: unsafe extern "C" fn(*mut c_void), count: c_uint, flags: c_uint);
    since_11_3 cuUserObjectRelease(object: Handle, count: c_uint);
    since_11_3 cuGraphRetainUserObject(graph: Handle, object: Handle, count: c_uint, flags: c_uint);
    since_12_0 cuCtxGetId(context: Handle, id: *mut u64);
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
