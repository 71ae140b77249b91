//! Where a call's work runs, and how it gets at the caller's arrays.

use std::ffi::c_void;

use spargo::{Dense, Device, Element, Index, Layout, MAX_ENTRIES, Progress, Result, Scalar, Vector};

use crate::{
    progress::Relay,
    ranks::spargo_ranks,
    status::{invalid, require},
    stream::Stream,
    threads,
};

/// What each handle keeps for its calls.
#[derive(Clone)]
pub(crate) struct Context {
    pub device: Device,
    pub index_base: usize,
    /// With these, every call is collective.
    pub ranks: Option<spargo_ranks>,
    relay: Relay,
}

/// Work that holds the caller's raw pointers.
struct OnAnyThread<F>(F);

// SAFETY: the calling thread waits for the work, and the work borrows nothing that belongs to one thread.
unsafe impl<F> Send for OnAnyThread<F> {}

impl<R, F: FnOnce() -> R> OnAnyThread<F> {
    fn run(self) -> R {
        self.0()
    }
}

impl Context {
    pub fn new(device: Device, index_base: usize) -> Self {
        Self { device, index_base, ranks: None, relay: Relay::new() }
    }

    /// The context of an object that is made from this one's. Another thread may be using each.
    pub fn for_new_handle(&self) -> Self {
        Self { relay: Relay::new(), ..self.clone() }
    }

    pub fn progress(&self) -> Progress {
        self.relay.progress()
    }

    /// Does a call's work, and waits for the GPU.
    pub fn run<R: Send>(&self, work: impl FnOnce(&Arrays) -> Result<R>) -> Result<R> {
        self.queue(|arrays| {
            // Work that fails may have left something queued on the caller's arrays too.
            let (outcome, waited) = (work(arrays), self.device.synchronize());
            outcome.and_then(|result| waited.map(|()| result))
        })
    }

    /// Does a call's work, whose part on a GPU may still be queued on the caller's stream afterwards.
    pub fn queue<R: Send>(&self, work: impl FnOnce(&Arrays) -> Result<R>) -> Result<R> {
        self.relay.connect_to_caller();
        let arrays =
            Arrays { device: self.device.clone(), index_base: self.index_base, stream: Stream::of_caller() };
        let on_stream = || arrays.stream.enter(&self.device, || work(&arrays));
        let work = OnAnyThread(|| match &self.ranks {
            Some(group) => group.ranks.together(on_stream),
            None => on_stream(),
        });
        let pool = threads::chosen_pool()?.or(self.ranks.as_ref().map(|group| group.pool.clone()));
        let outcome = match pool {
            Some(pool) => pool.run(|| work.run()),
            None => work.run(),
        };
        outcome.map_err(|error| error.counting_from(self.index_base))
    }
}

/// The caller's arrays, within one call. Each message has the argument's name in the header.
pub(crate) struct Arrays {
    /// The device whose work is on the caller's stream.
    device: Device,
    pub index_base: usize,
    stream: Stream,
}

/// An array of the caller's that is to get a result.
pub(crate) struct Output<'a, T> {
    pub vector: Vector<'a, T>,
    is_on_stream: bool,
}

impl Arrays {
    /// Checks an array, and finds its device. Unless that is the call's own, it waits for the work that may still be writing the array.
    fn locate<T>(&self, start: *const T, len: usize, name: &str) -> Result<Device> {
        if len == 0 {
            return Ok(self.device.clone());
        }
        require!(!start.is_null(), "{name} is NULL");
        require!(start.is_aligned(), "{name} is not aligned for its type");
        require!(len <= isize::MAX as usize / size_of::<T>(), "{name} would be longer than any memory");
        let device = Device::of_address(start.cast())?;
        if device != self.device {
            // Pinned memory of the host may be the target of a copy on the call's stream.
            self.device.synchronize()?;
            self.stream.enter(&device, || device.synchronize())?;
        }
        Ok(device)
    }

    /// An array to read, wherever it is.
    pub unsafe fn input<T: Element>(
        &self,
        start: *const c_void,
        len: usize,
        name: &str,
    ) -> Result<Vector<'_, T>> {
        Ok(Vector::from_raw_parts(start.cast(), len, &self.locate(start.cast::<T>(), len, name)?))
    }

    /// The same, or a copy if it is not on `device`.
    pub unsafe fn input_on<T: Element>(
        &self,
        device: &Device,
        start: *const c_void,
        len: usize,
        name: &str,
    ) -> Result<Vector<'_, T>> {
        let given = self.input(start, len, name)?;
        if given.device() == device { Ok(given) } else { given.to(device) }
    }

    /// Vectors to read that come one after another, as the columns of a matrix of this shape.
    pub unsafe fn columns<T: Scalar>(
        &self,
        start: *const c_void,
        shape: (usize, usize),
        name: &str,
    ) -> Result<Dense<'_, T>> {
        Dense::new(shape, Layout::ColumnMajor, self.input(start, shape.0.saturating_mul(shape.1), name)?)
    }

    /// An array to write, wherever it is.
    pub unsafe fn output<T: Element>(
        &self,
        start: *mut c_void,
        len: usize,
        name: &str,
    ) -> Result<Output<'_, T>> {
        let device = self.locate(start.cast::<T>(), len, name)?;
        let vector = Vector::from_raw_parts_mut(start.cast(), len, &device);
        Ok(Output { vector, is_on_stream: device == self.device })
    }

    /// The same, unless the caller has declined it with a null pointer.
    pub unsafe fn optional_output<T: Element>(
        &self,
        start: *mut c_void,
        len: usize,
        name: &str,
    ) -> Result<Option<Output<'_, T>>> {
        (!start.is_null()).then(|| self.output(start, len, name)).transpose()
    }

    /// The offsets of so many compressed rows or columns, and the number of entries that they span.
    pub unsafe fn offsets<I: Index + Into<i64>>(
        &self,
        start: *const c_void,
        lines: usize,
    ) -> Result<(Vector<'_, I>, usize)> {
        let (offsets, base) = (self.input::<I>(start, lines + 1, "offsets")?, self.index_base as i64);
        let offset = |k: usize| offsets.slice(k..k + 1)?.to_vec().map(|one| one[0].into());
        // Indices of the wrong width mostly show here, before anything is read beyond the array's end.
        let first = offset(0)?;
        require!(
            first == base,
            "the first offset is {first}, but must be the index base {base}; check index_type too"
        );
        let last = offset(lines)?;
        let entries =
            usize::try_from(last.saturating_sub(base)).ok().filter(|&entries| entries <= MAX_ENTRIES);
        let refusal =
            || invalid!("the last offset is {last}, but there must be from 0 to {MAX_ENTRIES} entries");
        Ok((offsets, entries.ok_or_else(refusal)?))
    }

    /// A copy on the host of indices of which `bound` are valid, counted from 0.
    pub fn counted_from_zero<I: Index + Into<i64>>(
        &self,
        given: &Vector<I>,
        bound: usize,
        name: &str,
    ) -> Result<Vec<u32>> {
        let base = self.index_base as i64;
        let valid = base..base + bound.min(u32::MAX as usize) as i64;
        let converted = given.to_vec()?.into_iter().zip(base..).map(|(index, position)| {
            let index = index.into();
            require!(
                valid.contains(&index),
                "entry {position} of {name} is {index}, but must be from {base} to {}",
                valid.end - 1
            );
            Ok((index - base) as u32)
        });
        converted.collect()
    }
}

impl<T: Element> Output<'_, T> {
    /// Copies a result from any device.
    pub fn set(mut self, result: &Vector<T>) -> Result<()> {
        self.vector.copy_from(result)?;
        if self.is_on_stream { Ok(()) } else { self.vector.device().synchronize() }
    }

    /// Has `compute` write the result on `device`, in the array itself if that is there.
    pub fn compute_on(
        mut self,
        device: &Device,
        compute: impl FnOnce(&mut Vector<T>) -> Result<()>,
    ) -> Result<()> {
        if self.is_on_stream && self.vector.device() == device {
            return compute(&mut self.vector);
        }
        let mut result = Vector::zeros(self.vector.len(), device)?;
        compute(&mut result)?;
        self.set(&result)
    }

    /// An operand that [`compute_on`](Self::compute_on) may read: itself, or a copy if it shares memory with this array.
    pub fn apart_from<'a>(&self, operand: Vector<'a, T>) -> Result<Vector<'a, T>> {
        let [own, other] = [&self.vector, &operand].map(|it| it.as_ptr()..it.as_ptr().wrapping_add(it.len()));
        let overlap = own.start < other.end && other.start < own.end;
        if overlap { operand.to(operand.device()) } else { Ok(operand) }
    }
}
