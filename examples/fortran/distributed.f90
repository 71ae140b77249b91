! A tridiagonal system whose rows are spread over MPI ranks.
!
!     mpicc -c $(pkg-config --cflags spargo) $(pkg-config --variable=fortran_mpi spargo)
!     mpifort $(pkg-config --variable=fortran_module spargo) distributed.f90 spargo_mpi.o $(pkg-config --libs spargo)
!     mpirun -n 2 ./a.out
program distributed
    use, intrinsic :: iso_c_binding, only: c_double, c_int, c_int64_t
    use mpi_f08, only: mpi_comm_rank, mpi_comm_size, mpi_comm_world, mpi_finalize, mpi_init_thread, &
        mpi_thread_serialized
    use spargo, only: SPARGO_COLUMN_MAJOR, SPARGO_F64, SPARGO_I64, SPARGO_OK, spargo_last_error, spargo_matrix, &
        spargo_matrix_apply, spargo_matrix_destroy, spargo_matrix_from_own_rows, spargo_ranks, spargo_ranks_destroy, &
        spargo_ranks_from_mpi, spargo_solver, spargo_solver_create, spargo_solver_destroy, spargo_solver_solve
    implicit none (type, external)

    ! Each rank has n rows. Their columns are those of the whole matrix, and count from 1.
    integer, parameter :: n = 2000
    integer(c_int64_t) :: offsets(n + 1), columns(3 * n), row, column, next
    real(c_double) :: values(3 * n), solution(n), b(n), x(n)
    integer :: level, rank, num_ranks, i
    type(spargo_ranks) :: ranks
    type(spargo_matrix) :: a
    type(spargo_solver) :: solver

    call mpi_init_thread(mpi_thread_serialized, level)
    call mpi_comm_rank(mpi_comm_world, rank)
    call mpi_comm_size(mpi_comm_world, num_ranks)

    next = 1
    do i = 1, n
        row = int(rank, c_int64_t) * n + i
        offsets(i) = next
        solution(i) = cos(real(row, c_double))
        do column = max(row - 1, 1_c_int64_t), min(row + 1, int(num_ranks, c_int64_t) * n)
            columns(next) = column
            values(next) = merge(2.01_c_double, -1.0_c_double, column == row)
            next = next + 1
        end do
    end do
    offsets(n + 1) = next

    call check(spargo_ranks_from_mpi(ranks, mpi_comm_world%mpi_val))
    call check(spargo_matrix_from_own_rows(a, ranks, SPARGO_F64, SPARGO_I64, n, 1, SPARGO_COLUMN_MAJOR, 1, offsets, &
        columns, values))
    call check(spargo_matrix_apply(a, solution, b))
    call check(spargo_solver_create(solver, a, "rtol=1e-12"))
    call check(spargo_solver_solve(solver, 1, b, x))
    print "(a, i0, a, es8.1)", "rank ", rank, " has an error of", maxval(abs(x - solution))
    if (any(abs(x - solution) > 1e-8_c_double)) error stop "wrong solution"

    call check(spargo_solver_destroy(solver))
    call check(spargo_matrix_destroy(a))
    call check(spargo_ranks_destroy(ranks))
    call mpi_finalize()

contains

    subroutine check(status)
        integer(c_int), intent(in) :: status
        if (status /= SPARGO_OK) error stop spargo_last_error()
    end subroutine check

end program distributed
