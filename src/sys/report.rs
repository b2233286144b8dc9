//! Messages that have no caller to go to.

use super::thread::Uncancellable;
use std::fmt;
use std::io::{Cursor, Write};

/// Prints one line to standard error, in one write and without allocating.
#[cold]
pub fn report(message: fmt::Arguments<'_>) {
    let mut line = Cursor::new([0u8; 512]);
    // An overlong line is cut short.
    let _ = writeln!(line, "pinfold: {message}");
    let len = line.position() as usize;
    let _uncancellable = Uncancellable::new();
    // SAFETY: the first `len` bytes of the array were just written.
    unsafe { libc::write(libc::STDERR_FILENO, line.get_ref().as_ptr().cast(), len) };
}
