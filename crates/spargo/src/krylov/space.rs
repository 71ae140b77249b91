//! The vector operations that the methods are made of.
//!
//! An inner product stays on the device, in a [`Slot`] of a circular tape, and later operations take their
//! coefficients from there. So the host can queue many iterations before it looks at any number.

use bytemuck::{Pod, Zeroable};

use super::{InnerProduct, cpu, cuda};
use crate::{Device, Real, Result, Vector};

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

/// The step `d += α p`, `r −= α q`, which also sums `(r, r)` and `(r, shadow)`.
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

/// The operations on one kind of device, for vectors of one length. Sums are in `f64`, in a fixed order.
pub(super) trait Kernels<T>: Send {
    /// `y = a x + b y`, with `y` for an absent `x`. If `b` is zero, `y` is not read for its own term.
    fn combine(&mut self, y: &mut Vector<T>, a: f64, x: Option<&Vector<T>>, b: f64) -> Result<()>;
    /// `tape[sums + k] = (x, bundle[k])`.
    fn dots(&mut self, tape: &mut Owned<f64>, x: &Vector<T>, bundle: &[&Vector<T>], sums: Slot)
    -> Result<()>;
    /// `w −= Σ tape[weights + k] bundle[k]`.
    fn subtract(
        &mut self,
        tape: &Owned<f64>,
        w: &mut Owned<T>,
        bundle: &[&Vector<T>],
        weights: Slot,
    ) -> Result<()>;
    /// `w /= √tape[squared]`, or `w = 0` if that is not possible.
    fn normalize(&mut self, tape: &Owned<f64>, w: &mut Owned<T>, squared: Slot) -> Result<()>;
    /// `p = r + β p`, or `p = r + β (γ p − v)` given `(γ, v)`.
    fn redirect(
        &mut self,
        tape: &Owned<f64>,
        p: &mut Owned<T>,
        r: &Vector<T>,
        beta: Ratio,
        turn: Option<(Ratio, &Vector<T>)>,
    ) -> Result<()>;
    fn advance(
        &mut self,
        tape: &mut Owned<f64>,
        d: &mut Owned<T>,
        r: &mut Owned<T>,
        step: Advance<T>,
        sums: Slot,
    ) -> Result<()>;
}

/// Every vector that it is given has its length, and is on its device.
pub(super) struct Space<T> {
    pub len: usize,
    pub device: Device,
    pub inner_product: Option<Box<dyn InnerProduct>>,
    kernels: Box<dyn Kernels<T>>,
    tape: Owned<f64>,
    next: Slot,
    /// The tape as the host last saw it.
    seen: Vec<f64>,
}

impl<T: Real> Space<T> {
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
            kernels,
            tape,
            next: Slot(0),
            seen: vec![0.0; slots],
        })
    }

    /// Waits for the queued work, and returns the tape.
    pub fn read(&mut self) -> Result<&[f64]> {
        if self.device.gpu().is_none() {
            return self.tape.as_slice();
        }
        Vector::from(&mut self.seen[..]).copy_from(&self.tape)?;
        Ok(&self.seen)
    }

    /// Reserves consecutive slots, has `write` fill them with this process's sums, and completes those.
    fn sums(
        &mut self,
        count: usize,
        write: impl FnOnce(&mut dyn Kernels<T>, &mut Owned<f64>, Slot) -> Result<()>,
    ) -> Result<Slot> {
        let first = if self.next.index() + count <= self.tape.len() { self.next } else { Slot(0) };
        self.next = first.plus(count);
        write(&mut *self.kernels, &mut self.tape, first)?;
        if let Some(inner_product) = &mut self.inner_product {
            inner_product.complete(&mut self.tape.slice_mut(first.index()..self.next.index())?)?;
        }
        Ok(first)
    }

    /// The inner products of `x` with each of the others, in consecutive slots.
    pub fn dots(&mut self, x: &Vector<T>, others: &[&Vector<T>]) -> Result<Slot> {
        self.sums(others.len(), |kernels, tape, first| {
            others
                .chunks(BUNDLE)
                .enumerate()
                .try_for_each(|(k, bundle)| kernels.dots(tape, x, bundle, first.plus(k * BUNDLE)))
        })
    }

    /// `w −= Σ tape[weights + k] others[k]`.
    pub fn subtract(&mut self, w: &mut Owned<T>, others: &[&Vector<T>], weights: Slot) -> Result<()> {
        let mut bundles = others.chunks(BUNDLE).enumerate();
        bundles.try_for_each(|(k, bundle)| {
            self.kernels.subtract(&self.tape, w, bundle, weights.plus(k * BUNDLE))
        })
    }

    /// Gives `w` unit length, and returns its squared length before.
    pub fn normalize(&mut self, w: &mut Owned<T>) -> Result<Slot> {
        let squared = self.dots(w, &[w])?;
        self.kernels.normalize(&self.tape, w, squared).map(|()| squared)
    }

    /// See [`Kernels::redirect`].
    pub fn redirect(
        &mut self,
        p: &mut Owned<T>,
        r: &Vector<T>,
        beta: Ratio,
        turn: Option<(Ratio, &Vector<T>)>,
    ) -> Result<()> {
        self.kernels.redirect(&self.tape, p, r, beta, turn)
    }

    /// Returns the slot of `(r, r)`, which that of `(r, shadow)` follows.
    pub fn advance(&mut self, d: &mut Owned<T>, r: &mut Owned<T>, step: Advance<T>) -> Result<Slot> {
        self.sums(2, |kernels, tape, sums| kernels.advance(tape, d, r, step, sums))
    }

    /// `y = a x + b y`. If `b` is zero, `y` may hold anything.
    pub fn combine(&mut self, y: &mut Vector<T>, a: f64, x: &Vector<T>, b: f64) -> Result<()> {
        self.kernels.combine(y, a, Some(x), b)
    }

    pub fn scale(&mut self, y: &mut Vector<T>, a: f64) -> Result<()> {
        self.kernels.combine(y, a, None, 0.0)
    }

    /// `‖x‖₂`, also where its square overflows or underflows. This waits.
    pub fn norm(&mut self, x: &Vector<T>, scratch: &mut Owned<T>) -> Result<f64> {
        let slot = self.dots(x, &[x])?;
        let squared = self.read()?[slot.index()];
        // The squares of an f32 are always in range.
        if (1e-200..=f64::MAX).contains(&squared) || T::EPSILON > f64::EPSILON {
            return Ok(squared.sqrt());
        }
        let scale = 2f64.powi(if squared < 1.0 { 600 } else { -600 });
        self.combine(scratch, scale, x, 0.0)?;
        let slot = self.dots(scratch, &[scratch])?;
        Ok(self.read()?[slot.index()].sqrt() / scale)
    }
}
