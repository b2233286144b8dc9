//! The report for scripts. docs/doctor.md lists the keys, which later releases only add to.

use crate::report::{Report, cause_and_fix};
use pinfold::Error;
use pinfold::cuda::Device;
use serde_json::{Map, Value, json};

pub fn render(report: &Report) -> Value {
    let machine = &report.machine;
    let kinds = report.kinds.iter();
    let kinds = kinds.map(|(kind, result)| (kind.to_string(), outcome(result)));
    let hugetlb = machine.hugetlb.iter().map(|pages| {
        json!({
            "page_size": pages.page_size,
            "total_pages": pages.total_pages,
            "free_pages": pages.free_pages,
        })
    });
    let (mut cuda, driver) = (outcome(&report.cuda), report.cuda.as_ref().ok());
    cuda["version"] = json!(driver.map(|driver| dotted(driver.version)));
    cuda["devices"] = driver
        .iter()
        .flat_map(|driver| &driver.devices)
        .map(device)
        .collect();
    json!({
        "version": env!("CARGO_PKG_VERSION"),
        "kinds": Map::from_iter(kinds),
        "physical_addresses": outcome(&report.physical_addresses),
        "page_size": machine.page_size,
        "transparent_huge_page_size": machine.transparent_huge_page_size,
        "transparent_huge_page_mode": machine.transparent_huge_page_mode,
        "hugetlb": Value::from_iter(hugetlb),
        "lock_limit": machine.lock_limit,
        "lock_limit_applies": machine.lock_limit_applies,
        "numa_nodes": machine.numa_nodes,
        "cuda": cuda,
    })
}

fn outcome<T>(result: &Result<T, Error>) -> Value {
    let error = result.as_ref().err();
    let (cause, fix) = error.map(cause_and_fix).unzip();
    json!({
        "works": error.is_none(),
        "status": error.map(|error| format!("{:?}", error.status())),
        "cause": cause,
        "fix": fix,
    })
}

fn device(device: &Device) -> Value {
    json!({
        "ordinal": device.ordinal,
        "name": device.name,
        "memory_bytes": device.memory_bytes,
        "compute_capability": dotted(device.compute_capability),
        "integrated": device.integrated,
        "can_register": device.can_register,
        "atomics_safe": device.atomics_safe,
    })
}

fn dotted((major, minor): (i32, i32)) -> String {
    format!("{major}.{minor}")
}
