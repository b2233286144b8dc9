//! Reading what the driver knows of an address.

use super::api::{Api, Failure};
use cudarc::driver::sys::CUpointer_attribute;

/// Each attribute in a word of its own. Our targets are little-endian, so narrow ones read right.
pub(super) fn attributes<const N: usize>(
    api: &Api,
    address: usize,
    which: [CUpointer_attribute; N],
) -> Result<[usize; N], Failure> {
    let (which, mut values) = (which.map(|attribute| attribute as u32), [0; N]);
    let places = values.each_mut().map(std::ptr::from_mut);
    // SAFETY: there are `N` attributes, and a place of a word for each.
    unsafe { api.cuPointerGetAttributes(N as u32, which.as_ptr(), places.as_ptr(), address) }?;
    Ok(values)
}
