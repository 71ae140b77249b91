//! LDLᵀ on matrices whose spectrum is known, and that are hard to pivot in or singular.

use spargo::{
    Bsr, Complex32, Complex64, Coo, Device, Error, Result, gallery,
    ldl::{Inertia, Symmetry},
};

use crate::{
    hermitian::{Number, tabulate},
    indefinite::{compressed, mirror, rows_of},
    ldl::{factor, noise, roundings, solve},
    reference,
    support::*,
};

crate::tests! {
    EachDevice: a_mesh_has_its_known_inertia, a_mesh_without_a_diagonal_has_its_known_inertia, a_null_space_costs_no_accuracy,
        edge_states_are_no_zero_eigenvalues, single_precision_finds_the_rank, free_unknowns_form_no_dense_block,
        rounding_errors_make_no_pivot, tiny_diagonals_leave_the_parts_accurate;
}

/// A mesh that is large enough for thin fronts and for several tiles, shifted into its spectrum.
fn a_mesh_has_its_known_inertia(device: &Device) -> Result<()> {
    fn run<T: Number>(symmetry: Symmetry, device: &Device) -> Result<()> {
        const SIDE: usize = 140;
        let mode = |k: usize| 2.0 * (std::f64::consts::PI * (k + 1) as f64 / (SIDE + 1) as f64).cos();
        let damping = if symmetry == Symmetry::Symmetric { 0.01 } else { 0.0 };
        let mesh = gallery::matrix::<f64>(&format!("plane-{SIDE}"))?;
        // A phase for each unknown makes the matrix complex, and keeps a Hermitian one's eigenvalues.
        let phase = |i: usize| if T::IS_COMPLEX { Complex64::cis(i as f64) } else { Complex64::ONE };
        let values = mesh.entries()?.map(|(i, j, _)| {
            let value = if i == j { Complex64::new(1.3, damping) } else { -Complex64::ONE };
            T::round(value * (phase(i) * mirror(phase(j), symmetry)))
        });
        let a = Bsr::new(mesh.pattern().clone(), Vec::from_iter(values))?;
        let mut factor = factor(&a, device)?;
        let negative = (0..SIDE * SIDE).filter(|k| mode(k / SIDE) + mode(k % SIDE) > 1.3).count();
        let expected = Inertia { positive: SIDE * SIDE - negative, negative, zero: 0 };
        assert_eq!(factor.summary()?.inertia, (symmetry == Symmetry::Hermitian).then_some(expected));
        assert!(roundings(&a, &mut factor)? <= 10.0);
        Ok(())
    }
    type Check = fn(Symmetry, &Device) -> Result<()>;
    let checks: [(Check, _); 4] = [
        (run::<f64>, Symmetry::Hermitian),
        (run::<Complex64>, Symmetry::Hermitian),
        (run::<Complex64>, Symmetry::Symmetric),
        (run::<Complex32>, Symmetry::Symmetric),
    ];
    concurrently(checks, |(check, symmetry)| check(symmetry, device))
}

/// Every other leading block of this matrix is singular, so delays alone do not settle. Its side is the count of its zero modes.
/// With an odd side, a matching needs one diagonal entry, and scales half of the others down to their squares.
fn a_mesh_without_a_diagonal_has_its_known_inertia(device: &Device) -> Result<()> {
    for (side, diagonal) in [(24, 1e-9), (24, -1e-12), (24, 0.0), (17, 1e-8), (19, -1e-10)] {
        let mesh = gallery::matrix::<f64>(&format!("plane-{side}"))?;
        let [positive, negative] = [diagonal > 0.0, diagonal < 0.0]
            .map(|has_modes| side * (side - 1) / 2 + side * usize::from(has_modes));
        let a = changed(&mesh, |i, j, _| if i == j { diagonal } else { -1.0 });
        let mut factor = factor(&a, device)?;
        assert_eq!(
            factor.inertia()?,
            Inertia { positive, negative, zero: side * side - positive - negative }
        );
        assert!(roundings(&a, &mut factor)? <= 10.0);
    }
    Ok(())
}

/// Rounding errors in b add up along the constant vector. In one row, these would be about a thousand roundings.
fn a_null_space_costs_no_accuracy(device: &Device) -> Result<()> {
    fn run<T: Number>(unit: Complex64, device: &Device) -> Result<()> {
        let mesh = gallery::matrix::<f64>("plane-60")?;
        let degree = |i: usize| 4 - [i / 60, i % 60].into_iter().filter(|k| k % 59 == 0).count();
        let values =
            mesh.entries()?.map(|(i, j, _)| T::round(unit * if i == j { degree(i) as f64 } else { -1.0 }));
        let a = Bsr::new(mesh.pattern().clone(), Vec::from_iter(values))?;
        let mut factor = factor(&a, device)?;
        assert_eq!(factor.summary()?.perturbed_pivots, 1);
        let exact = reference::product(&a, &noise(3600, 1));
        let b = Vec::from_iter(exact.iter().map(|entry| T::round(entry.wide() + 8.0 * T::ROUNDING)));
        let error = reference::backward_error(&a, &b, &solve(&mut factor, &b)?) / T::ROUNDING;
        assert!(error <= 8.0, "{error} roundings");
        Ok(())
    }
    run::<f64>(-Complex64::ONE, device)?;
    run::<Complex64>(Complex64::new(1.0, 2.0), device)
}

/// Hofstadter's lattice, with a third of a flux quantum in each cell. Its eigenvalues come in pairs ±λ, and none is below 8 × 10⁻⁴.
/// But its parts have states at their edges whose eigenvalues are exponentially small.
fn edge_states_are_no_zero_eigenvalues(device: &Device) -> Result<()> {
    let mesh = gallery::matrix::<f64>("plane-100")?;
    for shift in [0.0, 1e-10] {
        let values = mesh.entries()?.map(|(i, j, _)| match i.abs_diff(j) {
            0 => shift.into(),
            1 => Complex64::cis(std::f64::consts::TAU / 3.0 * (i / 100) as f64 * (j as f64 - i as f64)),
            _ => Complex64::ONE,
        });
        let a = Bsr::new(mesh.pattern().clone(), Vec::from_iter(values))?;
        let mut factor = factor(&a, device)?;
        assert_eq!(factor.inertia()?, Inertia { positive: 5000, negative: 5000, zero: 0 });
        // SuperLU's, for which a shift so small changes no digit.
        assert!((factor.log_determinant()?.1 - 54.9306).abs() < 1e-4);
        assert!(roundings(&a, &mut factor)? <= 10.0);
    }
    Ok(())
}

/// `B S Bᵀ` has the inertia of `S`. Its leading blocks are ill-conditioned, so some sound pivots look lost.
fn single_precision_finds_the_rank(device: &Device) -> Result<()> {
    let random = &mut Random(11);
    for _ in 0..5 {
        let b = tabulate(150, 75, |_, _| random.below(7) as f32 - 3.0);
        let entry = |i: usize, j: usize| {
            (0..75).map(|k| b[i][k] * b[j][k] * if k < 40 { 1.0 } else { -1.0 }).sum::<f32>()
        };
        let a = compressed(&tabulate(150, 150, entry))?;
        let mut factor = factor(&a, device)?;
        assert_eq!(factor.inertia()?, Inertia { positive: 40, negative: 35, zero: 75 });
        assert!(roundings(&a, &mut factor)? <= 40.0);
    }
    Ok(())
}

/// `[H Bᵀ; B 0]` with a few dense constraints, where `H` is 1 for some unknowns and 0 for the rest. Those all wait for the constraints.
fn free_unknowns_form_no_dense_block(device: &Device) -> Result<()> {
    fn run<T: Number>(curved: usize, symmetry: Symmetry, device: &Device) -> Result<()> {
        let (primal, constraints) = (8000, 4);
        let mut a = Coo::new((primal + constraints, primal + constraints))?;
        (0..curved).try_for_each(|i| a.push(i, i, T::round(Complex64::ONE)))?;
        for (k, value) in noise::<T>(constraints * primal, 3).into_iter().enumerate() {
            a.push(primal + k / primal, k % primal, value)?;
            a.push(k % primal, primal + k / primal, T::round(mirror(value.wide(), symmetry)))?;
        }
        let a = a.into_csr()?;
        let mut factor = factor(&a, device)?;
        let expected = Inertia {
            positive: curved + constraints,
            negative: constraints,
            zero: primal - curved - constraints,
        };
        let summary = factor.summary()?;
        assert_eq!(summary.inertia, (symmetry == Symmetry::Hermitian).then_some(expected));
        assert_eq!(summary.perturbed_pivots, expected.zero);
        assert!(summary.factor_nnz < 2 * a.nnz() as u64, "{summary:?}");
        // A dependent's row of L can fill the width of the root.
        let exported = factor.parts()?.lower.nnz();
        assert!(exported < 10 * a.nnz(), "{exported}");
        assert!(roundings(&a, &mut factor)? <= 10.0);
        let refused = solve(&mut factor, &noise(primal + constraints, 4));
        assert!(matches!(refused, Err(Error::NotConverged { is_singular: true, .. })), "{refused:?}");
        Ok(())
    }
    run::<f64>(0, Symmetry::Hermitian, device)?;
    run::<f32>(3000, Symmetry::Hermitian, device)?;
    run::<Complex64>(3000, Symmetry::Hermitian, device)?;
    run::<Complex64>(100, Symmetry::Symmetric, device)
}

/// `[0 Bᵀ; B G]` for a few hubs with many leaves. Once a hub is eliminated, its other leaves have parallel columns, and meet in a square
/// of rounding errors. In about one such matrix of fifty, the multiples of that square as a 2 × 2 pivot cancel to zero.
fn rounding_errors_make_no_pivot(device: &Device) -> Result<()> {
    let (leaves, hubs, random) = (300, 12, &mut Random(5));
    for _ in 0..200 {
        let mut a = Coo::new((leaves + hubs, leaves + hubs))?;
        for _ in 0..2 * (leaves + hubs) {
            let (hub, other) = (leaves + random.below(hubs), random.below(leaves + hubs));
            a.push(hub.max(other), hub.min(other), random.signed())?;
        }
        let inertia = factor(&*a.into_csr()?, device)?.inertia()?;
        assert_eq!(inertia, Inertia { positive: hubs, negative: hubs, zero: leaves - hubs });
    }
    Ok(())
}

/// `[H Bᵀ; B 0]` with dense constraints, where half of `H`'s diagonal is tiny and the rest absent. The matching scales the constraints far down,
/// so that the tiny pivots pass. In the matrix's own units they would leave an error of 10⁻³ in `L D Lᵀ`.
fn tiny_diagonals_leave_the_parts_accurate(device: &Device) -> Result<()> {
    let (primal, n, random) = (100, 103, &mut Random(7));
    let lower = tabulate(n, primal, |i, j| match i < primal {
        true if i == j && i % 2 == 0 => 1e-12,
        true => 0.0,
        false => random.signed(),
    });
    let a = tabulate(n, n, |i, j| lower[i.max(j)].get(i.min(j)).copied().unwrap_or_default());
    let factor = factor(&*compressed(&a)?, device)?;
    assert_eq!(factor.inertia()?, Inertia { positive: 53, negative: 3, zero: 47 });

    let parts = factor.parts()?;
    let (l, p) = (rows_of(&parts.lower)?, &parts.permutation);
    let d = Vec::from_iter(parts.diagonal.entries()?);
    for (i, j) in (0..n).flat_map(|i| (0..n).map(move |j| (i, j))) {
        let product: f64 = d.iter().map(|&(k, m, pivot)| l[i][k].re * pivot * l[j][m].re).sum();
        assert!((product - a[p[i] as usize][p[j] as usize]).abs() < 1e-12, "{product} at ({i}, {j})");
    }
    Ok(())
}
