//! The rule for success, on seeded systems of the kinds that fool a plain residual.
//!
//! `SPARGO_TRIALS=10000` with `--nocapture` runs that many, and prints how they ended.

use std::{collections::BTreeMap, ops::Range};

use spargo::{Complex32, Complex64, Dense, Device, Layout, Matrix, Options, Result, System};

use crate::{
    hermitian::{Number, Rows, positive_definite, tabulate},
    precise::Precise,
    support::*,
};

crate::tests! {
    EachDevice: an_answer_is_right_or_an_error;
}

const METHODS: [&str; 8] = ["auto", "direct", "cholesky", "iterative", "cg", "bicgstab", "gmres", "fgmres"];

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Family {
    ScaledRows,
    ScaledColumns,
    ScaledAlike,
    Penalties,
    NearlySymmetric,
    IllConditioned,
    SingularWithSolution,
    SingularWithout,
}
use Family::*;

const FAMILIES: [Family; 8] = [
    ScaledRows,
    ScaledColumns,
    ScaledAlike,
    Penalties,
    NearlySymmetric,
    IllConditioned,
    SingularWithSolution,
    SingularWithout,
];

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Ending {
    Met,
    Estimated,
    Error,
}

impl Random {
    /// Ten to a power in this range.
    fn decades(&mut self, range: Range<f64>) -> f64 {
        10f64.powf(range.start + (range.end - range.start) * (self.signed() + 1.0) / 2.0)
    }

    fn choice<V: Copy>(&mut self, values: &[V]) -> V {
        values[self.below(values.len())]
    }
}

/// The weighted Laplacian of a connected graph. Its rows add up to zero.
fn laplacian(n: usize, is_symmetric: bool, random: &mut Random) -> Rows<f64> {
    let mut a = tabulate(n, n, |_, _| 0.0);
    let (width, extra) = (2 + random.below(6), random.below(n));
    let mesh = (1..n).map(|i| (i, i - 1)).chain((width..n).map(|i| (i, i - width)));
    let mut edges = Vec::from_iter(mesh.take(random.choice(&[n - 1, 2 * n])));
    edges.extend((0..extra).map(|_| (random.below(n), random.below(n))).filter(|(i, j)| i != j));
    for (i, j) in edges {
        let forward = 1.0 + random.signed() / 2.0;
        let backward = if is_symmetric { forward } else { 1.0 + random.signed() / 2.0 };
        for (i, j, weight) in [(i, j, forward), (j, i, backward)] {
            a[i][j] -= weight;
            a[i][i] += weight;
        }
    }
    a
}

/// One seeded system, before it is rounded to its type.
struct Case {
    a: Rows<f64>,
    b: Vec<f64>,
    /// Whether the matrix is positive definite or semidefinite, as Cholesky and CG need.
    is_definite: bool,
}

impl Case {
    /// `digits` are those of the type.
    fn new(family: Family, needs_symmetry: bool, digits: f64, random: &mut Random) -> Self {
        let n = 2 + random.below(39);
        let is_symmetric = needs_symmetry || family == NearlySymmetric || random.below(2) == 0;
        let (mut a, mut b) = (laplacian(n, is_symmetric, random), random.vector(n));
        let shift = match family {
            SingularWithSolution | SingularWithout => 0.0,
            IllConditioned => random.decades(-digits - 1.0..-digits / 3.0),
            _ => random.decades(-2.0..0.0),
        };
        (0..n).for_each(|i| a[i][i] += shift);

        // Either each unknown has its own unit, or there are two units.
        let (spread, has_two) = (random.signed().abs() * digits * 0.7, random.below(2) == 0);
        let unit = |i| {
            if has_two { 10f64.powf(-spread * f64::from(2 * i >= n)) } else { random.decades(-spread..0.0) }
        };
        let units = Vec::from_iter((0..n).map(unit));
        let (scales_rows, scales_columns) =
            (matches!(family, ScaledRows | ScaledAlike), matches!(family, ScaledColumns | ScaledAlike));
        for (i, j) in (0..n).flat_map(|i| (0..n).map(move |j| (i, j))) {
            a[i][j] *= if scales_rows { units[i] } else { 1.0 } * if scales_columns { units[j] } else { 1.0 };
        }

        let product = |a: &Rows<f64>, x: &[f64]| {
            Vec::from_iter(a.iter().map(|row| row.iter().zip(x).map(|(a, x)| a * x).sum::<f64>()))
        };
        match family {
            ScaledRows | ScaledColumns | ScaledAlike if random.below(2) == 0 => b = product(&a, &b),
            Penalties => {
                let (penalty, load) = (random.decades(4.0..2.0 * digits), random.decades(-4.0..0.0));
                for i in 0..n {
                    let is_fixed = i == 0 || random.below(5) == 0;
                    a[i][i] += if is_fixed { penalty } else { 0.0 };
                    b[i] *= if is_fixed { penalty } else { load };
                }
            }
            NearlySymmetric => {
                let excess = random.decades(-digits..-digits / 3.0);
                (0..n).for_each(|i| a[i][i + 1..].iter_mut().for_each(|value| *value *= 1.0 + excess));
            }
            IllConditioned if is_symmetric && random.below(2) == 0 => {
                a = positive_definite(n, 1.0 / shift, 1.0, random)
            }
            SingularWithSolution => b = product(&a, &b),
            // The left null vector is positive, so a constant is not in the range.
            SingularWithout => {
                let constant = random.decades(-digits / 3.0 + 1.0..0.0);
                b = product(&a, &b).iter().map(|b| b + constant).collect();
            }
            _ => {}
        }
        Self { a, b, is_definite: is_symmetric && scales_rows == scales_columns && family != NearlySymmetric }
    }
}

/// Solves one system, checks whatever is returned, and says how it ended.
fn trial<T: Number>(seed: u64, family: Family, method: &str, device: &Device) -> Result<Ending> {
    let (random, digits) = (&mut Random(seed.wrapping_mul(0x9e37_79b9_7f4a_7c15)), -T::ROUNDING.log10());
    let Case { a, b, is_definite } =
        Case::new(family, matches!(method, "direct" | "cholesky" | "cg"), digits, random);
    let n = a.len();
    let phases = Vec::from_iter(
        (0..n).map(|_| Complex64::cis(if T::IS_COMPLEX { 3.0 * random.signed() } else { 0.0 })),
    );
    let mut a = tabulate(n, n, |i, j| match i == j {
        true => T::round(a[i][i].into()).wide(),
        false => T::round(phases[i] * phases[j].conj() * a[i][j]).wide(),
    });
    let b = Vec::from_iter(b.iter().zip(&phases).map(|(b, phase)| T::round(b * phase)));

    let rtol = 10f64.powf(-digits * random.choice(&[0.5, 0.5, 0.75, 1.0]));
    let preconditioner = random.choice(&["ilu0", "ilu0", "dilu", "jacobi", "none"]);
    let transpose = random.below(4) == 0;
    let options =
        format!("method={method} rtol={rtol:e} preconditioner={preconditioner} transpose={transpose}");
    let stored = tabulate(n, n, |i, j| T::round(if transpose { a[j][i] } else { a[i][j] }));
    let dense = Dense::new((n, n), Layout::RowMajor, stored.concat())?;
    let matrix = if random.below(3) == 0 { Matrix::from(dense) } else { dense.to_csr()?.into() };
    let name = format!("seed {seed}: {family:?} of {n} rows in {}, {options}", T::NAME);

    let solution = System::new(matrix.to(device)?, &options.parse::<Options>()?)
        .and_then(|mut system| system.solve_many(&upload(&b, device).into(), None))
        .and_then(|solution| solution.report.check().map(|()| solution));
    let solution = match solution {
        Ok(solution) => solution,
        Err(error) => {
            let suits = match method {
                "cholesky" => is_definite && family != SingularWithSolution,
                "direct" | "cg" => is_definite,
                _ => true,
            };
            // A singular system has no estimate to fall back on, so its tolerance must be above rounding.
            let is_solvable = match family {
                IllConditioned | SingularWithout => false,
                SingularWithSolution => rtol > 100.0 * T::ROUNDING,
                _ => true,
            };
            // With a weaker preconditioner, a Krylov method may well fail on columns in different units.
            let has_means =
                matches!(preconditioner, "ilu0" | "dilu") || matches!(method, "direct" | "cholesky");
            assert!(!(suits && is_solvable && has_means), "{name}: {error}");
            return Ok(Ending::Error);
        }
    };
    let (report, mut x) =
        (solution.report, Vec::from_iter(solution.x.values().to_vec()?.iter().map(|x| x.wide())));
    assert!(family != SingularWithout, "{name}: {report:?}");

    let b = Vec::from_iter(b.iter().map(|b| b.wide()));
    let [plain, scaled] = Precise::new(&a, &b, T::IS_COMPLEX).residuals(&x);
    assert!(
        (report.relative_residual - plain).abs() <= 1e-3 * (plain + T::ROUNDING),
        "{name}: {plain:e}, {report:?}"
    );
    if family == SingularWithSolution {
        // The phases are the null vector. Of all solutions, compare the one whose first unknown is zero.
        let multiple = x[0] / phases[0];
        assert!(multiple.norm() < 1e3 && report.met_tolerance, "{name}: {multiple}, {report:?}");
        x.iter_mut().zip(&phases).for_each(|(x, phase)| *x -= multiple * phase);
        a[0][0] *= 2.0;
    }
    let [error, condition] = Precise::new(&a, &b, T::IS_COMPLEX).error_and_condition(&x);
    let allowed = match report.error_estimate {
        Some(estimate) => 10.0 * estimate.min(0.01),
        None if plain <= 1.001 * rtol && scaled <= 200.0 * rtol => 100.0 * rtol * condition,
        None => 0.0,
    };
    assert!(
        error <= allowed && report.met_tolerance == report.error_estimate.is_none(),
        "{name}: error {error:e}, condition {condition:e}, {report:?}"
    );
    Ok(if report.met_tolerance { Ending::Met } else { Ending::Estimated })
}

fn an_answer_is_right_or_an_error(device: &Device) -> Result<()> {
    let trials = std::env::var("SPARGO_TRIALS").map_or(512, |count| count.parse().unwrap());
    let mut endings = BTreeMap::<_, usize>::new();
    for seed in 0..trials {
        let (family, method) = (FAMILIES[seed % 8], METHODS[seed / 8 % 8]);
        let run = [trial::<f64>, trial::<f32>, trial::<Complex64>, trial::<Complex32>][seed / 64 % 4];
        *endings.entry((family, run(seed as u64, family, method, device)?)).or_default() += 1;
    }
    println!("{endings:?}");
    Ok(())
}
