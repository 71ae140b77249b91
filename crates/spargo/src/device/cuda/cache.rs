//! Compiled kernels on disk. An entry that is damaged, unwritable or not to be trusted costs only a compilation.
//!
//! An entry is the code, followed by the SHA-256 of its key and the code. So it is of no use under another name.

use std::{
    env,
    fs::{DirBuilder, File},
    io::{self, Read, Write},
    path::{Path, PathBuf},
};

use sha2::{Digest, Sha256};

use crate::Result;

pub(super) fn folder() -> Option<PathBuf> {
    env::var_os("SPARGO_CACHE").map(PathBuf::from).or_else(default_folder)
}

fn default_folder() -> Option<PathBuf> {
    let folder = dirs::cache_dir()?.join("spargo");
    // Under a umask of 002 the group can write there. This folder is spargo's own to mend, and each entry is still checked.
    #[cfg(unix)]
    if let Ok(metadata) = folder.metadata()
        && !is_trusted(&metadata)
    {
        use std::os::unix::fs::PermissionsExt;
        std::fs::set_permissions(&folder, PermissionsExt::from_mode(metadata.permissions().mode() & !0o022))
            .ok();
    }
    Some(folder)
}

/// The code of the program `name` for this key, which is all that the code depends on.
pub(super) fn cached(
    folder: Option<&Path>,
    name: &str,
    key: &str,
    compile: impl FnOnce() -> Result<Vec<u8>>,
) -> Result<Vec<u8>> {
    let Some(folder) = folder else { return compile() };
    let key = Sha256::digest(key);
    let entry = folder.join(format!("{name}-{key:x}.cubin"));
    let checksum = |code: &[u8]| Sha256::new().chain_update(key).chain_update(code).finalize();
    match load(folder, &entry).unwrap_or_default().split_last_chunk::<32>() {
        Some((code, stored)) if checksum(code)[..] == stored[..] => Ok(code.to_vec()),
        _ => compile().inspect(|code| drop(store(folder, &entry, &[code, &checksum(code)[..]].concat()))),
    }
}

fn load(folder: &Path, entry: &Path) -> io::Result<Vec<u8>> {
    if !is_trusted(&folder.metadata()?) {
        return Err(io::ErrorKind::PermissionDenied.into());
    }
    let (mut file, mut bytes) = (File::open(entry)?, Vec::new());
    if is_trusted(&file.metadata()?) {
        file.read_to_end(&mut bytes)?;
    }
    Ok(bytes)
}

/// Anyone may read what is stored, since an image is often built by one user and run by another.
fn store(folder: &Path, entry: &Path, bytes: &[u8]) -> io::Result<()> {
    let (mut folders, mut files) = (DirBuilder::new(), tempfile::Builder::new());
    #[cfg(unix)]
    {
        use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
        folders.mode(0o755);
        files.permissions(PermissionsExt::from_mode(0o644));
    }
    folders.recursive(true).create(folder)?;
    if !is_trusted(&folder.metadata()?) {
        return Err(io::ErrorKind::PermissionDenied.into());
    }
    let mut file = files.tempfile_in(folder)?;
    file.write_all(bytes)?;
    Ok(file.persist(entry).map(drop)?)
}

/// Whether only this user and root can write there. Whoever can write a kernel can read and change all that is on the GPU.
#[cfg(unix)]
fn is_trusted(metadata: &std::fs::Metadata) -> bool {
    use std::os::unix::fs::MetadataExt;
    // SAFETY: the call has no precondition.
    let user = unsafe { libc::geteuid() };
    [user, 0].contains(&metadata.uid()) && metadata.mode() & 0o022 == 0
}

#[cfg(not(unix))]
fn is_trusted(_: &std::fs::Metadata) -> bool {
    false
}

#[cfg(all(test, unix))]
mod tests {
    use std::{
        fs,
        os::unix::fs::{PermissionsExt, chown},
    };

    use super::*;

    /// What the cache gives for a key, if compiling would give `compiled`.
    fn fetch(folder: &Path, key: &str, compiled: &str) -> String {
        String::from_utf8(cached(Some(folder), key, key, || Ok(compiled.into())).unwrap()).unwrap()
    }

    fn entry(folder: &Path, key: &str) -> PathBuf {
        folder.join(format!("{key}-{:x}.cubin", Sha256::digest(key)))
    }

    #[test]
    fn the_cache_serves_only_sound_entries() {
        let parent = tempfile::tempdir().unwrap();
        let folder = &parent.path().join("new");
        assert_eq!(fetch(folder, "a", "first"), "first");
        assert_eq!(fetch(folder, "a", "second"), "first");

        let mut damaged = fs::read(entry(folder, "a")).unwrap();
        damaged[0] ^= 1;
        fs::write(entry(folder, "a"), damaged).unwrap();
        assert_eq!(fetch(folder, "a", "third"), "third");
        fs::write(entry(folder, "a"), "").unwrap();
        assert_eq!(fetch(folder, "a", "fourth"), "fourth");
        fs::copy(entry(folder, "a"), entry(folder, "b")).unwrap();
        assert_eq!(fetch(folder, "b", "its own"), "its own");
        assert_eq!(fetch(&entry(folder, "a").join("below/a/file"), "a", "unwritable"), "unwritable");
    }

    #[test]
    fn others_may_read_the_cache_but_not_write_it() {
        let parent = tempfile::tempdir().unwrap();
        let (folder, usual) = (&parent.path().join("new"), parent.path().join("usual"));
        let mode = |path: &Path| path.metadata().unwrap().permissions().mode() & 0o777;
        let set_mode =
            |path: &Path, mode| fs::set_permissions(path, PermissionsExt::from_mode(mode)).unwrap();
        fs::write(&usual, "").unwrap();
        fetch(folder, "a", "first");
        assert_eq!(mode(&entry(folder, "a")), mode(&usual) & 0o644);

        for writable in [0o775, 0o757, 0o1777] {
            set_mode(folder, writable);
            assert_eq!(fetch(folder, "a", "second"), "second");
        }
        set_mode(folder, 0o755);
        assert_eq!(fetch(folder, "a", "second"), "first");
        set_mode(&entry(folder, "a"), 0o666);
        assert_eq!(fetch(folder, "a", "third"), "third");
        // Only root can give a file away.
        let is_another_users = chown(entry(folder, "a"), Some(54_321), None).is_ok();
        assert_eq!(fetch(folder, "a", "fourth"), if is_another_users { "fourth" } else { "third" });
    }
}
