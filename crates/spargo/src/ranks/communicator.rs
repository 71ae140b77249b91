use crate::Result;

/// What a distributed solve needs of MPI. The crate `spargo-mpi` implements it with rsmpi, and the Python package with mpi4py.
///
/// The calls come one at a time, but not always from the same thread, so ask for `MPI_THREAD_SERIALIZED`. All memory is the host's, and no
/// message is longer than 2³⁰ bytes. No other code may send on the communicator, so duplicate yours.
///
/// An error ends this rank's call without a word to the others, so a communicator that has failed should end the job, as MPI does by default.
pub trait Communicator: Send + Sync {
    /// This process's number, counting from 0.
    fn rank(&self) -> usize;

    /// The number of processes.
    fn size(&self) -> usize;

    /// `MPI_Allgatherv`: `all` gets each rank's `own` bytes, one after another. Rank `k` has `lengths[k]` of them.
    fn all_gather(&self, own: &[u8], lengths: &[usize], all: &mut [u8]) -> Result<()>;

    /// `MPI_Alltoall`: rank `k` gets `sent[k]`, and `received[k]` comes from rank `k`.
    fn all_to_all(&self, sent: &[u64], received: &mut [u64]) -> Result<()>;

    /// Starts an `MPI_Irecv` and an `MPI_Isend` for each rank and buffer, calls `meanwhile` once, and waits for them all.
    ///
    /// The messages from one rank to another arrive in the order in which they are listed. A rank may send to itself.
    fn exchange(
        &self,
        sends: &[(usize, &[u8])],
        receives: &mut [(usize, &mut [u8])],
        meanwhile: &mut dyn FnMut(),
    ) -> Result<()>;
}
