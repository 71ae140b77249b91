//! NumPy's `.npy`.

use std::io::{BufRead, BufReader, Read, Write};

use npyz::{DType, Deserialize, NpyFile, NpyHeader, Order, TypeChar, WriterBuilder, half::f16};

use super::{
    failure::{Failure, Outcome},
    file::{Contents, Stored, Values},
};
use crate::{Batch, Complex32, Complex64, Dense, Element, Layout, Scalar, device::host};

/// The sides of an empty array cost its file nothing, and would each cost time and memory. Their product may be this much.
const EMPTY_EXTENT: usize = 1 << 20;

/// An array whose header has been read.
pub(crate) struct Array<R: Read> {
    header: NpyHeader,
    reader: BufReader<R>,
    pub shape: Vec<usize>,
    pub layout: Layout,
    kind: (TypeChar, u64),
}

impl<R: Read> Array<R> {
    pub fn open(reader: R) -> Outcome<Self> {
        let mut reader = BufReader::with_capacity(1 << 16, reader);
        let header = NpyHeader::from_reader(&mut reader)
            .map_err(|error| Failure::new(format!("not a NumPy array, or a damaged one: {error}")))?;
        let DType::Plain(kind) = header.dtype() else {
            return Err(Failure::new("a structured array is not a matrix"));
        };
        let shape: Vec<_> = header.shape().iter().map(|&side| side as usize).collect();
        if shape.iter().try_fold(1usize, |len, &side| len.checked_mul(side.max(1))).is_none() {
            return Err(Failure::new(format!("the shape {shape:?} is impossibly large")));
        }
        let layout = if header.order() == Order::Fortran { Layout::ColumnMajor } else { Layout::RowMajor };
        Ok(Self { kind: (kind.type_char(), kind.size_field()), header, reader, shape, layout })
    }

    pub fn is_complex(&self) -> bool {
        self.kind.0 == TypeChar::Complex
    }

    pub fn is_integer(&self) -> bool {
        matches!(self.kind.0, TypeChar::Int | TypeChar::Uint)
    }

    /// The bits of a floating-point type, and 64 for any other.
    pub fn float_bits(&self) -> usize {
        if let (TypeChar::Float, bytes) = self.kind { 8 * bytes as usize } else { 64 }
    }

    pub fn is_single_precision(&self) -> bool {
        matches!(self.kind, (TypeChar::Float, 2 | 4) | (TypeChar::Complex, 8))
    }

    /// The result grows as elements arrive, so a header that promises too many costs nothing.
    fn convert<S: Deserialize, T>(mut self, convert: impl Fn(S) -> T) -> Outcome<Vec<T>> {
        let (mut elements, file) = (Vec::new(), NpyFile::with_header(self.header, &mut self.reader));
        for element in file.data::<S>().map_err(|error| Failure::new(error.to_string()))? {
            elements.push(convert(element?));
        }
        // An archive compares its checksum only on a read at the end.
        self.reader.fill_buf()?;
        Ok(elements)
    }

    fn unsupported(&self, expected: &str) -> Failure {
        Failure::new(format!(
            "expected an array of {expected}, but its type is {}",
            self.header.dtype().descr()
        ))
    }

    fn integers_as<T>(self, expected: &str, convert: impl Fn(i128) -> T) -> Outcome<Vec<T>> {
        match self.kind {
            (TypeChar::Bool, 1) => self.convert(|x: bool| convert(x.into())),
            (TypeChar::Int, 1) => self.convert(|x: i8| convert(x.into())),
            (TypeChar::Int, 2) => self.convert(|x: i16| convert(x.into())),
            (TypeChar::Int, 4) => self.convert(|x: i32| convert(x.into())),
            (TypeChar::Int, 8) => self.convert(|x: i64| convert(x.into())),
            (TypeChar::Uint, 1) => self.convert(|x: u8| convert(x.into())),
            (TypeChar::Uint, 2) => self.convert(|x: u16| convert(x.into())),
            (TypeChar::Uint, 4) => self.convert(|x: u32| convert(x.into())),
            (TypeChar::Uint, 8) => self.convert(|x: u64| convert(x.into())),
            _ => Err(self.unsupported(expected)),
        }
    }

    pub fn integers(self) -> Outcome<Vec<i64>> {
        self.integers_as("integers", |x| x.try_into().unwrap_or(i64::MAX))
    }

    pub fn numbers<T: Scalar>(self) -> Outcome<Vec<T>> {
        let real = |x: f64| T::narrow(x.into());
        match self.kind {
            (TypeChar::Float, 2) => self.convert(|x: f16| real(x.into())),
            (TypeChar::Float, 4) => self.convert(|x: f32| real(x.into())),
            (TypeChar::Float, 8) => self.convert(real),
            (TypeChar::Complex, 8) => {
                self.convert(|z: Complex32| T::narrow(Complex64::new(z.re.into(), z.im.into())))
            }
            (TypeChar::Complex, 16) => self.convert(T::narrow),
            _ => self.integers_as("numbers of at most 64 bits", |x| real(x as f64)),
        }
    }

    /// The numbers with the last axis changing fastest.
    pub fn numbers_in_c_order<T: Scalar>(self) -> Outcome<Vec<T>> {
        let (shape, layout) = (self.shape.clone(), self.layout);
        let values = self.numbers()?;
        if layout == Layout::RowMajor {
            return Ok(values);
        }
        // The same digits, read from the other end.
        let stored_at =
            |k| shape.iter().rev().fold((0, k), |(at, k), side| (at * side + k % side, k / side)).0;
        Ok(host::tabulate(values.len(), |k| values[stored_at(k)])?)
    }

    pub fn check_extent(&self) -> Outcome<()> {
        if self.shape.contains(&0)
            && self.shape.iter().map(|&side| side.max(1)).product::<usize>() > EMPTY_EXTENT
        {
            return Err(Failure::new(format!(
                "the shape {:?} is implausible for an empty array",
                self.shape
            )));
        }
        Ok(())
    }

    /// A short string.
    pub fn word(self) -> Outcome<String> {
        match self.kind {
            (TypeChar::ByteStr | TypeChar::UnicodeStr, 1..64) => {
                Ok(self.convert(|word: String| word)?.concat())
            }
            _ => Err(self.unsupported("one short string")),
        }
    }
}

pub(super) fn read(reader: impl Read) -> Outcome<Contents> {
    let array = Array::open(reader)?;
    let shape = match array.shape[..] {
        [rows] => (rows, 1),
        [rows, columns] => (rows, columns),
        [count, rows, columns] => (count * rows, columns),
        _ => {
            return Err(Failure::new(format!(
                "expected a vector, a matrix or a batch of matrices, but the shape is {:?}",
                array.shape
            )));
        }
    };
    array.check_extent()?;
    let (one_dimensional, single_precision) = (array.shape.len() == 1, array.is_single_precision());
    let batch = (array.shape.len() == 3).then(|| (array.shape[0], array.shape[1]));
    let values = match array.is_complex() {
        true => Values::Complex(stored(array, shape)?),
        false => Values::Real(stored(array, shape)?),
    };
    Ok(Contents { one_dimensional, single_precision, batch, ..values.into() })
}

fn stored<T: Scalar>(array: Array<impl Read>, shape: (usize, usize)) -> Outcome<Stored<T>> {
    Ok(Stored::Dense(match array.shape.len() {
        3 => Dense::new(shape, Layout::RowMajor, array.numbers_in_c_order()?)?,
        _ => Dense::new(shape, array.layout, array.numbers()?)?,
    }))
}

pub(super) fn write_batch<T: Scalar>(out: &mut dyn Write, batch: &Batch<T>) -> Outcome<()> {
    let ((rows, columns), values) = (batch.shape(), batch.values().as_slice()?);
    let entry = |k: usize| {
        let (line, within) = batch.layout().major_first((k / columns % rows, k % columns));
        values[k / columns / rows * batch.spacing() + line * batch.stride() + within]
    };
    write_scalars(
        out,
        &[batch.count(), rows, columns],
        &host::tabulate(batch.count() * rows * columns, entry)?,
    )
}

pub(super) fn write<T: Scalar>(out: &mut dyn Write, matrix: &Dense<T>, is_vector: bool) -> Outcome<()> {
    let (rows, columns) = matrix.shape();
    let shape = if is_vector { &[rows][..] } else { &[rows, columns] };
    write_scalars(out, shape, matrix.to_layout(Layout::RowMajor)?.values().as_slice()?)
}

pub(super) fn write_scalars<T: Scalar>(out: &mut dyn Write, shape: &[usize], values: &[T]) -> Outcome<()> {
    write_array(out, if T::IS_COMPLEX { 'c' } else { 'f' }, shape, values)
}

/// `kind` is NumPy's letter for the type.
pub(super) fn write_array<T: Element>(
    out: &mut dyn Write,
    kind: char,
    shape: &[usize],
    values: &[T],
) -> Outcome<()> {
    let byte_order = if cfg!(target_endian = "little") { '<' } else { '>' };
    write_bytes(out, &format!("{byte_order}{kind}{}", size_of::<T>()), shape, bytemuck::cast_slice(values))
}

pub(super) fn write_bytes(out: &mut dyn Write, kind: &str, shape: &[usize], bytes: &[u8]) -> Outcome<()> {
    let dtype = DType::Plain(kind.parse().expect("the type's name is our own"));
    let shape: Vec<_> = shape.iter().map(|&side| side as u64).collect();
    npyz::WriteOptions::new_header_only().dtype(dtype).shape(&shape).writer(&mut *out).write_header_only()?;
    Ok(out.write_all(bytes)?)
}
