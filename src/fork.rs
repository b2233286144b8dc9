//! The fork handlers of every layer, from the top down, which is the order of their locks.

use crate::{handle, pool, sys};

/// Runs when the library is loaded, so no lock can be taken before the handlers are in place.
#[used]
#[unsafe(link_section = ".init_array")]
static INSTALL: extern "C" fn() = {
    extern "C" fn install() {
        sys::loader::stay_loaded();
        // SAFETY: the library is never unloaded, and `parent` and `child` only follow `prepare`.
        unsafe { sys::thread::on_fork(prepare, finish::<false>, finish::<true>) };
    }
    install
};

extern "C" fn prepare() {
    #[cfg(feature = "haskell")]
    crate::ghc::COLLECTOR.hold();
    handle::prepare_fork();
    pool::fork::prepare();
    sys::anchor::prepare_fork();
}

unsafe extern "C" fn finish<const IS_CHILD: bool>() {
    // SAFETY: `prepare` ran before the fork.
    unsafe {
        sys::anchor::finish_fork(IS_CHILD);
        pool::fork::finish(IS_CHILD);
        handle::finish_fork(IS_CHILD);
        #[cfg(feature = "haskell")]
        crate::ghc::finish_fork(IS_CHILD);
    }
}
