//! NumPy's `.npy`.

use std::io::{self, Chain, Cursor, ErrorKind, Read, Write};

use bytemuck::Pod;
use npyz::{DType, Endianness, NpyFile, NpyHeader, Order, TypeChar, WriterBuilder, half::f16};

use super::{
    failure::{Failure, Outcome, quoted},
    file::{Contents, Stored, Values},
};
use crate::{Batch, Complex32, Complex64, Dense, Element, Layout, Scalar, device::host};

pub(super) const MAGIC: &[u8] = b"\x93NUMPY";

/// The sides of an empty array cost its file nothing, and would each cost time and memory. Their product may be this much.
const EMPTY_EXTENT: usize = 1 << 20;

/// NumPy's own limit on a header.
const HEADER_BYTES: u64 = 10_000;

/// Parsing a header can take twice as long for each bracket in it. That of a plain array has two.
const HEADER_BRACKETS: usize = 12;

/// The elements that are converted at a time, within the cache.
const PIECE: usize = 1 << 14;

/// An array whose header has been read.
pub(crate) struct Array<R: Read> {
    header: NpyHeader,
    reader: Chain<Cursor<Vec<u8>>, R>,
    /// The size of its file, or of its member of an archive. If that is not known, it is the most there can be.
    stored_bytes: u64,
    pub shape: Vec<usize>,
    pub layout: Layout,
    kind: (TypeChar, u64),
    is_swapped: bool,
}

/// NumPy's other names for the types of a kind and size. Its `l` has 64 bits wherever spargo runs.
const TYPE_NAMES: [(&str, &str); 14] = [
    ("b1", "? bool"),
    ("i1", "b int8"),
    ("i2", "h int16"),
    ("i4", "i int32"),
    ("i8", "l q p int int64"),
    ("u1", "B uint8"),
    ("u2", "H uint16"),
    ("u4", "I uint32"),
    ("u8", "L Q P uint uint64"),
    ("f2", "e half float16"),
    ("f4", "f single float32"),
    ("f8", "d float double float64"),
    ("c8", "F complex64"),
    ("c16", "D complex complex128"),
];

/// A header as today's NumPy writes it: the type with a byte order and a size, and none of Python 2's `3L` or `u''`.
fn modernized(header: &str) -> String {
    let mut pieces = Vec::from_iter(header.split(['\'', '"']).map(String::from));
    for outside_quotes in pieces.iter_mut().step_by(2) {
        *outside_quotes = outside_quotes.trim_end_matches('u').replace('L', "");
    }
    if let Some(kind) =
        pieces.iter().position(|piece| piece == "descr").and_then(|key| pieces.get_mut(key + 2))
    {
        let name = kind.trim_start_matches(['<', '>', '=', '|']);
        let name =
            TYPE_NAMES.iter().find(|it| it.1.split(' ').any(|other| other == name)).map_or(name, |it| it.0);
        let is_big_endian = kind.starts_with('>') || (!kind.starts_with('<') && cfg!(target_endian = "big"));
        *kind = format!("{}{name}", if is_big_endian { '>' } else { '<' });
    }
    pieces.join("'")
}

fn read_header(start: &mut Cursor<Vec<u8>>) -> Outcome<NpyHeader> {
    let damaged = |cause: &str| Failure::new(format!("not a NumPy array, or a damaged one: {cause}"));
    let (first, len) = match start.get_ref().strip_prefix(MAGIC) {
        Some(&[1, _, a, b, ..]) => (10, u16::from_le_bytes([a, b]).into()),
        Some(&[2 | 3, _, a, b, c, d, ..]) => (12, u32::from_le_bytes([a, b, c, d]) as usize),
        _ => return Err(damaged("it does not start as one")),
    };
    let text = start
        .get_ref()
        .get(first..first + len)
        .ok_or_else(|| damaged("its header is truncated, or too long"))?;
    let text = &(modernized(String::from_utf8_lossy(text).trim()) + "\n").into_bytes();
    start.set_position((first + len) as u64);
    // The parser multiplies the sides unchecked.
    let words = text.split(|byte| !byte.is_ascii_alphanumeric() && *byte != b'_');
    let mut sides = words.filter(|word| word.first().is_some_and(u8::is_ascii_digit));
    let volume = sides.try_fold(1usize, |volume, side| {
        volume.checked_mul(str::from_utf8(side).ok()?.parse::<usize>().ok()?.max(2))
    });
    volume.ok_or_else(|| damaged("its shape is not one that an array can have"))?;
    let is_simple = text.iter().filter(|byte| b"([{".contains(byte)).count() <= HEADER_BRACKETS;
    let refusal = damaged(&format!("the header {} is not that of a plain array", quoted(text)));
    let bytes = [MAGIC, &[2, 0], &(text.len() as u32).to_le_bytes(), text].concat();
    is_simple.then(|| NpyHeader::from_reader(&bytes[..]).ok()).flatten().ok_or(refusal)
}

impl<R: Read> Array<R> {
    pub fn new(mut reader: R, stored_bytes: u64) -> Outcome<Self> {
        let mut start = Cursor::new(Vec::new());
        reader.by_ref().take(HEADER_BYTES).read_to_end(start.get_mut())?;
        let header = read_header(&mut start)?;
        let DType::Plain(kind) = header.dtype() else {
            return Err(Failure::new("a structured array is not a matrix"));
        };
        let shape: Vec<_> = header.shape().iter().map(|&side| side as usize).collect();
        let layout = if header.order() == Order::Fortran { Layout::ColumnMajor } else { Layout::RowMajor };
        let is_swapped = (kind.endianness() == Endianness::Big) == cfg!(target_endian = "little");
        let (kind, reader) = ((kind.type_char(), kind.size_field()), start.chain(reader));
        Ok(Self { header, reader, stored_bytes, shape, layout, kind, is_swapped })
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

    fn convert<S: Pod, T>(mut self, convert: impl Fn(S) -> T) -> Outcome<Vec<T>> {
        let len: usize = self.shape.iter().product();
        if len.saturating_mul(size_of::<S>()) as u64 > self.stored_bytes {
            return Err(io::Error::from(ErrorKind::UnexpectedEof).into());
        }
        let (mut elements, mut piece) = (host::room(len)?, vec![S::zeroed(); len.min(PIECE)]);
        let word = size_of::<S>() / if self.is_complex() { 2 } else { 1 };
        while elements.len() < len {
            piece.truncate(len - elements.len());
            let bytes = bytemuck::cast_slice_mut(&mut piece);
            self.reader.read_exact(bytes)?;
            if self.is_swapped {
                bytes.chunks_exact_mut(word).for_each(<[u8]>::reverse);
            }
            elements.extend(piece.iter().map(|&element| convert(element)));
        }
        // An archive compares its checksum only on a read at the end.
        io::copy(&mut self.reader.take(1), &mut io::sink())?;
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
            (TypeChar::Bool, 1) => self.convert(|x: u8| convert((x != 0).into())),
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
                Ok(self.words()?.into_iter().next().unwrap_or_default())
            }
            _ => Err(self.unsupported("one short string")),
        }
    }

    pub fn words(self) -> Outcome<Vec<String>> {
        let (TypeChar::ByteStr | TypeChar::UnicodeStr, width @ 1..) = self.kind else {
            return Err(self.unsupported("strings"));
        };
        if width.saturating_mul(self.shape.iter().product::<usize>() as u64) > self.stored_bytes {
            return Err(io::Error::from(ErrorKind::UnexpectedEof).into());
        }
        let words = NpyFile::with_header(self.header, self.reader).data::<String>();
        Ok(words.map_err(|error| Failure::new(error.to_string()))?.collect::<io::Result<_>>()?)
    }
}

pub(super) fn read(array: Array<impl Read>) -> Outcome<Contents> {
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
    Ok(Contents { one_dimensional, single_precision, batch, index_base: 0, ..values.into() })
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
