//! Matrices whose rows are spread over processes. `spargo_mpi.h` supplies the communicator, so that this library links no MPI.

use std::{
    ffi::{c_char, c_int, c_void},
    sync::Arc,
};

use spargo::{
    Device, Error, Result, ThreadPool,
    distributed::{self, Communicator, Ranks},
};

use crate::{
    arguments::{device_or_that_of, text},
    context::Context,
    handle::{self, Handle},
    matrix::{Stored, format_of, spargo_matrix},
    status::{invalid, require, spargo_status},
    types::{spargo_index_type, spargo_layout, spargo_value_type, with_type},
};

/// Bytes that go to another rank, or come from it.
#[repr(C)]
pub struct spargo_message {
    /// The other rank, which may be this one.
    pub rank: c_int,
    /// The number of bytes, at most 2^30.
    pub length: c_int,
    /// Where they are, in the host's memory.
    pub bytes: *mut c_void,
}

/// What a distributed solve needs of MPI. spargo_mpi.h fills this in, so only a binding of another language needs to.
/// Each function returns 0, or else an error that ends this rank's call without a word to the others. They are called
/// one at a time, but from any thread.
#[repr(C)]
pub struct spargo_communicator {
    /// Passed on to each function.
    pub context: *mut c_void,
    /// This process's number, counting from 0.
    pub rank: c_int,
    /// The number of processes.
    pub size: c_int,
    /// MPI_Allgatherv of bytes: rank k has lengths[k] of them in `own`, and they go to `all` from starts[k] on.
    pub all_gather: Option<
        unsafe extern "C" fn(
            context: *mut c_void,
            own: *const c_void,
            lengths: *const c_int,
            starts: *const c_int,
            all: *mut c_void,
        ) -> c_int,
    >,
    /// MPI_Alltoall of one number for each rank.
    pub all_to_all:
        Option<unsafe extern "C" fn(context: *mut c_void, sent: *const u64, received: *mut u64) -> c_int>,
    /// Starts an MPI_Irecv for each of `receives` and then an MPI_Isend for each of `sends`, in their order.
    pub start: Option<
        unsafe extern "C" fn(
            context: *mut c_void,
            num_receives: c_int,
            receives: *const spargo_message,
            num_sends: c_int,
            sends: *const spargo_message,
        ) -> c_int,
    >,
    /// Waits for all that the last `start` began.
    pub wait: Option<unsafe extern "C" fn(context: *mut c_void) -> c_int>,
    /// Frees the context, once no handle needs it. It may be NULL.
    pub release: Option<unsafe extern "C" fn(context: *mut c_void)>,
    /// NULL, or else why there is no communicator. spargo_ranks_create then fails with this message.
    pub refusal: *const c_char,
}

/// The processes that share a matrix.
#[derive(Clone)]
pub struct spargo_ranks {
    pub(crate) ranks: Ranks,
    /// This rank's fraction of the cores.
    pub(crate) pool: Arc<ThreadPool>,
}

impl Handle for spargo_ranks {
    const NAME: &'static str = "spargo_ranks";
}

/// A communicator whose context is released with it.
struct Owned(spargo_communicator);

// SAFETY: the header says that any thread may call the functions, one at a time.
unsafe impl Send for Owned {}
// SAFETY: as above.
unsafe impl Sync for Owned {}

impl Drop for Owned {
    fn drop(&mut self) {
        if let Some(release) = self.0.release {
            // SAFETY: the context is the communicator's own, and is not used again.
            unsafe { release(self.0.context) }
        }
    }
}

fn checked(code: Option<c_int>, function: &str) -> Result<()> {
    match code {
        Some(0) => Ok(()),
        Some(code) => {
            Err(Error::DeviceFault(format!("the communicator's {function} has failed with the code {code}")))
        }
        None => Err(invalid!("the communicator's {function} is NULL")),
    }
}

// The library keeps each length, and the total of a gather, within a `c_int`.
impl Communicator for Owned {
    fn rank(&self) -> usize {
        self.0.rank as usize
    }

    fn size(&self) -> usize {
        self.0.size as usize
    }

    fn all_gather(&self, own: &[u8], lengths: &[usize], all: &mut [u8]) -> Result<()> {
        let lengths = Vec::from_iter(lengths.iter().map(|&length| length as c_int));
        let starts =
            Vec::from_iter(lengths.iter().scan(0, |end, length| Some(std::mem::replace(end, *end + length))));
        // SAFETY: there is a length and a start for each rank, and `all` has room for the sum of the lengths.
        let code = self.0.all_gather.map(|all_gather| unsafe {
            all_gather(
                self.0.context,
                own.as_ptr().cast(),
                lengths.as_ptr(),
                starts.as_ptr(),
                all.as_mut_ptr().cast(),
            )
        });
        checked(code, "all_gather")
    }

    fn all_to_all(&self, sent: &[u64], received: &mut [u64]) -> Result<()> {
        // SAFETY: both have a number for each rank.
        let code = self
            .0
            .all_to_all
            .map(|all_to_all| unsafe { all_to_all(self.0.context, sent.as_ptr(), received.as_mut_ptr()) });
        checked(code, "all_to_all")
    }

    fn exchange(
        &self,
        sends: &[(usize, &[u8])],
        receives: &mut [(usize, &mut [u8])],
        meanwhile: &mut dyn FnMut(),
    ) -> Result<()> {
        let message = |rank: usize, bytes: *mut [u8]| spargo_message {
            rank: rank as c_int,
            length: bytes.len() as c_int,
            bytes: bytes.cast(),
        };
        let sends =
            Vec::from_iter(sends.iter().map(|&(rank, bytes)| message(rank, (&raw const *bytes).cast_mut())));
        let receives =
            Vec::from_iter(receives.iter_mut().map(|(rank, bytes)| message(*rank, &raw mut **bytes)));
        // SAFETY: the buffers stay borrowed until the wait below has returned.
        let code = self.0.start.map(|start| unsafe {
            start(
                self.0.context,
                receives.len() as c_int,
                receives.as_ptr(),
                sends.len() as c_int,
                sends.as_ptr(),
            )
        });
        checked(code, "start")?;
        meanwhile();
        // SAFETY: the context is the communicator's own.
        checked(self.0.wait.map(|wait| unsafe { wait(self.0.context) }), "wait")
    }
}

/// Makes the ranks of a communicator; spargo_ranks_from_mpi in spargo_mpi.h calls this for you. It takes over the
/// communicator's context, also if it fails.
///
/// This call is collective: all ranks make it, in the same order. So is every call on a distributed matrix or its
/// solver, except those for the report. An error on one rank is then the same error on all, unless it is that of the
/// call's first argument.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn spargo_ranks_create(
    ranks: *mut *mut spargo_ranks,
    communicator: *const spargo_communicator,
) -> spargo_status {
    let owned = (!communicator.is_null()).then(|| Owned(communicator.read_unaligned()));
    handle::create(ranks, "ranks", || {
        let owned = owned.ok_or_else(|| invalid!("communicator is NULL"))?;
        let spargo_communicator { rank, size, all_gather, all_to_all, start, wait, refusal, .. } = owned.0;
        require!(refusal.is_null(), "{}", text(refusal, "refusal")?);
        require!((0..size).contains(&rank), "the communicator gives this process the rank {rank} of {size}");
        let is_complete = all_gather.is_some() && all_to_all.is_some() && start.is_some() && wait.is_some();
        require!(is_complete, "a function of the communicator is NULL");
        let ranks = Ranks::new(owned)?;
        let pool = ranks.together(|| ThreadPool::new(ranks.threads()))?.into();
        Ok(spargo_ranks { ranks, pool })
    })
}

/// Makes a distributed matrix from each rank's consecutive rows. Rank 0 has the first rows, and a rank may have none.
/// `block_rows` counts this rank's rows of blocks, and `offsets` starts at `index_base` on every rank. `columns` count
/// the blocks of the whole matrix. The device "cuda" is a GPU by the rank's number within its machine. The rest is as
/// for spargo_matrix_from_blocks.
///
/// It serves spargo_solver_create, which then iterates, and spargo_matrix_apply. Every vector has this rank's entries.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn spargo_matrix_from_own_rows(
    matrix: *mut *mut spargo_matrix,
    ranks: *const spargo_ranks,
    value_type: spargo_value_type,
    index_type: spargo_index_type,
    block_rows: i64,
    block_size: i64,
    block_layout: spargo_layout,
    index_base: i64,
    offsets: *const c_void,
    columns: *const c_void,
    values: *const c_void,
    device: *const c_char,
) -> spargo_status {
    handle::create(matrix, "matrix", || {
        let group = handle::with(ranks, "ranks", |group| Ok(group.clone()))?;
        let ranks = group.ranks.clone();
        let ((format, block_rows), device) = ranks.together(|| {
            let device = device_or_that_of(&ranks.device_name(text(device, "device")?), values)?;
            Ok((format_of(block_rows, block_size, block_layout, index_base)?, device))
        })?;
        let mut context = Context::new(device, format.index_base);
        context.ranks = Some(group);
        context.run(|arrays| {
            with_type!(index_type, I: Index => {
                let (offsets, blocks) = arrays.offsets::<I>(offsets, block_rows)?;
                let (offsets, columns) = (offsets.to_vec()?, arrays.input_on::<I>(&Device::cpu(), columns, blocks, "columns")?);
                let lengths = (block_rows * format.block_size, blocks * format.block_size.pow(2));
                with_type!(value_type, T: Scalar => {
                    let values = arrays.input_on::<T>(&context.device, values, lengths.1, "values")?;
                    let rows = distributed::Matrix::with_format(&ranks, format, &offsets, columns.as_slice()?, &values)?;
                    Ok(spargo_matrix::new(&context, value_type, lengths, Stored::Distributed(rows)))
                })
            })
        })
    })
}

/// Frees the ranks. Their communicator is released once their matrices and solvers are destroyed too.
#[unsafe(no_mangle)]
pub extern "C" fn spargo_ranks_destroy(ranks: *mut spargo_ranks) -> spargo_status {
    handle::destroy(ranks, "ranks")
}
