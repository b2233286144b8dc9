//! A Rust program gets the fork handlers by linking the crate alone.

use pinfold::{Buffer, Kind};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

/// Takes every lock of the kind's pool.
fn allocate_and_trim() -> bool {
    let is_allocated = Buffer::new(Kind::Aligned, 100 << 20, 64).is_ok();
    pinfold::trim(Kind::Aligned);
    is_allocated
}

fn status_of_a_child() -> i32 {
    let mut status = -1;
    // SAFETY: the child uses only pinfold and `malloc`, which both come through a fork.
    unsafe {
        let child = libc::fork();
        if child == 0 {
            libc::alarm(60);
            libc::_exit(i32::from(!allocate_and_trim()));
        }
        libc::waitpid(child, &mut status, 0);
    }
    status
}

#[test]
fn a_child_can_allocate_whatever_other_threads_were_doing() {
    if std::env::var_os("EMULATED").is_some() {
        use std::io::Write;
        // Written directly, as the harness would hide a print.
        let _ = writeln!(std::io::stderr(), "skipped: qemu cannot fork among threads");
        return;
    }
    let stop = AtomicBool::new(false);
    let failure = std::thread::scope(|scope| {
        scope.spawn(|| {
            while !stop.load(Relaxed) {
                assert!(allocate_and_trim());
            }
        });
        let failure = (0..50)
            .map(|_| status_of_a_child())
            .find(|&status| status != 0);
        stop.store(true, Relaxed);
        failure
    });
    assert_eq!(failure, None);
}
