// Distributed solves over your own MPI. This header is compiled with your program, so libspargo links no MPI.
// Its one function is spargo_ranks_from_mpi, at the end. spargo.h has the distributed matrix and its rules.

#ifndef SPARGO_MPI_H
#define SPARGO_MPI_H

#include <mpi.h>
#include <spargo.h>
#include <stdlib.h>

// The names that start with spargo_mpi_ are not for your use.
typedef struct spargo_mpi_state {
    MPI_Comm comm;
    int rank;
    int size;
    // The requests of the exchange that is under way, and the room for them.
    MPI_Request *requests;
    int num_requests;
    int capacity;
} spargo_mpi_state;

static inline int spargo_mpi_all_gather(void *context, const void *own, const int *lengths, const int *starts,
                                        void *all) {
    const spargo_mpi_state *state = (const spargo_mpi_state *)context;
    const int length = lengths[state->rank];
    for (int rank = 0; rank < state->size; rank++) {
        if (lengths[rank] != length) {
            return MPI_Allgatherv(own, length, MPI_BYTE, all, lengths, starts, MPI_BYTE, state->comm);
        }
    }
    // MPI has quicker algorithms for equal lengths, which every inner product has.
    return MPI_Allgather(own, length, MPI_BYTE, all, length, MPI_BYTE, state->comm);
}

static inline int spargo_mpi_all_to_all(void *context, const uint64_t *sent, uint64_t *received) {
    const spargo_mpi_state *state = (const spargo_mpi_state *)context;
    return MPI_Alltoall(sent, 1, MPI_UINT64_T, received, 1, MPI_UINT64_T, state->comm);
}

static inline int spargo_mpi_start(void *context, int num_receives, const spargo_message *receives, int num_sends,
                                   const spargo_message *sends) {
    spargo_mpi_state *state = (spargo_mpi_state *)context;
    state->num_requests = num_receives + num_sends;
    if (state->num_requests > state->capacity) {
        free(state->requests);
        state->capacity = state->num_requests;
        state->requests = (MPI_Request *)calloc((size_t)state->capacity, sizeof(MPI_Request));
        // The other ranks are waiting for this one, and cannot be told.
        if (state->requests == NULL) return MPI_Abort(state->comm, MPI_ERR_NO_MEM);
    }
    int code = MPI_SUCCESS;
    for (int k = 0; k < num_receives && code == MPI_SUCCESS; k++) {
        const spargo_message from = receives[k];
        code = MPI_Irecv(from.bytes, from.length, MPI_BYTE, from.rank, 0, state->comm, &state->requests[k]);
    }
    for (int k = 0; k < num_sends && code == MPI_SUCCESS; k++) {
        const spargo_message to = sends[k];
        code = MPI_Isend(to.bytes, to.length, MPI_BYTE, to.rank, 0, state->comm, &state->requests[num_receives + k]);
    }
    return code;
}

static inline int spargo_mpi_wait(void *context) {
    spargo_mpi_state *state = (spargo_mpi_state *)context;
    int code = MPI_SUCCESS;
    for (int k = 0; k < state->num_requests && code == MPI_SUCCESS; k++) {
        code = MPI_Wait(&state->requests[k], MPI_STATUS_IGNORE);
    }
    return code;
}

static inline void spargo_mpi_release(void *context) {
    spargo_mpi_state *state = (spargo_mpi_state *)context;
    int is_finalized = 0;
    MPI_Finalized(&is_finalized);
    if (!is_finalized) MPI_Comm_free(&state->comm);
    free(state->requests);
    free(state);
}

// Why a communicator cannot be used, or NULL if it can.
static inline const char *spargo_mpi_refusal(MPI_Comm comm) {
    int is_initialized = 0;
    int is_finalized = 0;
    MPI_Initialized(&is_initialized);
    MPI_Finalized(&is_finalized);
    if (!is_initialized || is_finalized) return "MPI is not initialized, or has been finalized";
    if (comm == MPI_COMM_NULL) return "comm is MPI_COMM_NULL";

    int level = MPI_THREAD_SINGLE;
    MPI_Query_thread(&level);
    if (level < MPI_THREAD_SERIALIZED)
        return "MPI must be started by MPI_Init_thread, with MPI_THREAD_SERIALIZED or more";
    int is_intercommunicator = 0;
    MPI_Comm_test_inter(comm, &is_intercommunicator);
    return is_intercommunicator ? "comm is an intercommunicator" : NULL;
}

// Makes the ranks of `comm`, for spargo_matrix_from_own_rows. It is collective. spargo works on a duplicate of `comm`,
// so no message of yours can meet one of its own. MPI must allow MPI_THREAD_SERIALIZED, since spargo calls it from a
// thread of its own while yours waits. An error within MPI ends the job.
static inline spargo_status spargo_ranks_from_mpi(spargo_ranks **ranks, MPI_Comm comm) {
    spargo_communicator communicator = {
        NULL, 0, 0, spargo_mpi_all_gather, spargo_mpi_all_to_all, spargo_mpi_start, spargo_mpi_wait, NULL, NULL};
    communicator.refusal = spargo_mpi_refusal(comm);
    if (communicator.refusal == NULL) {
        spargo_mpi_state *state = (spargo_mpi_state *)calloc(1, sizeof(spargo_mpi_state));
        if (state == NULL) {
            MPI_Abort(comm, MPI_ERR_NO_MEM);
            return SPARGO_OUT_OF_MEMORY;
        }
        MPI_Comm_dup(comm, &state->comm);
        MPI_Comm_set_errhandler(state->comm, MPI_ERRORS_ARE_FATAL);
        MPI_Comm_rank(state->comm, &state->rank);
        MPI_Comm_size(state->comm, &state->size);
        communicator.context = state;
        communicator.rank = state->rank;
        communicator.size = state->size;
        communicator.release = spargo_mpi_release;
    }
    return spargo_ranks_create(ranks, &communicator);
}

#endif // SPARGO_MPI_H
