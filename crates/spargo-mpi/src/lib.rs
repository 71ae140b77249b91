//! [`spargo::distributed`] over the MPI that is installed, through rsmpi. It needs the feature `mpi`.
//!
//! `examples/poisson.rs` is a whole program.
#![cfg(feature = "mpi")]

pub use mpi;
use mpi::{
    Count, Threading,
    datatype::PartitionMut,
    request::{WaitGuard, scope},
    topology::SimpleCommunicator,
    traits::{Communicator, CommunicatorCollectives, Destination, Source},
};
use spargo::{
    Error, Result,
    distributed::{self, Ranks},
};

/// The ranks of a communicator. It is collective, and works on a duplicate, so no message of yours can meet one of spargo's.
///
/// MPI must have been initialized with at least [`Threading::Serialized`]. Drop the result, and all that was made with it, before MPI is finalized.
pub fn ranks(communicator: &impl Communicator) -> Result<Ranks> {
    if mpi::environment::threading_support() < Threading::Serialized {
        return Err(Error::Invalid(
            "spargo needs MPI to be initialized with MPI_THREAD_SERIALIZED or more".into(),
        ));
    }
    Ranks::new(Duplicate(communicator.duplicate()))
}

struct Duplicate(SimpleCommunicator);

// SAFETY: a communicator is a handle that any thread may use, one at a time under `MPI_THREAD_SERIALIZED`. The library's calls come so.
unsafe impl Send for Duplicate {}
// SAFETY: as above.
unsafe impl Sync for Duplicate {}

// MPI's default handler ends the job on an error, so none is returned. The library keeps each length within a `Count`.
impl distributed::Communicator for Duplicate {
    fn rank(&self) -> usize {
        self.0.rank() as usize
    }

    fn size(&self) -> usize {
        self.0.size() as usize
    }

    fn all_gather(&self, own: &[u8], lengths: &[usize], all: &mut [u8]) -> Result<()> {
        if lengths.iter().all(|&length| length == own.len()) {
            self.0.all_gather_into(own, all);
            return Ok(());
        }
        let counts = Vec::from_iter(lengths.iter().map(|&length| length as Count));
        let starts =
            Vec::from_iter(counts.iter().scan(0, |end, count| Some(std::mem::replace(end, *end + count))));
        self.0.all_gather_varcount_into(own, &mut PartitionMut::new(all, counts, starts));
        Ok(())
    }

    fn all_to_all(&self, sent: &[u64], received: &mut [u64]) -> Result<()> {
        self.0.all_to_all_into(sent, received);
        Ok(())
    }

    fn exchange(
        &self,
        sends: &[(usize, &[u8])],
        receives: &mut [(usize, &mut [u8])],
        meanwhile: &mut dyn FnMut(),
    ) -> Result<()> {
        let process = |rank: usize| self.0.process_at_rank(rank as mpi::Rank);
        scope(|scope| {
            // Each guard waits for its message as it is dropped.
            let mut guards = Vec::new();
            for (rank, buffer) in receives {
                guards.push(WaitGuard::from(process(*rank).immediate_receive_into(scope, &mut **buffer)));
            }
            for &(rank, buffer) in sends {
                guards.push(WaitGuard::from(process(rank).immediate_send(scope, buffer)));
            }
            meanwhile();
        });
        Ok(())
    }
}
