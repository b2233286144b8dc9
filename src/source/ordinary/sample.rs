//! Samples: huge pages that still show whether the program fills them.
//!
//! A fault for each small page would make a sample six times as slow to fill as a huge page. So all
//! its pages are made resident at once, but for a few *probes*, which only the program can bring in.

use crate::policy;
use crate::sys::memory::{self, Extent};
use crate::sys::residency::{self, Residency};

fn probes(sample: Extent) -> impl Iterator<Item = Extent> {
    let page = memory::page_size();
    policy::probes(sample.len / page).map(move |index| Extent {
        base: sample.base + index * page,
        len: page,
    })
}

/// Only a hint, which kernels before 5.14 refuse.
fn populate(pages: Extent) {
    // SAFETY: the advice changes no contents.
    let _ = unsafe { memory::advise(pages, libc::MADV_POPULATE_WRITE) };
}

/// Brings in one huge page and drops the probes from it, which copies nothing.
///
/// # Safety
/// Nothing uses the sample, which has been advised to have huge pages.
pub unsafe fn prepare_unused(sample: Extent) {
    // SAFETY: by the caller's promise.
    let discard = |pages| unsafe { memory::discard(pages) }.is_ok();
    // Locked pages cannot be dropped, and their probes would pass for written ones.
    if discard(sample) {
        let len = memory::page_size();
        populate(Extent { len, ..sample });
        probes(sample).for_each(|probe| _ = discard(probe));
    }
}

/// Brings in the small pages between the probes, where the program may already have written.
pub fn prepare_in_use(sample: Extent) {
    let mut base = sample.base;
    for probe in probes(sample) {
        populate(Extent::between(base, probe.base));
        base = probe.end();
    }
    populate(Extent::between(base, sample.end()));
}

/// What the program alone would have made resident, by the probes.
pub fn residency(sample: Extent) -> Residency {
    let is_resident = |&probe: &Extent| residency::of(probe).resident > 0;
    Residency {
        resident: sample.len / probes(sample).count() * probes(sample).filter(is_resident).count(),
        if_huge: sample.len,
    }
}
