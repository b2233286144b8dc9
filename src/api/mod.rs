//! The types that Rust programs hold.

mod allocator;
mod buffer;
mod shared;

pub use allocator::Allocator;
pub use buffer::Buffer;
pub use shared::SharedBuffer;
