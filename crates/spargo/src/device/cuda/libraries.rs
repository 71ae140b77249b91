//! Finds the driver, NVRTC and cuBLAS.

use std::{
    env,
    path::{Path, PathBuf},
    sync::{
        Mutex, OnceLock, PoisonError,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
};

use super::sys::{self, CUresult};
use libloading::Library;

use super::{driver, nvrtc};
use crate::{Error, Result};

/// CUDA 12.0, as the driver counts.
const OLDEST_DRIVER: i32 = 12_000;

static ADDED_FOLDERS: Mutex<Vec<PathBuf>> = Mutex::new(Vec::new());

pub(in crate::device) fn add_folder(folder: PathBuf) {
    ADDED_FOLDERS.lock().unwrap_or_else(PoisonError::into_inner).push(folder);
}

static WAS_FORKED: AtomicBool = AtomicBool::new(false);

/// Whether this process is a fork of one that had begun to load the driver.
pub(super) fn was_forked() -> bool {
    WAS_FORKED.load(Relaxed)
}

pub(super) fn refuse_fork() -> Result<()> {
    let why =
        "a forked process cannot use a GPU if its parent has started CUDA; start it with \"spawn\" instead";
    if was_forked() { Err(Error::DeviceUnavailable(why.into())) } else { Ok(()) }
}

fn watch_for_forks() {
    #[cfg(unix)]
    {
        static IS_WATCHING: AtomicBool = AtomicBool::new(false);
        extern "C" fn in_child() {
            WAS_FORKED.store(true, Relaxed);
        }
        if !IS_WATCHING.swap(true, Relaxed) {
            // SAFETY: the handler only stores to an atomic.
            unsafe { libc::pthread_atfork(None, None, Some(in_child)) };
        }
    }
}

/// The driver's library. Without a version in its name, it may be a toolkit's stub, so that comes last.
pub(super) fn driver_file() -> Option<&'static Library> {
    static LIBRARY: OnceLock<Option<Library>> = OnceLock::new();
    LIBRARY
        .get_or_init(|| ["libcuda.so.1", "libcuda.so"].iter().find_map(|name| open(Path::new(name))))
        .as_ref()
}

/// Loads the driver, and returns the newest major version of CUDA that it can run.
pub(super) fn load_driver() -> Result<i32> {
    static VERSION: OnceLock<Result<i32, String>> = OnceLock::new();
    match VERSION.get() {
        Some(known) => {
            return known
                .clone()
                .map_err(Error::DeviceUnavailable)
                .and_then(|version| refuse_fork().map(|()| version));
        }
        None => refuse_fork().map(|()| watch_for_forks())?,
    }
    // SAFETY: the pointer is to a local.
    let probe = || unsafe {
        if driver_file().is_none() {
            return Err(
                "the NVIDIA driver (libcuda) was not found; install it from https://www.nvidia.com/drivers"
                    .into(),
            );
        }
        let mut version = 0;
        sys::cuDriverGetVersion(&mut version);
        match sys::cuInit(0) {
            CUresult::CUDA_ERROR_NO_DEVICE => {
                Err("the NVIDIA driver sees no GPU; check CUDA_VISIBLE_DEVICES".into())
            }
            CUresult::CUDA_SUCCESS if version < OLDEST_DRIVER => Err(format!(
                "the NVIDIA driver supports only CUDA {}; update it to one for 12 or 13",
                version / 1000
            )),
            _ => driver!(cuInit(0))
                .map(|()| version / 1000)
                .map_err(|error| format!("the driver does not start: {error}")),
        }
    };
    VERSION.get_or_init(probe).clone().map_err(Error::DeviceUnavailable)
}

/// Loads an NVRTC whose output the driver can run.
pub(super) fn load_nvrtc() -> Result<&'static Library> {
    static LIBRARY: OnceLock<Option<(Library, Option<Library>)>> = OnceLock::new();
    let newest = load_driver().map_or(13, |major| major.min(13));
    let with_companion = |(path, library): (PathBuf, Library)| {
        // NVRTC opens this by name, which fails in a folder that the system does not search.
        let name = |(major, minor)| path.with_file_name(format!("libnvrtc-builtins.so.{major}.{minor}"));
        let companion = nvrtc::version(&library).ok().map(name).and_then(|path| open(&path));
        (library, companion)
    };
    let (library, _) = LIBRARY
        .get_or_init(|| nvrtc::keeping_locale(|| find("libnvrtc", newest).map(with_companion)))
        .as_ref()
        .ok_or_else(|| {
            let wheel = if newest == 12 { "nvidia-cuda-nvrtc-cu12" } else { "'nvidia-cuda-nvrtc==13.0.*'" };
            missing(&format!("NVRTC {newest} (libnvrtc), which compiles the GPU kernels"), wheel)
        })?;
    Ok(library)
}

/// Loads a cuBLAS that the driver can run.
pub(super) fn load_cublas() -> Result<&'static Library> {
    static LIBRARY: OnceLock<Option<Library>> = OnceLock::new();
    let newest = load_driver()?.min(13);
    LIBRARY.get_or_init(|| Some(find("libcublas", newest)?.1)).as_ref().ok_or_else(|| {
        let wheel = if newest == 12 { "nvidia-cublas-cu12" } else { "'nvidia-cublas==13.*'" };
        missing(&format!("cuBLAS {newest} (libcublas), which matrices of this size need"), wheel)
    })
}

fn missing(what: &str, wheel: &str) -> Error {
    Error::DeviceUnavailable(format!(
        "{what}, was not found; install it with `pip install {wheel}`, or set SPARGO_CUDA_LIBS to the folder that holds it"
    ))
}

/// The first of a library's files that loads. Each folder in turn is searched, from the major version `newest` down.
fn find(library: &str, newest: i32) -> Option<(PathBuf, Library)> {
    let names = Vec::from_iter((12..=newest).rev().map(|major| format!("{library}.so.{major}")));
    let mut paths = folders().flat_map(|folder| names.iter().map(move |name| folder.join(name)));
    paths.find_map(|path| open(&path).map(|library| (path, library)))
}

fn open(path: &Path) -> Option<Library> {
    // SAFETY: loading one of CUDA's libraries runs only its own initialisers.
    unsafe { Library::new(path) }.ok()
}

/// Where CUDA's libraries may be, best first. The empty path stands for the system's own search.
fn folders() -> impl Iterator<Item = PathBuf> {
    let listed =
        |variable| env::var_os(variable).map_or(Vec::new(), |paths| env::split_paths(&paths).collect());
    let toolkits = [listed("CUDA_HOME"), listed("CUDA_PATH"), vec!["/usr/local/cuda".into()]].concat();
    let on_path = listed("PATH").into_iter().filter_map(|bin| bin.parent().map(PathBuf::from));
    let user = dirs::home_dir().map(|home| home.join(".local"));
    let pythons = listed("VIRTUAL_ENV").into_iter().chain(listed("CONDA_PREFIX")).chain(on_path).chain(user);
    let with_wheels = pythons.flat_map(|prefix| {
        let wheels = format!(
            "{}/lib/python3*/*-packages/nvidia/cu*/lib",
            glob::Pattern::escape(&prefix.to_string_lossy())
        );
        glob::glob(&wheels).into_iter().flatten().flatten().chain([prefix.join("lib")])
    });
    let added = ADDED_FOLDERS.lock().unwrap_or_else(PoisonError::into_inner).clone();
    let chosen = listed("SPARGO_CUDA_LIBS").into_iter().chain(added).chain([PathBuf::new()]);
    chosen.chain(toolkits.into_iter().map(|toolkit| toolkit.join("lib64"))).chain(with_wheels)
}
