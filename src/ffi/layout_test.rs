//! Checks that Rust lays the structs out as `tests/layout.txt` says. C and Haskell check it too.

use super::control::pinfold_stats;
use super::doctor::{pinfold_cuda_device, pinfold_cuda_driver, pinfold_hugetlb, pinfold_machine};
use super::error::pinfold_error;
use super::lookup::pinfold_info;
use super::physical::pinfold_physical_run;
use memoffset::offset_of;

macro_rules! describe {
    ($name:ident: $($field:ident),+) => {
        [
            format!("{} {}\n", stringify!($name), size_of::<$name>()),
            $(format!("{}.{} {}\n", stringify!($name), stringify!($field), offset_of!($name, $field))),+
        ]
        .concat()
    };
}

#[test]
fn structs_have_the_recorded_layout() {
    let actual = [
        describe!(pinfold_error: status, message),
        describe!(pinfold_info: base, size, origin, kind),
        describe!(pinfold_stats: live_bytes, held_bytes, peak_held_bytes, limit_bytes, invalid_frees),
        describe!(pinfold_physical_run: address, size),
        describe!(pinfold_hugetlb: page_size, total_pages, free_pages),
        describe!(pinfold_machine: page_size, transparent_huge_page_size, transparent_huge_page_mode, lock_limit, lock_limit_applies, numa_nodes, hugetlb_count, hugetlb),
        describe!(pinfold_cuda_driver: version_major, version_minor, device_count),
        describe!(pinfold_cuda_device: name, memory_bytes, compute_major, compute_minor, integrated, can_register, atomics_safe),
    ];
    assert_eq!(actual.concat(), include_str!("../../tests/layout.txt"));
}
