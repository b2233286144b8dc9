//! The devices' primary contexts that are in use. Nothing here makes one.

use super::api::{Api, Failure};
use super::context::{ContextHandle, is_primary_active};
use crate::error::Error;

/// Devices and their primary contexts, which stay retained until this is dropped.
pub struct Primaries {
    api: &'static Api,
    retained: Vec<(i32, ContextHandle)>,
}

pub fn retain_active_primaries(api: &'static Api, devices: i32) -> Result<Primaries, Error> {
    let explain = |failure: Failure| failure.explain(format_args!("find the CUDA contexts in use"));
    let mut primaries = Primaries {
        api,
        retained: Vec::new(),
    };
    for device in 0..devices {
        if is_primary_active(api, device).map_err(explain)? {
            let mut handle = 0;
            primaries.retained.try_reserve(1)?;
            // SAFETY: `handle` is a valid place for the result.
            unsafe { api.cuDevicePrimaryCtxRetain(&mut handle, device) }.map_err(explain)?;
            primaries.retained.push((device, ContextHandle(handle)));
        }
    }
    Ok(primaries)
}

impl Primaries {
    pub fn handles(&self) -> impl Iterator<Item = ContextHandle> {
        self.retained.iter().map(|&(_, handle)| handle)
    }
}

impl Drop for Primaries {
    fn drop(&mut self) {
        for &(device, _) in &self.retained {
            // SAFETY: this undoes our own retain. If it fails, the driver is gone.
            let _ = unsafe { self.api.cuDevicePrimaryCtxRelease(device) };
        }
    }
}
