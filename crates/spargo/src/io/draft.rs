//! Replacing a file whole or not at all.

use std::{
    fs::{self, File},
    io::{self, Write},
    path::{Path, PathBuf},
    sync::{Mutex, MutexGuard, PoisonError},
};

use tempfile::NamedTempFile;

use super::failure::Outcome;
use crate::Result;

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
        let (mut drafts, folder) = (drafts(), destination.parent().unwrap_or(destination));
        let drafts = drafts.as_mut().ok_or(io::ErrorKind::Interrupted)?;
        let file =
            tempfile::Builder::new().prefix(".spargo-").make_in(folder, |name| File::create_new(name))?;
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
