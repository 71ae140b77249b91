//! The inner products of one column after another.
//!
//! Consecutive columns share most of their sites. So each site keeps a *seat*, with its anomalies in f64 and its products, for
//! as long as it stays, and only the newcomers' products are computed. Each is summed in the same order wherever it stands.

use pulp::Simd;
use rayon::prelude::*;

use crate::{
    Device, Progress, Real, Result, Vector,
    dense::lanes::LANES,
    device::host,
    vecchia::{
        columns::Columns,
        gaps::Gap,
        samples::{Anomalies, Values},
    },
};

/// A tile of products has this many newcomers and others, whose sums and operands fit the 16 registers of AVX2.
const NEWCOMERS: usize = 3;
const OTHERS: usize = 4;

/// The most columns that a thread takes at a time.
const RUN: usize = 512;

/// Hands runs of columns to the threads, each with a table that is large enough for them.
pub(super) fn for_each_run(
    x: &Anomalies,
    columns: &Columns,
    progress: &Progress,
    work: impl Fn(&mut Products, &[u32]) -> Result<()> + Sync,
) -> Result<()> {
    let tally = progress.tally("fitting", columns.len());
    columns.classes.iter().try_for_each(|class| {
        let members = class.members.as_slice()?;
        let run = (members.len() / (4 * rayon::current_num_threads())).min(RUN * 1024 / class.slots.pow(2));
        members.par_chunks(run.clamp(1, RUN).next_multiple_of(LANES)).try_for_each(|run| {
            let seats = run.iter().map(|&j| columns.rows().range(j as usize).len()).max().unwrap_or(0);
            work(&mut Products::new(x, seats)?, run).and_then(|()| tally.add(run.len()))
        })
    })
}

pub(super) struct Products<'a> {
    x: &'a Anomalies<'a>,
    means: &'a [f64],
    mask: Option<&'a [Gap]>,
    /// The training samples in which the column's own site is a gap. They count for none of its sites.
    skipped: Vec<usize>,
    /// A row for each seat, padded with zeros. The pitch is an odd number of cache lines, so that rows do not evict each other.
    anomalies: Vector<'static, f64>,
    pitch: usize,
    /// For each pair of seats.
    table: Vec<f64>,
    capacity: usize,
    /// The column's sites and their seats, and those of the column before.
    seated: Vec<(u32, usize)>,
    before: Vec<(u32, usize)>,
    free: Vec<usize>,
    /// The column's seats, with the newcomers' last.
    by_arrival: Vec<usize>,
}

impl<'a> Products<'a> {
    fn new(x: &'a Anomalies, capacity: usize) -> Result<Self> {
        let pitch = (x.samples.count.div_ceil(LANES) | 1) * LANES;
        Ok(Self {
            x,
            means: x.means.as_slice()?,
            mask: x.samples.mask().map(Vector::as_slice).transpose()?,
            skipped: Vec::new(),
            anomalies: Vector::aligned(capacity * pitch, &Device::cpu())?,
            pitch,
            table: host::zeros(capacity * capacity)?,
            capacity,
            seated: Vec::new(),
            before: Vec::new(),
            free: (0..capacity).collect(),
            by_arrival: Vec::new(),
        })
    }

    /// The seat of one of the column's entries.
    #[inline(always)]
    pub fn seat(&self, entry: usize) -> usize {
        self.seated[entry].1
    }

    /// The products of one seat with each.
    #[inline(always)]
    pub fn of(&self, seat: usize) -> &[f64] {
        &self.table[seat * self.capacity..][..self.capacity]
    }

    /// The number of samples that the column's products sum over.
    pub fn samples(&self) -> usize {
        self.x.training() - self.skipped.len()
    }

    /// Moves on to the column of the site `own`, which has these ascending sites.
    pub fn advance(&mut self, sites: &[u32], own: usize) -> Result<()> {
        const UNSEATED: usize = usize::MAX;
        if let Some(mask) = self.mask {
            let gaps = &mask[own * self.x.samples.stride..][..self.x.samples.count];
            let skipped = (0..gaps.len())
                .filter(|&sample| gaps[sample].is_missing() && !self.x.held_out.contains(&sample));
            if !skipped.clone().eq(self.skipped.iter().copied()) {
                // Products over other samples are of no use.
                self.free.extend(self.seated.drain(..).map(|gone| gone.1));
                self.skipped.clear();
                self.skipped.extend(skipped);
            }
        }
        std::mem::swap(&mut self.seated, &mut self.before);
        self.seated.clear();
        self.by_arrival.clear();
        let mut before = self.before.iter().peekable();
        for &site in sites {
            while let Some(gone) = before.next_if(|other| other.0 < site) {
                self.free.push(gone.1);
            }
            let seat = before.next_if(|other| other.0 == site).map(|stays| stays.1);
            self.by_arrival.extend(seat);
            self.seated.push((site, seat.unwrap_or(UNSEATED)));
        }
        self.free.extend(before.map(|gone| gone.1));

        let (staying, mut newcomers) = (self.by_arrival.len(), std::mem::take(&mut self.before));
        newcomers.clear();
        for (site, seat) in self.seated.iter_mut().filter(|it| it.1 == UNSEATED) {
            *seat = self.free.pop().expect("there is a seat for each site of a column");
            self.by_arrival.push(*seat);
            newcomers.push((*site, *seat));
        }
        match &self.x.samples.values {
            Values::Single(values) => self.read(values.as_slice()?, &newcomers)?,
            Values::Double(values) => self.read(values.as_slice()?, &newcomers)?,
        }
        self.before = newcomers;
        let (anomalies, len) = (self.anomalies.as_slice()?, self.x.samples.count.next_multiple_of(LANES));
        let Self { table, capacity, pitch, by_arrival, .. } = self;
        pulp::Arch::new().dispatch(Tiles {
            anomalies,
            pitch: *pitch,
            len,
            table,
            capacity: *capacity,
            seats: by_arrival,
            staying,
        });
        Ok(())
    }

    fn read<T: Real>(&mut self, values: &[T], newcomers: &[(u32, usize)]) -> Result<()> {
        /// The processor's own prefetcher takes over from here.
        const PREFETCHED: usize = 64;
        let (centers_anew, used) = (self.x.center && self.mask.is_some(), self.samples().max(1) as f64);
        let (Anomalies { samples, held_out, .. }, anomalies) = (self.x, self.anomalies.as_mut_slice()?);
        let clear_unused = |row: &mut [f64]| {
            row[held_out.clone()].fill(0.0);
            self.skipped.iter().for_each(|&sample| row[sample] = 0.0);
        };
        let of = |site: u32| &values[site as usize * samples.stride..][..samples.count];
        newcomers
            .iter()
            .for_each(|&(site, _)| host::prefetch(of(site).as_ptr(), samples.count.min(PREFETCHED)));
        super::vectorised(
            #[inline(always)]
            || {
                for &(site, seat) in newcomers {
                    let (row, mean) =
                        (&mut anomalies[seat * self.pitch..][..samples.count], self.means[site as usize]);
                    for (anomaly, x) in row.iter_mut().zip(of(site)) {
                        *anomaly = x.to_f64() - mean;
                    }
                    clear_unused(row);
                    if centers_anew {
                        let mean = super::passes::power_sums([row, &[]], 0.0)[0] / used;
                        row.iter_mut().for_each(|anomaly| *anomaly -= mean);
                        clear_unused(row);
                    }
                }
            },
        );
        Ok(())
    }
}

/// The products of each seat after the first `staying` with itself and with those before it.
struct Tiles<'a> {
    anomalies: &'a [f64],
    pitch: usize,
    len: usize,
    table: &'a mut [f64],
    capacity: usize,
    seats: &'a [usize],
    staying: usize,
}

impl pulp::WithSimd for Tiles<'_> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(mut self, simd: S) {
        for first in (self.staying..self.seats.len()).step_by(NEWCOMERS) {
            match self.seats.len() - first {
                1 => self.strip::<S, 1>(simd, first),
                2 => self.strip::<S, 2>(simd, first),
                _ => self.strip::<S, NEWCOMERS>(simd, first),
            }
        }
    }
}

impl Tiles<'_> {
    #[inline(always)]
    fn strip<S: Simd, const R: usize>(&mut self, simd: S, first: usize) {
        let (anomalies, pitch, len, seats) = (self.anomalies, self.pitch, self.len, &self.seats[..first + R]);
        let row = |seat: usize| S::as_simd_f64s(&anomalies[seat * pitch..][..len]).0;
        let mut own = [row(seats[first]); R];
        for r in 0..R {
            own[r] = row(seats[first + r]);
        }
        for left in (0..seats.len()).step_by(OTHERS) {
            let (mut other_seats, mut others) = ([0; OTHERS], [own[0]; OTHERS]);
            for c in 0..OTHERS {
                other_seats[c] = seats[(left + c).min(seats.len() - 1)];
                others[c] = row(other_seats[c]);
            }
            let mut sums = [[simd.splat_f64s(0.0); OTHERS]; R];
            for t in 0..own[0].len() {
                for c in 0..OTHERS {
                    for r in 0..R {
                        sums[r][c] = simd.mul_add_e_f64s(own[r][t], others[c][t], sums[r][c]);
                    }
                }
            }
            for r in 0..R {
                for c in 0..OTHERS {
                    let (a, b, product) =
                        (seats[first + r], other_seats[c], simd.reduce_sum_f64s(sums[r][c]));
                    (self.table[a * self.capacity + b], self.table[b * self.capacity + a]) =
                        (product, product);
                }
            }
        }
    }
}
