//! Why a call to the OS failed.

use std::fmt;

/// An `errno` value. Unlike `io::Error`, it prints without allocating.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Errno(pub i32);

impl Errno {
    pub fn last() -> Self {
        Self(std::io::Error::last_os_error().raw_os_error().unwrap_or(0))
    }

    pub fn restore(self) {
        // SAFETY: the location is this thread's own.
        unsafe { *libc::__errno_location() = self.0 };
    }

    /// Reads the result of a call that returns 0 on success.
    pub fn check(result: impl Into<i64>) -> Result<(), Self> {
        match result.into() {
            0 => Ok(()),
            _ => Err(Self::last()),
        }
    }
}

impl fmt::Display for Errno {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut text = [0u8; 128];
        // SAFETY: the length passed is the array's own.
        unsafe { libc::strerror_r(self.0, text.as_mut_ptr().cast(), text.len()) };
        let text = std::ffi::CStr::from_bytes_until_nul(&text).unwrap_or_default();
        write!(f, "{} (errno {})", text.to_str().unwrap_or("error"), self.0)
    }
}
