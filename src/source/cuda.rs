//! Page-locked regions: our own mappings, registered with the driver, or else the driver's memory.
//!
//! Our own are several times quicker to make, and keep their contents when the context dies.

use super::cuda_home::{self as home, Home};
use super::region::{Region, Source, Traits};
use crate::error::{Error, Status};
use crate::sys::capacity;
use crate::sys::memory::{self, Extent};
use crate::sys::populate::populate;
use crate::sys::thread::Uncancellable;

pub struct Cuda {
    pub write_combined: bool,
}

impl Source for Cuda {
    fn traits(&self) -> Traits {
        Traits {
            release_waits: true,
            has_device_writes: true,
            ..Traits::default()
        }
    }

    /// See the Note in `cuda_home`.
    fn returns_unasked(&self) -> bool {
        !home::current().is_some_and(|home| home.is_shared)
    }

    fn acquire(&self, len: usize, align: usize) -> Result<Region, Error> {
        let _uncancellable = Uncancellable::new();
        let home = home::current().expect("the context is made before a CUDA kind is allocated");
        capacity::check_fits(len)?;
        if !self.write_combined && home.device.can_register {
            match map_and_register(home, len, align) {
                // Some devices say that they can, and then refuse.
                Err(error) if error.status() == Status::Unsupported => {}
                result => return result,
            }
        }
        let extent = home.allocate(len, align.max(memory::page_size()), self.write_combined)?;
        Ok(Region {
            zeroed: false,
            revocable: true,
            token: home.life,
            ..Region::mapped(extent)
        })
    }

    unsafe fn release(&self, region: Region) {
        // SAFETY: nothing uses the region. Addresses that the driver still knows are never reused.
        unsafe {
            if region.revocable {
                home::free(region.extent, region.token);
            } else if home::unregister(region.token) {
                memory::unmap(region.extent);
            }
        }
    }

    fn loss(&self) -> &'static str {
        "it went with its CUDA context or across a fork; free it and allocate another"
    }
}

fn map_and_register(home: &'static Home, len: usize, align: usize) -> Result<Region, Error> {
    let extent = memory::map(len, align, memory::uses_huge_pages())?;
    // SAFETY: the mapping is fresh and ours, and it is unmapped only once it is not registered.
    unsafe {
        let registered = keep_through_fork(extent).and_then(|()| {
            populate(extent);
            home::forget_stale(extent);
            home.register(extent)
        });
        let token = registered.inspect_err(|_| memory::unmap(extent))?;
        Ok(Region {
            token,
            ..Region::mapped(extent)
        })
    }
}

/// Before Linux 5.9, a write after a fork moves a private page from under the device. Shared pages,
/// which are what `cuMemHostAlloc` gives, stay where they are.
///
/// # Safety
/// The extent is a fresh mapping that nothing uses.
unsafe fn keep_through_fork(extent: Extent) -> Result<(), Error> {
    if memory::kernel_version() >= (5, 9) {
        return Ok(());
    }
    // SAFETY: by the caller's promise.
    unsafe { memory::remap_shared(extent) }
}
