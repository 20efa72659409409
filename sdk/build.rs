//! Sets `cfg(has_std)` unless the crate is to be `no_std`.

use std::env::var;

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    println!("cargo::rustc-check-cfg=cfg(has_std)");
    let is_on = |feature: &str| var(format!("CARGO_FEATURE_{feature}")).is_ok();
    let is_bare_metal = var("CARGO_CFG_TARGET_OS").is_ok_and(|system| system == "none");
    let needs_std = ["TRACING_ENABLED", "LOG", "TRACING"].into_iter().any(is_on);
    if needs_std || !(is_bare_metal || is_on("NO_STD")) {
        println!("cargo::rustc-cfg=has_std");
    }
}
