//! The vector operations on the CPU. Vectors are cut into fixed chunks, so no sum depends on the threads.

use std::ops::Range;

use super::space::{Advance, BUNDLE, Kernels, Owned, Ratio, Slot};
use crate::{
    Real, Result, Vector,
    device::threads::{SharedSlice, run_tasks},
    scalar::table_of,
};

/// The elements of a chunk: few enough that a fused operation finds them in the cache on its second pass.
const CHUNK: usize = 4096;

/// A thread is worth waking for this many chunks.
const CHUNKS_PER_THREAD: usize = 4;

type Constructor<T> = fn(usize) -> Box<dyn Kernels<T>>;

static F32: Constructor<f32> = Chunks::boxed;
static F64: Constructor<f64> = Chunks::boxed;

pub(super) fn kernels<T: Real>(len: usize) -> Box<dyn Kernels<T>> {
    table_of::<Constructor<T>>(&[&F32, &F64])(len)
}

struct Chunks {
    len: usize,
    /// Each chunk's share of the sums.
    shares: Vec<[f64; BUNDLE]>,
}

impl Chunks {
    fn boxed<T: Real>(len: usize) -> Box<dyn Kernels<T>> {
        Box::new(Self { len, shares: vec![[0.0; BUNDLE]; len.div_ceil(CHUNK)] })
    }

    /// Calls `work` with each chunk's range, its part of each output, and room for its share of the sums.
    fn for_each<T: Real, const N: usize>(
        &mut self,
        outputs: [&mut [T]; N],
        work: impl Fn(Range<usize>, [&mut [T]; N], &mut [f64; BUNDLE]) + Sync,
    ) {
        let (len, chunks) = (self.len, self.shares.len());
        let (outputs, shares) = (outputs.map(SharedSlice::new), SharedSlice::new(&mut self.shares));
        run_tasks(chunks.div_ceil(CHUNKS_PER_THREAD), usize::MAX, &|task| {
            for chunk in task * CHUNKS_PER_THREAD..chunks.min((task + 1) * CHUNKS_PER_THREAD) {
                let range = chunk * CHUNK..len.min((chunk + 1) * CHUNK);
                // SAFETY: the chunks are disjoint.
                let (parts, share) = unsafe {
                    (outputs.map(|output| output.part(range.clone())), shares.part(chunk..chunk + 1))
                };
                work(range, parts, &mut share[0]);
            }
        });
    }

    fn add_shares(&self, sums: &mut [f64]) {
        sums.iter_mut()
            .enumerate()
            .for_each(|(k, sum)| *sum = self.shares.iter().map(|share| share[k]).sum());
    }
}

/// Eight running sums fill the vector lanes, and hide the latency of an addition.
fn dot<T: Real>(x: &[T], y: &[T]) -> f64 {
    let ((x, x_rest), (y, y_rest)) = (x.as_chunks::<8>(), y.as_chunks::<8>());
    let mut sums = [0.0; 8];
    let mut add = |x: &[T], y: &[T]| {
        sums.iter_mut().zip(x.iter().zip(y)).for_each(|(sum, (x, y))| *sum += x.to_f64() * y.to_f64())
    };
    x.iter().zip(y).for_each(|(x, y)| add(x, y));
    add(x_rest, y_rest);
    sums.iter().sum()
}

/// `y += a x`.
fn add_multiple<T: Real>(y: &mut [T], a: T, x: &[T]) {
    y.iter_mut().zip(x).for_each(|(y, &x)| *y += a * x);
}

fn finite_or_zero<T: Real>(value: f64) -> T {
    Some(T::from_f64(value)).filter(|value| value.is_finite()).unwrap_or_default()
}

fn evaluate<T: Real>(ratio: Ratio, tape: &[f64]) -> T {
    finite_or_zero(tape[ratio.numerator.index()] / tape[ratio.denominator.index()])
}

fn slices<'a, T: Real>(bundle: &[&'a Vector<T>]) -> Result<[&'a [T]; BUNDLE]> {
    let mut slices = [&[][..]; BUNDLE];
    for (slice, vector) in slices.iter_mut().zip(bundle) {
        *slice = vector.as_slice()?;
    }
    Ok(slices)
}

impl<T: Real> Kernels<T> for Chunks {
    fn combine(&mut self, y: &mut Vector<T>, a: f64, x: Option<&Vector<T>>, b: f64) -> Result<()> {
        let x = x.map(Vector::as_slice).transpose()?;
        self.for_each([y.as_mut_slice()?], |range, [y], _| match x {
            None => y.iter_mut().for_each(|y| *y = T::from_f64(a * y.to_f64())),
            Some(x) if b == 0.0 => {
                y.iter_mut().zip(&x[range]).for_each(|(y, x)| *y = T::from_f64(a * x.to_f64()))
            }
            Some(x) => y
                .iter_mut()
                .zip(&x[range])
                .for_each(|(y, x)| *y = T::from_f64(a * x.to_f64() + b * y.to_f64())),
        });
        Ok(())
    }

    fn dots(
        &mut self,
        tape: &mut Owned<f64>,
        x: &Vector<T>,
        bundle: &[&Vector<T>],
        sums: Slot,
    ) -> Result<()> {
        let (x, others) = (x.as_slice()?, &slices(bundle)?[..bundle.len()]);
        self.for_each::<T, 0>([], |range, [], shares| {
            shares
                .iter_mut()
                .zip(others)
                .for_each(|(share, y)| *share = dot(&x[range.clone()], &y[range.clone()]));
        });
        self.add_shares(&mut tape.as_mut_slice()?[sums.index()..][..bundle.len()]);
        Ok(())
    }

    fn subtract(
        &mut self,
        tape: &Owned<f64>,
        w: &mut Owned<T>,
        bundle: &[&Vector<T>],
        weights: Slot,
    ) -> Result<()> {
        let (others, weights) = (&slices(bundle)?[..bundle.len()], &tape.as_slice()?[weights.index()..]);
        self.for_each([w.as_mut_slice()?], |range, [w], _| {
            others
                .iter()
                .zip(weights)
                .for_each(|(v, &weight)| add_multiple(w, T::from_f64(-weight), &v[range.clone()]));
        });
        Ok(())
    }

    fn normalize(&mut self, tape: &Owned<f64>, w: &mut Owned<T>, squared: Slot) -> Result<()> {
        self.combine(w, finite_or_zero(1.0 / tape.as_slice()?[squared.index()].sqrt()), None, 0.0)
    }

    fn redirect(
        &mut self,
        tape: &Owned<f64>,
        p: &mut Owned<T>,
        r: &Vector<T>,
        beta: Ratio,
        turn: Option<(Ratio, &Vector<T>)>,
    ) -> Result<()> {
        let (tape, r) = (tape.as_slice()?, r.as_slice()?);
        let beta = evaluate::<T>(beta, tape);
        let turn =
            turn.map(|(gamma, v)| v.as_slice().map(|v| (evaluate::<T>(gamma, tape), v))).transpose()?;
        self.for_each([p.as_mut_slice()?], |range, [p], _| {
            let pairs = p.iter_mut().zip(&r[range.clone()]);
            match turn {
                None => pairs.for_each(|(p, &r)| *p = r + beta * *p),
                Some((gamma, v)) => {
                    pairs.zip(&v[range]).for_each(|((p, &r), &v)| *p = r + beta * (gamma * *p - v))
                }
            }
        });
        Ok(())
    }

    fn advance(
        &mut self,
        tape: &mut Owned<f64>,
        d: &mut Owned<T>,
        r: &mut Owned<T>,
        step: Advance<T>,
        sums: Slot,
    ) -> Result<()> {
        let tape = tape.as_mut_slice()?;
        let alpha = evaluate::<T>(step.alpha, tape);
        if alpha == T::default() || !step.band.contains(tape[step.previous.index()]) {
            tape[sums.index()..][..2].fill(f64::NAN);
            return Ok(());
        }
        let (p, q, shadow) =
            (step.p.as_slice()?, step.q.as_slice()?, step.shadow.map(Vector::as_slice).transpose()?);
        self.for_each([d.as_mut_slice()?, r.as_mut_slice()?], |range, [d, r], shares| {
            for ((d, r), (&p, &q)) in
                d.iter_mut().zip(&mut *r).zip(p[range.clone()].iter().zip(&q[range.clone()]))
            {
                *d += alpha * p;
                *r -= alpha * q;
            }
            (shares[0], shares[1]) = (dot(r, r), shadow.map_or(0.0, |shadow| dot(r, &shadow[range])));
        });
        self.add_shares(&mut tape[sums.index()..][..2]);
        Ok(())
    }
}
