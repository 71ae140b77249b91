//! Gives the shared library the name that it is installed under. Before version 1, each minor version has its own.

fn main() {
    let version = concat!(env!("CARGO_PKG_VERSION_MAJOR"), ".", env!("CARGO_PKG_VERSION_MINOR"));
    if std::env::var("CARGO_CFG_TARGET_OS").is_ok_and(|os| os == "linux") {
        println!("cargo::rustc-cdylib-link-arg=-Wl,-soname,libspargo.so.{version}");
    }
    println!("cargo::rerun-if-changed=build.rs");
}
