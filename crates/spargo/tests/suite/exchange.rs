//! The formats of other solvers and collections, from files that follow their specifications.

use std::{fs, io::Write, path::Path};

use spargo::{
    Complex64, Coo, Layout, Result,
    io::{self, MatrixFile, Reader},
};

use crate::support::*;

crate::tests! {
    Host: harwell_boeing_is_read, petsc_is_read, a_triangle_needs_a_flag, an_archive_gives_its_matrix, contents_outweigh_names,
        matrix_market_has_dialects, numpy_has_other_spellings, spare_entries_and_partial_blocks;
}

fn read_as(
    name: &str,
    bytes: impl AsRef<[u8]>,
    read: fn(&Reader, &Path) -> Result<MatrixFile>,
) -> Result<String> {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join(name), bytes).unwrap();
    let a = read(&Reader::default(), &folder.path().join(name))?
        .into_dense::<Complex64>()?
        .to_layout(Layout::RowMajor)?;
    let entry = |z: &Complex64| if z.im == 0.0 { z.re.to_string() } else { z.to_string() };
    let rows =
        a.values().as_slice()?.chunks(a.shape().1).map(|row| Vec::from_iter(row.iter().map(entry)).join(" "));
    Ok(Vec::from_iter(rows).join("|"))
}

/// The rows of a file that has no extension, with `|` between them.
fn read(bytes: impl AsRef<[u8]>) -> Result<String> {
    read_as("matrix", bytes, |reader, path| reader.matrix(path))
}

fn harwell_boeing_is_read() -> Result<()> {
    let file = |kind: &str, format: &str, values: &str| {
        let size = format!("{kind:<14}{:14}{:14}{:14}{:14}", 2, 2, 3, 0);
        format!(
            "A title, 1989\n{:14}{:14}{:14}{:14}\n{size}\n{:<16}{:<16}{format}\n134\n1 2 \n2\n{values}",
            4, 1, 2, 1, "(80I1)", "(2I2)"
        )
    };
    for (kind, format, values, expected) in [
        ("RUA", "(3E10.3)", " 0.400E+01-0.150E+01 0.200E 01\n", "4 0|-1.5 2"),
        ("rsa", "(1P,2D10.3)", " 4.000D+00-1.500D+00\n 2.000D+00\n", "4 -1.5|-1.5 2"),
        ("RUA", "(1P3F6.1)", "  40.0 -15.0  20.0\r\n", "4 0|-1.5 2"),
        ("RUA", "(3E25.16)", " 4.0E+00 -1.5E+00 2.0E+00\n", "4 0|-1.5 2"),
        ("RZA", "(3(E9.1))", "      0.0     -1.5      0.0\n", "0 1.5|-1.5 0"),
        ("isa", "(3I3)", "  4 -1  2\n", "4 -1|-1 2"),
        ("PSA", "", "", "1 1|1 1"),
        ("CHA", "(4E5.1E1)", "  4.0  0.0  1.0 -3.0\n  2.0  0.0\n", "4 1+3i|1-3i 2"),
        ("CSA", "(6F5.1)", "  4.0  1.0  1.0 -3.0  2.0  0.0\n", "4+1i 1-3i|1-3i 2"),
    ] {
        assert_eq!(read(file(kind, format, values))?, expected, "{kind} {format}");
    }
    let sound = file("RUA", "(3F5.1)", "  4.0 -1.5  2.0\n");
    let with_side = sound
        .replacen("1\nRUA", "1             1\nRUA", 1)
        .replace(")\n134", ")   (2F5.1)\nF    1    0\n134")
        + "  1.0  1.0\n";
    assert_eq!(read(with_side)?, "4 0|-1.5 2");
    for (from, to, cause) in [
        ("RUA", "RUE", "line 3: the matrix is stored as elements"),
        ("(3F5.1)", "(3A5)", "line 4: \"(3A5)\" is not a Fortran format"),
        ("134", "135", "offsets must rise from 1 to 4"),
        ("1 2 \n", "1 3 \n", "line 6: \"3\" is not a valid row number"),
        ("  2.0\n", "   20\n", "line 8: \"20\" is not a valid value"),
        ("  2.0\n", "\n", "line 8: expected 3 values"),
        ("  2.0\n", "  2.", "truncated"),
        ("  2.0\n", "  2.0\n  1.0\n", "line 9: the header promises 3 entries, but there are more"),
    ] {
        assert_fails(read(sound.replace(from, to)), cause);
    }
    Ok(())
}

fn petsc_is_read() -> Result<()> {
    let narrow = |integers: &[i64]| Vec::from_iter(integers.iter().flat_map(|&it| (it as i32).to_be_bytes()));
    let wide = |integers: &[i64]| Vec::from_iter(integers.iter().flat_map(|it| it.to_be_bytes()));
    let doubles = |values: &[f64]| Vec::from_iter(values.iter().flat_map(|it| it.to_be_bytes()));
    let (pattern, values) = ([1_211_216, 2, 3, 3, 2, 1, 0, 2, 1], [4.0, -1.5, 2.0]);
    let singles = Vec::from_iter(values.iter().flat_map(|&it| (it as f32).to_be_bytes()));
    let (a, b) = (
        [narrow(&pattern), doubles(&values)].concat(),
        [narrow(&[1_211_214, 2]), doubles(&[7.0, 8.0])].concat(),
    );
    for bytes in [
        a.clone(),
        [wide(&pattern), doubles(&values)].concat(),
        [narrow(&pattern), singles].concat(),
        [&a[..], &b].concat(),
    ] {
        assert_eq!(read(bytes)?, "4 0 -1.5|0 2 0");
    }
    assert_eq!(
        read([narrow(&pattern), doubles(&[4.0, 1.0, -1.5, 0.0, 2.0, -3.0])].concat())?,
        "4+1i 0 -1.5|0 2-3i 0"
    );
    assert_eq!(read([narrow(&[1_211_216, 2, 2, -1]), doubles(&[1.0, 2.0, 3.0, 4.0])].concat())?, "1 2|3 4");
    assert_eq!(read(&b)?, "7|8");
    assert_eq!(read_as("system", [&a[..], &b].concat(), |reader, path| reader.vectors(path))?, "7|8");
    assert_fails(read(&a[..a.len() - 1]), "truncated");
    assert_fails(read(narrow(&[1_211_216, 2_000_000_000, 2, 2_000_000_000])), "truncated");
    assert_fails(
        read([narrow(&[1_211_216, 1, 2, 1, 1, 2]), doubles(&[1.0])].concat()),
        "an entry's column is 2",
    );
    assert_fails(
        read([narrow(&[1_211_216, 1, 2, 1, 0, 1]), doubles(&[1.0])].concat()),
        "do not have the 1 entries",
    );
    Ok(())
}

fn a_triangle_needs_a_flag() -> Result<()> {
    let petsc = |integers: &[i32], values: &[f64]| {
        let integers = integers.iter().flat_map(|it| it.to_be_bytes());
        Vec::from_iter(integers.chain(values.iter().flat_map(|it| it.to_be_bytes())))
    };
    let mirrored =
        |bytes: &[u8]| read_as("a", bytes, |reader, path| reader.clone().symmetric(true).matrix(path));
    let as_stored =
        |bytes: &[u8]| read_as("a", bytes, |reader, path| reader.clone().symmetric(false).matrix(path));
    let upper = petsc(&[1_211_216, 2, 2, 3, 2, 1, 0, 1, 1], &[4.0, -1.0, 2.0]);
    for bytes in [&upper[..], b"i,j,x\n1,1,4\n1,2,-1\n2,2,2\n"] {
        assert_fails(read(bytes), "symmetric (--symmetric) or triangular (--symmetric=no)");
        assert_eq!([mirrored(bytes)?, as_stored(bytes)?], ["4 -1|-1 2", "4 -1|0 2"]);
    }
    let unnamed = "1 1 4\n2 1 -1\n2 2 2\n3 3 5\n";
    assert_fails(read_as("a", unnamed, |reader, path| reader.square_matrix(path)), "one triangle");

    // PETSc stores the diagonal blocks whole.
    let pattern = [1_211_216, 4, 4, 12, 4, 4, 2, 2, 0, 1, 2, 3, 0, 1, 2, 3, 2, 3, 2, 3];
    let in_blocks = petsc(&pattern, &[9.0, 1.0, 2.0, 3.0, 1.0, 9.0, 4.0, 5.0, 9.0, 6.0, 6.0, 9.0]);
    assert_fails(read(&in_blocks), "one triangle");
    assert_eq!(mirrored(&in_blocks)?, "9 1 2 3|1 9 4 5|2 4 9 6|3 5 6 9");

    assert_eq!(read("row,col,data\n0,0,4\n0,1,-1\n1,1,2\n")?, "4 -1|0 2");
    assert_eq!(mirrored(b"4,1+2j\n0,3\n")?, "4 1+2i|1-2i 3");
    assert_eq!(mirrored(b"4+1j,1+2j\n0,3\n")?, "4+1i 1+2i|1+2i 3");
    assert_fails(mirrored(b"4,1\n2,3\n"), "entries in both");

    let folder = tempfile::tempdir().unwrap();
    for (name, (i, j)) in [("a.petsc", (0, 1)), ("a.petsc", (1, 0)), ("a.ijv", (0, 1))] {
        let (path, mut a) = (folder.path().join(name), Coo::new((2, 2))?);
        a.push(i, j, 7.0)?;
        io::write_sparse(&path, &a.into_csr()?.into())?;
        let back = io::read_dense::<f64>(&path)?;
        assert_eq!([back.get(i, j)?, back.get(j, i)?], [7.0, 0.0]);
    }
    Ok(())
}

fn one_by_one(value: &str) -> String {
    format!("%%MatrixMarket matrix coordinate real general\n1 1 1\n1 1 {value}\n")
}

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), Default::default());
    encoder.write_all(bytes).and_then(|()| encoder.finish()).unwrap()
}

fn an_archive_gives_its_matrix() -> Result<()> {
    let archive = |members: &[(&str, &str)]| {
        let mut builder = tar::Builder::new(Vec::new());
        for (name, value) in members {
            let (text, mut header) = (one_by_one(value), tar::Header::new_ustar());
            header.set_size(text.len() as u64);
            builder.append_data(&mut header, name, text.as_bytes()).unwrap();
        }
        gzip(&builder.into_inner().unwrap())
    };
    let members = [
        ("k/k_b.mtx", "2"),
        ("k/._k.mtx", "x"),
        ("k/k.mtx", "1"),
        ("k/k_coord.mtx", "x"),
        ("k/README.txt", "x"),
    ];
    let sound = archive(&members);
    assert_eq!(read(&sound)?, "1");
    assert_fails(read(&sound[..sound.len() - 4]), "truncated");
    assert_fails(read(archive(&[("a.mtx", "1"), ("b.mtx", "2")])), "has \"a.mtx\" and also \"b\"");
    assert_fails(
        read(archive(&[("k/k.mtx", "x"), ("k/k_b.mtx", "2")])),
        "\"k.mtx\", line 3: \"x\" is not a number",
    );
    assert_fails(read(archive(&members[4..])), "no .mtx or .rb file");
    Ok(())
}

fn contents_outweigh_names() -> Result<()> {
    let (folder, expected) = (tempfile::tempdir().unwrap(), "4 0 -1.5|0 2 0");
    let a = Coo::from_arrays((2, 3), &[0u32, 0, 1], &[0, 2, 1], &[4.0, -1.5, 2.0])?.into_csr()?;
    for extension in ["mtx", "mtx.bz2", "npy", "npz", "rb.gz", "petsc", "ijv", "tar.gz"] {
        let path = folder.path().join(format!("a.{extension}"));
        io::write_sparse(&path, &a)?;
        let bytes = fs::read(path).unwrap();
        for name in ["system", "a.txt", "a.csv.gz"]
            .into_iter()
            .chain(["a.mtx", "a.npy"].into_iter().filter(|_| extension != "ijv"))
        {
            assert_eq!(
                read_as(name, &bytes, |reader, path| reader.matrix(path))?,
                expected,
                ".{extension} as {name}"
            );
        }
        if extension.starts_with("np") {
            assert_eq!(read(gzip(&bytes))?, expected);
        }
    }
    assert_fails(read(b"\x89HDF\r\n\x1a\n"), "this is HDF5");
    assert_fails(read(b"\x7fELF\0\0 1 2"), "neither text nor");
    Ok(())
}

fn matrix_market_has_dialects() -> Result<()> {
    for field in ["float ", ""] {
        assert_eq!(
            read(format!("%%MatrixMarket matrix coordinate {field}symmetric\n2 2 2\n1 1 2.5\n2 1 1\n"))?,
            "2.5 1|1 0"
        );
    }
    assert_eq!(
        read("%%MatrixMarket matrix coordinate complex general\n1 2 2\n1 1 (2,1)\n1 2 (4,-1e0)\n")?,
        "2+1i 4-1i"
    );
    assert_eq!(read("%%MatrixMarket matrix array complex general\n1 1\n(2,1)\n")?, "2+1i");
    assert_fails(read(one_by_one("(2,1)")), "line 3");
    Ok(())
}

fn npy(kind: &str, shape: &str, data: &[u8]) -> Vec<u8> {
    let header = format!("{{'descr': {kind}, 'fortran_order': False, 'shape': {shape}, }}\n");
    [b"\x93NUMPY\x01\0", &(header.len() as u16).to_le_bytes()[..], header.as_bytes(), data].concat()
}

fn numpy_has_other_spellings() -> Result<()> {
    let (native, little) = ([1.5f64, 2.0].map(f64::to_ne_bytes), [1.5f64, 2.0].map(f64::to_le_bytes));
    for (kind, data) in [
        ("'=f8'", native),
        ("'f8'", native),
        ("'|f8'", native),
        ("\"float64\"", native),
        ("'<d'", little),
        ("u'<f8'", little),
    ] {
        for shape in ["(1, 2)", "(1L, 2L)"] {
            assert_eq!(read(npy(kind, shape, data.as_flattened()))?, "1.5 2", "{kind} {shape}");
        }
    }
    assert_eq!(read(npy("'>L'", "(1L,)", &7u64.to_be_bytes()))?, "7");
    assert_eq!(read(npy("'?'", "(2,)", &[1, 0]))?, "1|0");
    Ok(())
}

fn spare_entries_and_partial_blocks() -> Result<()> {
    let integers = |values: &[u8]| npy("'|u1'", &format!("({},)", values.len()), values);
    let npz = |format: &str, offsets: &[u8], data: Vec<u8>| {
        let mut zip = zip::ZipWriter::new(std::io::Cursor::new(Vec::new()));
        let format = npy("'|S3'", "()", format.as_bytes());
        for (name, bytes) in [
            ("format", format),
            ("shape", integers(&[2, 2])),
            ("indptr", integers(offsets)),
            ("indices", integers(&[1, 0, 9])),
            ("data", data),
        ] {
            zip.start_file(format!("{name}.npy"), zip::write::SimpleFileOptions::default()).unwrap();
            zip.write_all(&bytes).unwrap();
        }
        zip.finish().unwrap().into_inner()
    };
    assert_eq!(read(npz("csr", &[0, 1, 2], integers(&[5, 6, 7])))?, "0 5|6 0");
    assert_eq!(read(npz("csc", &[0, 1, 2], integers(&[5, 6, 7])))?, "0 6|5 0");
    assert_eq!(read(npz("bsr", &[0, 2], npy("'|u1'", "(3, 2, 1)", &[1, 2, 3, 4, 5, 6])))?, "3 1|4 2");
    assert_fails(read(npz("csr", &[0, 1, 4], integers(&[5, 6, 7]))), "indptr must rise");
    assert_fails(read(npz("csr", &[0, 1, 2], integers(&[5]))), "does not match");

    let (folder, quiet) = (tempfile::tempdir().unwrap(), &Default::default());
    let [text, archive] = ["a.mtx", "a.npz"].map(|name| folder.path().join(name));
    fs::write(
        &text,
        "%%MatrixMarket matrix coordinate real general\n% ISTL_STRUCT blocked 2 2\n4 4 1\n2 3 5\n",
    )
    .unwrap();
    MatrixFile::read(text, quiet)?.write(&archive, quiet)?;
    let a = MatrixFile::read(archive, quiet)?.into_blocks::<f64>()?;
    assert_eq!((a.block_size(), a.values().as_slice()?), (2, &[0.0, 0.0, 5.0, 0.0][..]));
    Ok(())
}
