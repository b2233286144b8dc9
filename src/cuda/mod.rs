//! What CUDA memory needs beyond allocation: streams, device addresses and page-locking in place.
//!
//! No function here changes the thread's current context or breaks another thread's graph capture.

mod host_slice;
pub(crate) mod page_lock;
pub(crate) mod place;
pub(crate) mod streams;

pub use crate::source::cuda_home::ContextChoice;
pub use crate::sys::cuda::{Device, Driver, Stream, describe};
pub use host_slice::StreamBuffer;
pub use page_lock::PageLocked;
pub use place::{atomics_safe, device_address};
pub use streams::{copy_async, record_stream};

/// Chooses the device and the context that CUDA memory belongs to, before the first is allocated.
///
/// The default is pinfold's own context on the device that is current for the first thread to
/// allocate, or on device 0. Every device and context can use the memory, whatever is chosen.
pub fn choose(device: i32, context: ContextChoice) -> Result<(), crate::Error> {
    crate::source::cuda_home::choose(device, context)
}
