//! The questions that `pinfold doctor` asks.

use super::error::{pinfold_error, status};
use super::{c_text, pinfold_kind, store};
use crate::cuda::{self, Device};
use crate::doctor::{self, Machine};
use crate::error::Status;
use std::ffi::{c_char, c_int};

/// The hugetlb pages of one size.
#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct pinfold_hugetlb {
    pub page_size: usize,
    /// How many are reserved.
    pub total_pages: usize,
    /// How many of those can still be had.
    pub free_pages: usize,
}

/// What the OS offers this process.
#[repr(C)]
pub struct pinfold_machine {
    pub page_size: usize,
    /// 0 if the kernel has none.
    pub transparent_huge_page_size: usize,
    /// When page faults use them: "always", "madvise" or "never".
    pub transparent_huge_page_mode: [c_char; 16],
    /// RLIMIT_MEMLOCK in bytes, or SIZE_MAX for none.
    pub lock_limit: usize,
    /// Whether a lock beyond the limit fails. With CAP_IPC_LOCK it does not.
    pub lock_limit_applies: bool,
    pub numa_nodes: usize,
    /// How many of `hugetlb` are filled in, from the smallest pages up.
    pub hugetlb_count: usize,
    pub hugetlb: [pinfold_hugetlb; 8],
    pub reserved: [usize; 32],
}

impl From<Machine> for pinfold_machine {
    fn from(machine: Machine) -> Self {
        let mut hugetlb = [pinfold_hugetlb::default(); _];
        for (place, pages) in hugetlb.iter_mut().zip(&machine.hugetlb) {
            *place = pinfold_hugetlb {
                page_size: pages.page_size,
                total_pages: pages.total_pages,
                free_pages: pages.free_pages,
            };
        }
        Self {
            page_size: machine.page_size,
            transparent_huge_page_size: machine.transparent_huge_page_size.unwrap_or(0),
            transparent_huge_page_mode: c_text(&machine.transparent_huge_page_mode),
            lock_limit: machine.lock_limit.unwrap_or(usize::MAX),
            lock_limit_applies: machine.lock_limit_applies,
            numa_nodes: machine.numa_nodes,
            hugetlb_count: machine.hugetlb.len().min(hugetlb.len()),
            hugetlb,
            reserved: [0; _],
        }
    }
}

/// The CUDA driver.
#[repr(C)]
pub struct pinfold_cuda_driver {
    /// The newest driver API that it offers.
    pub version_major: c_int,
    pub version_minor: c_int,
    /// The devices that this process can see.
    pub device_count: c_int,
    pub reserved: [usize; 6],
}

/// A GPU.
#[repr(C)]
pub struct pinfold_cuda_device {
    pub name: [c_char; 256],
    pub memory_bytes: usize,
    pub compute_major: c_int,
    pub compute_minor: c_int,
    /// Whether it shares the host's memory, as on a Jetson.
    pub integrated: bool,
    /// Whether existing memory can be page-locked for it.
    pub can_register: bool,
    /// Whether CPU atomics are safe on PINFOLD_CUDA_HOST memory. On write-combined memory they never are.
    pub atomics_safe: bool,
    pub reserved: [usize; 29],
}

impl From<Device> for pinfold_cuda_device {
    fn from(device: Device) -> Self {
        Self {
            name: c_text(&device.name),
            memory_bytes: device.memory_bytes,
            compute_major: device.compute_capability.0,
            compute_minor: device.compute_capability.1,
            integrated: device.integrated,
            can_register: device.can_register,
            atomics_safe: device.atomics_safe,
            reserved: [0; _],
        }
    }
}

/// Allocates, writes and frees a page of this kind. The error says why that fails and what to
/// change. A kind that held no memory before holds none afterwards. A CUDA kind starts the driver.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn pinfold_probe(kind: pinfold_kind, error: *mut pinfold_error) -> Status {
    // SAFETY: `error` is null or the caller's.
    unsafe { status(error, || doctor::probe(kind.try_into()?)) }
}

/// Whether this process may learn physical addresses. The error names the privilege.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn pinfold_probe_physical_addresses(error: *mut pinfold_error) -> Status {
    // SAFETY: `error` is null or the caller's.
    unsafe { status(error, doctor::probe_physical_addresses) }
}

/// Reads the machine's present settings.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn pinfold_get_machine(
    machine: *mut pinfold_machine,
    error: *mut pinfold_error,
) -> Status {
    // SAFETY: both pointers are null or the caller's.
    unsafe {
        status(error, || {
            store(machine, "machine", doctor::machine().into())
        })
    }
}

/// Describes the CUDA driver, or says why it cannot be used. It makes no context.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn pinfold_get_cuda_driver(
    driver: *mut pinfold_cuda_driver,
    error: *mut pinfold_error,
) -> Status {
    let describe = || {
        cuda::describe().map(|driver| pinfold_cuda_driver {
            version_major: driver.version.0,
            version_minor: driver.version.1,
            device_count: driver.devices.len() as c_int,
            reserved: [0; _],
        })
    };
    // SAFETY: both pointers are null or the caller's.
    unsafe { status(error, || store(driver, "driver", describe()?)) }
}

/// Describes the CUDA device with this number, from 0. It makes no context.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn pinfold_get_cuda_device(
    ordinal: c_int,
    device: *mut pinfold_cuda_device,
    error: *mut pinfold_error,
) -> Status {
    // SAFETY: both pointers are null or the caller's.
    unsafe {
        status(error, || {
            store(device, "device", Device::numbered(ordinal)?.into())
        })
    }
}
