fn main() {
    pyo3_build_config::use_pyo3_cfgs();
    if std::env::var("CARGO_CFG_TARGET_OS").as_deref() == Ok("linux") {
        // The SDK handles the program's endings only from a library that stays loaded.
        println!("cargo::rustc-link-arg-cdylib=-Wl,-z,nodelete");
    }
}
