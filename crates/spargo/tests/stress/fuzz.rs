//! Every reader on damaged files, under a cap on memory. `SPARGO_FUZZ_ROUNDS` sets how many.

use std::{
    env, fs,
    io::{Cursor, Read, Write},
    path::Path,
};

use spargo::{
    Complex64, Dense, Error, Layout, Progress, Result, Tensor, gallery,
    io::{self, EdgeList, MatrixFile, Reader, SampleFile, TensorFile},
    vecchia::Model,
};
use zip::{CompressionMethod, ZipArchive, ZipWriter, write::SimpleFileOptions};

use crate::{heap, random::Random};

const CAP: usize = 64 << 20;

const TEXTS: &[(&str, &str)] = &[
    (
        "mtx",
        "%%MatrixMarket matrix coordinate real general\n% ISTL_STRUCT blocked 2 2\n4 4 3\n1 1 2.5\n2 4 -1e3\n4 3 1D+2\n",
    ),
    ("mtx", "%%MatrixMarket matrix coordinate complex hermitian\r\n3 3 2\r\n1 1 2 0\r\n3 2 1 -1\r\n"),
    ("mtx", "%%MatrixMarket matrix coordinate pattern symmetric\n3 3 3\n1 1\n2 1\n2 3\n"),
    ("mtx", "%%MatrixMarket matrix array integer skew-symmetric\n3 3\n1\n2\n3\n"),
    ("mtx", "%%MatrixMarket vector coordinate real general\n3 2\n1 2\n3 1\n"),
    ("csv", "A title\n,0,1,2\n0,1.5,2,3\n1,4,NA,6\n2,7,,9\n"),
    ("csv", "\u{feff}\"x\";\"y\";\"z\"\r\n1,5;2;3\r\n\r\n4;(5+1j);6\r\n"),
    ("csv", "id,source,target,weight\n0,0,1,0.5\n1,1,2,1e3\n"),
    ("txt", "# FromNodeId\tToNodeId\n0\t1\n2\t0\n"),
    ("txt", "0 1 {}\n1 2 {} # a remark\n"),
    ("txt", "3\n1\n2\n"),
    ("txt", "0 1 {'weight': 2.5, 'a': 1}\n1 2 {'weight': np.float64(4)}\n"),
    (
        "txt",
        "# name: A\n# type: sparse complex matrix\n# nnz: 2\n# rows: 2\n# columns: 3\n1 1 (5,1)\n2 3 (1,0)\n",
    ),
    ("txt", "1 1 5\n2 1 -2\n1 2 -3\n2 2 6\n"),
    ("txt", "\"i\" \"j\" \"x\"\n\"1\" 1 1 5\n\"2\" 2 1 -2\n"),
    ("csv", "node,lat,lon\n1,60.5,10\n0,61,11.5\n"),
    ("csv", "date,40012,61230,85007\n2020-01-01,1.5,#NV,2\n2020-01-02,,,\n2020-01-03,1,2.5,3\n"),
    (
        "rb",
        "title\n3 1 1 1 1\nRSA 2 2 3 0\n(3I2) (3I2) (1P,3D9.2) (2F4.1)\nF 1 0\n 1 3 4\n 1 2 2\n 4.00D+00-1.50D+00 2.00D+00\n 1.0 1.0\n",
    ),
];

/// Numbers at the edges of the types and the limits.
const NUMBERS: &str = "0 1 2 3 9 -1 16384 33554432 2147483647 2147483648 4294967296 1000000000000 18446744073709551615 1e400 nan 0.5";

const WORDS: &str = "\n \r \t , ; | \" # % ( ) [ { (1, j e - . \0 é array vector pattern complex symmetric hermitian source target \
    True False >f8 <f2 <c8 <c16 |b1 |u1 <i4 <u8 <U3 |S3 |O <M8 <f16 csr csc coo dia bsr #NV {} id lat time i RUA CHA PSA RZE (4I0) 1P =f8 3L nnz:";

impl Random {
    fn pick<'a>(&mut self, choices: &'a str) -> &'a str {
        choices.split(' ').nth(self.below(choices.split(' ').count())).unwrap()
    }

    fn damage(&mut self, bytes: &mut Vec<u8>) {
        let at = self.below(bytes.len() + 1);
        let near = at..bytes.len().min(at + self.below(12));
        // The next run of bytes of one class.
        let run = |is_part: fn(&u8) -> bool| {
            let start = at + bytes[at..].iter().take_while(|byte| !is_part(byte)).count();
            start..start + bytes[start..].iter().take_while(|byte| is_part(byte)).count()
        };
        let (range, new): (_, Vec<u8>) = match self.below(10) {
            0..3 => (run(u8::is_ascii_digit), self.pick(NUMBERS).into()),
            3 => (run(|byte| byte.is_ascii_alphanumeric() || b"<>|".contains(byte)), self.pick(WORDS).into()),
            4 => (at..at, self.pick(WORDS).repeat(1 + 40 * usize::from(self.below(8) == 0)).into()),
            5 => (near.clone(), bytes[near].repeat(self.below(4))),
            6 => (near.clone(), vec![[0, 0x7f, 0x80, 0xff][self.below(4)]; near.len()]),
            7 if self.below(4) == 0 => (at..bytes.len(), Vec::new()),
            _ => (at..bytes.len().min(at + 1), vec![[self.below(5), self.below(256)][self.below(2)] as u8]),
        };
        bytes.splice(range, new);
    }

    /// Mostly keeps the header's length right, or little would be read past it.
    fn damage_array(&mut self, bytes: &mut Vec<u8>) {
        let end =
            bytes.get(8..10).map_or(usize::MAX, |len| 10 + usize::from(u16::from_le_bytes([len[0], len[1]])));
        if end > bytes.len() || self.below(8) == 0 {
            return self.damage(bytes);
        }
        let (mut header, mut data) = (bytes[10..end].trim_ascii().to_vec(), bytes[end..].to_vec());
        let part = if self.below(2) == 0 { &mut header } else { &mut data };
        self.damage(part);
        *bytes = [&bytes[..8], &(header.len() as u16 + 1).to_le_bytes(), &header, b"\n", &data].concat();
    }

    /// Mostly keeps the checksums right, likewise.
    fn damage_archive(&mut self, bytes: &mut Vec<u8>) {
        let Some(mut members) = unpack(bytes).filter(|members| !members.is_empty() && self.below(8) > 0)
        else {
            return self.damage(bytes);
        };
        let [victim, other] = [(); 2].map(|()| self.below(members.len()));
        match self.below(10) {
            0 => _ = members.remove(victim),
            1 => members[victim].1 = members[other].1.clone(),
            _ => self.damage_array(&mut members[victim].1),
        }
        *bytes = pack(&members);
    }

    /// Damages the first member or its header, whose checksum it mostly keeps right.
    fn damage_tar(&mut self, bytes: &mut Vec<u8>) {
        let start = 512 * self.below(2);
        let Some(block) = bytes.get_mut(start..start + 512).filter(|_| self.below(8) > 0) else {
            return self.damage(bytes);
        };
        let mut header = tar::Header::from_byte_slice(block).clone();
        let mut part = block[..160].to_vec();
        self.damage(&mut part);
        part.resize(160, 0);
        header.as_mut_bytes()[..160].copy_from_slice(&part);
        if start == 0 {
            header.set_cksum();
        }
        block.copy_from_slice(header.as_bytes());
    }
}

fn unpack(bytes: &[u8]) -> Option<Vec<(String, Vec<u8>)>> {
    let mut zip = ZipArchive::new(Cursor::new(bytes)).ok()?;
    let names = Vec::from_iter(zip.file_names().flatten().map(String::from));
    let member = |name: String| {
        let mut bytes = Vec::new();
        zip.by_name(&name).ok()?.read_to_end(&mut bytes).ok().map(|_| (name, bytes))
    };
    names.into_iter().map(member).collect()
}

fn pack(members: &[(String, Vec<u8>)]) -> Vec<u8> {
    let mut zip = ZipWriter::new(Cursor::new(Vec::new()));
    for (name, bytes) in members {
        if zip
            .start_file(name, SimpleFileOptions::default().compression_method(CompressionMethod::Stored))
            .is_ok()
        {
            zip.write_all(bytes).unwrap();
        }
    }
    zip.finish().unwrap().into_inner()
}

/// Sound files of every kind, each with its extension.
fn seeds(folder: &Path) -> Result<Vec<(&'static str, Vec<u8>)>> {
    let written = |extension, write: &dyn Fn(&Path) -> Result<()>| {
        let path = folder.join(format!("seed.{extension}"));
        write(&path).map(|()| (extension, fs::read(path).unwrap()))
    };
    let indices = |shape: &[usize], values: &[i64]| {
        written("npy", &|path| io::write_indices(path, &Tensor::new(shape, values)?)).map(|seed| seed.1)
    };
    let (pairs, ends) = (indices(&[2, 3], &[0, 1, 2, 1, 2, 0])?, indices(&[3], &[0, 2, 1])?);
    let archive = |members: &[(&str, &[u8])]| {
        (
            "npz",
            pack(&Vec::from_iter(
                members.iter().map(|(name, bytes)| (format!("{name}.npy"), bytes.to_vec())),
            )),
        )
    };
    let (blocks, shape) = (gallery::matrix::<f64>("reservoir-2-2x1x1")?, indices(&[2], &[3, 3])?);
    let mut seeds = vec![
        written("mtx.gz", &|path| io::write_sparse(path, &blocks))?,
        written("npz", &|path| io::write_sparse(path, &blocks))?,
        written("npz", &|path| io::write_sparse(path, &gallery::matrix::<Complex64>("plane-2")?))?,
        written("npy", &|path| io::write_sparse(path, &blocks))?,
        written("npy", &|path| io::write_tensor(path, &Tensor::new(&[2, 1, 3], vec![0.5f32; 6])?))?,
        written("rb", &|path| io::write_sparse(path, &gallery::matrix::<Complex64>("plane-2")?))?,
        written("petsc", &|path| io::write_sparse(path, &blocks))?,
        written("petsc", &|path| io::write_vector(path, blocks.values()))?,
        written("mtx.bz2", &|path| io::write_sparse(path, &blocks))?,
        written("tar", &|path| io::write_sparse(path, &blocks))?,
        written("tar.gz", &|path| io::write_sparse(path, &blocks))?,
        archive(&[("edge_index", &pairs)]),
        archive(&[("src", &ends), ("dst", &ends)]),
        ("npz", include_bytes!("../suite/vecchia-1.npz").into()),
        ("npy", pairs.clone()),
    ];
    let csr = unpack(&seeds[2].1).unwrap().into_iter().find(|member| member.0 == "format.npy").unwrap().1;
    let [coo, dia] = [b"coo", b"dia"].map(|format| [&csr[..csr.len() - 3], format].concat());
    seeds.extend([
        archive(&[("format", &coo), ("shape", &shape), ("data", &ends), ("row", &ends), ("col", &ends)]),
        archive(&[("format", &coo), ("shape", &shape), ("data", &ends), ("coords", &pairs)]),
        archive(&[
            ("format", &dia),
            ("shape", &shape),
            ("data", &pairs),
            ("offsets", &indices(&[2], &[0, -1])?),
        ]),
    ]);
    seeds.extend(TEXTS.iter().map(|&(extension, text)| (extension, text.into())));
    Ok(seeds)
}

fn use_model(model: &Model) -> Result<()> {
    let sites = model.analysis().num_sites();
    model.precision()?;
    model.fill(&Dense::new((1, sites), Layout::RowMajor, vec![f64::NAN; sites])?)?;
    model.log_likelihoods(&model.sample(2, 0)?).map(drop)
}

/// Whether any reader takes the file. The others must refuse it in one short line.
fn is_read(path: &Path) -> bool {
    let quiet = &Progress::default();
    let outcomes = [
        io::read_sparse::<Complex64>(path).map(drop),
        io::read_batch::<f32>(path).map(drop),
        MatrixFile::read(path, quiet).and_then(|file| {
            let block_size = file.block_size().unwrap_or(1);
            file.into_sparse::<f64>()?.to_bsr(block_size).map(drop)
        }),
        MatrixFile::read_locations(path, true, quiet).map(drop),
        Reader::default().header(true).columns(["2-"]).features(path).map(drop),
        Reader::default().header(false).columns(["row", "column", "value"]).matrix(path).map(drop),
        MatrixFile::read_locations(path, false, quiet)
            .and_then(|mut file| file.match_sites(&SampleFile::read(path, quiet)?)),
        io::read_permutation(path).map(drop),
        EdgeList::read(path, None, quiet).map(drop),
        TensorFile::read(path, quiet).map(drop),
        SampleFile::read(path, quiet).map(drop),
        SampleFile::read_with_gaps(path, 3, quiet).map(drop),
        Model::load(path).and_then(|model| use_model(&model)),
    ];
    for message in outcomes.iter().filter_map(|outcome| outcome.as_ref().err()).map(Error::to_string) {
        assert!(message.len() < 600 && !message.contains(char::is_control), "{path:?} gave {message:?}");
    }
    outcomes.iter().any(Result::is_ok)
}

pub fn damaged_files_are_read_or_refused() -> Result<()> {
    let rounds = env::var("SPARGO_FUZZ_ROUNDS").map_or(10_000, |rounds| rounds.parse().unwrap());
    // After a failure the folder stays, with the file to blame.
    let folder = tempfile::Builder::new().prefix("spargo-fuzz-").tempdir().unwrap().keep();
    let (seeds, mut random, mut read) = (seeds(&folder)?, Random(rounds as u64), 0);
    let mut corpus = seeds.clone();
    for round in 0..rounds {
        let kind = round % seeds.len();
        // A file that is still read may be damaged further.
        let (extension, mut bytes) = if random.below(8) == 0 { &seeds[kind] } else { &corpus[kind] }.clone();
        for _ in 0..usize::from(round >= seeds.len()) * (1 + random.below(3)) {
            match extension {
                "npy" => random.damage_array(&mut bytes),
                "npz" => random.damage_archive(&mut bytes),
                "tar" => random.damage_tar(&mut bytes),
                _ => random.damage(&mut bytes),
            }
        }
        let path = folder.join(format!("damaged.{extension}"));
        fs::write(&path, &bytes).unwrap();
        if heap::capped(CAP, || is_read(&path)) {
            (corpus[kind].1, read) = (bytes, read + 1);
        }
        assert!(round >= seeds.len() || read == round + 1, "seed {kind} is refused");
        fs::remove_file(path).unwrap();
    }
    assert!((rounds / 20..rounds / 2).contains(&read), "{read} of {rounds} were read");
    fs::remove_dir_all(folder).unwrap();
    Ok(())
}

/// Ten times the entries, in rows or in columns, take no more than ten times the memory.
pub fn readers_take_linear_memory() -> Result<()> {
    const BYTES_PER_ENTRY: usize = 200;
    let folder = tempfile::tempdir().unwrap();
    for entries in [100_000, 1_000_000] {
        let values = Vec::from_iter((0..entries).map(|k| k as f64 + 0.5));
        for (shape, extension) in [(entries, 1), (2, entries / 2)]
            .into_iter()
            .flat_map(|shape| ["csv", "rb", "petsc", "ijv", "tar.gz"].map(|it| (shape, it)))
        {
            let path = folder.path().join(format!("a.{extension}"));
            io::write_sparse(&path, &*Dense::new(shape, Layout::RowMajor, &values[..])?.to_csr()?)?;
            let a = heap::capped(CAP / 2 + BYTES_PER_ENTRY * entries, || io::read_sparse::<f64>(&path))?;
            assert!(a.values().as_slice()? == values, "{shape:?} as .{extension}");
        }
    }
    Ok(())
}

pub fn odd_gallery_names_are_made_or_refused() -> Result<()> {
    let forms = "plane-# cube-# shell-# solid-# reservoir-# reservoir-#-#x#x# vecchia-#-# arxiv-like-# products-local-#";
    let (mut random, mut made) = (Random(1), 0);
    for _ in 0..1000 {
        let name: String = random
            .pick(forms)
            .split_inclusive('#')
            .map(|part| part.replace('#', random.pick(NUMBERS)))
            .collect();
        match heap::capped(CAP, || gallery::matrix::<f32>(&name)) {
            Ok(a) => a.check_finite().map(|()| made += 1)?,
            Err(error) => {
                assert!(matches!(error, Error::Invalid(_) | Error::OutOfMemory { .. }), "{name}: {error}")
            }
        }
    }
    assert!(made > 100);
    Ok(())
}
