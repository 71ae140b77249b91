//! How the ranks on one machine share its GPUs and its cores.

use bytemuck::{bytes_of, cast_slice_mut};
use sha2::{Digest, Sha256};

use super::{Communicator, Ranks};
use crate::{Device, Result, device::threads::default_threads};

/// A rank's place on its machine.
pub(super) struct Node {
    /// The lower ranks that are there too.
    rank: usize,
    /// The ranks there that may run on the same cores, this one included.
    sharers: usize,
}

/// A short name for some bytes, which is the same in every process.
pub(super) fn digest(bytes: &[u8]) -> u64 {
    bytemuck::pod_read_unaligned(&Sha256::digest(bytes)[..size_of::<u64>()])
}

/// The cores that this process may run on, as the system lists them. It is empty where the system does not say.
fn allowed_cores() -> String {
    let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    status.lines().filter(|line| line.starts_with("Cpus_allowed")).collect()
}

impl Node {
    /// Collective.
    pub fn find(communicator: &dyn Communicator) -> Result<Self> {
        let own = [sysinfo::System::host_name().unwrap_or_default(), allowed_cores()]
            .map(|text| digest(text.as_bytes()));
        let mut all = vec![own; communicator.size()];
        communicator.all_gather(
            bytes_of(&own),
            &vec![size_of_val(&own); all.len()],
            cast_slice_mut(&mut all),
        )?;
        Ok(Self {
            rank: all[..communicator.rank()].iter().filter(|[host, _]| *host == own[0]).count(),
            sharers: all.iter().filter(|&&other| other == own).count(),
        })
    }
}

impl Ranks {
    /// This process's number among the ranks on its machine.
    pub fn rank_in_node(&self) -> usize {
        self.0.as_ref().map_or(0, |group| group.node.rank)
    }

    /// The number of this rank's GPU. The ranks of a machine take its GPUs in turn, and share them if there are too few.
    pub fn gpu_ordinal(&self) -> usize {
        self.rank_in_node() % Device::cuda_count().unwrap_or(1).max(1)
    }

    /// A device's name, in which `cuda` has become [this rank's GPU](Self::gpu_ordinal).
    pub fn device_name(&self, name: &str) -> String {
        if name == "cuda" { format!("cuda:{}", self.gpu_ordinal()) } else { name.into() }
    }

    /// This rank's fraction of the cores that it may run on, for [`with_threads`](crate::with_threads). `RAYON_NUM_THREADS` overrides it.
    pub fn threads(&self) -> usize {
        let sharers = self
            .0
            .as_ref()
            .filter(|_| std::env::var_os("RAYON_NUM_THREADS").is_none())
            .map(|group| group.node.sharers);
        (default_threads() / sharers.unwrap_or(1)).max(1)
    }
}
