//! The report for people.

use crate::report::{Report, cause_and_fix};
use bytesize::ByteSize;
use pinfold::Error;
use pinfold::cuda::Driver;
use pinfold::doctor::Machine;

pub fn render(report: &Report) -> String {
    let mut table = Table::default();
    for (kind, result) in &report.kinds {
        table.outcome(&kind.to_string(), result);
    }
    table.outcome("Physical addresses", &report.physical_addresses);
    table.text.push('\n');
    table.machine(&report.machine);
    match &report.cuda {
        Ok(driver) => table.cuda(driver),
        Err(_) => table.row("CUDA driver", "none that works"),
    }
    table.text
}

#[derive(Default)]
struct Table {
    text: String,
}

impl Table {
    fn row(&mut self, label: &str, value: impl std::fmt::Display) {
        self.text += &format!("{label:<24}{value}\n");
    }

    fn outcome(&mut self, label: &str, result: &Result<(), Error>) {
        let Err(error) = result else {
            return self.row(label, "works");
        };
        let (cause, fix) = cause_and_fix(error);
        self.row(label, format_args!("fails: {cause}"));
        if let Some(fix) = fix {
            self.row("", format_args!("fix:   {fix}"));
        }
    }

    fn machine(&mut self, machine: &Machine) {
        self.row("Page size", size(machine.page_size));
        let transparent = match machine.transparent_huge_page_size {
            Some(bytes) => format!("{}, {}", size(bytes), machine.transparent_huge_page_mode),
            None => "none".into(),
        };
        self.row("Transparent huge pages", transparent);
        for pages in &machine.hugetlb {
            self.row(
                &format!("Hugetlb {}", size(pages.page_size)),
                format_args!(
                    "{} free of {} reserved",
                    pages.free_pages, pages.total_pages
                ),
            );
        }
        let lock_limit = match (machine.lock_limit, machine.lock_limit_applies) {
            (None, _) => "none".into(),
            (Some(bytes), true) => format!("{} (ulimit -l)", size(bytes)),
            (Some(bytes), false) => format!("{}, lifted by CAP_IPC_LOCK", size(bytes)),
        };
        self.row("Lock limit", lock_limit);
        self.row("NUMA nodes", machine.numa_nodes);
    }

    fn cuda(&mut self, driver: &Driver) {
        let (major, minor) = driver.version;
        self.row("CUDA driver", format_args!("API {major}.{minor}"));
        for device in &driver.devices {
            let (name, memory) = (&device.name, size(device.memory_bytes));
            let (major, minor) = device.compute_capability;
            let integrated = if device.integrated {
                ", integrated"
            } else {
                ""
            };
            self.row(
                &format!("CUDA device {}", device.ordinal),
                format_args!("{name}, {memory}, compute capability {major}.{minor}{integrated}"),
            );
            let in_place = if device.can_register {
                "works"
            } else {
                "not supported"
            };
            self.row("  Page-locking in place", in_place);
            let atomics = match device.atomics_safe {
                true => "safe on CudaHost, unsafe on CudaWriteCombined",
                false => "unsafe on CudaHost and on CudaWriteCombined",
            };
            self.row("  CPU atomics", atomics);
        }
    }
}

fn size(bytes: usize) -> String {
    ByteSize(bytes as u64).to_string().replace(".0 ", " ")
}
