//! Fills and copies that check their range first.

use crate::error::Error;
use crate::lookup::lookup;

/// Sets `size` bytes at `to`, if they all lie in one live buffer.
///
/// # Safety
/// Nothing else uses those bytes, or frees their buffer, during the call.
pub unsafe fn fill(to: *mut u8, byte: u8, size: usize) -> Result<(), Error> {
    lookup(to)?.check_range(to.addr(), size)?;
    // SAFETY: the range lies in a live buffer.
    unsafe { to.write_bytes(byte, size) };
    Ok(())
}

/// Copies `size` bytes, if each range lies in one live buffer. They may overlap.
///
/// # Safety
/// Nothing else writes either range, reads the first, or frees their buffers, during the call.
pub unsafe fn copy(to: *mut u8, from: *const u8, size: usize) -> Result<(), Error> {
    lookup(to)?.check_range(to.addr(), size)?;
    lookup(from)?.check_range(from.addr(), size)?;
    // SAFETY: both ranges lie in live buffers.
    unsafe { to.copy_from(from, size) };
    Ok(())
}
