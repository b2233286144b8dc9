//! Every call to the OS and to the CUDA driver.

pub mod anchor;
pub mod barrier;
pub mod brief_lock;
pub mod checker;
pub mod cuda;
pub mod figures;
pub mod heap;
pub mod hugetlb;
pub mod loader;
pub mod lock;
pub mod mappings;
pub mod memory;
pub mod pagemap;
pub mod populate;
pub mod thread;
mod thread_word;
mod wakeup;
pub mod worker;

/// For the lock-free protocols, each in a file of its own. tests/loom gives them loom's instead.
pub use std::sync::atomic;

use std::fmt;
use std::io::{Cursor, Write};

/// Prints one line to standard error, in one write and without allocating.
#[cold]
pub fn report(message: fmt::Arguments<'_>) {
    let mut line = Cursor::new([0u8; 512]);
    // An overlong line is cut short.
    let _ = writeln!(line, "pinfold: {message}");
    let len = line.position() as usize;
    let _uncancellable = thread::Uncancellable::new();
    // SAFETY: the first `len` bytes of the array were just written.
    unsafe { libc::write(libc::STDERR_FILENO, line.get_ref().as_ptr().cast(), len) };
}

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
