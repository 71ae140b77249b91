use std::{fmt, marker::PhantomData, ops::Range, ptr::NonNull, slice, sync::Arc};

use super::{Device, cuda::Allocation, host};
use crate::{Element, Error, Result, Scalar, error::require, names::counted};

/// A contiguous array on one device. It owns its memory, or borrows a caller's for `'a`.
///
/// ```
/// use spargo::{Device, Vector};
///
/// let owned = Vector::from(vec![1.0, 2.0]);
/// let borrowed = Vector::from(&[1.0, 2.0][..]);
/// assert_eq!(owned.to(&Device::best())?.to_vec()?, borrowed.as_slice()?);
/// # Ok::<(), spargo::Error>(())
/// ```
pub struct Vector<'a, T> {
    start: *mut T,
    len: usize,
    device: Device,
    storage: Storage<T>,
    borrow: PhantomData<&'a ()>,
}

/// An owned array of indices, on either device.
pub(crate) type Indices = Vector<'static, u32>;

enum Storage<T> {
    Host(Vec<T>),
    Gpu { _freed_on_drop: Allocation },
    Borrowed { writable: bool },
    Shared { _owner: Arc<Vector<'static, T>> },
}

// SAFETY: a vector is a `Vec<T>`, a `&[T]` or a `&mut [T]`, and writes need `&mut self`.
unsafe impl<T: Element> Send for Vector<'_, T> {}
// SAFETY: as above.
unsafe impl<T: Element> Sync for Vector<'_, T> {}

impl<T: Element> Vector<'static, T> {
    /// `len` zeros.
    pub fn zeros(len: usize, device: &Device) -> Result<Self> {
        let vector = Self::for_overwrite(len, device)?;
        if let Some(gpu) = device.gpu() {
            // SAFETY: the bytes were just allocated.
            unsafe { gpu.fill(vector.start.cast(), 0, vector.bytes()) }?;
        }
        Ok(vector)
    }

    /// A vector whose contents are arbitrary.
    pub(crate) fn for_overwrite(len: usize, device: &Device) -> Result<Self> {
        let Some(gpu) = device.gpu() else { return host::zeros(len).map(Self::from) };
        let allocation = gpu.allocate(len.saturating_mul(size_of::<T>()))?;
        Ok(Self::new(allocation.start().cast(), len, device, Storage::Gpu { _freed_on_drop: allocation }))
    }

    /// [`for_overwrite`](Self::for_overwrite), starting on a cache line also on the host.
    pub(crate) fn aligned(len: usize, device: &Device) -> Result<Self> {
        if device.gpu().is_some() {
            return Self::for_overwrite(len, device);
        }
        let padded = Self::for_overwrite(len.saturating_add(host::LINE_BYTES / size_of::<T>()), device)?;
        let skipped = padded.start.addr().wrapping_neg() % host::LINE_BYTES / size_of::<T>();
        padded.restrict(skipped..skipped + len)
    }
}

impl<'a, T: Element> Vector<'a, T> {
    fn new(start: *mut T, len: usize, device: &Device, storage: Storage<T>) -> Self {
        let start = if len == 0 { NonNull::dangling().as_ptr() } else { start };
        Self { start, len, device: device.clone(), storage, borrow: PhantomData }
    }

    /// Borrows memory on `device` for reading.
    ///
    /// # Safety
    /// `start` is aligned and points to `len` elements on `device`. They stay allocated and unchanged
    /// for `'a`, and until the work that was queued on them is done.
    pub unsafe fn from_raw_parts(start: *const T, len: usize, device: &Device) -> Self {
        Self::new(start.cast_mut(), len, device, Storage::Borrowed { writable: false })
    }

    /// Borrows memory on `device` for reading and writing.
    ///
    /// # Safety
    /// As for [`from_raw_parts`](Self::from_raw_parts), and nothing else reads the elements meanwhile.
    pub unsafe fn from_raw_parts_mut(start: *mut T, len: usize, device: &Device) -> Self {
        Self::new(start, len, device, Storage::Borrowed { writable: true })
    }

    /// The number of elements.
    pub fn len(&self) -> usize {
        self.len
    }

    /// Whether there are no elements.
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// Where the elements are.
    pub fn device(&self) -> &Device {
        &self.device
    }

    /// The address of the first element, on the vector's device.
    pub fn as_ptr(&self) -> *const T {
        self.start
    }

    /// The address of the first element, or an error if the memory is borrowed for reading only.
    pub fn as_mut_ptr(&mut self) -> Result<*mut T> {
        let read_only =
            matches!(self.storage, Storage::Borrowed { writable: false } | Storage::Shared { .. });
        require!(!read_only, "cannot write to an array that is borrowed for reading only");
        Ok(self.start)
    }

    /// The elements, or an error if they are on a GPU.
    pub fn as_slice(&self) -> Result<&[T]> {
        self.device.expect(&Device::cpu(), "the array")?;
        // SAFETY: the memory is the host's, and lives as long as `self`.
        Ok(unsafe { slice::from_raw_parts(self.start, self.len) })
    }

    /// The elements, or an error if they are on a GPU or borrowed for reading only.
    pub fn as_mut_slice(&mut self) -> Result<&mut [T]> {
        self.device.expect(&Device::cpu(), "the array")?;
        // SAFETY: the memory is the host's, lives as long as `self`, and is exclusively ours.
        Ok(unsafe { slice::from_raw_parts_mut(self.as_mut_ptr()?, self.len) })
    }

    /// Borrows the elements for reading.
    pub fn view(&self) -> Vector<'_, T> {
        self.view_as()
    }

    /// Borrows the elements, for writing if `self` may be written.
    pub fn view_mut(&mut self) -> Vector<'_, T> {
        self.view_mut_as()
    }

    /// Borrows some of the elements for reading.
    pub fn slice(&self, range: Range<usize>) -> Result<Vector<'_, T>> {
        self.view().restrict(range)
    }

    /// Borrows some of the elements, for writing if `self` may be written.
    pub fn slice_mut(&mut self, range: Range<usize>) -> Result<Vector<'_, T>> {
        self.view_mut().restrict(range)
    }

    /// A copy on `device`.
    pub fn to(&self, device: &Device) -> Result<Vector<'static, T>> {
        let mut copy = match (self.device.gpu(), device.gpu()) {
            (Some(_), None) => host::zeros_in_parallel(self.len)?.into(),
            _ => Vector::for_overwrite(self.len, device)?,
        };
        copy.copy_from(self)?;
        Ok(copy)
    }

    /// The same vector if it is on `device`, and else a copy there.
    pub(crate) fn moved_to(self, device: &Device) -> Result<Self> {
        if self.device() == device { Ok(self) } else { self.to(device) }
    }

    /// A copy on the host.
    pub fn to_vec(&self) -> Result<Vec<T>> {
        self.view().into_vec()
    }

    /// The elements on the host, without an allocation if the vector owns them there.
    pub fn into_vec(self) -> Result<Vec<T>> {
        match self.storage {
            Storage::Host(mut elements) => {
                let skipped = if self.len == 0 {
                    0
                } else {
                    (self.start.addr() - elements.as_ptr().addr()) / size_of::<T>()
                };
                elements.truncate(skipped + self.len);
                elements.drain(..skipped);
                Ok(elements)
            }
            _ => self.to(&Device::cpu())?.into_vec(),
        }
    }

    /// Overwrites the elements with those of `source`, which may be on any device.
    pub fn copy_from(&mut self, source: &Vector<T>) -> Result<()> {
        require!(source.len == self.len, "cannot copy {} elements into {}", source.len, self.len);
        let (to, from, bytes) = (self.as_mut_ptr()?.cast(), source.start.cast_const().cast(), self.bytes());
        match (self.device.gpu(), source.device.gpu()) {
            (None, None) => {
                source.as_slice().and_then(|from| self.as_mut_slice().map(|to| to.copy_from_slice(from)))
            }
            // SAFETY: here and below, each pointer is that of a vector of `bytes` bytes on the GPU named.
            (Some(gpu), None) => unsafe { gpu.upload(to, bytemuck::cast_slice(source.as_slice()?)) },
            // SAFETY: as above.
            (None, Some(gpu)) => unsafe {
                gpu.download(bytemuck::cast_slice_mut(self.as_mut_slice()?), from)
            },
            // SAFETY: as above.
            (Some(gpu), Some(_)) if self.device == source.device => unsafe { gpu.copy(to, from, bytes) },
            (Some(_), Some(_)) => self.copy_from(&source.to(&Device::cpu())?),
        }
    }

    /// Sets every byte.
    pub(crate) fn fill_bytes(&mut self, byte: u8) -> Result<()> {
        match self.device.gpu() {
            // SAFETY: the bytes are this vector's.
            Some(gpu) => unsafe { gpu.fill(self.as_mut_ptr()?.cast(), byte, self.bytes()) },
            None => self.as_mut_slice().map(|elements| bytemuck::cast_slice_mut(elements).fill(byte)),
        }
    }

    /// The same bytes, as elements of a type that is no more strictly aligned.
    pub(crate) fn view_as<U: Element>(&self) -> Vector<'_, U> {
        const { assert!(align_of::<U>() <= align_of::<T>()) };
        let storage = Storage::Borrowed { writable: false };
        Vector::new(self.start.cast(), self.bytes() / size_of::<U>(), &self.device, storage)
    }

    pub(crate) fn view_mut_as<U: Element>(&mut self) -> Vector<'_, U> {
        let writable = self.as_mut_ptr().is_ok();
        let mut view = self.view_as();
        view.storage = Storage::Borrowed { writable };
        view
    }

    /// Checks that this operand has the given length and device.
    pub(crate) fn expect(&self, len: usize, device: &Device, operand: &'static str) -> Result<()> {
        require!(self.len == len, "{operand} has {}, but needs {len}", counted(self.len, "entry"));
        self.device.expect(device, operand)
    }

    /// Where the pointer is kept, which is what a kernel launch takes.
    pub(super) fn address_of_start(&self) -> *const *mut T {
        &self.start
    }

    fn bytes(&self) -> usize {
        self.len * size_of::<T>()
    }

    fn restrict(self, range: Range<usize>) -> Result<Self> {
        let inside = range.start <= range.end && range.end <= self.len;
        require!(inside, "the range {range:?} is not within {} elements", self.len);
        Ok(Self::new(self.start.wrapping_add(range.start), range.len(), &self.device, self.storage))
    }
}

impl<T: Scalar> Vector<'_, T> {
    /// Returns [`Error::NotFinite`] for the first NaN or infinity, and calls the vector `operand` in it.
    /// This looks at a copy on the host.
    pub fn check_finite(&self, operand: &'static str) -> Result<()> {
        let row = self.to_vec()?.iter().position(|value| !value.is_finite());
        row.map_or(Ok(()), |row| Err(Error::not_finite(operand, row, None)))
    }
}

impl<T: Scalar> Vector<'static, T> {
    /// Numbers in `[-1, 1)` that look random, and are the same on every call.
    pub(crate) fn noise(len: usize, seed: u64, device: &Device) -> Result<Self> {
        let noise =
            host::tabulate(len, |i| T::narrow((2.0 * crate::random::uniform(seed, i as u64) - 1.0).into()))?;
        Vector::from(noise).to(device)
    }

    /// `len` ones.
    pub(crate) fn ones(len: usize, device: &Device) -> Result<Self> {
        Vector::from(host::tabulate(len, |_| T::ONE)?).moved_to(device)
    }
}

impl<T: Element> From<Vec<T>> for Vector<'static, T> {
    fn from(mut elements: Vec<T>) -> Self {
        Self::new(elements.as_mut_ptr(), elements.len(), &Device::cpu(), Storage::Host(elements))
    }
}

/// A view for reading, which keeps the elements alive.
impl<T: Element> From<Arc<Self>> for Vector<'static, T> {
    fn from(owner: Arc<Self>) -> Self {
        let device = owner.device.clone();
        Self::new(owner.start, owner.len, &device, Storage::Shared { _owner: owner })
    }
}

impl<'a, T: Element> From<&'a [T]> for Vector<'a, T> {
    fn from(elements: &'a [T]) -> Self {
        Self::new(
            elements.as_ptr().cast_mut(),
            elements.len(),
            &Device::cpu(),
            Storage::Borrowed { writable: false },
        )
    }
}

impl<'a, T: Element> From<&'a mut [T]> for Vector<'a, T> {
    fn from(elements: &'a mut [T]) -> Self {
        Self::new(elements.as_mut_ptr(), elements.len(), &Device::cpu(), Storage::Borrowed { writable: true })
    }
}

impl<T> fmt::Debug for Vector<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "Vector<{}>({} on {})", std::any::type_name::<T>(), self.len, self.device)
    }
}
