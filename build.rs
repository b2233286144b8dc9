//! Refuses a system that pinfold does not run on, before anything else can fail to compile.

fn main() {
    let setting = |name| std::env::var(name).unwrap_or_default();
    let has_wide_pointers = setting("CARGO_CFG_TARGET_POINTER_WIDTH") == "64";
    let is_known_cpu = ["x86_64", "aarch64"].contains(&&*setting("CARGO_CFG_TARGET_ARCH"));
    if setting("CARGO_CFG_TARGET_OS") != "linux" || !is_known_cpu || !has_wide_pointers {
        let target = setting("TARGET");
        println!(
            "cargo::error=pinfold runs on 64-bit Linux, on x86-64 and aarch64, and not on {target}"
        );
    }
    println!("cargo::rerun-if-changed=build.rs");
}
