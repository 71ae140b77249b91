//! What the rule for success costs: a whole solve beside the same method's bare steps.

use std::time::{Duration, Instant};

use anyhow::Result;
use spargo::{Bsr, Options, System, Vector, cholesky, ilu, krylov};

use crate::{
    Setting,
    cases::Case,
    record::{Record, check_agreement, wall_ms},
};

/// The two take turns, so that a drift of the machine's speed affects both alike.
const LEAST_TURNS: usize = 5;

/// A short solve gets more turns, since the time of an ordering on many threads varies by more than the checks cost.
const LEAST_TIME: Duration = Duration::from_secs(30);

pub fn compare(case: &str, setting: &Setting) -> Result<()> {
    let (case, device) = (Case::load(case)?, &setting.device);
    let (a, b) = (case.a.to(device)?, case.b.to(device)?);
    let methods: &[_] = if a.looks_definite()? { &["cholesky", "cg", "bicgstab"] } else { &["bicgstab"] };
    setting.for_each_thread_count(|| {
        for method in methods {
            let options = Options::default().set("method", method)?;
            let (mut least, mut solutions) = ([f64::INFINITY; 2], [None, None]);
            let start = Instant::now();
            for _ in (0..).take_while(|&turn| turn < LEAST_TURNS || start.elapsed() < LEAST_TIME) {
                for (k, is_checked) in [true, false].into_iter().enumerate() {
                    let solve = || {
                        if is_checked {
                            System::new(a.view(), &options)?.solve(&b)
                        } else {
                            bare(method, &a, &b)
                        }
                    };
                    least[k] = least[k].min(wall_ms(device, || {
                        solutions[k] = Some(solve()?);
                        Ok(())
                    })?);
                }
            }
            if let [Some(checked), Some(bare)] = solutions {
                check_agreement("the solution", &checked.to_vec()?, &bare.to_vec()?, 1e-4)?;
            }
            Record::new(&case.name, method, least[0], device).beside("unchecked", Some(least[1])).print()?;
        }
        Ok(())
    })
}

/// Analysis, factorization and solve, without the driver.
fn bare(method: &str, a: &Bsr<f64>, b: &Vector<f64>) -> spargo::Result<Vector<'static, f64>> {
    if method == "cholesky" {
        return cholesky::Analysis::new(a.pattern(), &Default::default())?.factor(a)?.solve(b);
    }
    let mut m = ilu::Analysis::new(a.pattern(), &Default::default())?.factor(a)?;
    let mut x = Vector::zeros(b.len(), b.device())?;
    krylov::Solver::new(method.parse()?, &Default::default())?
        .solve_into(a, Some(&mut m), b, &mut x)?
        .check()?;
    Ok(x)
}
