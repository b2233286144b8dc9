//! Carves the regions of every kind into blocks, and never touches their pages for its bookkeeping.
//!
//! A request is served by the first of these that can: the thread's `cache`, the kind's `central`
//! blocks (shelves, slabs, free spans), and the `supply` from the kind's source.

// Each group uses only the groups above it.
mod budget;
pub mod epoch;
mod hint;
mod misuse;

mod class;

mod map;

mod waiting;

mod central;

mod cache;

mod supply;

mod idle;

pub mod fork;
mod front;

mod claim;
mod hot;

mod resize;

pub use cache::records;
pub use cache::threads::note_offset;
pub use central::{Allocation, Found, Purpose};
pub use claim::Claim;
#[cfg(feature = "haskell")]
pub use class::UNCACHED_ALIGN;
pub use front::{Pool, Stats, find};
pub use hot::{allocate_any_cached, allocate_cached, free};
pub use map::Owner;
pub use resize::{Resized, kind_of, resize};
pub use supply::Request;
