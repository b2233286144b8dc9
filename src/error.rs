//! Errors: a status for programs, and a message that tells people the cause.

use std::borrow::Cow;
use std::fmt::{self, Write};

/// Why a call failed. Later releases may add values.
#[repr(C)]
#[non_exhaustive]
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Status {
    /// The call succeeded.
    Ok = 0,
    /// The alignment is no power of two, or is above 1 GiB.
    InvalidAlignment = 1,
    /// The size is negative, overflows, or is beyond any address space.
    InvalidSize = 2,
    /// The number names no kind of memory.
    UnknownKind = 3,
    /// Another argument is wrong; the message says which.
    InvalidArgument = 4,
    /// The limit that the program set for this kind is reached.
    LimitReached = 5,
    /// The OS or the driver has no more memory to give.
    OutOfMemory = 6,
    /// The OS's limit on locked memory is reached.
    LockLimit = 7,
    /// No live buffer holds the address.
    NotFound = 8,
    /// The range runs past the end of its buffer.
    OutOfRange = 9,
    /// The process lacks a privilege.
    PermissionDenied = 10,
    /// This machine, as it is set up, cannot do what was asked.
    Unsupported = 11,
    /// CUDA cannot be used: no driver, a stub or old one, no device, or a forked child.
    CudaUnavailable = 12,
    /// A CUDA call failed.
    CudaFailed = 13,
    /// The buffer's pages are gone, with a CUDA context or across a fork, or a child could not lock them.
    MemoryLost = 14,
    /// A fault in pinfold itself.
    Internal = 15,
    /// A wait for a deleter or a device gave up. The work goes on in the background.
    TimedOut = 16,
}

/// Room for a message, its terminating NUL included.
pub const MESSAGE_CAPACITY: usize = 476;

/// A failure, with a message that names its cause.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Error {
    status: Status,
    message: Cow<'static, str>,
}

impl Error {
    /// Never aborts, because errors are often made when memory has run out.
    #[cold]
    pub(crate) fn new(status: Status, message: fmt::Arguments<'_>) -> Self {
        let mut text = String::new();
        let message = match text.try_reserve_exact(MESSAGE_CAPACITY) {
            Ok(()) => {
                // An overlong message is cut short.
                let _ = Bounded(&mut text).write_fmt(message);
                Cow::Owned(text)
            }
            Err(_) => Cow::Borrowed(HEAP_EXHAUSTED),
        };
        Self { status, message }
    }

    /// The ordinary heap refused memory for the library's own records.
    pub(crate) const fn no_bookkeeping() -> Self {
        Self {
            status: Status::OutOfMemory,
            message: Cow::Borrowed(HEAP_EXHAUSTED),
        }
    }

    /// Whether the request could be met once other memory is freed.
    pub(crate) fn is_shortage(&self) -> bool {
        matches!(
            self.status,
            Status::LimitReached | Status::OutOfMemory | Status::LockLimit
        )
    }

    /// The class of failure.
    pub fn status(&self) -> Status {
        self.status
    }

    /// The cause and, where there is one, the remedy.
    pub fn message(&self) -> &str {
        &self.message
    }
}

const HEAP_EXHAUSTED: &str = "out of memory: malloc refused room for pinfold's records; \
    free memory or raise the address-space limit (RLIMIT_AS, ulimit -v)";

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for Error {}

impl From<std::collections::TryReserveError> for Error {
    fn from(_: std::collections::TryReserveError) -> Self {
        Self::no_bookkeeping()
    }
}

/// Writes into reserved room and never grows it.
struct Bounded<'a>(&'a mut String);

impl Write for Bounded<'_> {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        text.chars().try_for_each(|c| {
            let fits = self.0.len() + c.len_utf8() < MESSAGE_CAPACITY;
            fits.then(|| self.0.push(c)).ok_or(fmt::Error)
        })
    }
}

/// `error!(LimitReached, "…{x}…")` makes an [`Error`].
macro_rules! error {
    ($status:ident, $($message:tt)+) => {
        $crate::error::Error::new($crate::error::Status::$status, format_args!($($message)+))
    };
}
pub(crate) use error;
