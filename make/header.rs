//! What cbindgen reads: the C interface, and the one core module whose items it shows.

#[path = "../src/error.rs"]
mod error;
#[path = "../src/ffi/mod.rs"]
mod ffi;
