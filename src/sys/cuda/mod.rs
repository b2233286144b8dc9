//! Every call to the CUDA driver.
//!
//! Nothing here breaks another thread's graph capture. Calls that a capture would forbid need a
//! [`Scope`], and none uses the legacy stream or a whole context unless the caller names it.

mod api;
mod attributes;
mod context;
mod device;
mod fence;
mod memory;
mod primaries;
mod start;
mod stream;

pub use api::{Code, Failure};
pub use context::{Context, ContextHandle, Scope, current_context};
pub use device::{Device, Driver, describe};
pub use fence::EmptyModule;
pub use memory::{Pointee, pointee};
pub use primaries::retain_active_primaries;
pub use start::{is_forked_child, note_forked_child, started, unless_exiting};
pub use stream::{Event, Stream};
