//! What the driver and its devices can do.

use super::api::{Code, Failure, if_present};
use super::start::{started, version};
use crate::error::{Error, error};
use cudarc::driver::sys::CUdevice_attribute::{self, *};
use std::ffi::CStr;

/// From API 12.2, which is later than the oldest bindings that cudarc may be built with.
const HOST_NUMA_ID: u32 = 134;

/// The CUDA driver.
#[non_exhaustive]
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Driver {
    /// The newest driver API that it offers, as major and minor.
    pub version: (i32, i32),
    /// The devices that this process can see.
    pub devices: Vec<Device>,
}

/// A GPU.
#[non_exhaustive]
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Device {
    /// Its number, from 0.
    pub ordinal: i32,
    /// The product's name.
    pub name: String,
    /// The size of its memory.
    pub memory_bytes: usize,
    /// Major and minor.
    pub compute_capability: (i32, i32),
    /// Whether it shares the host's memory, as on a Jetson.
    pub integrated: bool,
    /// Whether existing memory can be page-locked for it.
    pub can_register: bool,
    /// Whether CPU atomics are safe on `CudaHost` memory. On write-combined memory they never are.
    pub atomics_safe: bool,
    /// Whether registered memory is all that `cuMemHostAlloc`'s is. A device that walks the host's page
    /// tables does not lock it, and some others cannot use it at the host's address.
    pub(crate) is_registering_enough: bool,
    pub(crate) can_register_read_only: bool,
    /// The host's NUMA node that is nearest, if the driver says.
    pub(crate) numa_node: Option<u32>,
}

/// Describes the driver and its devices, or says why CUDA cannot be used. It makes no context.
pub fn describe() -> Result<Driver, Error> {
    let devices = (0..Device::count()?)
        .map(Device::numbered)
        .collect::<Result<_, _>>()?;
    Ok(Driver {
        version: version(started()?)?,
        devices,
    })
}

impl Device {
    pub(crate) fn count() -> Result<i32, Error> {
        let mut count = 0;
        // SAFETY: `count` is a valid place for the result.
        unsafe { started()?.cuDeviceGetCount(&mut count) }
            .map_err(|failure| failure.explain(format_args!("count the CUDA devices")))?;
        Ok(count)
    }

    pub(crate) fn numbered(ordinal: i32) -> Result<Self, Error> {
        let count = Self::count()?;
        if !(0..count).contains(&ordinal) {
            return Err(error!(
                InvalidArgument,
                "there is no CUDA device {ordinal}: this process sees {count}, numbered from 0; check CUDA_VISIBLE_DEVICES"
            ));
        }
        let api = started()?;
        let (mut handle, mut name, mut memory_bytes) = (0, [0u8; 256], 0);
        let mut text = String::new();
        text.try_reserve_exact(name.len())?;
        let ask = || -> Result<Self, Failure> {
            // SAFETY: each pointer is a valid place for its result, and the name keeps its last NUL.
            unsafe {
                api.cuDeviceGet(&mut handle, ordinal)?;
                if_present(api.cuDeviceGetName(
                    name.as_mut_ptr().cast(),
                    name.len() as i32 - 1,
                    handle,
                ))?;
                if_present(api.cuDeviceTotalMem_v2(&mut memory_bytes, handle))?;
            }
            let numbered = |which: u32| {
                let mut value = 0;
                // SAFETY: `value` is a valid place for the result.
                unsafe { api.cuDeviceGetAttribute(&mut value, which, handle) }.map(|()| value)
            };
            let attribute = |which: CUdevice_attribute| numbered(which as u32);
            // A driver refuses the attributes that are newer than it is.
            let if_known = |which: u32| match numbered(which) {
                Err(failure) if failure.code == Code::INVALID_VALUE => Ok(None),
                value => value.map(Some),
            };
            let compute_capability = (
                attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)?,
                attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)?,
            );
            let integrated = attribute(CU_DEVICE_ATTRIBUTE_INTEGRATED)? != 0;
            // Tegra before Xavier has no I/O coherence, so its page-locked memory is uncached.
            let is_coherent = !integrated || compute_capability >= (7, 2);
            let can_register = is_coherent
                && api.can_register()
                && attribute(CU_DEVICE_ATTRIBUTE_HOST_REGISTER_SUPPORTED)? != 0;
            Ok(Self {
                ordinal,
                name: {
                    let name = CStr::from_bytes_until_nul(&name).unwrap_or_default();
                    text.push_str(name.to_str().unwrap_or_default());
                    text
                },
                memory_bytes,
                compute_capability,
                integrated,
                can_register,
                atomics_safe: is_coherent,
                is_registering_enough: can_register
                    && attribute(CU_DEVICE_ATTRIBUTE_CAN_USE_HOST_POINTER_FOR_REGISTERED_MEM)? != 0
                    && attribute(CU_DEVICE_ATTRIBUTE_PAGEABLE_MEMORY_ACCESS_USES_HOST_PAGE_TABLES)?
                        == 0,
                can_register_read_only: if_known(
                    CU_DEVICE_ATTRIBUTE_READ_ONLY_HOST_REGISTER_SUPPORTED as u32,
                )? == Some(1),
                numa_node: if_known(HOST_NUMA_ID)?.and_then(|node| node.try_into().ok()),
            })
        };
        ask().map_err(|failure| failure.explain(format_args!("describe CUDA device {ordinal}")))
    }
}
