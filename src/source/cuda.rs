//! Page-locked regions: our own mappings, registered with the driver, or else the driver's memory.
//!
//! Our own are several times quicker to make, and keep their contents when the context dies.

use super::cuda_home::{self as home, Home};
use super::region::{Region, Source, Traits};
use crate::error::{Error, Status, error};
use crate::sys::capacity;
use crate::sys::memory::{self, Extent};
use crate::sys::populate::populate_on;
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

    fn acquire(&self, len: usize, align: usize) -> Result<Region, Error> {
        let _uncancellable = Uncancellable::new();
        let home = home::current().expect("the context is made before a CUDA kind is allocated");
        capacity::check_fits(len)?;
        if !self.write_combined && home.device.is_registering_enough {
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
            } else if home::unregister(region.token) && !region.lost {
                // Only a fork loses such a region, and its addresses may since have become another's.
                memory::unmap(region.extent);
            }
        }
    }

    /// The child has a hole here. Fencing it makes a stale pointer fault, where it would otherwise
    /// reach whatever is mapped next.
    fn inherit(&self, part: Extent) -> bool {
        memory::forbid(part);
        false
    }

    fn loss(&self) -> &'static str {
        "it went with its CUDA context or across a fork; free it and allocate another"
    }
}

fn map_and_register(home: &'static Home, len: usize, align: usize) -> Result<Region, Error> {
    let extent = memory::map(len, align, memory::uses_huge_pages())?;
    // SAFETY: the mapping is fresh and ours, and it is unmapped only once it is not registered.
    unsafe {
        let registered = keep_from_children(extent).and_then(|()| {
            populate_on(home.device.numa_node, extent);
            home::forget_stale(extent);
            home.register(extent, false)
        });
        let token = registered.inspect_err(|_| memory::unmap(extent))?;
        Ok(Region {
            token,
            ..Region::mapped(extent)
        })
    }
}

/// A fork would copy every page-locked page at once, or before Linux 5.9 move it from under the device.
fn keep_from_children(extent: Extent) -> Result<(), Error> {
    // SAFETY: the advice changes nothing in this process.
    unsafe { memory::advise(extent, libc::MADV_DONTFORK) }.map_err(|errno| {
        error!(
            OutOfMemory,
            "out of memory: keeping {} bytes out of forks failed: {errno}", extent.len
        )
    })
}
