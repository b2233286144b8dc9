//! Every call to the OS and to the CUDA driver.

pub mod anchor;
pub mod barrier;
pub mod brief_lock;
pub mod capacity;
pub mod checker;
pub mod clock;
pub mod cuda;
mod errno;
pub mod figures;
pub mod fixed_offset;
pub mod fork;
pub mod heap;
pub mod hugetlb;
pub mod loader;
pub mod lock;
pub mod locking;
pub mod mappings;
pub mod memory;
pub mod pagemap;
pub mod populate;
mod report;
pub mod residency;
pub mod roster;
pub mod thread;
pub mod wait;
mod wakeup;
pub mod worker;

pub use errno::Errno;
pub use report::report;

/// For the lock-free protocols, each in a file of its own. tests/loom gives them loom's instead.
pub use std::sync::atomic;
