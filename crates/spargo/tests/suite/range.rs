//! Right-hand sides near the ends of their type's range. A power of two scales the solution exactly, but for its last rounding.

use spargo::{Batch, Bsr, Complex32, Complex64, Dense, Device, Layout, Result, System, gallery};

use crate::{hermitian::Number, support::*};

crate::tests! {
    EachDevice: a_power_of_two_scales_the_solution, each_column_has_its_own_scale, a_solution_out_of_range_is_an_error,
        a_derivative_may_leave_the_range, an_absolute_tolerance_keeps_its_unit;
}

/// `2^exponent`, also where that is subnormal.
fn power(exponent: i32) -> f64 {
    2f64.powi(exponent / 2) * 2f64.powi(exponent - exponent / 2)
}

fn times<T: Number>(values: &[T], factor: f64) -> Vec<T> {
    values.iter().map(|value| T::round(value.wide() * factor)).collect()
}

/// A matrix whose solutions are smaller than their right-hand sides.
fn dominant() -> Result<Bsr<'static, f64>> {
    Ok(changed(&gallery::matrix("plane-6")?, |i, j, value| if i == j { value + 1.5 } else { value }))
}

fn a_power_of_two_scales_the_solution(device: &Device) -> Result<()> {
    fn check<T: Number>(exponents: [i32; 4], device: &Device) -> Result<()> {
        let (a, ones) = (dominant()?.cast::<T>()?, vec![T::ONE; 36]);
        for method in ["cholesky", "ldl", "lu", "cg", "bicgstab", "gmres"] {
            let options = format!("method={method}").parse()?;
            let (usual, x) = solve_with(&a, &ones, &options, device)?;
            for exponent in exponents {
                let (report, found) = solve_with(&a, &times(&ones, power(exponent)), &options, device)?;
                let name = format!("{method} in {} at 2^{exponent}: {report:?}", T::NAME);
                assert!(report.converged() && report.iterations == usual.iterations, "{name}");
                assert_eq!(found, times(&x, power(exponent)), "{name}");
                assert_eq!(report.rhs_norm, 6.0 * power(exponent), "{name}");
                // The least exponents leave too few digits.
                assert_eq!(report.met_tolerance, exponent > exponents[1], "{name}");
                assert_eq!(report.met_tolerance, report.error_estimate.is_none(), "{name}");
            }
        }
        Ok(())
    }
    check::<f64>([-1074, -1060, -1020, 1023], device)?;
    check::<Complex64>([-1074, -1060, -1020, 1023], device)?;
    check::<f32>([-149, -140, -125, 127], device)?;
    check::<Complex32>([-149, -140, -125, 127], device)
}

fn each_column_has_its_own_scale(device: &Device) -> Result<()> {
    let (a, ones) = (dominant()?, vec![1.0; 36]);
    let factors = [power(-1070), 0.0, 1.0, power(1020)];
    let b = Dense::new((36, 4), Layout::ColumnMajor, factors.map(|factor| times(&ones, factor)).concat())?;
    for method in ["direct", "iterative"] {
        let mut system = System::new(a.to(device)?, &format!("method={method}").parse()?)?;
        let x = system.solve(&ones[..].into())?.into_vec()?;
        let solution = system.solve_many(&b.view().into(), None)?;
        solution.report.check()?;
        for (found, factor) in solution.x.values().to_vec()?.chunks(36).zip(factors) {
            assert!(distance(found, &times(&x, factor)) < 1e-14, "{method} at {factor:e}");
        }
    }
    Ok(())
}

/// Systems in single precision whose solutions underflow and overflow, though their right-hand sides do not.
fn out_of_range(device: &Device) -> Result<[(System<'static, f32>, Batch<'static, f32>); 2]> {
    let case = |of_matrix: f64, of_side: f32| {
        let a = changed(&dominant()?, |_, _, value| value * of_matrix).cast::<f32>()?.to(device)?;
        Ok::<_, spargo::Error>((System::new(a, &Default::default())?, upload(&[of_side; 36], device).into()))
    };
    Ok([case(1e20, 1e-30)?, case(1e-15, 1e30)?])
}

fn a_solution_out_of_range_is_an_error(device: &Device) -> Result<()> {
    for (mut system, b) in out_of_range(device)? {
        for report in [system.solve_many(&b, None)?.report, system.solve_adjoint(&b)?.report] {
            assert_fails(report.check(), "beyond the range of f32");
            assert!(report.iterations < 10.0, "{report:?}");
        }
    }
    Ok(())
}

fn a_derivative_may_leave_the_range(device: &Device) -> Result<()> {
    for ((mut system, b), expected) in out_of_range(device)?.into_iter().zip([0.0, f32::INFINITY]) {
        for solution in [system.solve_tangent(&b)?, system.solve_gradient(&b)?] {
            solution.report.check()?;
            assert_eq!(solution.x.values().to_vec()?, [expected; 36]);
        }
        assert!(!system.solve_many(&b, None)?.report.converged());
    }
    Ok(())
}

fn an_absolute_tolerance_keeps_its_unit(device: &Device) -> Result<()> {
    let (a, b) = (dominant()?, Random(3).vector(36));
    let solve = |factor: f64| {
        let options = format!("method=cg preconditioner=none rtol=0 atol={:e}", 1e-3 * factor).parse()?;
        solve_with(&a, &times(&b, factor), &options, device)
    };
    let (usual, x) = solve(1.0)?;
    for factor in [power(-950), power(950)] {
        let (report, found) = solve(factor)?;
        assert_eq!((report.iterations, report.tolerance), (usual.iterations, usual.tolerance * factor));
        assert_eq!(found, times(&x, factor));
    }
    Ok(())
}
