//! From CUDA C++ to machine code, through NVRTC and a cache on disk.

use std::{
    env,
    ffi::CString,
    fmt::Write as _,
    fs,
    io::{self, Write as _},
    path::{Path, PathBuf},
};

use sha2::{Digest, Sha256};

use super::{libraries, nvrtc};
use crate::Result;

/// Source files that are compiled as one, after `prelude.cuh`.
pub(crate) struct Program {
    pub name: &'static str,
    pub files: &'static [&'static str],
}

/// A name that specialises a program.
#[derive(Clone, Copy, Debug, Hash)]
pub(crate) enum Define {
    /// `using name = type;`
    Type(&'static str, &'static str),
    /// `constexpr int name = value;`
    Int(&'static str, usize),
}

impl Program {
    fn source(&self, defines: &[Define]) -> String {
        let mut source = String::from(include_str!("prelude.cuh"));
        for define in defines {
            let written = match define {
                Define::Type(name, value) => writeln!(source, "using {name} = {value};"),
                Define::Int(name, value) => writeln!(source, "constexpr int {name} = {value};"),
            };
            written.expect("a string takes any text");
        }
        source + &self.files.concat()
    }

    /// The program's machine code for `sm_<chip>`, from the cache if it is there and sound.
    pub(super) fn cubin(&self, defines: &[Define], chip: u32) -> Result<Vec<u8>> {
        let (source, options) = (self.source(defines), options(chip));
        let key =
            Sha256::digest(format!("{:?} {options:?} {source}", nvrtc::version(libraries::load_nvrtc()?)?));
        let entry = cache_folder().map(|folder| folder.join(format!("{}-{key:x}.cubin", self.name)));
        cached(entry.as_deref(), || nvrtc::compile(self.name, &source, &options))
    }
}

fn options(chip: u32) -> [CString; 3] {
    let architecture = CString::new(format!("--gpu-architecture=sm_{chip}")).expect("digits hold no NUL");
    [architecture, c"--std=c++17".into(), c"--device-as-default-execution-space".into()]
}

fn cache_folder() -> Option<PathBuf> {
    env::var_os("SPARGO_CACHE").map(PathBuf::from).or_else(|| Some(dirs::cache_dir()?.join("spargo")))
}

/// An entry is the code followed by its SHA-256. A damaged or unwritable one costs only a compilation.
fn cached(entry: Option<&Path>, compile: impl FnOnce() -> Result<Vec<u8>>) -> Result<Vec<u8>> {
    let Some(entry) = entry else { return compile() };
    let stored = fs::read(entry).unwrap_or_default();
    match stored.split_last_chunk::<32>() {
        Some((cubin, digest)) if Sha256::digest(cubin)[..] == digest[..] => Ok(cubin.to_vec()),
        _ => compile().inspect(|cubin| drop(store(entry, cubin))),
    }
}

fn store(entry: &Path, cubin: &[u8]) -> io::Result<()> {
    let folder = entry.parent().unwrap_or(entry);
    fs::create_dir_all(folder)?;
    let mut file = tempfile::NamedTempFile::new_in(folder)?;
    file.write_all(&[cubin, &Sha256::digest(cubin)].concat())?;
    Ok(file.persist(entry).map(drop)?)
}

/// One chip of each generation that has a path of its own.
#[cfg(test)]
pub(crate) const CHIPS: [u32; 3] = [super::OLDEST_CHIP, 80, 90];

/// Compiles each variant of a program, and checks that it has these kernels.
#[cfg(test)]
pub(crate) fn compile_for(chip: u32, program: &Program, variants: &[Vec<Define>], kernels: &[&str]) {
    use rayon::prelude::*;

    variants.par_iter().for_each(|defines| {
        let cubin = nvrtc::compile(program.name, &program.source(defines), &options(chip));
        let cubin = cubin.unwrap_or_else(|error| panic!("{defines:?} for sm_{chip}: {error}"));
        let symbols = String::from_utf8_lossy(&cubin);
        for kernel in kernels {
            assert!(symbols.contains(&format!(".text.{kernel}\0")), "{defines:?} lacks {kernel}");
        }
    });
}

#[cfg(test)]
pub(crate) fn compile_for_every_chip(program: &Program, variants: &[Vec<Define>], kernels: &[&str]) {
    CHIPS.into_iter().for_each(|chip| compile_for(chip, program, variants, kernels));
}

/// The result of a generic function for each scalar type.
#[cfg(test)]
macro_rules! each_type {
    ($($part:ident)::+($($argument:expr),*)) => {
        [$($part)::+::<f32>($($argument),*), $($part)::+::<f64>($($argument),*), $($part)::+::<$crate::Complex32>($($argument),*), $($part)::+::<$crate::Complex64>($($argument),*)].map(Vec::from)
    };
}
#[cfg(test)]
pub(crate) use each_type;

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_cache_serves_only_sound_entries() {
        let folder = tempfile::tempdir().unwrap();
        let entry = folder.path().join("new/kernel.cubin");
        let fetch = |entry: &Path, compiled: &str| cached(Some(entry), || Ok(compiled.into())).unwrap();
        assert_eq!(fetch(&entry, "first"), b"first");
        assert_eq!(fetch(&entry, "second"), b"first");

        let mut damaged = fs::read(&entry).unwrap();
        damaged[0] ^= 1;
        fs::write(&entry, damaged).unwrap();
        assert_eq!(fetch(&entry, "third"), b"third");
        fs::write(&entry, "").unwrap();
        assert_eq!(fetch(&entry, "fourth"), b"fourth");
        assert_eq!(fetch(&entry.join("below/a/file"), "unwritable"), b"unwritable");
    }
}
