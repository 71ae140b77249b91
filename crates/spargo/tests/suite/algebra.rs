//! Transposes, products, sums and scalings against maps of entries, and patterns that are made on a device.

use std::collections::BTreeMap;

use spargo::{Bsr, Complex64, Coo, Device, Error, Pattern, Product, Result, Vector, gallery, with_threads};

use crate::{reference, support::*};

crate::tests! {
    EachDevice: random_matrices_follow_the_definitions, rows_of_any_length_multiply, a_product_serves_new_values,
        misfits_are_refused, patterns_are_checked_where_they_are, scalars_are_grouped_where_they_are;
    Host: a_product_has_the_same_bits_on_any_threads;
}

type Entries = BTreeMap<(usize, usize), Complex64>;

fn entries(a: &Bsr<Complex64>) -> Result<Entries> {
    Ok(a.to(&Device::cpu())?.entries()?.map(|(i, j, value)| ((i, j), value)).collect())
}

/// Small integers, so that every sum is exact. Row `i` of blocks has about `length(i)` of them.
fn random_matrix(
    random: &mut Random,
    (rows, columns): (usize, usize),
    b: usize,
    length: impl Fn(usize) -> usize,
) -> Result<Bsr<'static, Complex64>> {
    let mut coo = Coo::new((rows * b, columns * b))?;
    for i in (0..rows).filter(|_| columns > 0).flat_map(|i| std::iter::repeat_n(i, length(i))) {
        let j = random.below(columns);
        for k in 0..b * b {
            coo.push(
                i * b + k / b,
                j * b + k % b,
                Complex64::new(random.below(7) as f64 - 3.0, random.below(3) as f64),
            )?;
        }
    }
    coo.into_csr()?.to_bsr(b)
}

fn product(a: &Entries, b: &Entries) -> Entries {
    let mut product = Entries::new();
    for (&(i, k), left) in a {
        b.range((k, 0)..(k + 1, 0))
            .for_each(|(&(_, j), right)| *product.entry((i, j)).or_default() += left * right);
    }
    product
}

fn random_matrices_follow_the_definitions(device: &Device) -> Result<()> {
    concurrently([1, 2, 3, 8], |b| {
        let random = &mut Random(b as u64);
        for (rows, inner, columns, most) in [
            (0, 3, 2, 2),
            (3, 0, 2, 2),
            (4, 5, 0, 2),
            (1, 1, 1, 2),
            (300 / b, 200 / b, 250 / b, 7),
            (40 / b, 90 / b, 120 / b, 60),
        ] {
            let mut make = |shape| random_matrix(random, shape, b, |i| (i * 5 + 1) % most)?.to(device);
            let (mut a, other, right) = (make((rows, inner))?, make((rows, inner))?, make((inner, columns))?);
            let own = entries(&a)?;
            assert_eq!(entries(&a.multiply(&right)?)?, product(&own, &entries(&right)?));
            assert_eq!(
                entries(&a.transpose()?)?,
                own.iter().map(|(&(i, j), &value)| ((j, i), value)).collect()
            );
            assert_eq!(
                entries(&a.adjoint()?)?,
                own.iter().map(|(&(i, j), value)| ((j, i), value.conj())).collect()
            );

            let (beta, mut sum) = (Complex64::new(2.0, -1.0), own.clone());
            entries(&other)?.into_iter().for_each(|(at, value)| *sum.entry(at).or_default() += beta * value);
            assert_eq!(entries(&a.add_scaled(beta, &other)?)?, sum);

            let factor = |k: usize| Complex64::new((k % 5) as f64, 1.0);
            let [of_rows, of_columns] =
                [rows, inner].map(|len| upload(&Vec::from_iter((0..len * b).map(factor)), device));
            a.scale(Some(&of_rows), None)?;
            a.scale(None, Some(&of_columns))?;
            assert_eq!(
                entries(&a)?,
                own.iter().map(|(&(i, j), value)| ((i, j), factor(i) * value * factor(j))).collect()
            );
        }
        Ok(())
    })
}

/// A GPU has a way for each of these lengths.
fn rows_of_any_length_multiply(device: &Device) -> Result<()> {
    let random = &mut Random(5);
    let a = random_matrix(random, (400, 500), 1, |i| {
        [1, 0, 2, 9, 40, 150, 900][if i < 21 { i % 7 } else { i % 3 }]
    })?
    .to(device)?;
    let b = random_matrix(random, (500, 20_000), 1, |i| if i == 7 { 3000 } else { i % 9 })?.to(device)?;
    let (found, expected) = (a.multiply(&b)?, product(&entries(&a)?, &entries(&b)?));
    assert_eq!(entries(&found)?, expected);

    // A pattern that was made on the device serves a product with a vector, and has ascending rows.
    let (x, on_host) = (vec![Complex64::ONE; 20_000], found.to(&Device::cpu())?);
    assert_eq!(found.apply(&upload(&x, device))?.to_vec()?, reference::product(&on_host, &x));
    assert!(on_host.pattern().row_ranges().all(|row| on_host.pattern().columns()[row].is_sorted()));
    Ok(())
}

fn a_product_serves_new_values(device: &Device) -> Result<()> {
    let plain = gallery::matrix::<f64>("poisson-2d-9")?;
    let (a, doubled) = (plain.to(device)?, changed(&plain, |_, _, value| 2.0 * value).to(device)?);
    let square = Product::new(a.pattern(), a.pattern())?;
    let [once, twice] = [&a, &doubled].map(|left| square.multiply(left, &a)?.values().to_vec());
    assert_eq!(Vec::from_iter(once?.iter().map(|value| 2.0 * value)), twice?);

    // The middle row is the 13-point stencil of the biharmonic operator.
    let biharmonic = square.multiply(&a, &a)?.to(&Device::cpu())?;
    let middle = Vec::from_iter(biharmonic.entries()?.filter(|entry| entry.0 == 40).map(|entry| entry.2));
    assert_eq!(middle, [1.0, 2.0, -8.0, 2.0, 1.0, -8.0, 20.0, -8.0, 1.0, 2.0, -8.0, 2.0, 1.0]);
    assert!(matches!(square.multiply(&a, &biharmonic.to(device)?), Err(Error::PatternChanged { .. })));
    Ok(())
}

fn a_product_has_the_same_bits_on_any_threads() -> Result<()> {
    let a = gallery::matrix::<f64>("cloud-2d-40")?;
    let [one, several] = [1, 5].map(|threads| with_threads(threads, || a.multiply(&a)?.values().to_vec())?);
    assert_eq!(bits(&one?), bits(&several?));
    Ok(())
}

fn misfits_are_refused(device: &Device) -> Result<()> {
    let (mut square, wide) = (
        Bsr::from(sparse(&[[1.0, 2.0], [3.0, 4.0]])).to(device)?,
        sparse(&[[1.0, 2.0, 3.0], [0.0; 3]]).to(device)?,
    );
    assert_fails(wide.multiply(&square), "cannot multiply a matrix of 2 × 3 by one of 2 × 2");
    assert_fails(square.add_scaled(1.0, &wide), "cannot add a matrix of 2 × 3 to one of 2 × 2");
    assert_fails(square.multiply(&square.with_block_size(2)?), "different block sizes, 1 and 2");
    assert_fails(square.scale(None, Some(&Vector::zeros(3, device)?)), "has 3 entries, but needs 2");
    assert_fails(wide.with_block_size(2), "does not divide");
    Ok(())
}

fn patterns_are_checked_where_they_are(device: &Device) -> Result<()> {
    let made = |offsets: &[i64], columns: &[i64]| {
        Pattern::from_vectors(
            (3, 4),
            1,
            &Vector::from(offsets).to(device)?,
            &Vector::from(columns).to(device)?,
        )
    };
    let pattern = made(&[0, 2, 2, 4], &[1, 3, 0, 3])?;
    assert_eq!((pattern.device(), pattern.nnz()), (device, 4));
    assert!(pattern == made(&[0, 2, 2, 4], &[1, 3, 0, 3])? && pattern != made(&[0, 2, 2, 4], &[1, 3, 0, 2])?);
    assert!(pattern != made(&[0, 2, 3, 4], &[1, 3, 0, 3])?);
    assert_eq!(pattern, Pattern::new((3, 4), 1, &[0, 2, 2, 4], &[1, 3, 0, 3])?);
    assert_eq!(made(&[0; 4], &[])?.nnz(), 0);
    for home in [device, &Device::cpu()] {
        let has = |offsets: &[i64], columns: &[i64]| {
            pattern.has_arrays(&Vector::from(offsets).to(home)?, &Vector::from(columns).to(home)?)
        };
        assert!(has(&[0, 2, 2, 4], &[1, 3, 0, 3])? && !has(&[0, 2, 3, 4], &[1, 3, 0, 3])?);
        assert!(!has(&[0, 2, 2, 4], &[1, 3, 0])? && !has(&[0, 2, 2, 4], &[1, 3, 0, 3 + (1 << 32)])?);
    }
    for (offsets, columns, words) in [
        (&[0, 2, 2, 4][..], [1, 4, 0, 3], "entry 1 has the column index 4"),
        (&[0, 2, 2, 4], [1, 3, -1, 3], "entry 2 has the column index -1"),
        (&[0, 2, 2, 4], [1, 3, 3, 0], "row 2 are unsorted or repeated"),
        (&[0, 2, 2, 4], [1, 1, 2, 3], "row 0 are unsorted or repeated"),
        (&[0, 3, 2, 4], [0, 1, 2, 3], "the offsets fall"),
        (&[0, -1, 2, 4], [0, 1, 2, 3], "the offsets fall"),
        (&[1, 2, 2, 4], [0, 1, 2, 3], "must run from 0"),
        (&[0, 2, 2, 3], [0, 1, 2, 3], "must run from 0"),
        (&[0, 2, 2, 1 << 40], [0, 1, 2, 3], "must run from 0"),
        (&[0, 2, 4], [0, 1, 2, 3], "need 4 offsets"),
    ] {
        assert_fails(made(offsets, &columns), words);
    }
    Ok(())
}

fn scalars_are_grouped_where_they_are(device: &Device) -> Result<()> {
    let scalars = random_matrix(&mut Random(9), (120, 240), 1, |i| i % 11)?;
    for b in [2, 3, 8] {
        let (found, expected) = (scalars.to(device)?.with_block_size(b)?, scalars.to_csr()?.to_bsr(b)?);
        assert_eq!((found.device(), found.block_size(), entries(&found)?), (device, b, entries(&expected)?));
    }
    Ok(())
}
