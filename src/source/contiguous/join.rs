//! Finds reserved pages that lie side by side, for a request that no single page holds.
//!
//! Transparent huge pages are never joined: success would depend on the day's fragmentation.

use super::page::{Mapping, Stock};
use crate::error::{Error, error};
use crate::policy;
use crate::sys::anchor;
use crate::sys::pagemap::Pagemap;

pub fn adjacent_pages(stock: Stock, len: usize, align: usize) -> Result<Mapping, Error> {
    let size = stock.page_size();
    let wanted = len.div_ceil(size);
    let refusal = |reason| too_large(len, size, reason);
    if wanted * size > anchor::MAX_LEN {
        return Err(refusal("smaller pages are joined only up to 1 GiB"));
    }
    let pagemap = Pagemap::open_privileged()
        .map_err(|_| refusal("joining smaller ones needs the CAP_SYS_ADMIN capability"))?;
    let budget = policy::contiguous_search(len);

    let mut pages: Vec<(u64, Mapping)> = Vec::new();
    pages.try_reserve_exact(budget / size)?;
    for page in (0..budget / size).map_while(|_| stock.take(size).ok()) {
        let address = pagemap.address(page.extent().base)?;
        let position = pages.partition_point(|(other, _)| *other < address);
        pages.insert(position, (address, page));
        // Sorted and distinct, so pages whose ends are this far apart have no gap between them.
        let is_run = |&first: &usize| {
            let last = pages.get(first + wanted - 1);
            last.is_some_and(|last| last.0 - pages[first].0 == ((wanted - 1) * size) as u64)
        };
        if let Some(first) = (position.saturating_sub(wanted - 1)..=position).find(is_run) {
            let run = pages.drain(first..first + wanted).map(|(_, page)| page);
            return Mapping::gather(run, size, align);
        }
    }
    Err(refusal("too few smaller ones were found side by side"))
}

pub fn too_large(len: usize, page_size: usize, reason: &str) -> Error {
    error!(
        Unsupported,
        "no free huge page holds {len} contiguous bytes, and {reason}; ask for at most {page_size} bytes"
    )
}
