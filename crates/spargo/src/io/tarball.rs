//! Tar archives as the SuiteSparse collection serves them: `NAME/NAME.mtx`, beside `NAME_b.mtx` and the like.

use std::{
    io::{self, Write},
    path::Path,
};

use super::{
    failure::{Failure, Outcome, quoted, refuse},
    file::Contents,
    format::{Format, Kind},
    stream::Stream,
};

const MAX_MEMBERS: usize = 10_000;

pub(super) fn is_one(start: &[u8]) -> bool {
    start.get(257..).is_some_and(|rest| rest.starts_with(b"ustar\0") || rest.starts_with(b"ustar  \0"))
}

/// The crate's own messages quote a header's bytes as they are.
fn damaged(error: io::Error) -> Failure {
    if error.kind() == io::ErrorKind::Other {
        Failure::new("the tar archive is damaged or truncated")
    } else {
        error.into()
    }
}

/// Reads the matrix whose name starts those of all the others. The archive passes through memory once.
pub(super) fn read(stream: Stream, read: &dyn Fn(Stream, &Path) -> Outcome<Contents>) -> Outcome<Contents> {
    let (meter, mut archive) = (stream.meter.clone(), tar::Archive::new(stream));
    let (mut stems, mut shortest) = (Vec::<String>::new(), None::<(usize, String, Outcome<Contents>)>);
    for (count, member) in archive.entries()?.enumerate() {
        meter.report()?;
        let member = member.map_err(damaged)?;
        if count == MAX_MEMBERS {
            refuse!("the archive has more than the limit of {MAX_MEMBERS} members");
        }
        let name = member.path()?.file_name().unwrap_or_default().to_string_lossy().into_owned();
        let is_matrix = |format: Format| {
            matches!(format.kind, Kind::MatrixMarket | Kind::HarwellBoeing) && format.compression.is_none()
        };
        // macOS adds a `._NAME` for each file.
        if !member.header().entry_type().is_file()
            || name.starts_with('.')
            || !Format::of(name.as_ref()).is_ok_and(is_matrix)
        {
            continue;
        }
        let stem = name.rsplit_once('.').unwrap_or_default().0.to_owned();
        if shortest.as_ref().is_none_or(|(k, ..)| stem.len() < stems[*k].len()) {
            drop(shortest.take());
            let contents =
                Stream::new(member, None, meter.clone()).and_then(|bytes| read(bytes, name.as_ref()));
            if let Err(failure @ (Failure::Io(_) | Failure::Other(crate::Error::Cancelled))) = contents {
                return Err(failure);
            }
            shortest = Some((stems.len(), name, contents));
        }
        stems.push(stem);
    }
    // The compression's checksum is at the very end.
    io::copy(&mut archive.into_inner(), &mut io::sink())?;

    let Some((k, name, contents)) = shortest else { refuse!("the archive has no .mtx or .rb file") };
    let (prefix, name) = (stems.remove(k) + "_", quoted(name));
    if let Some(other) = stems.iter().find(|other| !other.starts_with(&prefix)) {
        refuse!("the archive has {name} and also {}; unpack the one that you mean", quoted(other));
    }
    let mut contents = contents.map_err(|failure| failure.within(&name))?;
    contents
        .notes
        .extend((!stems.is_empty()).then(|| format!("of the archive's files, only {name} is read")));
    Ok(contents)
}

/// Writes an archive with the one member `stem/stem.mtx`. `write` is called twice, since the size comes first.
pub(super) fn write(
    out: &mut dyn Write,
    stem: &str,
    write: &dyn Fn(&mut dyn Write) -> Outcome<()>,
) -> Outcome<()> {
    const BLOCK: usize = 512;
    struct Counter(usize);
    impl Write for Counter {
        fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
            self.0 += bytes.len();
            Ok(bytes.len())
        }

        fn flush(&mut self) -> io::Result<()> {
            Ok(())
        }
    }
    let (mut size, mut header) = (Counter(0), tar::Header::new_ustar());
    write(&mut size)?;
    // A header has room for 100 bytes of the name.
    let stem = if stem.len() < 96 { stem } else { "matrix" };
    header.set_path(format!("{stem}/{stem}.mtx"))?;
    header.set_entry_type(tar::EntryType::Regular);
    header.set_mode(0o644);
    header.set_size(size.0 as u64);
    header.set_cksum();
    out.write_all(header.as_bytes())?;
    write(out)?;
    // Zeros fill the last block, and two more of them end the archive.
    Ok(out.write_all(&[0; 3 * BLOCK][..2 * BLOCK + size.0.wrapping_neg() % BLOCK])?)
}
