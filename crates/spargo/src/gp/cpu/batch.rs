//! Several blocks at once, each in a lane of the vector registers. `engine.rs` has the formulas.

use crate::{
    Result,
    dense::lanes::{LANES, Lanes, finish_column, packed, pivots},
    device::host,
    gp::{
        Smoothness,
        engine::{Correlation, FAR, Sums},
    },
    simd::exp,
};

pub(super) type Pack = Lanes<f64>;

pub(super) const ZERO: Pack = Lanes([0.0; LANES]);
const ONE: Pack = Lanes([1.0; LANES]);

/// A shorter block is padded in front with sites this far apart, which nothing is correlated with.
const APART: f64 = 1e100;

pub(super) struct Batch<'a> {
    correlation: &'a Correlation,
    /// The slots of the longest block.
    pub size: usize,
    /// In each slot, the site; and a row of its coordinates from the own site's, in units of `t`.
    pub sites: Vec<[u32; LANES]>,
    points: Vec<Pack>,
    /// `B`, and then `L` with the reciprocals of its diagonal. Both triangles are packed by rows.
    factor: Vec<Pack>,
    /// `−M′(t) / t` for the correlation `M`. Times a range's part of `t²`, that is the derivative by its logarithm.
    slopes: Vec<Pack>,
    /// `w`, and then for each parameter `u` or `L⁻ᵀu`.
    pub vectors: Vec<Pack>,
    /// `z₀` and its derivatives.
    whitened: Vec<Pack>,
}

impl<'a> Batch<'a> {
    pub fn new(correlation: &'a Correlation, slots: usize, sums: Sums) -> Result<Self> {
        let packs = host::zeros::<Pack>;
        Ok(Self {
            correlation,
            size: 0,
            sites: vec![[0; LANES]; slots],
            points: packs(slots * correlation.axes.count)?,
            factor: packs(packed(slots))?,
            slopes: packs(packed(slots))?,
            vectors: packs((1 + sums.parameters) * slots)?,
            whitened: packs((1 + sums.parameters) * sums.columns)?,
        })
    }

    /// Builds and factors these blocks, and finds their weights.
    #[inline(always)]
    pub fn regress(&mut self, blocks: [&[u32]; LANES], points: &[f64], noise: Option<&[f64]>) {
        self.gather(blocks, points, noise);
        match self.correlation.smoothness {
            Smoothness::Half => self.build(Smoothness::Half),
            Smoothness::ThreeHalves => self.build(Smoothness::ThreeHalves),
            Smoothness::FiveHalves => self.build(Smoothness::FiveHalves),
            Smoothness::Infinite => self.build(Smoothness::Infinite),
        }
        let n = self.size;
        for j in 0..n {
            let reciprocals = ONE / Lanes(pivots(&self.factor, j)).map(f64::sqrt);
            self.factor[packed(j) + j] = reciprocals;
            finish_column(&mut self.factor, n, j, reciprocals.0);
        }
        let weights = &mut self.vectors[..n];
        weights.fill(ZERO);
        weights[n - 1] = ONE;
        substitute_backward(&self.factor, weights);
    }

    #[inline(always)]
    fn gather(&mut self, blocks: [&[u32]; LANES], points: &[f64], noise: Option<&[f64]>) {
        let Correlation { rates, nugget_ratio, .. } = self.correlation;
        let point = |site: u32| &points[site as usize * rates.len()..][..rates.len()];
        self.size = blocks.iter().map(|block| block.len()).fold(0, usize::max);
        for (lane, block) in blocks.into_iter().enumerate() {
            let (padding, own) = (self.size - block.len(), block[block.len() - 1]);
            for slot in 0..self.size {
                let site = slot.checked_sub(padding).map_or(own, |k| block[k]);
                self.sites[slot][lane] = site;
                self.factor[packed(slot) + slot].0[lane] =
                    1.0 + noise.map_or(*nugget_ratio, |noise| noise[site as usize]);
                for (axis, (x, origin)) in point(site).iter().zip(point(own)).enumerate() {
                    self.points[slot * rates.len() + axis].0[lane] = match slot < padding {
                        true => APART * (slot + 2) as f64,
                        false => ((x - origin) * rates[axis]).clamp(-APART, APART),
                    };
                }
            }
        }
    }

    /// The entries below the diagonal. The smoothness is a constant in each copy of the loops.
    #[inline(always)]
    fn build(&mut self, smoothness: Smoothness) {
        let axes = self.correlation.axes.count;
        for i in 1..self.size {
            let (entries, slopes) = (&mut self.factor[packed(i)..][..i], &mut self.slopes[packed(i)..][..i]);
            let own = &self.points[i * axes..][..axes];
            for (entry, other) in entries.iter_mut().zip(self.points.chunks_exact(axes)) {
                let mut square = ZERO;
                for axis in 0..axes {
                    let step = own[axis] - other[axis];
                    square = square + step * step;
                }
                *entry = square;
            }
            // Over packs, the compiler would gather each lane across them. Over plain numbers, it keeps several in flight.
            for (entry, slope) in Pack::flattened(entries).iter_mut().zip(Pack::flattened(slopes)) {
                (*entry, *slope) = matern(*entry, smoothness);
            }
        }
    }

    /// Adds the blocks' terms to the totals, each times its lane's 1 or 0 in `counts`.
    #[inline(always)]
    pub fn add_terms(&mut self, data: &[f64], sums: Sums, counts: Pack, totals: &mut [Pack]) {
        let (n, columns) = (self.size, sums.columns);
        let mut add = |index: usize, term: Pack| totals[index] = totals[index] + counts * term;
        add(Sums::LOG_DIAGONAL, self.vectors[n - 1].map(f64::ln));

        // u for each parameter, and the terms that need no data.
        if sums.parameters > 0 {
            self.multiply_derivatives();
        }
        let all = &mut self.vectors[n..][..n * sums.parameters];
        for j in 0..sums.parameters {
            let u = &mut all[j * n..][..n];
            substitute_forward(&self.factor, u);
            u[n - 1] = u[n - 1] * Pack::all(0.5);
            let u = &all[j * n..][..n];
            add(sums.trace(j), u[n - 1]);
            for (k, other) in all.chunks_exact(n).enumerate().take(j + 1) {
                add(sums.information(j, k), dot(u, other) + u[n - 1] * other[n - 1]);
            }
        }
        for u in all.chunks_exact_mut(n) {
            substitute_backward(&self.factor, u);
        }

        // z₀ = Yᵀw, and zⱼ = −Yᵀ L⁻ᵀu.
        self.whitened.fill(ZERO);
        for (slot, sites) in self.sites[..n].iter().enumerate() {
            for column in 0..columns {
                let mut y = ZERO;
                for lane in 0..LANES {
                    y.0[lane] = data[sites[lane] as usize * columns + column];
                }
                self.whitened[column] = self.whitened[column] + y * self.vectors[slot];
                for j in 1..=sums.parameters {
                    let z = &mut self.whitened[j * columns + column];
                    *z = *z - y * self.vectors[j * n + slot];
                }
            }
        }
        for (row, &z) in self.whitened.iter().enumerate() {
            for column in 0..columns {
                add(sums.products(0) + row * columns + column, z * self.whitened[column]);
            }
        }
    }

    /// `(∂B/∂θ) w` for each parameter.
    #[inline(always)]
    fn multiply_derivatives(&mut self) {
        let (n, axes) = (self.size, self.correlation.axes);
        let (weights, products) = self.vectors.split_at_mut(n);
        let (by_ranges, by_nugget) = products.split_at_mut(n * axes.ranges());
        by_ranges.fill(ZERO);
        for axis in 0..axes.count {
            let product = &mut by_ranges[axes.range_of(axis) * n..][..n];
            for i in 1..n {
                let (own, weight, mut sum) = (self.points[i * axes.count + axis], weights[i], ZERO);
                for (k, &slope) in self.slopes[packed(i)..][..i].iter().enumerate() {
                    let step = own - self.points[k * axes.count + axis];
                    let derivative = slope * (step * step);
                    sum = sum + derivative * weights[k];
                    product[k] = product[k] + derivative * weight;
                }
                product[i] = product[i] + sum;
            }
        }
        for (product, &weight) in by_nugget.iter_mut().zip(&*weights) {
            *product = Pack::all(self.correlation.nugget_ratio) * weight;
        }
    }
}

/// The correlation `M` at `t²`, and its slope.
#[inline(always)]
fn matern(square: f64, smoothness: Smoothness) -> (f64, f64) {
    const THIRD: f64 = 1.0 / 3.0;
    let square = if square < FAR as f64 { square } else { FAR as f64 };
    let t = square.sqrt();
    let decay = exp(if smoothness == Smoothness::Infinite { -0.5 * square } else { -t });
    match smoothness {
        // The small term keeps the slope finite where t is 0. There each range's part of t² is 0 too.
        Smoothness::Half => (decay, decay / (t + 1e-150)),
        Smoothness::ThreeHalves => ((1.0 + t) * decay, decay),
        Smoothness::FiveHalves => ((1.0 + t + square * THIRD) * decay, (1.0 + t) * THIRD * decay),
        Smoothness::Infinite => (decay, decay),
    }
}

#[inline(always)]
fn dot(x: &[Pack], y: &[Pack]) -> Pack {
    let mut sum = ZERO;
    for (&x, &y) in x.iter().zip(y) {
        sum = sum + x * y;
    }
    sum
}

/// `x = L⁻¹ x`.
#[inline(always)]
fn substitute_forward(factor: &[Pack], x: &mut [Pack]) {
    for i in 0..x.len() {
        x[i] = (x[i] - dot(&factor[packed(i)..][..i], x)) * factor[packed(i) + i];
    }
}

/// `x = L⁻ᵀ x`. Each sum takes the newest unknown last, so that it need not wait for the one before.
#[inline(always)]
fn substitute_backward(factor: &[Pack], x: &mut [Pack]) {
    for i in (0..x.len()).rev() {
        let mut rest = x[i];
        for k in (i + 1..x.len()).rev() {
            rest = rest - factor[packed(k) + i] * x[k];
        }
        x[i] = rest * factor[packed(i) + i];
    }
}
