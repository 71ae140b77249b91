//! The one table of options by name. The command's flags and Python's keywords are made from it.

use std::str::FromStr;

use super::{
    Method, Options,
    options::{Family, Preconditioning},
};
use crate::{Error, Result, ilu};

pub(super) const METHODS: &[&str] =
    &["auto", "direct", "cholesky", "ldl", "lu", "iterative", "cg", "bicgstab", "gmres", "fgmres"];

/// An option that has a name.
#[derive(Debug)]
#[non_exhaustive]
pub struct Setting {
    /// As Python has it. The command has hyphens for its underscores.
    pub name: &'static str,
    /// What its value is.
    pub kind: SettingKind,
    /// What it does, and its default, in a line.
    pub help: &'static str,
    /// The one of [`Method::Direct`] and [`Method::Iterative`] that has a use for it, unless both have.
    pub only_for: Option<Method>,
    apply: fn(&mut Options, Value) -> Result<()>,
}

/// The values that a [`Setting`] takes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SettingKind {
    /// `true` or `false`.
    Flag,
    /// An integer from 0 up.
    Count,
    /// A real number.
    Number,
    /// One of these words.
    Choice(&'static [&'static str]),
    /// Other text.
    Text,
}

/// The text that a setting was given.
struct Value<'a> {
    setting: &'a Setting,
    text: &'a str,
}

impl Value<'_> {
    fn parse<V: FromStr>(&self) -> Result<V> {
        self.text.parse().map_err(|_| self.refusal())
    }

    fn refusal(&self) -> Error {
        let (Setting { name, kind, .. }, text) = (self.setting, self.text);
        Error::Invalid(match kind {
            SettingKind::Flag => format!("{name} must be true or false, not {text}"),
            SettingKind::Count => format!("{name} must be a count, not {text}"),
            SettingKind::Number => format!("{name} must be a number, not {text}"),
            SettingKind::Choice(words) => format!("unknown {name} {text:?}; use one of {}", words.join(", ")),
            SettingKind::Text => format!("unknown {name} {text:?}"),
        })
    }
}

/// Each row has a name, a kind, the methods that use it, a line of help, and what it does to the options `o` with the value `v`.
macro_rules! table {
    ($($name:literal, $kind:expr, $only_for:expr, $help:literal, |$o:ident, $v:ident| $action:expr;)+) => {
        &[$(Setting {
            name: $name,
            kind: $kind,
            help: $help,
            only_for: $only_for,
            apply: |$o, $v| {
                $action;
                Ok(())
            },
        }),+]
    };
}

impl Setting {
    /// Every option that can be set by name.
    pub const ALL: &[Self] = {
        use SettingKind::{Choice, Count, Flag, Number, Text};
        const ANY: Option<Method> = None;
        const DIRECT: Option<Method> = Some(Method::Direct);
        const ITERATIVE: Option<Method> = Some(Method::Iterative);
        table! {
            "method", Choice(METHODS), ANY,
                "auto, the default, takes a factorization or an iteration, whichever should be quicker, and changes course if the iteration is slow",
                |o, v| o.method = v.parse()?;
            "rtol", Number, ANY,
                "The tolerance on ‖b − Ax‖ / ‖b‖: by default 1e-8, or 1e-4 in single precision",
                |o, v| o.krylov.rtol = Some(v.parse()?);
            "atol", Number, ANY,
                "Or that on ‖b − Ax‖, by default 0",
                |o, v| o.krylov.atol = v.parse()?;
            "transpose", Flag, ANY,
                "Solve Aᵀ x = b. Nothing is conjugated",
                |o, v| o.transpose = v.parse()?;
            "device", Text, ANY,
                "cpu, cuda, cuda:N, or auto, which takes the GPU if there is one and the problem is large enough to gain",
                |o, v| o.device = v.text.parse()?;
            "solves", Count, ANY,
                "The right-hand sides to expect, which the method and the device auto weigh",
                |o, v| o.solves = v.parse::<usize>()?.max(1);
            "block_size", Count, ANY,
                "The unknowns in a block, from 1 to 8. By default the matrix's own, or 1",
                |o, v| o.block_size = Some(v.parse()?);
            "preconditioner", Choice(&["auto", "amg", "cpr", "ilu0", "dilu", "jacobi", "none"]), ITERATIVE,
                "auto chooses among amg, cpr and ilu0. It is the default, except that a named Krylov method has ilu0",
                |o, v| (o.preconditioning, o.incomplete.kind) = match v.text {
                    "auto" => (Preconditioning::Auto, ilu::Kind::Ilu0),
                    "amg" => (Preconditioning::Named(Family::Amg), ilu::Kind::Ilu0),
                    "cpr" => (Preconditioning::Named(Family::Cpr), ilu::Kind::Ilu0),
                    "none" => (Preconditioning::Named(Family::None), ilu::Kind::Ilu0),
                    _ => (Preconditioning::Named(Family::Incomplete), v.parse()?),
                };
            "pressure_index", Count, ITERATIVE,
                "For cpr, which unknown of each block is the pressure, counting from 0. By default it is found from the matrix",
                |o, v| o.pressure.pressure_index = Some(v.parse()?);
            "overlap", Count, ITERATIVE,
                "With several ranks, the layers of its neighbours' unknowns that each rank's incomplete factor takes in, 0 or 1; by default 0",
                |o, v| o.incomplete.overlaps = match v.parse::<usize>()? {
                    layers @ (0 | 1) => layers == 1,
                    layers => return Err(Error::Invalid(format!("overlap must be 0 or 1, not {layers}"))),
                };
            "coarsening", Choice(&["auto", "classical", "aggregation"]), ITERATIVE,
                "How multigrid makes its levels. auto, the default, takes aggregation for a system of equations",
                |o, v| o.multigrid.coarsening = v.parse()?;
            "smoother", Choice(&["auto", "l1-jacobi", "chebyshev", "dilu"]), ITERATIVE,
                "Multigrid's smoother. auto, the default, takes chebyshev under aggregation, and otherwise l1-jacobi",
                |o, v| o.multigrid.smoother = v.parse()?;
            "sweeps", Count, ITERATIVE,
                "The smoother's steps before and after each coarse correction, from 1 to 8: by default 2 for chebyshev, and otherwise 1",
                |o, v| o.multigrid.sweeps = Some(v.parse()?);
            "strength", Number, ITERATIVE,
                "The fraction of a row's strongest coupling from which multigrid counts one as strong, by default 0.12",
                |o, v| o.multigrid.strength = Some(v.parse()?);
            "factor_precision", Choice(&["f64", "f32"]), ITERATIVE,
                "f32 stores the preconditioner's triangles in single precision",
                |o, v| o.incomplete.precision = match v.text {
                    "f64" => ilu::Precision::Full,
                    "f32" => ilu::Precision::Single,
                    _ => return Err(v.refusal()),
                };
            "strict", Flag, ITERATIVE,
                "End the solve if the preconditioner fails. By default a shifted one takes over, and then none",
                |o, v| o.strict = v.parse()?;
            "max_iterations", Count, ITERATIVE,
                "The limit for one right-hand side and all methods together, by default 10,000",
                |o, v| o.krylov.max_iterations = v.parse()?;
            "restart", Count, ITERATIVE,
                "The length of a cycle of GMRES or FGMRES, by default 30",
                |o, v| o.krylov.restart = v.parse()?;
            "autotune", Flag, ITERATIVE,
                "Time the preconditioner's launch shapes on this matrix, and use the fastest",
                |o, v| o.autotune = v.parse()?;
            "ordering", Choice(&["auto", "dissection", "amd", "natural"]), DIRECT,
                "The order of elimination, by default auto",
                |o, v| o.cholesky.symbolic.ordering = v.parse()?;
            "seed", Count, DIRECT,
                "The seed of the dissection, by default 0",
                |o, v| o.cholesky.symbolic.seed = v.parse()?;
            "refine", Count, DIRECT,
                "Steps of iterative refinement within each use of a sparse Cholesky factor, beside those that the answer needs",
                |o, v| o.cholesky.refinement = v.parse()?;
            "regularize", Flag, DIRECT,
                "Have the method cholesky lift lost pivots, as auto and direct do",
                |o, v| o.cholesky.regularize = v.parse()?;
        }
    };

    /// The one of this name.
    pub fn named(name: &str) -> Result<&'static Self> {
        Self::ALL.iter().find(|setting| setting.name == name).ok_or_else(|| {
            let names = Vec::from_iter(Self::ALL.iter().map(|setting| setting.name));
            Error::Invalid(format!("unknown option '{name}'; the options are {}", names.join(", ")))
        })
    }
}

impl Options {
    /// Sets one of [`Setting::ALL`] from its text.
    pub fn set(mut self, name: &str, text: &str) -> Result<Self> {
        let setting = Setting::named(name)?;
        (setting.apply)(&mut self, Value { setting, text })?;
        self.check().map(|()| self)
    }
}

/// Reads `name=value` pairs, with spaces between them.
impl FromStr for Options {
    type Err = Error;

    fn from_str(pairs: &str) -> Result<Self> {
        pairs.split_whitespace().try_fold(Self::default(), |options, pair| match pair.split_once('=') {
            Some((name, text)) => options.set(name, text),
            None => Err(Error::Invalid(format!("an option is written name=value, not {pair:?}"))),
        })
    }
}
