//! The vector operations on the CPU. Vectors are cut into fixed chunks, so no sum depends on the threads.

use std::ops::Range;

use super::space::{Advance, BUNDLE, Kernels, Owned, Ratio, Recurrence, Slot, Sums, Tape};
use crate::{
    Complex32, Complex64, Result, Scalar, Vector,
    device::threads::{SharedSlice, run_tasks},
    scalar::{convert, scaled, sealed::Scalar as _, table_of},
};

/// The elements of a chunk: few enough that a fused operation finds them in the cache on its second pass.
const CHUNK: usize = 4096;

/// A thread is worth waking for this many chunks.
const CHUNKS_PER_THREAD: usize = 4;

type Constructor<T> = fn(usize) -> Box<dyn Kernels<T>>;

static F32: Constructor<f32> = Chunks::boxed;
static F64: Constructor<f64> = Chunks::boxed;
static C32: Constructor<Complex32> = Chunks::boxed;
static C64: Constructor<Complex64> = Chunks::boxed;

pub(super) fn kernels<T: Scalar>(len: usize) -> Box<dyn Kernels<T>> {
    table_of::<Constructor<T>>(&[&F32, &F64, &C32, &C64])(len)
}

struct Chunks<T: Scalar> {
    len: usize,
    /// Each chunk's contribution to the sums.
    partial_sums: Vec<[T::Wide; BUNDLE]>,
}

impl<T: Scalar> Chunks<T> {
    fn boxed(len: usize) -> Box<dyn Kernels<T>> {
        Box::new(Self { len, partial_sums: vec![Default::default(); len.div_ceil(CHUNK)] })
    }

    /// Calls `work` with each chunk's range, its part of each output, and room for its partial sums.
    fn for_each<const N: usize>(
        &mut self,
        outputs: [&mut [T]; N],
        work: impl Fn(Range<usize>, [&mut [T]; N], &mut [T::Wide; BUNDLE]) + Sync,
    ) {
        let (len, chunks) = (self.len, self.partial_sums.len());
        let (outputs, partial_sums) =
            (outputs.map(SharedSlice::new), SharedSlice::new(&mut self.partial_sums));
        run_tasks(chunks.div_ceil(CHUNKS_PER_THREAD), usize::MAX, &|task| {
            for chunk in task * CHUNKS_PER_THREAD..chunks.min((task + 1) * CHUNKS_PER_THREAD) {
                let range = chunk * CHUNK..len.min((chunk + 1) * CHUNK);
                // SAFETY: the chunks are disjoint.
                let (parts, sums) = unsafe {
                    (outputs.map(|output| output.part(range.clone())), partial_sums.part(chunk..chunk + 1))
                };
                work(range, parts, &mut sums[0]);
            }
        });
    }

    fn add_partial_sums(&self, totals: &mut [T::Wide]) {
        for (k, total) in totals.iter_mut().enumerate() {
            *total = self.partial_sums.iter().fold(Default::default(), |total, sums| total + sums[k]);
        }
    }
}

/// `(x, y)`. Eight running sums fill the vector lanes, and hide the latency of an addition.
fn dot<T: Scalar>(x: &[T], y: &[T], weights: Option<&[f64]>) -> T::Wide {
    let wide = convert::<T, T::Wide>;
    let mut sums = [T::Wide::default(); 8];
    if let Some(weights) = weights {
        for (k, ((&x, &y), &w)) in x.iter().zip(y).zip(weights).enumerate() {
            sums[k % 8] += scaled(wide(x), w).conj() * scaled(wide(y), w);
        }
    } else {
        let ((x, x_rest), (y, y_rest)) = (x.as_chunks::<8>(), y.as_chunks::<8>());
        let mut add = |x: &[T], y: &[T]| {
            sums.iter_mut().zip(x.iter().zip(y)).for_each(|(sum, (&x, &y))| *sum += wide(x).conj() * wide(y))
        };
        x.iter().zip(y).for_each(|(x, y)| add(x, y));
        add(x_rest, y_rest);
    }
    sums.into_iter().fold(T::Wide::default(), |total, sum| total + sum)
}

fn slices<'a, T: Scalar>(bundle: &[&'a Vector<T>]) -> Result<[&'a [T]; BUNDLE]> {
    let mut slices = [&[][..]; BUNDLE];
    for (slice, vector) in slices.iter_mut().zip(bundle) {
        *slice = vector.as_slice()?;
    }
    Ok(slices)
}

impl<T: Scalar> Kernels<T> for Chunks<T> {
    fn axpby(&mut self, y: &mut Vector<T>, a: T::Wide, x: Option<&Vector<T>>, b: f64) -> Result<()> {
        let (x, wide) = (x.map(Vector::as_slice).transpose()?, convert::<T, T::Wide>);
        self.for_each([y.as_mut_slice()?], |range, [y], _| match x {
            None => y.iter_mut().for_each(|y| *y = convert(a * wide(*y))),
            Some(x) if b == 0.0 => y.iter_mut().zip(&x[range]).for_each(|(y, &x)| *y = convert(a * wide(x))),
            Some(x) => y
                .iter_mut()
                .zip(&x[range])
                .for_each(|(y, &x)| *y = convert(a * wide(x) + scaled(wide(*y), b))),
        });
        Ok(())
    }

    fn dots(&mut self, x: &Vector<T>, bundle: &[&Vector<T>], sums: Sums<T>) -> Result<()> {
        let (x, others) = (x.as_slice()?, &slices(bundle)?[..bundle.len()]);
        let weights = sums.weights.map(Vector::as_slice).transpose()?;
        self.for_each([], |range, [], partial_sums| {
            let weights = weights.map(|weights| &weights[range.clone()]);
            for (sum, y) in partial_sums.iter_mut().zip(others) {
                *sum = dot(&x[range.clone()], &y[range.clone()], weights);
            }
        });
        self.add_partial_sums(&mut sums.tape.as_mut_slice()?[sums.first.index()..][..bundle.len()]);
        Ok(())
    }

    fn subtract(
        &mut self,
        tape: &Tape<T>,
        w: &mut Owned<T>,
        bundle: &[&Vector<T>],
        projections: Slot,
    ) -> Result<()> {
        let (others, projections) =
            (&slices(bundle)?[..bundle.len()], &tape.as_slice()?[projections.index()..]);
        self.for_each([w.as_mut_slice()?], |range, [w], _| {
            for (v, projection) in others.iter().zip(projections) {
                let coefficient: T = convert(projection.conj());
                w.iter_mut().zip(&v[range.clone()]).for_each(|(w, &v)| *w -= coefficient * v);
            }
        });
        Ok(())
    }

    fn normalize(&mut self, tape: &Tape<T>, w: &mut Owned<T>, squared: Slot) -> Result<()> {
        let reciprocal = 1.0 / tape.as_slice()?[squared.index()].widen().re.sqrt();
        self.axpby(w, convert(if reciprocal.is_finite() { reciprocal } else { 0.0 }), None, 0.0)
    }

    fn update_direction(
        &mut self,
        tape: &Tape<T>,
        p: &mut Owned<T>,
        r: &Vector<T>,
        beta: Ratio,
        recurrence: Recurrence<T>,
    ) -> Result<()> {
        let (tape, r, p) = (tape.as_slice()?, r.as_slice()?, p.as_mut_slice()?);
        let (is_negative, beta) = (beta.evaluate(tape).widen().re < 0.0, beta.finite_or_zero::<T>(tape));
        match recurrence {
            Recurrence::Cg if is_negative => p.fill(T::default()),
            Recurrence::Cg => self.for_each([p], |range, [p], _| {
                p.iter_mut().zip(&r[range]).for_each(|(p, &r)| *p = r + beta * *p);
            }),
            Recurrence::BiCgStab { gamma, v } => {
                let (gamma, v) = (gamma.finite_or_zero::<T>(tape), v.as_slice()?);
                self.for_each([p], |range, [p], _| {
                    for ((p, &r), &v) in p.iter_mut().zip(&r[range.clone()]).zip(&v[range]) {
                        *p = r + beta * (gamma * *p - v);
                    }
                });
            }
        }
        Ok(())
    }

    fn advance(&mut self, d: &mut Owned<T>, r: &mut Owned<T>, step: Advance<T>, sums: Sums<T>) -> Result<()> {
        let tape = sums.tape.as_mut_slice()?;
        let alpha = step.alpha.finite_or_zero::<T>(tape);
        if alpha == T::default() || !step.band.contains(tape[step.previous.index()].widen().re) {
            tape[sums.first.index()..][..2].fill(convert(f64::NAN));
            return Ok(());
        }
        let (p, q) = (step.p.as_slice()?, step.q.as_slice()?);
        let shadow = step.shadow.map(Vector::as_slice).transpose()?;
        let weights = sums.weights.map(Vector::as_slice).transpose()?;
        self.for_each([d.as_mut_slice()?, r.as_mut_slice()?], |range, [d, r], partial_sums| {
            for ((d, r), (&p, &q)) in
                d.iter_mut().zip(&mut *r).zip(p[range.clone()].iter().zip(&q[range.clone()]))
            {
                *d += alpha * p;
                *r -= alpha * q;
            }
            let weights = weights.map(|weights| &weights[range.clone()]);
            partial_sums[0] = dot(r, r, weights);
            partial_sums[1] = shadow.map_or_else(Default::default, |shadow| dot(&shadow[range], r, weights));
        });
        self.add_partial_sums(&mut tape[sums.first.index()..][..2]);
        Ok(())
    }
}
