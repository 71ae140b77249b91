use spargo::{Bsr, Complex32, Complex64, Coo, Csr, Dense, Device, Layout, Pattern, Result, Scalar, gallery};

use crate::{reference, support::*};

crate::tests! {
    Host: unsorted_and_repeated_entries_add_up, conversions_keep_the_matrix, bad_arrays_are_named, the_gallery_is_as_defined, the_gallery_follows_its_equations;
    EachDevice: products_match_the_reference, a_nan_is_found_in_its_place, symmetry_is_judged_on_values;
}

fn dense_values(a: &Bsr<f64>) -> Vec<f64> {
    a.to_dense().unwrap().values().to_vec().unwrap()
}

fn unsorted_and_repeated_entries_add_up() -> Result<()> {
    let csr = Csr::from_arrays((2, 3), &[0i64, 3, 4], &[2, 0, 2, 1], &[1.0, 2.0, 4.0, 8.0])?;
    let coo = Coo::from_arrays((2, 3), &[1u32, 0, 0, 0], &[1, 2, 0, 2], &[8.0, 1.0, 2.0, 4.0])?.into_csr()?;
    for a in [csr, coo] {
        assert_eq!((a.pattern().columns(), a.values().as_slice()?), (&[0, 2, 1][..], &[2.0, 5.0, 8.0][..]));
    }
    let values: Vec<_> = (1..=12).map(f64::from).collect();
    let bsr = Bsr::from_arrays((2, 4), 2, &[0, 3], &[1, 0, 1], &values)?;
    assert_eq!(dense_values(&bsr), [5.0, 6.0, 10.0, 12.0, 7.0, 8.0, 14.0, 16.0]);
    Ok(())
}

fn conversions_keep_the_matrix() -> Result<()> {
    let mut random = Random(3);
    for b in (1..=8).cycle().take(64) {
        let (rows, columns) = (b * random.below(6), b * (1 + random.below(6)));
        let (mut coo, mut expected) = (Coo::new((rows, columns))?, vec![0.0; rows * columns]);
        for _ in 0..random.below(4 * rows) {
            let (i, j, value) = (random.below(rows), random.below(columns), random.signed());
            coo.push(i, j, value)?;
            expected[i * columns + j] += value;
        }
        let csr = coo.into_csr()?;
        let bsr = csr.to_bsr(b)?;
        assert_eq!(bsr.nnz(), csr.nnz_in_blocks(b)?);
        let through_dense = bsr.to_dense()?.to_layout(Layout::ColumnMajor)?.to_csr()?;
        let through_complex = bsr.cast::<Complex64>()?.cast()?;
        for a in [&*csr, &bsr, &*bsr.to_csr()?, &*bsr.to_coo()?.into_csr()?, &through_dense, &through_complex]
        {
            assert_eq!(dense_values(a), expected);
        }
    }
    let strided = Dense::with_stride((2, 2), Layout::ColumnMajor, 3, vec![1.0, 2.0, f64::NAN, 3.0, 4.0])?;
    assert_eq!(strided.to_layout(Layout::RowMajor)?.values().as_slice()?, [1.0, 3.0, 2.0, 4.0]);
    Ok(())
}

fn bad_arrays_are_named() -> Result<()> {
    let csr = |offsets: &[i32], columns: &[i32]| Csr::from_arrays((2, 2), offsets, columns, &[1.0, 1.0]);
    assert_fails(csr(&[0, 2], &[0, 1]), "2 rows need 3 offsets");
    assert_fails(csr(&[1, 2, 3], &[0, 1]), "from 1 to 3");
    assert_fails(csr(&[0, -1, 2], &[0, 1]), "at row 1");
    assert_fails(csr(&[0, 1, 2], &[0, -1]), "entry 1 has the column index -1");
    assert_fails(csr(&[0, 1, 1], &[0]), "needs 1 values, not 2");
    assert_fails(Pattern::new((1, 2), 1, &[0, 2], &[1, 0]), "row 0 are unsorted");
    assert_fails(csr(&[0, 1, 2], &[0, 1])?.to_bsr(3), "block size 3 does not divide");
    assert_fails(csr(&[0, 1, 2], &[0, 1])?.to_bsr(0), "from 1 to 8");
    assert_fails(Coo::<f64>::new((1 << 31, 1)), "past the limit");
    assert_fails(Dense::new((2, 2), Layout::RowMajor, vec![1.0; 3]), "3 values do not fill");
    assert_fails(sparse(&[[1.0, 1e300]]).cast::<f32>(), "row 0, column 1 does not fit f32");
    assert_fails(sparse(&[[Complex64::I]]).cast::<f64>(), "does not fit f64");
    Ok(())
}

fn the_gallery_is_as_defined() -> Result<()> {
    for (name, n, nnz) in
        [("plane-4", 16, 64), ("cube-3", 27, 135), ("shell-3", 54, 49 * 36), ("solid-3", 81, 343 * 9)]
    {
        let a = gallery::matrix::<f64>(name)?;
        assert_eq!((a.shape().0, a.nnz(), a.is_hermitian()?), (n, nnz, true), "{name}");
        assert!(distance(&reference::product(&a, &vec![1.0; n]), &vec![0.01; n]) < 1e-11);
    }
    let a = gallery::matrix::<f64>("reservoir-2-3x4x5")?;
    assert_eq!((a.shape().0, a.nnz(), a.is_hermitian()?), (120, 4 * (60 + 2 * (40 + 45 + 48)), false));
    assert!(
        a.entries()?.all(|(i, j, value)| (-0.5..=0.0).contains(&(value - if i == j { 8.0 } else { 0.0 })))
    );
    assert_fails(gallery::matrix::<f64>("cube-0"), "plane-K");
    assert_fails(gallery::matrix::<f64>("cube-99999999999"), "past the limit");
    assert_fails(gallery::matrix::<f64>("solid-700"), "past the limit");
    Ok(())
}

fn the_gallery_follows_its_equations() -> Result<()> {
    // A product of sines is an eigenvector of the Laplacian.
    let angle = std::f64::consts::PI / 6.0;
    let wave = Vec::from_iter(
        (0..125)
            .map(|i| [1, 5, 25].map(|stride| (angle * (i / stride % 5 + 1) as f64).sin()).iter().product()),
    );
    let expected = Vec::from_iter(wave.iter().map(|value| 6.0 * (1.0 - angle.cos()) * value));
    assert!(
        distance(&reference::product(&gallery::matrix::<f64>("poisson-3d-5")?, &wave), &expected) < 1e-14
    );

    // A rotation strains nothing, so only the nodes next to the clamped side feel it.
    let points = gallery::coordinates("elasticity-2d-6")?;
    let rotation =
        Vec::from_iter(points.values().as_slice()?.chunks(2).flat_map(|point| [-point[1], point[0]]));
    let forces = reference::product(&gallery::matrix::<f64>("elasticity-2d-6")?, &rotation);
    assert_eq!(forces.chunks(2).filter(|force| force[0].hypot(force[1]) > 1e-12).count(), 6);

    for (name, n, is_symmetric) in [
        ("anisotropic-2d-4", 16, true),
        ("cloud-3d-4", 64, true),
        ("control-2d-4", 48, true),
        ("stokes-2d-4", 39, true),
        ("convection-3d-4", 64, false),
        ("waterflood-4x3x2", 48, false),
    ] {
        let a = gallery::matrix::<f64>(name)?;
        assert_eq!((a.shape().0, a.is_hermitian()?), (n, is_symmetric), "{name}");
    }
    assert_fails(gallery::matrix::<f64>("helmholtz-2d-4"), "complex");
    assert_fails(gallery::matrix::<f64>("poisson-3d-99999999999"), "past the limit");
    assert_fails(gallery::coordinates("poisson-2d-4"), "elasticity");
    Ok(())
}

/// Small whole numbers make every order of summation exact.
fn products_match_the_reference(device: &Device) -> Result<()> {
    fn check<T: Scalar>(device: &Device, b: usize, number: impl Fn(f32, f32) -> T) -> Result<()> {
        let mut random = Random(b as u64);
        let (rows, width) = (1500, 3000);
        let (mut offsets, mut columns) = (vec![0], Vec::new());
        for i in 0..rows {
            let length = if i == 77 {
                width
            } else {
                [0, 1, 7, 40][random.below(4)] * usize::from(!(200..1400).contains(&i))
            };
            columns.extend((0..length).map(|k| (i + 7 * k) % width));
            offsets.push(columns.len());
        }
        let mut numbers = |len| {
            (0..len).map(|_| number(random.below(7) as f32 - 3.0, random.below(3) as f32)).collect::<Vec<_>>()
        };
        let a =
            Bsr::from_arrays((rows * b, width * b), b, &offsets, &columns, &numbers(columns.len() * b * b))?;
        let (x, mut y) = (numbers(width * b), upload(&vec![number(f32::NAN, 0.0); rows * b], device));
        a.to(device)?.apply_into(&upload(&x, device), &mut y)?;
        assert!(y.to_vec()? == reference::product(&a, &x), "{} in blocks of {b}", T::NAME);
        Ok(())
    }
    for_each_block_size(|b| {
        check(device, b, |re, _| re)?;
        check(device, b, |re, _| f64::from(re))?;
        check(device, b, Complex32::new)?;
        check(device, b, |re, im| Complex64::new(re.into(), im.into()))
    })?;
    let empty = Coo::<f64>::new((3, 0))?.into_csr()?.to(device)?;
    assert_eq!(empty.apply(&upload(&[], device))?.to_vec()?, [0.0; 3]);
    assert_fails(empty.apply(&upload(&[1.0], device)), "has 1 entry, but needs 0");
    Ok(())
}

fn a_nan_is_found_in_its_place(device: &Device) -> Result<()> {
    let a = gallery::matrix::<f64>("reservoir-3-20x20x10")?;
    a.to(device)?.check_finite()?;
    let spoiled =
        changed(&a, |i, j, value| if (i, j) == (9001, 9005) || i > 11_000 { f64::INFINITY } else { value });
    assert_fails(spoiled.to(device)?.check_finite(), "row 9001, column 9005");
    Ok(())
}

fn symmetry_is_judged_on_values(device: &Device) -> Result<()> {
    let a = gallery::matrix::<f64>("solid-4")?;
    assert!(a.to(device)?.is_hermitian()?);
    assert!(
        !changed(&a, |i, j, value| if (i, j) == (100, 104) { 0.0 } else { value })
            .to(device)?
            .is_hermitian()?
    );
    let stored_zero = Csr::from_arrays((2, 2), &[0, 2, 2], &[0, 1], &[1.0, 0.0])?;
    assert!(stored_zero.to(device)?.is_hermitian()? && !stored_zero.pattern().is_symmetric());
    let (one, i) = (Complex64::ONE, Complex64::I);
    assert!(sparse(&[[one, i], [-i, one]]).to(device)?.is_hermitian()?);
    assert!(!sparse(&[[one, i], [i, one]]).to(device)?.is_hermitian()?);
    Ok(())
}
