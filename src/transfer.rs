//! Fills and copies that check their range first, in host and device memory.

use crate::cuda::place::locate;
use crate::cuda::streams::{refuse_overlap, run_now};
use crate::error::Error;

/// Sets `size` bytes at `to`, if they all lie in one live buffer. It is done when this returns.
///
/// # Safety
/// Nothing else uses those bytes, or frees their buffer, during the call.
pub unsafe fn fill(to: *mut u8, byte: u8, size: usize) -> Result<(), Error> {
    // SAFETY: the range lies in a live buffer, and whoever can reach it writes it.
    unsafe {
        match locate(to.addr(), size)?.on_device {
            _ if size == 0 => {}
            None => to.write_bytes(byte, size),
            Some(memory) => run_now(&memory, "fill", size, |scope, stream| {
                scope.fill(to.addr(), byte, size, stream)
            })?,
        }
    }
    Ok(())
}

/// Copies `size` bytes, if each range lies in one live buffer. It is done when this returns.
/// In host memory the ranges may overlap.
///
/// # Safety
/// Nothing else writes either range, reads the first, or frees their buffers, during the call.
pub unsafe fn copy(to: *mut u8, from: *const u8, size: usize) -> Result<(), Error> {
    // SAFETY: both ranges lie in live buffers, and whoever can reach both copies them.
    unsafe {
        match locate(to.addr(), size)?
            .on_device
            .or(locate(from.addr(), size)?.on_device)
        {
            _ if size == 0 => {}
            None => to.copy_from(from, size),
            Some(memory) => {
                refuse_overlap(to.addr(), from.addr(), size)?;
                run_now(&memory, "copy", size, |scope, stream| {
                    scope.copy(to.addr(), from.addr(), size, stream)
                })?;
            }
        }
    }
    Ok(())
}
