//! What the kernel says of the pages behind our addresses.

use super::Errno;
use super::memory::{self, Extent};
use crate::error::{Error, error};
use std::fs::File;
use std::io::{self, Read};
use std::os::fd::AsRawFd;
use std::os::unix::fs::FileExt;

const PRESENT: u64 = 1 << 63;
const FRAME: u64 = (1 << 55) - 1;
const ENTRIES_PER_READ: usize = 1024;

/// Bytes that are adjacent in physical memory.
#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct PhysicalRun {
    /// The physical address of the first byte. It is never 0.
    pub address: u64,
    /// The number of bytes.
    pub size: usize,
}

/// Opened for each use: the file remembers its opener's process and privileges.
pub struct Pagemap(File);

impl Pagemap {
    pub fn open() -> Result<Self, Error> {
        File::open("/proc/thread-self/pagemap")
            .map(Self)
            .map_err(unreadable)
    }

    /// Opens it only if it shows physical addresses.
    pub fn open_privileged() -> Result<Self, Error> {
        let pagemap = Self::open()?;
        // The stack is in use, so its page is present.
        let mut entry = [0];
        pagemap.read(entry.as_ptr() as usize, &mut entry)?;
        if frame(entry[0])?.is_none() && pagemap.await_frame(entry.as_ptr() as usize).is_err() {
            return Err(error!(
                Unsupported,
                "/proc/self/pagemap does not describe this process; run it outside an emulator or sandbox"
            ));
        }
        Ok(pagemap)
    }

    /// The physical address of a byte that is held in place.
    pub fn address(&self, address: usize) -> Result<u64, Error> {
        let mut found = 0;
        let byte = Extent {
            base: address,
            len: 1,
        };
        self.for_each_run(byte, |run| {
            found = run.address;
            Ok(())
        })?;
        Ok(found)
    }

    /// Visits the longest runs that make up `extent`, in order. Its pages are held in place.
    pub fn for_each_run(
        &self,
        extent: Extent,
        mut visit: impl FnMut(PhysicalRun) -> Result<(), Error>,
    ) -> Result<(), Error> {
        let page = memory::page_size();
        let mut open: Option<PhysicalRun> = None;
        self.for_each_entry(extent, |base, entry| {
            let frame = match frame(entry)? {
                Some(frame) => frame,
                None => self.await_frame(base)?,
            };
            let start = base.max(extent.base);
            let address = frame * page as u64 + (start - base) as u64;
            let size = (base + page).min(extent.end()) - start;
            match &mut open {
                Some(run) if run.address + run.size as u64 == address => run.size += size,
                _ => open
                    .replace(PhysicalRun { address, size })
                    .map_or(Ok(()), &mut visit)?,
            }
            Ok(())
        })?;
        open.map_or(Ok(()), visit)
    }

    /// Whether every page of `extent` is present, and follows the one before in physical memory.
    pub fn is_one_run(&self, extent: Extent) -> Result<bool, Error> {
        let (mut last, mut is_one) = (None, true);
        self.for_each_entry(extent, |_, entry| {
            let frame = frame(entry)?;
            is_one &= frame.is_some_and(|frame| last.is_none_or(|last| frame == last + 1));
            last = frame;
            Ok(())
        })?;
        Ok(is_one)
    }

    /// The bytes of `extent` that touching it would make resident.
    pub fn absent_bytes(&self, extent: Extent) -> Result<usize, Error> {
        let mut absent = 0;
        self.for_each_entry(extent, |_, entry| {
            absent += usize::from(entry & PRESENT == 0);
            Ok(())
        })?;
        Ok(absent * memory::page_size())
    }

    /// An attempt to migrate a held page unmaps it for a moment, and a fault waits for the end of that.
    #[cold]
    fn await_frame(&self, address: usize) -> Result<u64, Error> {
        let (len, mut entry) = (memory::page_size(), [0]);
        let base = address / len * len;
        for _ in 0..16 {
            // SAFETY: populating changes no contents.
            let _ = unsafe { memory::advise(Extent { base, len }, libc::MADV_POPULATE_READ) };
            self.read(base, &mut entry)?;
            if let Some(frame) = frame(entry[0])? {
                return Ok(frame);
            }
        }
        Err(error!(
            Unsupported,
            "the kernel gives no physical address for {base:#x}, which a driver may have mapped; \
             use Contiguous memory"
        ))
    }

    fn for_each_entry(
        &self,
        extent: Extent,
        mut visit: impl FnMut(usize, u64) -> Result<(), Error>,
    ) -> Result<(), Error> {
        let page = memory::page_size();
        let pages = extent.widened_to(page);
        let mut entries = [0; ENTRIES_PER_READ];
        for base in (pages.base..pages.end()).step_by(ENTRIES_PER_READ * page) {
            let entries = &mut entries[..ENTRIES_PER_READ.min((pages.end() - base) / page)];
            self.read(base, entries)?;
            for (index, &entry) in entries.iter().enumerate() {
                visit(base + index * page, entry)?;
            }
        }
        Ok(())
    }

    fn read(&self, address: usize, entries: &mut [u64]) -> Result<(), Error> {
        let offset = address / memory::page_size() * size_of::<u64>();
        self.0
            .read_exact_at(bytemuck::cast_slice_mut(entries), offset as u64)
            .map_err(unreadable)
    }

    fn scan_for_huge_pages(&self, extent: Extent) -> Option<bool> {
        // SAFETY: both are plain numbers.
        let (mut found, mut scan): (libc::page_region, libc::pm_scan_arg) =
            unsafe { std::mem::zeroed() };
        scan.size = size_of_val(&scan) as u64;
        (scan.start, scan.end) = (extent.base as u64, extent.end() as u64);
        (scan.vec, scan.vec_len) = (&raw mut found as u64, 1);
        scan.category_mask =
            (libc::PAGE_IS_PRESENT | libc::PAGE_IS_HUGE | libc::PAGE_IS_PFNZERO).into();
        scan.category_inverted = libc::PAGE_IS_PFNZERO.into();
        // SAFETY: `scan` points to room for one result.
        let count = unsafe { libc::ioctl(self.0.as_raw_fd(), libc::PAGEMAP_SCAN, &raw mut scan) };
        (count >= 0).then_some((found.start, found.end) == (scan.start, scan.end))
    }
}

/// Whether huge pages are present behind all of `extent`. This needs no privilege.
pub fn is_huge(extent: Extent) -> Result<bool, Error> {
    // The scan came with Linux 6.7, and a process that has changed its user cannot open the file.
    let scanned = Pagemap::open()
        .ok()
        .and_then(|pagemap| pagemap.scan_for_huge_pages(extent));
    scanned.map_or_else(|| is_mapping_huge(extent).map_err(unreadable), Ok)
}

/// Slow in a large process, because the kernel counts the pages of every mapping before this one.
fn is_mapping_huge(extent: Extent) -> io::Result<bool> {
    let (mut mapping_len, mut huge) = (None, 0);
    for line in line_starts(File::open("/proc/thread-self/smaps")?) {
        let line = line?;
        let line = line.utf8_chunks().next().map_or("", |chunk| chunk.valid());
        let mut words = line.split_whitespace();
        let label = words.next().unwrap_or_default();
        if let Some((start, end)) = label.split_once('-') {
            if mapping_len.is_some() {
                break;
            }
            let [start, end] = [start, end].map(|hex| usize::from_str_radix(hex, 16).unwrap_or(0));
            mapping_len = (start <= extent.base && extent.end() <= end).then(|| end - start);
        } else if mapping_len.is_some()
            && let "AnonHugePages:" | "Private_Hugetlb:" | "Shared_Hugetlb:" = label
        {
            huge += words.next().and_then(|kib| kib.parse().ok()).unwrap_or(0) * 1024;
        }
    }
    Ok(mapping_len == Some(huge))
}

/// The start of each line, padded with spaces. A `BufReader` would abort when memory is short.
fn line_starts(mut file: File) -> impl Iterator<Item = io::Result<[u8; 64]>> {
    let (mut text, mut unread) = ([0; 4096], 0..0);
    std::iter::from_fn(move || {
        let mut line = [b' '; 64];
        let mut places = line.iter_mut();
        loop {
            match unread.next().map(|at| text[at]) {
                Some(b'\n') => return Some(Ok(line)),
                Some(byte) => places.next().into_iter().for_each(|place| *place = byte),
                None => match file.read(&mut text) {
                    Ok(0) => return None,
                    Ok(len) => unread = 0..len,
                    Err(error) => return Some(Err(error)),
                },
            }
        }
    })
}

const NEEDS_PRIVILEGE: &str = "physical addresses need the CAP_SYS_ADMIN capability";
const GRANT: &str = "run as root (Docker: --cap-add SYS_ADMIN), or \
    `setcap cap_sys_admin,cap_ipc_lock,cap_dac_read_search+ep PROGRAM`";

/// The page's frame number, if it is present.
fn frame(entry: u64) -> Result<Option<u64>, Error> {
    match (entry & PRESENT, entry & FRAME) {
        (0, _) => Ok(None),
        (_, 0) => Err(error!(
            PermissionDenied,
            "{NEEDS_PRIVILEGE}, without which /proc/self/pagemap hides them; {GRANT}"
        )),
        (_, frame) => Ok(Some(frame)),
    }
}

#[cold]
fn unreadable(cause: io::Error) -> Error {
    let errno = Errno(cause.raw_os_error().unwrap_or(libc::EIO));
    match errno.0 {
        libc::EACCES | libc::EPERM => error!(
            PermissionDenied,
            "{NEEDS_PRIVILEGE} and access to /proc/self/pagemap: {errno}; {GRANT}"
        ),
        libc::EMFILE | libc::ENFILE => error!(
            Unsupported,
            "cannot open /proc/self/pagemap: {errno}; close a file or raise the limit with `ulimit -n`"
        ),
        _ => error!(
            Unsupported,
            "cannot read /proc/self/pagemap: {errno}; mount /proc, on a kernel with CONFIG_PROC_PAGE_MONITOR"
        ),
    }
}
