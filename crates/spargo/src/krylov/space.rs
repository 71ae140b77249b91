//! The vector operations that the methods are made of.
//!
//! An inner product stays on the device, in a [`Slot`] of a circular tape, and later operations take their
//! coefficients from there. So the host can queue many iterations before it looks at any number.
//!
//! Ranks that share the vectors add up each inner product on the host. Until the next one, they [defer](crate::ranks) any error.
//!
//! The inner product is `(x, y) = Σ conj(w[i] x[i]) w[i] y[i]`, where the weights `w` are 1 unless the space has some.

use bytemuck::{Pod, Zeroable};

use super::{InnerProduct, cpu, cuda};
use crate::{
    Complex64, Device, Result, Scalar, Vector,
    ranks::Ranks,
    scalar::{convert, is_single, quotient, scaled, sealed::Scalar as _},
};

/// The most vectors that one pass takes inner products with, or subtracts.
pub(super) const BUNDLE: usize = 8;

/// A number on the tape.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(transparent)]
pub(super) struct Slot(pub u32);

impl Slot {
    pub fn plus(self, count: usize) -> Self {
        Self(self.0 + count as u32)
    }

    pub fn index(self) -> usize {
        self.0 as usize
    }

    pub fn over(self, denominator: Self) -> Ratio {
        Ratio { numerator: self, denominator }
    }
}

/// A coefficient of a recurrence. It counts as zero if it is not finite, and zero means a breakdown.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Ratio {
    pub numerator: Slot,
    pub denominator: Slot,
}

impl Ratio {
    pub fn evaluate<W: Scalar>(self, tape: &[W]) -> W {
        quotient(tape[self.numerator.index()], tape[self.denominator.index()])
    }

    /// The coefficient as a step takes it.
    pub fn finite_or_zero<T: Scalar>(self, tape: &[T::Wide]) -> T {
        Some(convert::<_, T>(self.evaluate(tape))).filter(|value| value.is_finite()).unwrap_or_default()
    }
}

/// How the next direction follows from the last one, `p`, and from `r`.
pub(super) enum Recurrence<'a, T> {
    /// `p = r + β p`. A negative `β` gives `p = 0`, on which the next step breaks down.
    Cg,
    /// `p = r + β (γ p − v)`.
    BiCgStab { gamma: Ratio, v: &'a Vector<'a, T> },
}

/// The squared residuals with which a cycle goes on. At the floor it has converged, and at the ceiling diverged.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Band {
    pub floor: f64,
    pub ceiling: f64,
}

impl Band {
    pub fn contains(self, squared: f64) -> bool {
        self.floor < squared && squared < self.ceiling
    }
}

/// The step `d += α p`, `r −= α q`, which also sums `(r, r)` and `(shadow, r)`.
///
/// If `α` broke down, or the `previous` `(r, r)` is outside the band, the step changes nothing and its sums
/// are NaN. Then no later step does either, so steps that were queued past the end are harmless.
pub(super) struct Advance<'a, T> {
    pub alpha: Ratio,
    pub p: &'a Vector<'a, T>,
    pub q: &'a Vector<'a, T>,
    pub shadow: Option<&'a Vector<'a, T>>,
    pub previous: Slot,
    pub band: Band,
}

pub(super) type Owned<T> = Vector<'static, T>;

/// The sums and the coefficients are in double precision.
pub(super) type Tape<T> = Owned<<T as crate::scalar::sealed::Scalar>::Wide>;

/// Where an operation puts its inner products, and the weights in them.
pub(super) struct Sums<'a, T: Scalar> {
    pub tape: &'a mut Tape<T>,
    pub first: Slot,
    pub weights: Option<&'a Owned<f64>>,
}

/// The operations on one kind of device, for vectors of one length. Sums are in a fixed order.
pub(super) trait Kernels<T: Scalar>: Send {
    /// `y = a x + b y`, with `y` for an absent `x`. If `b` is zero, `y` is not read for its own term.
    fn axpby(&mut self, y: &mut Vector<T>, a: T::Wide, x: Option<&Vector<T>>, b: f64) -> Result<()>;
    /// Sum `k` is `(x, bundle[k])`.
    fn dots(&mut self, x: &Vector<T>, bundle: &[&Vector<T>], sums: Sums<T>) -> Result<()>;
    /// `w −= Σ conj(tape[projections + k]) bundle[k]`.
    fn subtract(
        &mut self,
        tape: &Tape<T>,
        w: &mut Owned<T>,
        bundle: &[&Vector<T>],
        projections: Slot,
    ) -> Result<()>;
    /// `w /= √tape[squared]`, or `w = 0` if that is not possible.
    fn normalize(&mut self, tape: &Tape<T>, w: &mut Owned<T>, squared: Slot) -> Result<()>;
    fn update_direction(
        &mut self,
        tape: &Tape<T>,
        p: &mut Owned<T>,
        r: &Vector<T>,
        beta: Ratio,
        recurrence: Recurrence<T>,
    ) -> Result<()>;
    fn advance(&mut self, d: &mut Owned<T>, r: &mut Owned<T>, step: Advance<T>, sums: Sums<T>) -> Result<()>;
}

/// Every vector that it is given has its length, and is on its device.
pub(super) struct Space<T: Scalar> {
    pub len: usize,
    pub device: Device,
    pub inner_product: Option<Box<dyn InnerProduct>>,
    pub ranks: Ranks,
    pub weights: Option<Owned<f64>>,
    kernels: Box<dyn Kernels<T>>,
    tape: Tape<T>,
    next: Slot,
    /// The tape as the host last saw it.
    seen: Vec<T::Wide>,
}

impl<T: Scalar> Space<T> {
    /// A number stays on the tape until at least half of `slots` more have been written.
    pub fn new(len: usize, device: &Device, slots: usize) -> Result<Self> {
        let kernels: Box<dyn Kernels<T>> = match device.gpu() {
            Some(gpu) => Box::new(cuda::Vectors::new(len, gpu, device)?),
            None => cpu::kernels(len),
        };
        let tape = Vector::zeros(slots, device)?;
        Ok(Self {
            len,
            device: device.clone(),
            inner_product: None,
            ranks: Ranks::default(),
            weights: None,
            kernels,
            tape,
            next: Slot(0),
            seen: vec![Default::default(); slots],
        })
    }

    /// Waits for the queued work, and returns the tape.
    pub fn read(&mut self) -> Result<&[T::Wide]> {
        if !self.ranks.is_alone() {
            return Ok(&self.seen);
        } else if self.device.gpu().is_none() {
            return self.tape.as_slice();
        }
        Vector::from(&mut self.seen[..]).copy_from(&self.tape)?;
        Ok(&self.seen)
    }

    /// Reserves consecutive slots, has `write` fill them with this process's sums, and completes those.
    fn sums(
        &mut self,
        count: usize,
        write: impl FnOnce(&mut dyn Kernels<T>, Sums<T>) -> Result<()>,
    ) -> Result<Slot> {
        let first = if self.next.index() + count <= self.tape.len() { self.next } else { Slot(0) };
        self.next = first.plus(count);
        write(&mut *self.kernels, Sums { tape: &mut self.tape, first, weights: self.weights.as_ref() })?;
        let slots = first.index()..self.next.index();
        let (mut on_tape, seen) = (self.tape.slice_mut(slots.clone())?, &mut self.seen[slots]);
        if let Some(inner_product) = &mut self.inner_product {
            inner_product.complete(&mut on_tape.view_mut_as())?;
        } else if !self.ranks.is_alone() {
            Vector::from(&mut *seen).copy_from(&on_tape)?;
            self.ranks.sum(bytemuck::cast_slice_mut(seen))?;
            self.ranks.defer(on_tape.copy_from(&(&*seen).into()))?;
        }
        Ok(first)
    }

    /// The inner products of `x` with each of the others, in consecutive slots.
    pub fn dots(&mut self, x: &Vector<T>, others: &[&Vector<T>]) -> Result<Slot> {
        self.sums(others.len(), |kernels, Sums { tape, first, weights }| {
            others.chunks(BUNDLE).enumerate().try_for_each(|(k, bundle)| {
                kernels.dots(x, bundle, Sums { tape, first: first.plus(k * BUNDLE), weights })
            })
        })
    }

    /// `xᴴ y`, whatever the space's weights. Only in this product is the matrix of conjugate gradients Hermitian.
    pub fn unweighted_dot(&mut self, x: &Vector<T>, y: &Vector<T>) -> Result<Slot> {
        self.sums(1, |kernels, sums| kernels.dots(x, &[y], Sums { weights: None, ..sums }))
    }

    /// `w −= Σ conj(tape[projections + k]) others[k]`.
    pub fn subtract(&mut self, w: &mut Owned<T>, others: &[&Vector<T>], projections: Slot) -> Result<()> {
        let mut bundles = others.chunks(BUNDLE).enumerate();
        self.ranks.defer(bundles.try_for_each(|(k, bundle)| {
            self.kernels.subtract(&self.tape, w, bundle, projections.plus(k * BUNDLE))
        }))
    }

    /// Gives `w` unit length, and returns its squared length before.
    pub fn normalize(&mut self, w: &mut Owned<T>) -> Result<Slot> {
        let squared = self.dots(w, &[w])?;
        self.ranks.defer(self.kernels.normalize(&self.tape, w, squared)).map(|()| squared)
    }

    pub fn update_direction(
        &mut self,
        p: &mut Owned<T>,
        r: &Vector<T>,
        beta: Ratio,
        recurrence: Recurrence<T>,
    ) -> Result<()> {
        self.ranks.defer(self.kernels.update_direction(&self.tape, p, r, beta, recurrence))
    }

    /// Returns the slot of `(r, r)`, which that of `(shadow, r)` follows.
    pub fn advance(&mut self, d: &mut Owned<T>, r: &mut Owned<T>, step: Advance<T>) -> Result<Slot> {
        self.sums(2, |kernels, sums| kernels.advance(d, r, step, sums))
    }

    /// `y = a x + b y`. If `b` is zero, `y` may hold anything.
    pub fn axpby(&mut self, y: &mut Vector<T>, a: impl Into<Complex64>, x: &Vector<T>, b: f64) -> Result<()> {
        self.ranks.defer(self.kernels.axpby(y, T::Wide::narrow(a.into()), Some(x), b))
    }

    pub fn scale(&mut self, y: &mut Vector<T>, a: impl Into<Complex64>) -> Result<()> {
        self.ranks.defer(self.kernels.axpby(y, T::Wide::narrow(a.into()), None, 0.0))
    }

    /// Noise in which every row counts about equally.
    pub fn noise(&self, seed: u64) -> Result<Owned<T>> {
        let seed = self.ranks.own_seed(seed);
        let Some(weights) = &self.weights else { return Vector::noise(self.len, seed, &self.device) };
        let mut noise = Vector::noise(self.len, seed, &Device::cpu())?;
        for (entry, weight) in noise.as_mut_slice()?.iter_mut().zip(weights.to_vec()?) {
            *entry = scaled(*entry, 1.0 / weight);
        }
        noise.to(&self.device)
    }

    /// `‖x‖₂`, also where its square overflows or underflows. This waits.
    pub fn norm(&mut self, x: &Vector<T>, scratch: &mut Owned<T>) -> Result<f64> {
        let slot = self.dots(x, &[x])?;
        let squared = self.read()?[slot.index()].widen().re;
        // The squares of an f32 are always in range.
        if (1e-200..=f64::MAX).contains(&squared) || is_single::<T>() {
            return Ok(squared.sqrt());
        }
        let scale = 2f64.powi(if squared < 1.0 { 600 } else { -600 });
        self.axpby(scratch, scale, x, 0.0)?;
        let slot = self.dots(scratch, &[scratch])?;
        Ok(self.read()?[slot.index()].widen().re.sqrt() / scale)
    }
}
