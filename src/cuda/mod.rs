//! What CUDA memory needs beyond allocation: streams, transfers, device addresses and page-locking in place.
//!
//! No function here changes the thread's current context or breaks another thread's graph capture.

mod host_slice;
pub(crate) mod page_lock;
pub(crate) mod place;
mod staging;
pub(crate) mod streams;
mod upload;

pub use crate::device::reuse::{set_marks_everything, set_timeout};
pub use crate::source::cuda_home::ContextChoice;
pub use crate::sys::cuda::{Device, Driver, Stream, describe};
pub use host_slice::StreamBuffer;
pub use page_lock::{PageLocked, page_lock_shared};
pub use place::{atomics_safe, device_address};
pub use streams::{copy_async, record_stream};
pub use upload::{download, download_raw, upload, upload_raw};

/// Chooses the device and the context that CUDA memory belongs to, before the first is allocated.
///
/// The default is the context that is current for the first thread to allocate, or else device 0's
/// primary one. Every device and context can use the memory, whatever is chosen.
pub fn choose(device: i32, context: ContextChoice) -> Result<(), crate::Error> {
    crate::source::cuda_home::choose(device, context)
}
