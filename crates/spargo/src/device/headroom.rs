//! How much more of the host's memory this process may take, and what sets that bound.

use std::{
    fs,
    path::{Path, PathBuf},
    sync::LazyLock,
};

use sysinfo::{MemoryRefreshKind, System};

use crate::Error;

/// What is left over for the kernel's own needs, for `malloc`'s rounding, and for reporting an error.
const SLACK_BYTES: usize = 4 << 20;

/// A cgroup of version 1 states a limit near 2⁶³ where it has none.
const NO_LIMIT: usize = usize::MAX >> 2;

/// The cgroups around this process that limit its memory. A job scheduler's are nested, and a container's is the root.
static CGROUPS: LazyLock<Vec<Cgroup>> = LazyLock::new(|| {
    Cgroup::around(Path::new("/sys/fs/cgroup"), &fs::read_to_string("/proc/self/cgroup").unwrap_or_default())
});

struct Cgroup {
    folder: PathBuf,
    is_unified: bool,
}

impl Cgroup {
    /// From the lines `id:controllers:path` of a process's list. Version 2 names no controllers.
    fn around(root: &Path, memberships: &str) -> Vec<Self> {
        let mut found = Vec::new();
        for (controllers, path) in
            memberships.lines().filter_map(|line| line.split_once(':')?.1.split_once(":/"))
        {
            if controllers.is_empty() || controllers.split(',').any(|name| name == "memory") {
                let folders = Path::new(path).ancestors().map(|path| root.join(controllers).join(path));
                found.extend(folders.map(|folder| Self { folder, is_unified: controllers.is_empty() }));
            }
        }
        found.retain(|cgroup| cgroup.headroom(0).is_some());
        found
    }

    fn number(&self, name: &str) -> Option<usize> {
        fs::read_to_string(self.folder.join(name)).ok()?.trim().parse().ok().filter(|&bytes| bytes < NO_LIMIT)
    }

    /// What is under the limit, what may be swapped out, and what the kernel can take back from its caches.
    fn headroom(&self, free_swap: usize) -> Option<usize> {
        let unused = |limit, usage| Some(self.number(limit)?.saturating_sub(self.number(usage)?));
        let statistics = fs::read_to_string(self.folder.join("memory.stat")).unwrap_or_default();
        let statistic = |key| field(&statistics, key);
        let (memory, with_swap, caches) = if self.is_unified {
            let memory = unused("memory.max", "memory.current")?;
            let with_swap = unused("memory.swap.max", "memory.swap.current").map(|swap| memory + swap);
            (memory, with_swap, ["active_file ", "inactive_file ", "slab_reclaimable "].map(statistic))
        } else {
            let with_swap = unused("memory.memsw.limit_in_bytes", "memory.memsw.usage_in_bytes");
            let [active, inactive] = ["total_active_file ", "total_inactive_file "].map(statistic);
            let caches = [active, inactive, self.number("memory.kmem.usage_in_bytes")];
            (unused("memory.limit_in_bytes", "memory.usage_in_bytes")?, with_swap, caches)
        };
        Some(
            (memory + free_swap).min(with_swap.unwrap_or(usize::MAX))
                + caches.iter().flatten().sum::<usize>(),
        )
    }
}

/// The number after `key`, on the line that starts with it.
fn field(text: &str, key: &str) -> Option<usize> {
    text.lines().find_map(|line| line.strip_prefix(key))?.split_whitespace().next()?.parse().ok()
}

/// Whether a cgroup limits the memory. The kernel then grants any allocation, and kills the process that touches too much.
pub fn is_in_cgroup() -> bool {
    !CGROUPS.is_empty()
}

/// What `ulimit -v` and `ulimit -d` leave, if they are set. Past them an allocation fails.
pub fn under_ulimit() -> Option<(usize, &'static str)> {
    #[cfg(target_os = "linux")]
    {
        let left = |(resource, key, name)| {
            let mut limit = libc::rlimit { rlim_cur: libc::RLIM_INFINITY, rlim_max: 0 };
            // SAFETY: the pointer is to a local.
            unsafe { libc::getrlimit(resource, &mut limit) };
            let limit = Some(limit.rlim_cur as usize).filter(|&limit| limit < NO_LIMIT)?;
            let kibibytes = field(&fs::read_to_string("/proc/self/status").ok()?, key)?;
            Some((limit.saturating_sub((kibibytes << 10) + SLACK_BYTES), name))
        };
        let limits = [(libc::RLIMIT_AS, "VmSize:", "ulimit -v"), (libc::RLIMIT_DATA, "VmData:", "ulimit -d")];
        limits.into_iter().filter_map(left).min()
    }
    #[cfg(not(target_os = "linux"))]
    None
}

/// Under a `ulimit`, makes new threads share one heap. It says whether there is such a limit.
///
/// glibc would set 64 MiB of addresses aside for each thread. Where that fails, it tries again for every allocation.
pub fn share_heap_if_limited() -> bool {
    let is_limited = under_ulimit().is_some();
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    if is_limited {
        // SAFETY: the call only sets a parameter of `malloc`.
        unsafe { libc::mallopt(libc::M_ARENA_MAX, 1) };
    }
    is_limited
}

/// The bytes that are available, and the limit that leaves no more, unless it is the machine itself.
pub fn headroom() -> (usize, Option<&'static str>) {
    let mut system = System::new();
    system.refresh_memory_specifics(MemoryRefreshKind::everything());
    let [memory, swap] = [system.available_memory(), system.free_swap()].map(|bytes| bytes as usize);
    let in_cgroups = CGROUPS.iter().filter_map(|cgroup| cgroup.headroom(swap));
    let limited = in_cgroups
        .map(|bytes| (bytes.saturating_sub(SLACK_BYTES), "the cgroup's limit"))
        .chain(under_ulimit());
    limited
        .min()
        .filter(|least| least.0 < memory + swap)
        .map_or((memory + swap, None), |least| (least.0, Some(least.1)))
}

/// The error for so many bytes that the host does not have.
pub fn shortage(needed: usize) -> Error {
    let (available, limit) = headroom();
    Error::OutOfMemory { device: "cpu".into(), needed, available, limit }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_cgroup_around_a_process_counts() {
        let root = tempfile::tempdir().unwrap();
        for (name, text) in [
            ("job/memory.max", "1000\n"),
            ("job/memory.current", "700\n"),
            ("job/memory.stat", "anon 500\nfile 200\ninactive_file 150\nactive_file 20\n"),
            ("job/memory.swap.max", "5\n"),
            ("job/memory.swap.current", "0\n"),
            ("job/step/memory.max", "max\n"),
            ("memory/memory.limit_in_bytes", "9223372036854771712\n"),
            ("memory/memory.usage_in_bytes", "1\n"),
            ("memory/box/memory.limit_in_bytes", "400\n"),
            ("memory/box/memory.usage_in_bytes", "100\n"),
            ("memory/box/memory.stat", "inactive_file 1\ntotal_inactive_file 30\n"),
        ] {
            fs::create_dir_all(root.path().join(name).parent().unwrap()).unwrap();
            fs::write(root.path().join(name), text).unwrap();
        }
        let left =
            |list| Vec::from_iter(Cgroup::around(root.path(), list).iter().filter_map(|it| it.headroom(50)));
        assert_eq!(left("0::/job/step\n"), [300 + 170 + 5]);
        assert_eq!(left("5:cpu:/job\n4:memory:/box/hidden\n0::/\n"), [300 + 30 + 50]);
        assert_eq!(left(""), []);
    }
}
