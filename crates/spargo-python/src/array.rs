//! Arrays that are borrowed from Python's libraries, or handed to them.

use std::{any::Any, ptr, sync::Arc};

use pyo3::{exceptions::PyBufferError, prelude::*, types::PyTuple};
use spargo::{Batch, Complex32, Complex64, Dense, Device, Layout, Result, Scalar, Tensor, Vector};

use crate::{
    call,
    dlpack::{self, Description},
    dtype::{DType, Typed, typed_as},
    errors::{Outcome, require},
};

/// CUDA's and DLPack's number for the default stream.
const DEFAULT_STREAM: usize = 1;

/// A device, and on a GPU the stream on which the caller works.
#[pyclass(frozen, module = "spargo._native")]
#[derive(Clone)]
pub struct Place {
    pub device: Device,
    pub stream: usize,
    _owner_of_stream: Option<Arc<Py<PyAny>>>,
}

#[pymethods]
impl Place {
    #[new]
    #[pyo3(signature = (gpu=None, stream=DEFAULT_STREAM, owner=None))]
    fn new(gpu: Option<usize>, stream: usize, owner: Option<Py<PyAny>>) -> Outcome<Self> {
        let device = gpu.map_or(Ok(Device::cpu()), Device::cuda)?;
        Ok(Self { device, stream, _owner_of_stream: owner.map(Arc::new) })
    }
}

impl Place {
    pub fn on_own_stream(device: &Device) -> Self {
        Self {
            device: device.clone(),
            stream: device.raw_stream().map_or(0, <*mut _>::expose_provenance),
            _owner_of_stream: None,
        }
    }

    /// Queues `work` on the caller's stream.
    pub fn enter<R>(&self, work: impl FnOnce() -> Result<R>) -> Result<R> {
        // SAFETY: the package takes the stream from the library that has the array, and keeps its owner alive.
        unsafe { self.device.on_stream(ptr::with_exposed_provenance_mut(self.stream), work) }
    }

    /// Makes the caller's stream and spargo's own each wait for what the other has so far.
    pub fn join(&self) -> Result<()> {
        self.enter(|| Ok(()))
    }
}

/// Memory of ours, which is freed only after the work that its user has queued on it.
struct Lent<T> {
    _values: Vector<'static, T>,
    place: Place,
}

impl<T> Drop for Lent<T> {
    fn drop(&mut self) {
        // A failure here is the context's, and the next call reports it too.
        self.place.join().ok();
    }
}

/// An array without gaps, which speaks DLPack. Its layout is that of its last two axes.
#[pyclass(frozen, module = "spargo._native")]
#[derive(Clone)]
pub struct Array {
    address: usize,
    pub shape: Vec<usize>,
    pub layout: Layout,
    pub dtype: DType,
    pub place: Place,
    owner: Arc<dyn Any + Send + Sync>,
}

fn strides(shape: &[usize], layout: Layout) -> Vec<i64> {
    let mut strides =
        Vec::from_iter((1..=shape.len()).map(|axis| shape[axis..].iter().product::<usize>() as i64));
    if let (Layout::ColumnMajor, [.., down, across]) = (layout, &mut strides[..]) {
        (*down, *across) = (1, shape[shape.len() - 2] as i64);
    }
    strides
}

#[pymethods]
impl Array {
    #[new]
    fn borrow(capsule: Bound<PyAny>, place: &Place) -> Outcome<Self> {
        let Description { address, gpu, dtype, shape, strides: given } = dlpack::describe(&capsule)?;
        require!(gpu == place.device.cuda_ordinal(), "the array is not on {}, as it claimed", place.device);
        let shape = Vec::from_iter(shape.into_iter().map(|extent| extent as usize));
        if address == 0 && !shape.contains(&0) {
            Err(PyBufferError::new_err("the array has no memory; pass a copy"))?;
        }
        let fits = |&layout: &Layout| {
            let mut axes = shape.iter().zip(given.iter().zip(strides(&shape, layout)));
            shape.contains(&0) || axes.all(|(&extent, (&given, needed))| extent == 1 || given == needed)
        };
        let layout = [Layout::RowMajor, Layout::ColumnMajor].into_iter().find(fits);
        let layout =
            layout.ok_or_else(|| PyBufferError::new_err("the array has gaps; pass a contiguous copy"))?;
        Ok(Self { address, shape, layout, dtype, place: place.clone(), owner: Arc::new(capsule.unbind()) })
    }

    #[getter(shape)]
    fn get_shape<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyTuple>> {
        PyTuple::new(py, &self.shape)
    }

    #[getter]
    fn ndim(&self) -> usize {
        self.shape.len()
    }

    #[getter(dtype)]
    fn get_dtype(&self) -> String {
        self.dtype.name()
    }

    fn to_host(&self, py: Python) -> Outcome<Self> {
        let host = Place::on_own_stream(&Device::cpu());
        call::brief(
            py,
            &host.device,
            &[&self.place],
            || typed_as!(self.dtype, T: [i64, f32, f64, Complex32, Complex64] => Self::of(self.values::<T>()?.to(&host.device)?, &self.shape, self.layout, &host)),
        )
    }

    fn __dlpack_device__(&self) -> (i32, i32) {
        dlpack::device(self.place.device.cuda_ordinal())
    }

    #[pyo3(signature = (*, stream=None, max_version=None, dl_device=None, copy=None))]
    fn __dlpack__<'py>(
        &self,
        py: Python<'py>,
        stream: Option<isize>,
        max_version: Option<(u32, u32)>,
        dl_device: Option<(i32, i32)>,
        copy: Option<bool>,
    ) -> Outcome<Bound<'py, PyAny>> {
        if copy == Some(true) || dl_device.is_some_and(|device| device != self.__dlpack_device__()) {
            Err(PyBufferError::new_err("this array cannot be copied; convert it first"))?;
        }
        let gpu = self.place.device.cuda_ordinal();
        require!(
            gpu.is_none() || stream != Some(0),
            "DLPack does not allow the stream 0; the default one is 1"
        );
        // −1 asks for no order.
        if let Ok(stream) = stream.map_or(Ok(DEFAULT_STREAM), usize::try_from)
            && stream != self.place.stream
        {
            Place { stream, ..self.place.clone() }.join()?;
        }
        let (shape, strides) =
            (self.shape.iter().map(|&extent| extent as i64).collect(), strides(&self.shape, self.layout));
        let description = Description { address: self.address, gpu, dtype: self.dtype, shape, strides };
        Ok(dlpack::export(
            py,
            description,
            Box::new(self.owner.clone()),
            max_version.is_some_and(|version| version.0 >= 1),
        )?)
    }
}

impl Array {
    /// A result, moved to the caller's device if it is not there.
    pub fn of<T: Typed>(
        values: Vector<'static, T>,
        shape: &[usize],
        layout: Layout,
        place: &Place,
    ) -> Result<Self> {
        assert_eq!(values.len(), shape.iter().product::<usize>());
        let values = if *values.device() == place.device { values } else { values.to(&place.device)? };
        let (address, owner) =
            (values.as_ptr().expose_provenance(), Lent { _values: values, place: place.clone() });
        Ok(Self {
            address,
            shape: shape.into(),
            layout,
            dtype: T::DTYPE,
            place: place.clone(),
            owner: Arc::new(owner),
        })
    }

    pub fn of_vector<T: Typed>(values: impl Into<Vector<'static, T>>, place: &Place) -> Result<Self> {
        let values = values.into();
        let shape = [values.len()];
        Self::of(values, &shape, Layout::RowMajor, place)
    }

    pub fn of_dense<T: Scalar + Typed>(matrix: Dense<'static, T>, place: &Place) -> Result<Self> {
        let ((rows, columns), layout) = (matrix.shape(), matrix.layout());
        Self::of(matrix.into_values(), &[rows, columns], layout, place)
    }

    /// A result in the shape, the layout and the place of this array.
    pub fn like<T: Typed>(&self, values: Vector<'static, T>) -> Result<Self> {
        Self::of(values, &self.shape, self.layout, &self.place)
    }

    fn start<T: Typed>(&self) -> Result<*mut T> {
        require!(
            self.dtype == T::DTYPE,
            "an array of {} is needed, not one of {}",
            T::DTYPE.name(),
            self.dtype.name()
        );
        require!(self.address.is_multiple_of(align_of::<T>()), "the array is not aligned");
        Ok(ptr::with_exposed_provenance_mut(self.address))
    }

    /// The elements, in the order of memory.
    pub fn values<T: Typed>(&self) -> Result<Vector<'_, T>> {
        // SAFETY: the result borrows this array.
        unsafe { self.unbound_values() }
    }

    /// The same, for an object that keeps the array too.
    ///
    /// # Safety
    /// This array or a clone outlives the result.
    pub unsafe fn unbound_values<T: Typed>(&self) -> Result<Vector<'static, T>> {
        // SAFETY: the owner keeps so many elements of this type there.
        Ok(unsafe { Vector::from_raw_parts(self.start()?, self.shape.iter().product(), &self.place.device) })
    }

    /// The same, or a copy if they are not on `device`.
    pub fn values_on<T: Typed>(&self, device: &Device) -> Result<Vector<'_, T>> {
        if self.place.device == *device { self.values() } else { self.values()?.to(device) }
    }

    pub fn vector_on<T: Typed>(&self, device: &Device, name: &str) -> Result<Vector<'_, T>> {
        require!(self.shape.len() == 1, "{name} must have one axis, not {}", self.shape.len());
        self.values_on(device)
    }

    pub fn dense_on<T: Scalar + Typed>(&self, device: &Device, name: &str) -> Result<Dense<'_, T>> {
        require!(self.shape.len() == 2, "{name} must have two axes, not {}", self.shape.len());
        Dense::new((self.shape[0], self.shape[1]), self.layout, self.values_on(device)?)
    }

    /// The array as a vector or a matrix for each index of its leading axes.
    pub fn batch<T: Scalar + Typed>(&self, leading: &[usize], name: &str) -> Result<Batch<'_, T>> {
        let shape = match self.shape.strip_prefix(leading) {
            Some(&[rows]) if self.layout == Layout::RowMajor => Some((rows, 1)),
            Some(&[rows, columns]) => Some((rows, columns)),
            _ => None,
        };
        let batch =
            if leading.is_empty() { String::new() } else { format!(" after the batch's {leading:?}") };
        require!(shape.is_some(), "{name} has the shape {:?}, but needs one or two axes{batch}", self.shape);
        Batch::new(leading.iter().product(), shape.unwrap_or_default(), self.layout, self.values()?)
    }

    pub fn tensor_on<T: Typed>(&self, device: &Device) -> Result<Tensor<'_, T>> {
        require!(self.layout == Layout::RowMajor, "features must be in C's order");
        Tensor::new(&self.shape, self.values_on(device)?)
    }

    /// An array that the package has allocated for a result.
    pub fn output<T: Typed>(&self) -> Result<Tensor<'_, T>> {
        // SAFETY: as for `values`, and nothing else has the array yet.
        let values = unsafe {
            Vector::from_raw_parts_mut(self.start()?, self.shape.iter().product(), &self.place.device)
        };
        Tensor::new(&self.shape, values)
    }
}
