// spargo_ranks_from_mpi of the Fortran module. Compile it with your MPI's C compiler, and link it with your program.

#include <spargo_mpi.h>

spargo_status spargo_ranks_from_fortran_mpi(spargo_ranks **ranks, int comm);

spargo_status spargo_ranks_from_fortran_mpi(spargo_ranks **ranks, int comm) {
    // Before MPI starts, no handle can be converted, and the call refuses whichever communicator it gets.
    int is_initialized = 0;
    MPI_Initialized(&is_initialized);
    return spargo_ranks_from_mpi(ranks, is_initialized ? MPI_Comm_f2c((MPI_Fint)comm) : MPI_COMM_NULL);
}
