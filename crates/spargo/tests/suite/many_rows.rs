//! A distributed matrix with more rows than one process can have.

use spargo::{Device, Result, Vector, distributed::Matrix};

use crate::threads::on_ranks;

crate::tests! {
    Host: huge_global_indices_reach_their_owners;
}

/// The memory that the test needs on the host.
pub const BYTES: usize = 100 << 30;

/// The first row of each rank has one entry, in the last column of the rank before it.
fn huge_global_indices_reach_their_owners() -> Result<()> {
    const RANKS: usize = 16;
    const ROWS: usize = (1 << 27) + 1000;
    let outcomes = on_ranks(RANKS, |ranks, _| {
        let (first, before) = (ranks.rank() * ROWS, (ranks.rank() + RANKS - 1) % RANKS);
        let mut offsets = vec![1u64; ROWS + 1];
        offsets[0] = 0;
        let a = Matrix::new(ranks, 1, &offsets, &[((before + 1) * ROWS - 1) as u64], &vec![2f32].into())?;
        drop(offsets);
        assert!(a.order() > 1 << 31 && a.own_rows() == (first..first + ROWS));

        let mut x = Vector::zeros(ROWS, &Device::cpu())?;
        x.as_mut_slice()?[ROWS - 1] = ranks.rank() as f32 + 1.0;
        assert_eq!(a.apply(&x)?.as_slice()?[..2], [2.0 * (before as f32 + 1.0), 0.0]);
        let spoiled = a.with_values(&vec![if ranks.rank() == 0 { f32::NAN } else { 1.0 }].into());
        crate::support::assert_fails(spoiled, &format!("row 0, column {}", RANKS * ROWS - 1));
        Ok(())
    });
    outcomes.into_iter().collect()
}
