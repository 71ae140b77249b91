use std::{fs, path::PathBuf};

use spargo::{
    Complex32, Complex64, Dense, Layout, Result, Scalar, Tensor, Vector, gallery,
    io::{self, MatrixFile, SampleFile, Samples},
};

use crate::support::*;

crate::tests! {
    Host: written_values_read_back_bit_for_bit, blocks_survive_a_round_trip, files_as_people_save_them, bad_files_name_the_cause,
        long_files_keep_their_line_numbers, damaged_files_are_refused, a_failed_write_keeps_the_old_file, outputs_take_their_places_together, a_row_may_be_long,
        samples_keep_their_precision;
}

const EXTENSIONS: [&str; 14] = [
    "mtx", "mtx.gz", "npy", "npz", "csv", "tsv.gz", "txt", "MTX", "csv.bz2", "rb", "hb.gz", "petsc", "ijv",
    "tar.gz",
];
const BANNER: &str = "%%MatrixMarket matrix coordinate real general\n";

struct Folder(tempfile::TempDir);

impl Folder {
    fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    fn path(&self, extension: &str) -> PathBuf {
        self.0.path().join(format!("a.{extension}"))
    }

    /// The entries, by rows, of a file with these contents.
    fn read(&self, extension: &str, contents: impl AsRef<[u8]>) -> Result<Vec<f64>> {
        fs::write(self.path(extension), contents).unwrap();
        io::read_sparse(self.path(extension))?.to_dense()?.into_values().into_vec()
    }
}

fn written_values_read_back_bit_for_bit() -> Result<()> {
    fn check<T: Scalar>(values: &[T]) -> Result<()> {
        // Debug prints a float so that it reads back the same, and shows the sign of a zero.
        let same = |read: &Vector<T>| format!("{:?}", read.as_slice().unwrap()) == format!("{values:?}");
        let (folder, dense) =
            (Folder::new(), Dense::new((values.len() / 2, 2), Layout::ColumnMajor, values)?);
        let column = spargo::Coo::from_arrays(
            (values.len(), 1),
            &Vec::from_iter(0..values.len()),
            &vec![0; values.len()],
            values,
        )?
        .into_csr()?;
        for path in EXTENSIONS.map(|extension| folder.path(extension)) {
            io::write_sparse(&path, &column)?;
            assert!(same(&io::read_vector(&path)?), "{path:?} in {}", T::NAME);
            // These hold only sparse matrices, and so no zero of a dense one.
            if !["npz", "rb", "hb.gz", "ijv"].map(|extension| folder.path(extension)).contains(&path) {
                io::write_vector(&path, &values.into())?;
                assert!(same(&io::read_vector(&path)?), "{path:?} in {}", T::NAME);
                io::write_dense(&path, &dense)?;
                assert!(
                    same(io::read_dense(&path)?.to_layout(Layout::ColumnMajor)?.values()),
                    "{path:?} in {}",
                    T::NAME
                );
            }
        }
        Ok(())
    }
    let mut random = Random(1);
    let mut doubles =
        vec![f64::NAN, -0.0, 5e-324, f64::MAX, f64::MIN_POSITIVE, 0.1, f64::NEG_INFINITY, 7.038531e-26];
    doubles.extend((0..500).map(|_| random.signed() * 10f64.powi(random.below(80) as i32 - 40)));
    let singles: Vec<_> = doubles.iter().map(|&value| value as f32).collect();
    check(&doubles)?;
    check(&singles)?;
    check(
        &doubles
            .iter()
            .zip(doubles.iter().rev())
            .map(|(&re, &im)| Complex64::new(re, im))
            .collect::<Vec<_>>(),
    )?;
    check(
        &singles
            .iter()
            .zip(singles.iter().rev())
            .map(|(&re, &im)| Complex32::new(re, im))
            .collect::<Vec<_>>(),
    )
}

fn blocks_survive_a_round_trip() -> Result<()> {
    let (folder, a) = (Folder::new(), gallery::matrix::<f64>("reservoir-3-4x3x2")?);
    io::write_sparse(folder.path("mtx"), &a)?;
    for (from, to) in [("mtx", "npz"), ("npz", "mtx.gz")] {
        MatrixFile::read(folder.path(from), &Default::default())?
            .write(folder.path(to), &Default::default())?;
        let file = MatrixFile::read(folder.path(to), &Default::default())?;
        assert_eq!(file.block_size(), Some(3));
        let read = file.into_sparse::<f64>()?.to_bsr(3)?;
        assert!(read.pattern() == a.pattern() && read.values().as_slice()? == a.values().as_slice()?);
    }
    Ok(())
}

fn files_as_people_save_them() -> Result<()> {
    let (folder, expected) = (Folder::new(), [4.0, -1.5, 0.0, 2.0]);
    let matrix_market = format!("{BANNER}2 2 3\n1 1 4\n1 2 -1.5\n2 2 2\n");
    for (extension, clean) in [("mtx", &*matrix_market), ("csv", "4,-1.5\n0,2\n"), ("txt", "4 -1.5\n0 2\n")] {
        let utf16: Vec<_> = format!("\u{feff}{clean}").encode_utf16().flat_map(u16::to_le_bytes).collect();
        assert_eq!(folder.read(extension, utf16)?, expected);
        for variant in [
            clean.replace('\n', "\r\n"),
            clean.replace('\n', "\r"),
            clean.replace('\n', "  \n\n \n"),
            clean.replace('\n', ",,\n").replace(' ', ","),
            clean.replace([' ', ','], "\t"),
            clean.replace([' ', ','], ";"),
            clean.replace("-1.5", "-.15D+01"),
            clean.trim_end().to_uppercase(),
            format!("\u{feff}{clean}% the end\n"),
            format!("Stiffness of the bridge, 2 March\n\n{clean}"),
        ] {
            assert_eq!(folder.read(extension, &variant)?, expected, "{variant:?}");
        }
    }
    for variant in [
        "x,y\n4,-1.5\n0,2",
        "4;-1,5\n0;2",
        "\"4\",\"-1,5\"\n0, 2",
        ",0,1\n0,4,-1.5\n1,0,2",
        "A title\n,0,1\n0,4,-1.5\n1,0,2",
        ",x,y\na,4,-1.5\nb,0,2",
        "# 1;2\n4,-1.5\n,\n0,2",
    ] {
        assert_eq!(folder.read("csv", variant)?, expected, "{variant:?}");
    }
    assert_eq!(folder.read("mtx", format!("{BANNER}1 1 1\n1.0e+00 1.0 0.5+101"))?, [0.5e101]);
    Ok(())
}

fn bad_files_name_the_cause() -> Result<()> {
    let folder = Folder::new();
    for (body, cause) in [
        ("", "ends before its size line"),
        ("2 2\n", "line 2: expected the size line"),
        ("2 2 1000000000000\n1 1 1\n", "line 2: 1000000000000 entries are past the limit"),
        ("2 2 4000000000\n1 1 1\n", "truncated: it has 1 of the 4000000000 entries"),
        ("2000000000 2000000000 1\n1 1 1\n", "implausible"),
        ("1000000000000 2 1\n1 1 1\n", "past the limit"),
        ("2 2 3\n1 1 1\n2 2", "line 4: the file is truncated"),
        ("2 2 1\n1 1 1\n\n2 2 1\n", "line 5: the size line promises 1 entry, but there are more"),
        ("2 2 1\n0 1 1\n", "line 3: the entry (0, 1) is outside 2 × 2, counted from 1"),
        ("2 2 1\n1 99999999999999999999999 1\n", "is outside"),
        ("2 2 1\n1 1.5 1\n", "\"1.5\" is not an index"),
        ("2 2 1\n1 1 1.5x\n", "line 3: \"1.5x\" is not a number"),
        ("2 2 1\n1 1 1,5\n", "decimal comma"),
    ] {
        assert_fails(folder.read("mtx", format!("{BANNER}{body}")), cause);
    }
    for (extension, text, cause) in [
        ("mtx", "", "is empty"),
        ("mtx", "2 2 1\n1 1 1\n", "no Matrix Market banner"),
        ("mtx", "%%MatrixMarket matrix coordinate quaternion general\n", "\"quaternion\""),
        ("mtx", "%%MatrixMarket matrix array real general\n1000000 1000000\n1\n", "past the limit"),
        (
            "mtx",
            "%%MatrixMarket matrix coordinate real symmetric\n2 2 2\n2 1 1\n1 2 1\n",
            "both (2, 1) and (1, 2)",
        ),
        (
            "mtx",
            "%%MatrixMarket matrix coordinate complex general\n1 1 1\n1 1 1 2\n",
            "row 1, column 1 does not fit f64",
        ),
        ("npy", "1,2", "not a NumPy array"),
        ("npz", "1,2", "not an .npz archive"),
        ("petsc", "1,2", "not a matrix or a vector of PETSc's"),
        ("rb", "a\nb\nc\nd\n", "line 2: expected the four or five counts"),
    ] {
        assert_fails(folder.read(extension, text), cause);
    }
    Ok(())
}

fn long_files_keep_their_line_numbers() -> Result<()> {
    let (folder, entries) = (Folder::new(), 500_000);
    for end in ["\n", "\r\n", "\r"] {
        let head = format!("{BANNER}1 1 {entries}\n{}", "1 1 0.500000000000000\n".repeat(entries - 1));
        assert_eq!(folder.read("mtx", format!("{head}1 1 0.5\n").replace('\n', end))?, [250_000.0]);
        assert_fails(folder.read("mtx", format!("{head}1 1 half\n").replace('\n', end)), "line 500002:");
    }
    Ok(())
}

fn damaged_files_are_refused() -> Result<()> {
    let folder = Folder::new();
    let a = gallery::matrix::<f64>("reservoir-2-2x2x1")?;
    for extension in EXTENSIONS {
        io::write_sparse(folder.path(extension), &a)?;
        let sound = fs::read(folder.path(extension)).unwrap();
        // Without half of its values, a file of PETSc's is a sound one in single precision.
        let is_single = |len| extension == "petsc" && len == sound.len() - 4 * a.nnz();
        if !matches!(extension, "csv" | "txt") {
            assert!(
                (0..sound.len() - 30)
                    .filter(|&len| !is_single(len))
                    .all(|len| folder.read(extension, &sound[..len]).is_err()),
                "a truncated .{extension}"
            );
        }
    }

    let npy = |header: &str, data: &[u8]| {
        [b"\x93NUMPY\x01\0", &(header.len() as u16).to_le_bytes()[..], header.as_bytes(), data].concat()
    };
    let big_endian = npy("{'descr': '>i2', 'fortran_order': False, 'shape': (2,)}\n", &[1, 2, 255, 254]);
    assert_eq!(folder.read("npy", big_endian)?, [258.0, -2.0]);
    fs::write(
        folder.path("npy"),
        npy("{'descr': '>c8', 'fortran_order': False, 'shape': (1,)}\n", &[64, 0, 0, 0, 63, 128, 0, 0]),
    )
    .unwrap();
    assert_eq!(io::read_vector::<Complex32>(folder.path("npy"))?.to_vec()?, [Complex32::new(2.0, 1.0)]);
    assert_fails(
        folder.read("npy", npy(&format!("{}1{}", "(1,".repeat(40), ")".repeat(40)), &[])),
        "plain array",
    );
    let vast = "{'descr': '<f8', 'fortran_order': False, 'shape': (4294967296, 4294967296)}\n";
    assert_fails(folder.read("npy", npy(vast, &[])), "its shape");
    assert_fails(folder.read("npy", b"\x93NUMPY\x02\0\xff\xff\xff\xff{}"), "too long");

    let mut model = include_bytes!("vecchia-1.npz").to_vec();
    // The archive's directory has each checksum 30 bytes before its name.
    let checksum = model.windows(8).rposition(|name| name == b"data.npy").unwrap() - 30;
    model[checksum] ^= 1;
    assert_fails(folder.read("npz", model), "checksum");
    Ok(())
}

fn a_failed_write_keeps_the_old_file() -> Result<()> {
    let folder = Folder::new();
    io::write_vector(folder.path("csv"), &vec![1.0].into())?;
    assert_fails(
        io::write_sparse(folder.path("csv"), &gallery::matrix::<f64>("plane-200")?),
        "too large to make dense",
    );
    assert_eq!(fs::read_to_string(folder.path("csv")).unwrap(), "1.0\n");
    assert_eq!(fs::read_dir(folder.0.path()).unwrap().count(), 1);
    assert_fails(io::check_output(folder.path("folder/x.mtx"), io::Output::Dense), "x.mtx");
    Ok(())
}

fn samples_keep_their_precision() -> Result<()> {
    let (folder, quiet) = (Folder::new(), Default::default());
    io::write_tensor(folder.path("npy"), &Tensor::new(&[2, 3, 4], vec![0.5f32; 24])?)?;
    let grid = SampleFile::read(folder.path("npy"), &quiet)?;
    assert!(
        matches!(grid.samples, Samples::Single(_))
            && grid.samples.shape() == (2, 12)
            && grid.shape == [2, 3, 4]
    );
    Ok(())
}

fn outputs_take_their_places_together() -> Result<()> {
    let folder = Folder::new();
    let [old, new, last] = ["csv", "txt", "npy"].map(|extension| folder.path(extension));
    fs::write(&old, "old").unwrap();
    let mut outputs = io::Outputs::default();
    for path in [&old, &new, &last] {
        outputs.write(path, |draft| io::write_vector(draft, &vec![1.0].into()))?;
    }
    let empty = outputs.write(&old, |draft| io::write_vector::<f64>(draft, &vec![].into()));
    assert_fails(empty, &format!("{}: a table needs a row", old.display()));
    // The last cannot take its place, so the others give theirs back.
    fs::create_dir(&last).unwrap();
    assert_fails(outputs.commit(), "a.npy");
    assert_eq!(
        (fs::read_to_string(old).unwrap(), fs::read_dir(folder.0.path()).unwrap().count()),
        ("old".into(), 2)
    );
    Ok(())
}

fn a_row_may_be_long() -> Result<()> {
    let (folder, columns) = (Folder::new(), 500_000);
    let values = Vec::from_iter((0..2 * columns).map(|k| (k as f64).sin()));
    io::write_dense(folder.path("csv"), &Dense::new((2, columns), Layout::RowMajor, &values[..])?)?;
    assert!(io::read_dense::<f64>(folder.path("csv"))?.values().as_slice()? == values);
    Ok(())
}
