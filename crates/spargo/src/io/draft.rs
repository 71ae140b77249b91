//! Replacing a file whole or not at all.

use std::{
    fs::{self, File},
    io::{self, Write},
    path::{Path, PathBuf},
    sync::{
        Mutex, MutexGuard, PoisonError,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
};

use tempfile::NamedTempFile;

use super::failure::Outcome;
use crate::Result;

/// Only a program that may abandon its writes keeps a list of them. Any other may fork, and must then hold no lock.
static ARE_LISTED: AtomicBool = AtomicBool::new(false);

/// Lets a later [`abandon_writes`] find the writes that start from now on.
pub fn list_writes() {
    ARE_LISTED.store(true, Relaxed);
}

/// The drafts of this process, or `None` once writing has been abandoned.
fn drafts() -> MutexGuard<'static, Option<Vec<PathBuf>>> {
    static DRAFTS: Mutex<Option<Vec<PathBuf>>> = Mutex::new(Some(Vec::new()));
    DRAFTS.lock().unwrap_or_else(PoisonError::into_inner)
}

/// A temporary file beside its destination, so that renaming it is atomic. Dropping it removes it.
pub(super) struct Draft(NamedTempFile);

impl Draft {
    pub fn new(destination: &Path) -> io::Result<Self> {
        if destination.is_dir() {
            return Err(io::ErrorKind::IsADirectory.into());
        }
        let folder = destination.parent().unwrap_or(destination);
        let create =
            || tempfile::Builder::new().prefix(".spargo-").make_in(folder, |name| File::create_new(name));
        if !ARE_LISTED.load(Relaxed) {
            return create().map(Self);
        }
        let mut drafts = drafts();
        let drafts = drafts.as_mut().ok_or(io::ErrorKind::Interrupted)?;
        let file = create()?;
        drafts.retain(|draft| draft.exists());
        drafts.push(file.path().into());
        Ok(Self(file))
    }
}

/// Creates or replaces a file with these bytes. After a failure, an earlier file is still whole.
pub fn write_bytes(path: impl AsRef<Path>, bytes: &[u8]) -> Result<()> {
    replace(path.as_ref(), |file| Ok(file.write_all(bytes)?))
}

/// Removes what unfinished writes have written, and makes them and all later ones fail.
///
/// It is for a program that is about to end on a signal, and so will run no destructor.
pub fn abandon_writes() {
    drafts().take().into_iter().flatten().for_each(|draft| _ = fs::remove_file(draft));
}

pub(crate) fn replace(path: &Path, write: impl FnOnce(&mut File) -> Outcome<()>) -> Result<()> {
    let attempt = || -> Outcome<()> {
        let Draft(mut draft) = Draft::new(path)?;
        write(draft.as_file_mut())?;
        draft.as_file().sync_all()?;
        Ok(draft.persist(path).map(drop).map_err(io::Error::from)?)
    };
    attempt().map_err(|failure| failure.in_file(path))
}
