//! Vecchia estimation on the CPU.

mod imputation;
mod passes;
mod problem;
mod products;
mod regress;

use std::ops::Range;

use rayon::prelude::*;

use super::{
    blocks::Blocks,
    columns::Columns,
    engine::{Engine, Numbers},
    regression::Rule,
    samples::{Anomalies, Samples, either},
};
use crate::{Progress, Result, Vector, device::parallel, random, simd::vectorised};

/// The entries of a vector that a thread takes at a time.
const PIECE: usize = 1 << 12;

pub(super) struct Cpu;

impl Engine for Cpu {
    fn moments(
        &self,
        samples: &Samples,
        held_out: Range<usize>,
        center: bool,
    ) -> Result<[Numbers<'static>; 2]> {
        either!(&samples.values, values => passes::moments(samples, values.as_slice()?, held_out, center))
    }

    fn regress(
        &self,
        x: &Anomalies,
        columns: &Columns,
        rule: &Rule,
        [weights, outcomes]: [&mut Numbers; 2],
        progress: &Progress,
    ) -> Result<()> {
        regress::regress(x, columns, rule, weights.as_mut_slice()?, outcomes.as_mut_slice()?, progress)
    }

    fn store_blocks(&self, x: &Anomalies, lambda: f64, blocks: &mut Blocks) -> Result<()> {
        problem::store_blocks(x, lambda, blocks)
    }

    fn whiten(
        &self,
        x: &Anomalies,
        columns: &Columns,
        weights: &Numbers,
        white: Option<&mut Numbers>,
    ) -> Result<Vec<f64>> {
        let (weights, white) = (weights.as_slice()?, white.map(Vector::as_mut_slice).transpose()?);
        let losses = either!(&x.samples.values, values => passes::whiten(x, values.as_slice()?, columns, weights, white)?);
        self.add_up(&losses.into(), x.held_out.len())
    }

    fn add_up(&self, terms: &Numbers, width: usize) -> Result<Vec<f64>> {
        let add_up = |terms: &[f64]| {
            let mut totals = vec![0.0; width];
            terms
                .chunks(width)
                .for_each(|row| totals.iter_mut().zip(row).for_each(|(total, term)| *total += term));
            totals
        };
        Ok(add_up(&terms.as_slice()?.par_chunks(PIECE * width).flat_map_iter(add_up).collect::<Vec<_>>()))
    }

    fn draw_noise(&self, seed: u64, first: u64, noise: &mut Numbers) -> Result<()> {
        set_each(noise.as_mut_slice()?, |k| random::normal(seed, first + k as u64));
        Ok(())
    }

    fn place(
        &self,
        anomalies: &Numbers,
        ranks: &Vector<u32>,
        means: &Numbers,
        sample: &mut Numbers,
    ) -> Result<()> {
        let (anomalies, ranks, means) = (anomalies.as_slice()?, ranks.as_slice()?, means.as_slice()?);
        set_each(sample.as_mut_slice()?, |site| means[site] + anomalies[ranks[site] as usize]);
        Ok(())
    }
}

fn set_each(out: &mut [f64], value: impl Fn(usize) -> f64 + Sync) {
    parallel::for_each_chunk(out, 1, PIECE, |k, entry| entry[0] = value(k));
}
