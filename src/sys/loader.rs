//! The dynamic loader.

use std::ffi::c_void;

/// The file that holds `address`, if the loader knows it.
fn object_around(address: *const c_void) -> Option<libc::Dl_info> {
    // SAFETY: all zero is a valid result, and `object` is a valid place for one.
    unsafe {
        let mut object = std::mem::zeroed();
        (libc::dladdr(address, &mut object) != 0).then_some(object)
    }
}

/// The shared object that this code is in, unless it is in the program itself.
fn own_library() -> Option<libc::Dl_info> {
    // SAFETY: the call takes no pointers.
    let program = object_around(unsafe { libc::getauxval(libc::AT_PHDR) } as *const c_void);
    object_around(own_library as *const c_void)
        .filter(|own| program.is_none_or(|program| program.dli_fbase != own.dli_fbase))
}

pub fn is_in_program() -> bool {
    own_library().is_none()
}

/// Keeps `dlclose` from unloading this code, which background threads and thread destructors run.
/// A plugin that contains the crate or the static library is not linked with `-z nodelete`.
pub fn stay_loaded() {
    if let Some(own) = own_library() {
        let flags = libc::RTLD_LAZY | libc::RTLD_NOLOAD | libc::RTLD_NODELETE;
        // SAFETY: the name is the loader's own, and nothing new is loaded.
        unsafe { libc::dlopen(own.dli_fname, flags) };
    }
}
