//! The header and the Fortran module are what the code generates. With `SPARGO_WRITE_BINDINGS` set, this writes them anew.

mod fortran;

use std::{env, fs, path::Path};

#[test]
fn the_bindings_are_up_to_date() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let config = cbindgen::Config::from_file(root.join("cbindgen.toml")).unwrap();
    let bindings = cbindgen::Builder::new().with_config(config).with_src(root.join("src/lib.rs")).generate();
    let mut header = Vec::new();
    bindings.unwrap().write(&mut header);
    let header = String::from_utf8(header).unwrap();

    expect(&root.join("include/spargo.h"), &header);
    expect(&root.join("fortran/spargo.f90"), &fortran::module(&header));
}

fn expect(path: &Path, generated: &str) {
    if env::var_os("SPARGO_WRITE_BINDINGS").is_some() {
        fs::write(path, generated).unwrap();
    }
    let committed = fs::read_to_string(path).unwrap();
    assert!(committed == generated, "{path:?} is out of date; run this test with SPARGO_WRITE_BINDINGS=1");
}
