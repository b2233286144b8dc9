//! Contiguous buffers and physical layouts from Rust, against a reading of pagemap.

use pinfold::{Buffer, Kind, PhysicalLayout, SharedBuffer, Status, doctor, physical_address};
use std::io::Write;
use std::os::unix::fs::FileExt;

fn from_pagemap(byte: &u8) -> u64 {
    let (address, page) = (
        std::ptr::from_ref(byte) as u64,
        doctor::machine().page_size as u64,
    );
    let (pagemap, mut entry) = (std::fs::File::open("/proc/self/pagemap").unwrap(), [0; 8]);
    pagemap
        .read_exact_at(&mut entry, address / page * 8)
        .unwrap();
    u64::from_ne_bytes(entry) % (1 << 55) * page + address % page
}

/// It asks the machine and not the library, so that a fault in that cannot pass for a reason to skip.
fn is_skipped() -> bool {
    let setting = |name| {
        std::fs::read_to_string(format!("/sys/kernel/mm/transparent_hugepage/{name}"))
            .unwrap_or_default()
    };
    let has_huge_pages =
        setting("hpage_pmd_size") == "2097152\n" && !setting("enabled").contains("[never]");
    // SAFETY: the kernel refuses the null pointer.
    let (user, _) = unsafe {
        (
            libc::geteuid(),
            libc::syscall(libc::SYS_io_uring_setup, 0, 0usize),
        )
    };
    let has_io_uring = std::io::Error::last_os_error().raw_os_error() == Some(libc::EFAULT);
    // The harness would hide what `eprintln!` prints.
    let say_so = || {
        writeln!(
            std::io::stderr(),
            "skipped: Contiguous memory needs root, huge pages and io_uring"
        )
        .is_ok()
    };
    (user != 0 || !has_huge_pages || !has_io_uring) && say_so()
}

#[test]
fn a_contiguous_buffer_is_one_run() {
    if is_skipped() {
        return;
    }
    let ring = Buffer::<u8>::zeroed(Kind::Contiguous, 2 << 20, 4096).unwrap();
    let start = physical_address(ring.as_ptr()).unwrap();
    assert_eq!(from_pagemap(&ring[0]), start);
    assert_eq!(from_pagemap(ring.last().unwrap()), start + (2 << 20) - 1);
    let layout = PhysicalLayout::of(&ring[5..]).unwrap();
    let runs: Vec<_> = layout
        .runs()
        .iter()
        .map(|run| (run.address, run.size))
        .collect();
    assert_eq!(runs, [(start + 5, ring.len() - 5)]);
}

#[test]
fn a_wrapped_vector_has_a_layout_but_no_lasting_address() {
    if is_skipped() {
        return;
    }
    let bytes = SharedBuffer::wrap(vec![0u8; 300_000]).unwrap();
    let layout = PhysicalLayout::of(&bytes).unwrap();
    let mut offset = 0;
    for run in layout.runs() {
        assert_eq!(from_pagemap(&bytes[offset]), run.address);
        offset += run.size;
        assert_eq!(
            from_pagemap(&bytes[offset - 1]),
            run.address + run.size as u64 - 1
        );
    }
    assert_eq!(offset, bytes.len());
    assert_eq!(
        physical_address(bytes.as_ptr()).unwrap_err().status(),
        Status::InvalidArgument
    );
    std::thread::spawn(move || drop(layout)).join().unwrap();
}
