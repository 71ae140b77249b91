use spargo::{Assembly, Complex32, Coo, Device, Format, Layout, Mirror, Result, Vector, ldl::Symmetry};

use crate::support::*;

crate::tests! {
    EachDevice: each_form_gives_the_sum_of_its_blocks, a_triangle_is_mirrored_and_taken_back, bad_arrays_are_named_from_their_base, an_address_shows_its_device;
}

/// Offsets for places that are sorted by their line.
fn offsets_of(lines: &[i64], count: usize, base: i64) -> Vec<i64> {
    Vec::from_iter((0..=count as i64).map(|line| lines.partition_point(|&it| it < line + base) as i64 + base))
}

fn each_form_gives_the_sum_of_its_blocks(device: &Device) -> Result<()> {
    let mut random = Random(11);
    for trial in 0..144 {
        let (b, index_base, form) = (1 + random.below(8), trial % 2, trial / 2 % 3);
        let block_layout = if trial / 6 % 2 == 0 { Layout::RowMajor } else { Layout::ColumnMajor };
        let (format, base) = (Format { block_size: b, block_layout, index_base }, index_base as i64);
        let (height, width) = (1 + random.below(9), 1 + random.below(9));
        let count = random.below(3 * height);
        let mut places = Vec::from_iter((0..count).map(|_| (random.below(height), random.below(width))));
        if trial / 12 % 2 == 0 {
            places.sort_unstable();
            places.dedup();
        }
        places.sort_by_key(|&(i, j)| [i, j, 0][form]);

        let (rows, columns): (Vec<_>, Vec<_>) =
            places.iter().map(|&(i, j)| (i as i64 + base, j as i64 + base)).unzip();
        let (shape, placed) = ((height * b, width * b), |indices: &[i64]| Vector::from(indices).to(device));
        let assembly = match form {
            0 => Assembly::from_rows(
                shape,
                format,
                &placed(&offsets_of(&rows, height, base))?,
                &placed(&columns)?,
                device,
            ),
            1 => Assembly::from_columns(
                shape,
                format,
                &placed(&offsets_of(&columns, width, base))?,
                &placed(&rows)?,
                device,
            ),
            _ => Assembly::from_triplets(shape, format, &placed(&rows)?, &placed(&columns)?, device),
        }?;

        let place_of = |k: usize| {
            let ((i, j), slow, fast) = (places[k / (b * b)], k / b % b, k % b);
            if block_layout == Layout::RowMajor {
                (i * b + slow, j * b + fast)
            } else {
                (i * b + fast, j * b + slow)
            }
        };
        let values =
            Vec::from_iter((0..assembly.given_len()).map(|_| Complex32::new(random.signed() as f32, -0.0)));
        let mut entries = Coo::new(shape)?;
        values
            .iter()
            .enumerate()
            .try_for_each(|(k, &value)| entries.push(place_of(k).0, place_of(k).1, value))?;
        let expected = entries.into_csr()?.to_bsr(b)?;

        let a = assembly.matrix(&upload(&values, device))?;
        assert_eq!((a.device(), a.pattern()), (device, expected.pattern()));
        // The text of a number shows all its bits, and the sign of a zero.
        assert_eq!(format!("{:?}", a.values().to_vec()?), format!("{:?}", expected.values().as_slice()?));
        let dense = expected.to_dense()?;
        for (k, value) in assembly.in_given_order(&a)?.into_vec()?.into_iter().enumerate() {
            assert_eq!(value, dense.get(place_of(k).0, place_of(k).1)?);
        }
    }
    Ok(())
}

fn a_triangle_is_mirrored_and_taken_back(device: &Device) -> Result<()> {
    let mut random = Random(12);
    for trial in 0..32 {
        let (b, is_lower) = (1 + trial % 4, trial / 4 % 2 == 0);
        let (n, symmetry) =
            (b * (1 + random.below(7)), [Symmetry::Symmetric, Symmetry::Hermitian][trial / 8 % 2]);
        let (mut half, mut whole) = (Coo::new((n, n))?, Coo::new((n, n))?);
        for _ in 0..2 * n {
            let (i, j) = (random.below(n), random.below(n));
            let (i, j) = if is_lower { (i.max(j), i.min(j)) } else { (i.min(j), i.max(j)) };
            let value = Complex32::new(random.signed() as f32, random.signed() as f32);
            half.push(i, j, value)?;
            whole.push(i, j, value)?;
            if i / b != j / b {
                whole.push(j, i, if symmetry == Symmetry::Hermitian { value.conj() } else { value })?;
            }
        }
        let (half, whole) =
            (half.into_csr()?.to_bsr(b)?.to(device)?, whole.into_csr()?.to_bsr(b)?.to(device)?);
        let mirror = Mirror::new(half.pattern(), symmetry)?;
        for (found, expected) in [(mirror.whole(&half)?, &whole), (mirror.half(&whole)?, &half)] {
            assert_eq!(
                (found.pattern(), found.values().to_vec()?),
                (expected.pattern(), expected.values().to_vec()?)
            );
        }
    }
    Ok(())
}

fn bad_arrays_are_named_from_their_base(device: &Device) -> Result<()> {
    let from_rows = |index_base, offsets: &[i32], columns: &[i32]| {
        let (offsets, columns) = (Vector::from(offsets).to(device)?, Vector::from(columns).to(device)?);
        Assembly::from_rows((2, 2), Format { index_base, ..Format::default() }, &offsets, &columns, device)
    };
    assert_fails(
        from_rows(1, &[0, 1, 2], &[1, 2]),
        "run from 0 to 2, but must run from 1 to the 2 entries plus 1",
    );
    assert_fails(from_rows(1, &[1, 2, 3], &[0, 1]), "entry 1 has the column index 0");
    assert_fails(
        from_rows(1, &[1, 2, 3], &[1, 3]),
        "entry 2 has the column index 3, but there are 2 columns, numbered from 1",
    );
    assert_fails(from_rows(1, &[1, 0, 3], &[1, 2]), "at row 1");
    assert_fails(from_rows(2, &[2, 3, 4], &[2, 3]), "the index base must be 0 or 1");
    assert_fails(from_rows(1, &[1, 2, 3], &[1, 2])?.matrix(&vec![1.0].into()), "needs 2 values, not 1");
    Ok(())
}

fn an_address_shows_its_device(device: &Device) -> Result<()> {
    let (placed, on_host) = (Vector::<f64>::zeros(100, device)?, [0.0; 100]);
    assert_eq!(Device::of_address(placed.as_ptr().wrapping_add(99).cast())?, *device);
    assert_eq!(Device::of_address(on_host.as_ptr().cast())?, Device::cpu());
    assert_eq!(Device::of_address(std::ptr::null())?, Device::cpu());
    Ok(())
}
