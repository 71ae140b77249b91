//! From CUDA C++ to code for a GPU, through NVRTC and the cache.

use std::{ffi::CString, fmt::Write as _};

use super::{cache, libraries, nvrtc};
use crate::Result;

/// What NVRTC is to make, and for which compute capability, as in `sm_90`.
#[derive(Clone, Copy, Debug)]
pub(super) enum Target {
    MachineCode(u32),
    /// For a chip that is newer than NVRTC. The driver compiles this further.
    Ptx(u32),
}

impl Target {
    pub fn chip(self) -> u32 {
        let (Self::MachineCode(chip) | Self::Ptx(chip)) = self;
        chip
    }

    pub fn options(self) -> [CString; 3] {
        let kind = if matches!(self, Self::Ptx(_)) { "compute" } else { "sm" };
        let architecture =
            CString::new(format!("--gpu-architecture={kind}_{}", self.chip())).expect("digits hold no NUL");
        [architecture, c"--std=c++17".into(), c"--device-as-default-execution-space".into()]
    }
}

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

    /// The program's code, from the cache if it is there and sound.
    pub(super) fn code(&self, defines: &[Define], target: Target) -> Result<Vec<u8>> {
        let source = self.source(defines);
        let key = format!("{:?} {:?} {source}", nvrtc::version(libraries::load_nvrtc()?)?, target.options());
        cache::cached(cache::folder().as_deref(), self.name, &key, || {
            nvrtc::compile(self.name, &source, target)
        })
    }
}

/// One chip of each generation that has a path of its own.
#[cfg(test)]
pub(crate) const CHIPS: [u32; 3] = [super::properties::OLDEST_CHIP, 80, 90];

/// Compiles each variant of a program, and checks that it has these kernels.
#[cfg(test)]
pub(crate) fn compile_for(chip: u32, program: &Program, variants: &[Vec<Define>], kernels: &[&str]) {
    use rayon::prelude::*;

    variants.par_iter().for_each(|defines| {
        let cubin = nvrtc::compile(program.name, &program.source(defines), Target::MachineCode(chip));
        let cubin = cubin.unwrap_or_else(|error| panic!("{defines:?} for sm_{chip}: {error}"));
        let symbols = String::from_utf8_lossy(&cubin);
        for kernel in kernels {
            assert!(symbols.contains(&format!(".text.{kernel}\0")), "{defines:?} lacks {kernel}");
        }
    });
}

/// The oldest chip has the fewest instructions and the tightest limits. So if all chips read the same source, a newer one gets only the last variant.
#[cfg(test)]
pub(crate) fn compile_for_every_chip(program: &Program, variants: &[Vec<Define>], kernels: &[&str]) {
    let [oldest, newer @ ..] = CHIPS;
    compile_for(oldest, program, variants, kernels);
    let depends_on_chip = program.source(&[]).contains("__CUDA_ARCH__");
    let for_newer = if depends_on_chip { variants } else { &variants[variants.len() - 1..] };
    newer.into_iter().for_each(|chip| compile_for(chip, program, for_newer, kernels));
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
