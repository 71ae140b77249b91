//! Replacing files whole or not at all.

use std::{
    fs::{self, File},
    io::{self, ErrorKind, Write},
    path::{Path, PathBuf},
    sync::{
        Mutex, MutexGuard, PoisonError,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
};

use tempfile::TempDir;

use super::failure::Outcome;
use crate::{Error, Result};

/// Linux's own limit on a chain of links.
const MAX_LINKS: usize = 40;

/// Only a program that may abandon its writes keeps a list of them. Any other may fork, and must then hold no lock.
static ARE_LISTED: AtomicBool = AtomicBool::new(false);

/// Lets a later [`abandon_writes`] find the writes that start from now on.
pub fn list_writes() {
    ARE_LISTED.store(true, Relaxed);
}

/// The folders of this process's drafts, or `None` once writing has been abandoned.
fn drafts() -> MutexGuard<'static, Option<Vec<PathBuf>>> {
    static DRAFTS: Mutex<Option<Vec<PathBuf>>> = Mutex::new(Some(Vec::new()));
    DRAFTS.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Runs a step that [`abandon_writes`] must not come in the middle of. It may add to the list of drafts.
fn unbroken<R>(step: impl FnOnce(&mut Vec<PathBuf>) -> io::Result<R>) -> io::Result<R> {
    match ARE_LISTED.load(Relaxed) {
        true => step(drafts().as_mut().ok_or(ErrorKind::Interrupted)?),
        false => step(&mut Vec::new()),
    }
}

/// Removes what unfinished writes have written, and makes them and all later ones fail.
///
/// It is for a program that is about to end on a signal, and so will run no destructor.
pub fn abandon_writes() {
    let mut drafts = drafts();
    drafts.take().into_iter().flatten().for_each(|folder| _ = fs::remove_dir_all(folder));
}

/// The place that a name leads to, through any links. No file need be there yet.
pub(super) fn resolve(path: &Path) -> io::Result<PathBuf> {
    let mut place = std::path::absolute(path)?;
    for _ in 0..MAX_LINKS {
        let (folder, name) = place.parent().zip(place.file_name()).ok_or(ErrorKind::IsADirectory)?;
        match fs::read_link(&place) {
            Ok(target) => place = folder.join(target),
            Err(_) => return Ok(folder.canonicalize()?.join(name)),
        }
    }
    Err(io::Error::other("too many levels of symbolic links"))
}

/// A file that is yet to take its place. Dropping it removes it.
///
/// It has its destination's name, and so its format, in a folder that only its owner can enter. That is beside the
/// destination, so that renaming is atomic.
pub(super) struct Draft {
    folder: TempDir,
    path: PathBuf,
    file: File,
    /// The name that the caller gave.
    destination: PathBuf,
    /// The file that it is to replace, or `None` for a pipe or a device, which is written to.
    place: Option<PathBuf>,
}

impl Draft {
    pub fn new(destination: &Path) -> io::Result<Self> {
        let place = match fs::metadata(destination) {
            Ok(old) if old.is_dir() => return Err(ErrorKind::IsADirectory.into()),
            Ok(old) if old.permissions().readonly() => {
                return Err(io::Error::new(ErrorKind::PermissionDenied, "the file is write-protected"));
            }
            Ok(old) if old.is_file() => {
                File::options().write(true).open(destination).and_then(|_| resolve(destination)).map(Some)?
            }
            Ok(_) => None,
            Err(_) => Some(resolve(destination)?),
        };
        let beside = place.as_deref().and_then(Path::parent).map_or_else(std::env::temp_dir, PathBuf::from);
        let mut builder = tempfile::Builder::new();
        #[cfg(unix)]
        builder.permissions(std::os::unix::fs::PermissionsExt::from_mode(0o700));
        unbroken(|drafts| {
            // The builder's own message would name the folder that it tried.
            let folder = builder.prefix(".spargo-").tempdir_in(beside).map_err(|error| error.kind())?;
            drafts.retain(|draft| draft.exists());
            drafts.push(folder.path().into());
            let path = folder.path().join(destination.file_name().ok_or(ErrorKind::IsADirectory)?);
            Ok(Self { file: File::create_new(&path)?, folder, path, destination: destination.into(), place })
        })
    }

    /// Does all that can fail or wait, short of replacing a file.
    fn prepare(&self) -> io::Result<()> {
        let mut file = File::open(&self.path)?;
        let Some(place) = &self.place else {
            return io::copy(&mut file, &mut File::options().write(true).open(&self.destination)?).map(drop);
        };
        #[cfg(unix)]
        if let Ok(old) = fs::metadata(place) {
            inherit(&file, &old, place)?;
        }
        file.sync_all()
    }

    /// Where the replaced file is kept until all others have been replaced.
    fn backup(&self) -> PathBuf {
        self.folder.path().join(if self.path.ends_with("old") { "older" } else { "old" })
    }
}

/// Gives a file the owner, the access lists and the mode of the `old` one at `place`, as far as this user may.
#[cfg(unix)]
fn inherit(file: &File, old: &fs::Metadata, place: &Path) -> io::Result<()> {
    use std::os::unix::fs::{MetadataExt, PermissionsExt, fchown};

    use xattr::FileExt;

    _ = fchown(file, Some(old.uid()), Some(old.gid())).or_else(|_| fchown(file, None, Some(old.gid())));
    // The folder may have given the new file a list that the old one did not have.
    _ = file.remove_xattr("system.posix_acl_access");
    for name in xattr::list(place).into_iter().flatten() {
        _ = xattr::get(place, &name).map(|value| file.set_xattr(&name, &value.unwrap_or_default()));
    }
    // Another group gets no rights that were meant for the old one.
    let new = file.metadata()?;
    let mode = old.mode() & if new.gid() == old.gid() { 0o3777 } else { 0o707 };
    if new.mode() & 0o7777 == mode { Ok(()) } else { file.set_permissions(fs::Permissions::from_mode(mode)) }
}

/// Files that take their places together, once all are written. Until then, dropping them leaves no trace.
///
/// ```
/// use spargo::io::{self, Outputs};
///
/// # let folder = tempfile::tempdir().unwrap();
/// # let (values, order) = (folder.path().join("x.npy"), folder.path().join("p.txt"));
/// let mut outputs = Outputs::default();
/// outputs.write(&values, |draft| io::write_vector(draft, &vec![1.0, 2.0].into()))?;
/// outputs.write(&order, |draft| io::write_permutation(draft, &[1, 0]))?;
/// assert!(!values.exists());
/// outputs.commit()?;
/// # Ok::<(), spargo::Error>(())
/// ```
#[derive(Default)]
pub struct Outputs(Vec<Draft>);

type Writer<'a> = dyn FnOnce(&Path) -> Result<()> + 'a;

impl Outputs {
    /// Calls `write` with the name of a draft for `path`, which has the same extension.
    pub fn write(&mut self, path: impl AsRef<Path>, write: impl FnOnce(&Path) -> Result<()>) -> Result<()> {
        self.write_draft(path.as_ref(), Box::new(write))
    }

    /// It is not generic, so that it is compiled once and not for each of the many callers.
    fn write_draft(&mut self, destination: &Path, write: Box<Writer>) -> Result<()> {
        let draft = Draft::new(destination).map_err(|cause| Error::Io { path: destination.into(), cause })?;
        let mut outcome = write(&draft.path);
        if let Err(Error::Io { path, .. } | Error::Format { path, .. }) = &mut outcome
            && *path == draft.path
        {
            *path = destination.into();
        }
        outcome.map(|()| self.0.push(draft))
    }

    /// Puts all files in their places. If one cannot take its place, those before it get their old contents back.
    pub fn commit(self) -> Result<()> {
        let failure = |draft: &Draft, cause| Error::Io { path: draft.destination.clone(), cause };
        self.0.iter().try_for_each(|draft| draft.prepare().map_err(|cause| failure(draft, cause)))?;
        let files = Vec::from_iter(self.0.iter().filter_map(|draft| Some((draft, draft.place.as_ref()?))));
        let mut were_new = Vec::new();
        let replaced = unbroken(|_| {
            let renamed = files.iter().try_for_each(|(draft, place)| {
                let is_new =
                    files.len() > 1 && fs::hard_link(place, draft.backup()).is_err() && !place.exists();
                fs::rename(&draft.path, place).map(|()| were_new.push(is_new))
            });
            for ((draft, place), &was_new) in files.iter().zip(&were_new).filter(|_| renamed.is_err()) {
                _ = if was_new { fs::remove_file(place) } else { fs::rename(draft.backup(), place) };
            }
            renamed
        });
        replaced.or_else(|cause| {
            files.get(were_new.len()).map_or(Ok(()), |(draft, _)| Err(failure(draft, cause)))
        })
    }
}

/// Creates or replaces a file with these bytes. After a failure, an earlier file is still whole.
pub fn write_bytes(path: impl AsRef<Path>, bytes: &[u8]) -> Result<()> {
    replace(path.as_ref(), |file| Ok(file.write_all(bytes)?))
}

pub(crate) fn replace(path: &Path, write: impl FnOnce(&mut File) -> Outcome<()>) -> Result<()> {
    let written = || -> Outcome<_> {
        let mut draft = Draft::new(path)?;
        write(&mut draft.file).map(|()| draft)
    };
    Outputs(vec![written().map_err(|failure| failure.in_file(path))?]).commit()
}
