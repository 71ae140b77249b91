! spargo for Fortran 2018. This file is generated from spargo.h, which describes each function.
!
! The functions have the names and the arguments that they have in C, and return the same codes. But:
!   - A size is a default integer. Only num_entries, num_edges and the spacings of a batch are of the kind c_int64_t.
!   - A string is an ordinary one, whose trailing blanks do not count. spargo_string reads the texts that C gives.
!   - An argument that C would pass as NULL is left out.
!   - An array may have any rank. The first index changes fastest, so several vectors are the columns of a matrix.
!   - As in C, the compiler cannot check that an array has the type and the kind that you have named.
!   - A handle that is destroyed becomes null.
module spargo
    use, intrinsic :: iso_c_binding, only: c_char, c_double, c_f_pointer, c_funptr, c_int, c_int64_t, c_null_char, &
        c_null_ptr, c_ptr
    implicit none (type, external)
    private

    public :: spargo_last_error, spargo_version, spargo_string, spargo_progress, spargo_ranks_from_mpi
    integer(c_int), parameter, public :: SPARGO_F32 = 101
    integer(c_int), parameter, public :: SPARGO_F64 = 102
    integer(c_int), parameter, public :: SPARGO_COMPLEX_F32 = 103
    integer(c_int), parameter, public :: SPARGO_COMPLEX_F64 = 104
    integer(c_int), parameter, public :: SPARGO_F16 = 105
    integer(c_int), parameter, public :: SPARGO_BF16 = 106
    integer(c_int), parameter, public :: SPARGO_I32 = 201
    integer(c_int), parameter, public :: SPARGO_I64 = 202
    integer(c_int), parameter, public :: SPARGO_ROW_MAJOR = 301
    integer(c_int), parameter, public :: SPARGO_COLUMN_MAJOR = 302
    integer(c_int), parameter, public :: SPARGO_LOWER = 401
    integer(c_int), parameter, public :: SPARGO_UPPER = 402
    integer(c_int), parameter, public :: SPARGO_SYMMETRIC = 501
    integer(c_int), parameter, public :: SPARGO_HERMITIAN = 502
    integer(c_int), parameter, public :: SPARGO_OK = 0
    integer(c_int), parameter, public :: SPARGO_INVALID_ARGUMENT = 1
    integer(c_int), parameter, public :: SPARGO_NOT_FINITE = 2
    integer(c_int), parameter, public :: SPARGO_PATTERN_CHANGED = 3
    integer(c_int), parameter, public :: SPARGO_NOT_SYMMETRIC = 4
    integer(c_int), parameter, public :: SPARGO_NOT_POSITIVE_DEFINITE = 5
    integer(c_int), parameter, public :: SPARGO_SINGULAR = 6
    integer(c_int), parameter, public :: SPARGO_FACTORIZATION_FAILED = 7
    integer(c_int), parameter, public :: SPARGO_NOT_CONVERGED = 8
    integer(c_int), parameter, public :: SPARGO_OUT_OF_MEMORY = 9
    integer(c_int), parameter, public :: SPARGO_DEVICE_UNAVAILABLE = 10
    integer(c_int), parameter, public :: SPARGO_DEVICE_FAULT = 11
    integer(c_int), parameter, public :: SPARGO_FILE_ERROR = 12
    integer(c_int), parameter, public :: SPARGO_CANCELLED = 13
    integer(c_int), parameter, public :: SPARGO_INTERNAL_ERROR = 14

    type, bind(c), public :: spargo_factor
        type(c_ptr) :: handle = c_null_ptr
    end type spargo_factor


    type, bind(c), public :: spargo_graph
        type(c_ptr) :: handle = c_null_ptr
    end type spargo_graph


    type, bind(c), public :: spargo_matrix
        type(c_ptr) :: handle = c_null_ptr
    end type spargo_matrix


    type, bind(c), public :: spargo_preconditioner
        type(c_ptr) :: handle = c_null_ptr
    end type spargo_preconditioner


    type, bind(c), public :: spargo_ranks
        type(c_ptr) :: handle = c_null_ptr
    end type spargo_ranks


    type, bind(c), public :: spargo_solver
        type(c_ptr) :: handle = c_null_ptr
    end type spargo_solver


    type, bind(c), public :: spargo_vecchia
        type(c_ptr) :: handle = c_null_ptr
    end type spargo_vecchia


    type, bind(c), public :: spargo_report
        integer(c_int) :: converged
        integer(c_int) :: met_tolerance
        real(c_double) :: iterations
        real(c_double) :: relative_residual
        real(c_double) :: scaled_residual
        real(c_double) :: backward_error
        real(c_double) :: error_estimate
        integer(c_int64_t) :: perturbed_pivots
        integer(c_int64_t) :: inertia(3)
        integer(c_int64_t) :: levels
        real(c_double) :: operator_complexity
        integer(c_int64_t) :: pressure_index
        integer(c_int64_t) :: history_length
        real(c_double) :: analyze_seconds
        real(c_double) :: factor_seconds
        character(kind=c_char) :: device(16)
        character(kind=c_char) :: method(16)
        character(kind=c_char) :: preconditioner(64)
        character(kind=c_char) :: stop(32)
        character(kind=c_char) :: reason(512)
        character(kind=c_char) :: notes(1024)
    end type spargo_report


    type, bind(c), public :: spargo_vecchia_summary
        integer(c_int64_t) :: num_sites
        integer(c_int64_t) :: neighbors
        integer(c_int64_t) :: nnz
        real(c_double) :: lambda
        real(c_double) :: objective
        integer(c_int64_t) :: num_singular
        integer(c_int64_t) :: num_unobserved
    end type spargo_vecchia_summary

    public :: spargo_last_error_row
    public :: spargo_set_stream
    public :: spargo_set_num_threads
    public :: spargo_set_progress
    public :: spargo_matrix_from_rows
    public :: spargo_matrix_from_blocks
    public :: spargo_matrix_from_columns
    public :: spargo_matrix_from_triplets
    public :: spargo_matrix_mirror
    public :: spargo_matrix_set_values
    public :: spargo_matrix_apply
    public :: spargo_matrix_destroy
    public :: spargo_matrix_set_coordinates
    public :: spargo_matrix_set_null_space
    public :: spargo_matrix_set_pressure_weights
    public :: spargo_matrix_set_ordering
    public :: spargo_solver_create
    public :: spargo_solver_refactor
    public :: spargo_solver_solve
    public :: spargo_solver_solve_from
    public :: spargo_solver_destroy
    public :: spargo_solver_report
    public :: spargo_solver_history
    public :: spargo_preconditioner_create
    public :: spargo_preconditioner_refactor
    public :: spargo_preconditioner_apply
    public :: spargo_preconditioner_destroy
    public :: spargo_cholesky
    public :: spargo_ldl
    public :: spargo_lu
    public :: spargo_factor_refactor
    public :: spargo_factor_solve
    public :: spargo_factor_solve_transposed
    public :: spargo_factor_size
    public :: spargo_factor_inertia
    public :: spargo_factor_log_determinant
    public :: spargo_factor_selected_inverse
    public :: spargo_factor_destroy
    public :: spargo_dense_cholesky
    public :: spargo_dense_solve
    public :: spargo_batch_cholesky
    public :: spargo_batch_solve
    public :: spargo_batch_log_determinants
    public :: spargo_graph_from_edges
    public :: spargo_graph_from_rows
    public :: spargo_gspmm
    public :: spargo_graph_destroy
    public :: spargo_vecchia_fit
    public :: spargo_vecchia_fit_pattern
    public :: spargo_vecchia_describe
    public :: spargo_vecchia_factor
    public :: spargo_vecchia_mean
    public :: spargo_vecchia_log_likelihoods
    public :: spargo_vecchia_save
    public :: spargo_vecchia_load
    public :: spargo_vecchia_destroy
    public :: spargo_matrix_from_own_rows
    public :: spargo_ranks_destroy

    abstract interface
        ! Pass c_funloc of such a function to spargo_set_progress.
        function spargo_progress(context, task, fraction, detail) bind(c) result(cancels)
            import :: c_char, c_double, c_int, c_ptr
            implicit none (type, external)
            type(c_ptr), value, intent(in) :: context
            character(kind=c_char), intent(in) :: task(*), detail(*)
            real(c_double), value, intent(in) :: fraction
            integer(c_int) :: cancels
        end function spargo_progress
    end interface

    interface
        ! It is in spargo_mpi.c, beside this file. With the module mpi_f08, pass comm%mpi_val.
        function spargo_ranks_from_mpi(ranks, comm) bind(c, name="spargo_ranks_from_fortran_mpi") result(status)
            import :: c_int, spargo_ranks
            implicit none (type, external)
            type(spargo_ranks), intent(out) :: ranks
            integer(c_int), value, intent(in) :: comm
            integer(c_int) :: status
        end function spargo_ranks_from_mpi
    end interface

contains

    ! The characters before the first NUL.
    function spargo_string(characters) result(string)
        character(kind=c_char), intent(in) :: characters(*)
        character(len=:), allocatable :: string
        integer :: length
        length = 0
        do while (characters(length + 1) /= c_null_char)
            length = length + 1
        end do
        string = transfer(characters(:length), repeat(" ", length))
    end function spargo_string

    ! A string of C. spargo_string stops at its end, so the bound here need only be large enough.
    function from_c(address) result(string)
        type(c_ptr), intent(in) :: address
        character(len=:), allocatable :: string
        character(kind=c_char), pointer :: characters(:)
        call c_f_pointer(address, characters, [huge(0_c_int)])
        string = spargo_string(characters)
    end function from_c

    ! A string for C, which is empty if it is left out.
    function to_c(string) result(terminated)
        character(len=*), intent(in), optional :: string
        character(kind=c_char, len=:), allocatable :: terminated
        terminated = c_null_char
        if (present(string)) terminated = trim(string) // c_null_char
    end function to_c

    function spargo_last_error() result(message)
        character(len=:), allocatable :: message
        interface
            function in_c() bind(c, name="spargo_last_error") result(address)
                import :: c_ptr
                implicit none (type, external)
                type(c_ptr) :: address
            end function in_c
        end interface
        message = from_c(in_c())
    end function spargo_last_error

    function spargo_version() result(version)
        character(len=:), allocatable :: version
        interface
            function in_c() bind(c, name="spargo_version") result(address)
                import :: c_ptr
                implicit none (type, external)
                type(c_ptr) :: address
            end function in_c
        end interface
        version = from_c(in_c())
    end function spargo_version

    function spargo_last_error_row() result(answer)
        integer(c_int64_t) :: answer
        interface
            function in_c() bind(c, name="spargo_last_error_row") result(answer)
                import
                implicit none (type, external)
                integer(c_int64_t) :: answer
            end function in_c
        end interface
        answer = in_c()
    end function spargo_last_error_row

    function spargo_set_stream(device, stream) result(answer)
        character(len=*), intent(in), optional :: device
        type(c_ptr), value, intent(in) :: stream
        integer(c_int) :: answer
        interface
            function in_c(device, stream) bind(c, name="spargo_set_stream") result(answer)
                import
                implicit none (type, external)
                character(kind=c_char), intent(in) :: device(*)
                type(c_ptr), value, intent(in) :: stream
                integer(c_int) :: answer
            end function in_c
        end interface
        answer = in_c(to_c(device), stream)
    end function spargo_set_stream

    function spargo_set_num_threads(count) result(answer)
        integer, intent(in) :: count
        integer(c_int) :: answer
        interface
            function in_c(count) bind(c, name="spargo_set_num_threads") result(answer)
                import
                implicit none (type, external)
                integer(c_int64_t), value, intent(in) :: count
                integer(c_int) :: answer
            end function in_c
        end interface
        answer = in_c(int(count, c_int64_t))
    end function spargo_set_num_threads

    function spargo_set_progress(callback, context) result(answer)
        type(c_funptr), value, intent(in) :: callback
        type(c_ptr), value, intent(in) :: context
        integer(c_int) :: answer
        interface
            function in_c(callback, context) bind(c, name="spargo_set_progress") result(answer)
                import
                implicit none (type, external)
                type(c_funptr), value, intent(in) :: callback
                type(c_ptr), value, intent(in) :: context
                integer(c_int) :: answer
            end function in_c
        end interface
        answer = in_c(callback, context)
    end function spargo_set_progress

    function spargo_matrix_from_rows(matrix, value_type, index_type, block_rows, block_size, index_base, offsets, &
            columns, values, device) result(answer)
        type(spargo_matrix), intent(out) :: matrix
        integer(c_int), value, intent(in) :: value_type
        integer(c_int), value, intent(in) :: index_type
        integer, intent(in) :: block_rows
        integer, intent(in) :: block_size
        integer, intent(in) :: index_base
        type(*), intent(in) :: offsets(*)
        type(*), intent(in) :: columns(*)
        type(*), intent(in) :: values(*)
        character(len=*), intent(in), optional :: device
        integer(c_int) :: answer
        interface
            function in_c(matrix, value_type, index_type, block_rows, block_size, index_base, offsets, columns, &
                    values, device) bind(c, name="spargo_matrix_from_rows") result(answer)
                import
                implicit none (type, external)
                type(spargo_matrix), intent(out) :: matrix
                integer(c_int), value, intent(in) :: value_type
                integer(c_int), value, intent(in) :: index_type
                integer(c_int64_t), value, intent(in) :: block_rows
                integer(c_int64_t), value, intent(in) :: block_size
                integer(c_int64_t), value, intent(in) :: index_base
                type(*), intent(in) :: offsets(*)
                type(*), intent(in) :: columns(*)
                type(*), intent(in) :: values(*)
                character(kind=c_char), intent(in) :: device(*)
                integer(c_int) :: answer
            end function in_c
        end interface
        answer = in_c(matrix, value_type, index_type, int(block_rows, c_int64_t), int(block_size, c_int64_t), &
                int(index_base, c_int64_t), offsets, columns, values, to_c(device))
    end function spargo_matrix_from_rows

    function spargo_matrix_from_blocks(matrix, value_type, index_type, block_rows, block_size, block_layout, &
            index_base, offsets, columns, values, device) result(answer)
        type(spargo_matrix), intent(out) :: matrix
        integer(c_int), value, intent(in) :: value_type
        integer(c_int), value, intent(in) :: index_type
        integer, intent(in) :: block_rows
        integer, intent(in) :: block_size
        integer(c_int), value, intent(in) :: block_layout
        integer, intent(in) :: index_base
        type(*), intent(in) :: offsets(*)
        type(*), intent(in) :: columns(*)
        type(*), intent(in) :: values(*)
        character(len=*), intent(in), optional :: device
        integer(c_int) :: answer
        interface
            function in_c(matrix, value_type, index_type, block_rows, block_size, block_layout, index_base, &
                    offsets, columns, values, device) bind(c, name="spargo_matrix_from_blocks") result(answer)
                import
                implicit none (type, external)
                type(spargo_matrix), intent(out) :: matrix
                integer(c_int), value, intent(in) :: value_type
                integer(c_int), value, intent(in) :: index_type
                integer(c_int64_t), value, intent(in) :: block_rows
                integer(c_int64_t), value, intent(in) :: block_size
                integer(c_int), value, intent(in) :: block_layout
                integer(c_int64_t), value, intent(in) :: index_base
                type(*), intent(in) :: offsets(*)
                type(*), intent(in) :: columns(*)
                type(*), intent(in) :: values(*)
                character(kind=c_char), intent(in) :: device(*)
                integer(c_int) :: answer
            end function in_c
        end interface
        answer = in_c(matrix, value_type, index_type, int(block_rows, c_int64_t), int(block_size, c_int64_t), &
                block_layout, int(index_base, c_int64_t), offsets, columns, values, to_c(device))
    end function spargo_matrix_from_blocks

    function spargo_matrix_from_columns(matrix, value_type, index_type, n, index_base, offsets, rows, values, &
            device) result(answer)
        type(spargo_matrix), intent(out) :: matrix
        integer(c_int), value, intent(in) :: value_type
        integer(c_int), value, intent(in) :: index_type
        integer, intent(in) :: n
        integer, intent(in) :: index_base
        type(*), intent(in) :: offsets(*)
        type(*), intent(in) :: rows(*)
        type(*), intent(in) :: values(*)
        character(len=*), intent(in), optional :: device
        integer(c_int) :: answer
        interface
            function in_c(matrix, value_type, index_type, n, index_base, offsets, rows, values, device) bind(c, &
                    name="spargo_matrix_from_columns") result(answer)
                import
                implicit none (type, external)
                type(spargo_matrix), intent(out) :: matrix
                integer(c_int), value, intent(in) :: value_type
                integer(c_int), value, intent(in) :: index_type
                integer(c_int64_t), value, intent(in) :: n
                integer(c_int64_t), value, intent(in) :: index_base
                type(*), intent(in) :: offsets(*)
                type(*), intent(in) :: rows(*)
                type(*), intent(in) :: values(*)
                character(kind=c_char), intent(in) :: device(*)
                integer(c_int) :: answer
            end function in_c
        end interface
        answer = in_c(matrix, value_type, index_type, int(n, c_int64_t), int(index_base, c_int64_t), offsets, rows, &
                values, to_c(device))
    end function spargo_matrix_from_columns

    function spargo_matrix_from_triplets(matrix, value_type, index_type, n, num_entries, index_base, rows, columns, &
            values, device) result(answer)
        type(spargo_matrix), intent(out) :: matrix
        integer(c_int), value, intent(in) :: value_type
        integer(c_int), value, intent(in) :: index_type
        integer, intent(in) :: n
        integer(c_int64_t), value, intent(in) :: num_entries
        integer, intent(in) :: index_base
        type(*), intent(in) :: rows(*)
        type(*), intent(in) :: columns(*)
        type(*), intent(in) :: values(*)
        character(len=*), intent(in), optional :: device
        integer(c_int) :: answer
        interface
            function in_c(matrix, value_type, index_type, n, num_entries, index_base, rows, columns, values, &
                    device) bind(c, name="spargo_matrix_from_triplets") result(answer)
                import
                implicit none (type, external)
                type(spargo_matrix), intent(out) :: matrix
                integer(c_int), value, intent(in) :: value_type
                integer(c_int), value, intent(in) :: index_type
                integer(c_int64_t), value, intent(in) :: n
                integer(c_int64_t), value, intent(in) :: num_entries
                integer(c_int64_t), value, intent(in) :: index_base
                type(*), intent(in) :: rows(*)
                type(*), intent(in) :: columns(*)
                type(*), intent(in) :: values(*)
                character(kind=c_char), intent(in) :: device(*)
                integer(c_int) :: answer
            end function in_c
        end interface
        answer = in_c(matrix, value_type, index_type, int(n, c_int64_t), num_entries, int(index_base, c_int64_t), &
                rows, columns, values, to_c(device))
    end function spargo_matrix_from_triplets

    function spargo_matrix_mirror(matrix, symmetry) result(answer)
        type(spargo_matrix), intent(in) :: matrix
        integer(c_int), value, intent(in) :: symmetry
        integer(c_int) :: answer
        interface
            function in_c(matrix, symmetry) bind(c, name="spargo_matrix_mirror") result(answer)
                import
                implicit none (type, external)
                type(c_ptr), value, intent(in) :: matrix
                integer(c_int), value, intent(in) :: symmetry
                integer(c_int) :: answer
            end function in_c
        end interface
        answer = in_c(matrix%handle, symmetry)
    end function spargo_matrix_mirror

    function spargo_matrix_set_values(matrix, values) result(answer)
        type(spargo_matrix), intent(in) :: matrix
        type(*), intent(in) :: values(*)
        integer(c_int) :: answer
        interface
            function in_c(matrix, values) bind(c, name="spargo_matrix_set_values") result(answer)
                import
                implicit none (type, external)
                type(c_ptr), value, intent(in) :: matrix
                type(*), intent(in) :: values(*)
                integer(c_int) :: answer
            end function in_c
        end interface
        answer = in_c(matrix%handle, values)
    end function spargo_matrix_set_values

    function spargo_matrix_apply(matrix, x, y) result(answer)
        type(spargo_matrix), intent(in) :: matrix
        type(*), intent(in) :: x(*)
        type(*), intent(inout) :: y(*)
        integer(c_int) :: answer
        interface
            function in_c(matrix, x, y) bind(c, name="spargo_matrix_apply") result(answer)
                import
                implicit none (type, external)
                type(c_ptr), value, intent(in) :: matrix
                type(*), intent(in) :: x(*)
                type(*), intent(inout) :: y(*)
                integer(c_int) :: answer
            end function in_c
        end interface
        answer = in_c(matrix%handle, x, y)
    end function spargo_matrix_apply

    function spargo_matrix_destroy(matrix) result(answer)
        type(spargo_matrix), intent(inout) :: matrix
        integer(c_int) :: answer
        interface
            function in_c(matrix) bind(c, name="spargo_matrix_destroy") result(answer)
                import
                implicit none (type, external)
                type(c_ptr), value, intent(in) :: matrix
                integer(c_int) :: answer
            end function in_c
        end interface
        answer = in_c(matrix%handle)
        matrix%handle = c_null_ptr
    end function spargo_matrix_destroy

    function spargo_matrix_set_coordinates(matrix, num_nodes, num_dimensions, coordinates) result(answer)
        type(spargo_matrix), intent(in) :: matrix
        integer, intent(in) :: num_nodes
        integer, intent(in) :: num_dimensions
        real(c_double), intent(in) :: coordinates(*)
        integer(c_int) :: answer
        interface
            function in_c(matrix, num_nodes, num_dimensions, coordinates) bind(c, &
                    name="spargo_matrix_set_coordinates") result(answer)
                import
                implicit none (type, external)
                type(c_ptr), value, intent(in) :: matrix
                integer(c_int64_t), value, intent(in) :: num_nodes
                integer(c_int64_t), value, intent(in) :: num_dimensions
                real(c_double), intent(in) :: coordinates(*)
                integer(c_int) :: answer
            end function in_c
        end interface
        answer = in_c(matrix%handle, int(num_nodes, c_int64_t), int(num_dimensions, c_int64_t), coordinates)
    end function spargo_matrix_set_coordinates

    function spargo_matrix_set_null_space(matrix, num_vectors, vectors) result(answer)
        type(spargo_matrix), intent(in) :: matrix
        integer, intent(in) :: num_vectors
        real(c_double), intent(in) :: vectors(*)
        integer(c_int) :: answer
        interface
            function in_c(matrix, num_vectors, vectors) bind(c, name="spargo_matrix_set_null_space") result(answer)
                import
                implicit none (type, external)
                type(c_ptr), value, intent(in) :: matrix
                integer(c_int64_t), value, intent(in) :: num_vectors
                real(c_double), intent(in) :: vectors(*)
                integer(c_int) :: answer
            end function in_c
        end interface
        answer = in_c(matrix%handle, int(num_vectors, c_int64_t), vectors)
    end function spargo_matrix_set_null_space

    function spargo_matrix_set_pressure_weights(matrix, weights) result(answer)
        type(spargo_matrix), intent(in) :: matrix
        real(c_double), intent(in) :: weights(*)
        integer(c_int) :: answer
        interface
            function in_c(matrix, weights) bind(c, name="spargo_matrix_set_pressure_weights") result(answer)
                import
                implicit none (type, external)
                type(c_ptr), value, intent(in) :: matrix
                real(c_double), intent(in) :: weights(*)
                integer(c_int) :: answer
            end function in_c
        end interface
        answer = in_c(matrix%handle, weights)
    end function spargo_matrix_set_pressure_weights

    function spargo_matrix_set_ordering(matrix, index_type, permutation) result(answer)
        type(spargo_matrix), intent(in) :: matrix
        integer(c_int), value, intent(in) :: index_type
        type(*), intent(in) :: permutation(*)
        integer(c_int) :: answer
        interface
            function in_c(matrix, index_type, permutation) bind(c, name="spargo_matrix_set_ordering") result(answer)
                import
                implicit none (type, external)
                type(c_ptr), value, intent(in) :: matrix
                integer(c_int), value, intent(in) :: index_type
                type(*), intent(in) :: permutation(*)
                integer(c_int) :: answer
            end function in_c
        end interface
        answer = in_c(matrix%handle, index_type, permutation)
    end function spargo_matrix_set_ordering

    function spargo_solver_create(solver, matrix, options) result(answer)
        type(spargo_solver), intent(out) :: solver
        type(spargo_matrix), intent(in) :: matrix
        character(len=*), intent(in), optional :: options
        integer(c_int) :: answer
        interface
            function in_c(solver, matrix, options) bind(c, name="spargo_solver_create") result(answer)
                import
                implicit none (type, external)
                type(spargo_solver), intent(out) :: solver
                type(c_ptr), value, intent(in) :: matrix
                character(kind=c_char), intent(in) :: options(*)
                integer(c_int) :: answer
            end function in_c
        end interface
        answer = in_c(solver, matrix%handle, to_c(options))
    end function spargo_solver_create

    function spargo_solver_refactor(solver, matrix) result(answer)
        type(spargo_solver), intent(in) :: solver
        type(spargo_matrix), intent(in) :: matrix
        integer(c_int) :: answer
        interface
            function in_c(solver, matrix) bind(c, name="spargo_solver_refactor") result(answer)
                import
                implicit none (type, external)
                type(c_ptr), value, intent(in) :: solver
                type(c_ptr), value, intent(in) :: matrix
                integer(c_int) :: answer
            end function in_c
        end interface
        answer = in_c(solver%handle, matrix%handle)
    end function spargo_solver_refactor

    function spargo_solver_solve(solver, num_rhs, b, x) result(answer)
        type(spargo_solver), intent(in) :: solver
        integer, intent(in) :: num_rhs
        type(*), intent(in) :: b(*)
        type(*), intent(inout) :: x(*)
        integer(c_int) :: answer
        interface
            function in_c(solver, num_rhs, b, x) bind(c, name="spargo_solver_solve") result(answer)
                import
                implicit none (type, external)
                type(c_ptr), value, intent(in) :: solver
                integer(c_int64_t), value, intent(in) :: num_rhs
                type(*), intent(in) :: b(*)
                type(*), intent(inout) :: x(*)
                integer(c_int) :: answer
            end function in_c
        end interface
        answer = in_c(solver%handle, int(num_rhs, c_int64_t), b, x)
    end function spargo_solver_solve

    function spargo_solver_solve_from(solver, num_rhs, b, guess, x) result(answer)
        type(spargo_solver), intent(in) :: solver
        integer, intent(in) :: num_rhs
        type(*), intent(in) :: b(*)
        type(*), intent(in) :: guess(*)
        type(*), intent(inout) :: x(*)
        integer(c_int) :: answer
        interface
            function in_c(solver, num_rhs, b, guess, x) bind(c, name="spargo_solver_solve_from") result(answer)
                import
                implicit none (type, external)
                type(c_ptr), value, intent(in) :: solver
                integer(c_int64_t), value, intent(in) :: num_rhs
                type(*), intent(in) :: b(*)
                type(*), intent(in) :: guess(*)
                type(*), intent(inout) :: x(*)
                integer(c_int) :: answer
            end function in_c
        end interface
        answer = in_c(solver%handle, int(num_rhs, c_int64_t), b, guess, x)
    end function spargo_solver_solve_from

    function spargo_solver_destroy(solver) result(answer)
        type(spargo_solver), intent(inout) :: solver
        integer(c_int) :: answer
        interface
            function in_c(solver) bind(c, name="spargo_solver_destroy") result(answer)
                import
                implicit none (type, external)
                type(c_ptr), value, intent(in) :: solver
                integer(c_int) :: answer
            end function in_c
        end interface
        answer = in_c(solver%handle)
        solver%handle = c_null_ptr
    end function spargo_solver_destroy

    function spargo_solver_report(solver, report) result(answer)
        type(spargo_solver), intent(in) :: solver
        type(spargo_report), intent(out) :: report
        integer(c_int) :: answer
        interface
            function in_c(solver, report) bind(c, name="spargo_solver_report") result(answer)
                import
                implicit none (type, external)
                type(c_ptr), value, intent(in) :: solver
                type(spargo_report), intent(out) :: report
                integer(c_int) :: answer
            end function in_c
        end interface
        answer = in_c(solver%handle, report)
    end function spargo_solver_report

    function spargo_solver_history(solver, capacity, residuals) result(answer)
        type(spargo_solver), intent(in) :: solver
        integer, intent(in) :: capacity
        real(c_double), intent(inout) :: residuals(*)
        integer(c_int) :: answer
        interface
            function in_c(solver, capacity, residuals) bind(c, name="spargo_solver_history") result(answer)
                import
                implicit none (type, external)
                type(c_ptr), value, intent(in) :: solver
                integer(c_int64_t), value, intent(in) :: capacity
                real(c_double), intent(inout) :: residuals(*)
                integer(c_int) :: answer
            end function in_c
        end interface
        answer = in_c(solver%handle, int(capacity, c_int64_t), residuals)
    end function spargo_solver_history

    function spargo_preconditioner_create(preconditioner, matrix, options) result(answer)
        type(spargo_preconditioner), intent(out) :: preconditioner
        type(spargo_matrix), intent(in) :: matrix
        character(len=*), intent(in), optional :: options
        integer(c_int) :: answer
        interface
            function in_c(preconditioner, matrix, options) bind(c, name="spargo_preconditioner_create") &
                    result(answer)
                import
                implicit none (type, external)
                type(spargo_preconditioner), intent(out) :: preconditioner
                type(c_ptr), value, intent(in) :: matrix
                character(kind=c_char), intent(in) :: options(*)
                integer(c_int) :: answer
            end function in_c
        end interface
        answer = in_c(preconditioner, matrix%handle, to_c(options))
    end function spargo_preconditioner_create

    function spargo_preconditioner_refactor(preconditioner, matrix) result(answer)
        type(spargo_preconditioner), intent(in) :: preconditioner
        type(spargo_matrix), intent(in) :: matrix
        integer(c_int) :: answer
        interface
            function in_c(preconditioner, matrix) bind(c, name="spargo_preconditioner_refactor") result(answer)
                import
                implicit none (type, external)
                type(c_ptr), value, intent(in) :: preconditioner
                type(c_ptr), value, intent(in) :: matrix
                integer(c_int) :: answer
            end function in_c
        end interface
        answer = in_c(preconditioner%handle, matrix%handle)
    end function spargo_preconditioner_refactor

    function spargo_preconditioner_apply(preconditioner, r, z) result(answer)
        type(spargo_preconditioner), intent(in) :: preconditioner
        type(*), intent(in) :: r(*)
        type(*), intent(inout) :: z(*)
        integer(c_int) :: answer
        interface
            function in_c(preconditioner, r, z) bind(c, name="spargo_preconditioner_apply") result(answer)
                import
                implicit none (type, external)
                type(c_ptr), value, intent(in) :: preconditioner
                type(*), intent(in) :: r(*)
                type(*), intent(inout) :: z(*)
                integer(c_int) :: answer
            end function in_c
        end interface
        answer = in_c(preconditioner%handle, r, z)
    end function spargo_preconditioner_apply

    function spargo_preconditioner_destroy(preconditioner) result(answer)
        type(spargo_preconditioner), intent(inout) :: preconditioner
        integer(c_int) :: answer
        interface
            function in_c(preconditioner) bind(c, name="spargo_preconditioner_destroy") result(answer)
                import
                implicit none (type, external)
                type(c_ptr), value, intent(in) :: preconditioner
                integer(c_int) :: answer
            end function in_c
        end interface
        answer = in_c(preconditioner%handle)
        preconditioner%handle = c_null_ptr
    end function spargo_preconditioner_destroy

    function spargo_cholesky(factor, matrix, options) result(answer)
        type(spargo_factor), intent(out) :: factor
        type(spargo_matrix), intent(in) :: matrix
        character(len=*), intent(in), optional :: options
        integer(c_int) :: answer
        interface
            function in_c(factor, matrix, options) bind(c, name="spargo_cholesky") result(answer)
                import
                implicit none (type, external)
                type(spargo_factor), intent(out) :: factor
                type(c_ptr), value, intent(in) :: matrix
                character(kind=c_char), intent(in) :: options(*)
                integer(c_int) :: answer
            end function in_c
        end interface
        answer = in_c(factor, matrix%handle, to_c(options))
    end function spargo_cholesky

    function spargo_ldl(factor, matrix, options) result(answer)
        type(spargo_factor), intent(out) :: factor
        type(spargo_matrix), intent(in) :: matrix
        character(len=*), intent(in), optional :: options
        integer(c_int) :: answer
        interface
            function in_c(factor, matrix, options) bind(c, name="spargo_ldl") result(answer)
                import
                implicit none (type, external)
                type(spargo_factor), intent(out) :: factor
                type(c_ptr), value, intent(in) :: matrix
                character(kind=c_char), intent(in) :: options(*)
                integer(c_int) :: answer
            end function in_c
        end interface
        answer = in_c(factor, matrix%handle, to_c(options))
    end function spargo_ldl

    function spargo_lu(factor, matrix, options) result(answer)
        type(spargo_factor), intent(out) :: factor
        type(spargo_matrix), intent(in) :: matrix
        character(len=*), intent(in), optional :: options
        integer(c_int) :: answer
        interface
            function in_c(factor, matrix, options) bind(c, name="spargo_lu") result(answer)
                import
                implicit none (type, external)
                type(spargo_factor), intent(out) :: factor
                type(c_ptr), value, intent(in) :: matrix
                character(kind=c_char), intent(in) :: options(*)
                integer(c_int) :: answer
            end function in_c
        end interface
        answer = in_c(factor, matrix%handle, to_c(options))
    end function spargo_lu

    function spargo_factor_refactor(factor, matrix) result(answer)
        type(spargo_factor), intent(in) :: factor
        type(spargo_matrix), intent(in) :: matrix
        integer(c_int) :: answer
        interface
            function in_c(factor, matrix) bind(c, name="spargo_factor_refactor") result(answer)
                import
                implicit none (type, external)
                type(c_ptr), value, intent(in) :: factor
                type(c_ptr), value, intent(in) :: matrix
                integer(c_int) :: answer
            end function in_c
        end interface
        answer = in_c(factor%handle, matrix%handle)
    end function spargo_factor_refactor

    function spargo_factor_solve(factor, num_rhs, b, x) result(answer)
        type(spargo_factor), intent(in) :: factor
        integer, intent(in) :: num_rhs
        type(*), intent(in) :: b(*)
        type(*), intent(inout) :: x(*)
        integer(c_int) :: answer
        interface
            function in_c(factor, num_rhs, b, x) bind(c, name="spargo_factor_solve") result(answer)
                import
                implicit none (type, external)
                type(c_ptr), value, intent(in) :: factor
                integer(c_int64_t), value, intent(in) :: num_rhs
                type(*), intent(in) :: b(*)
                type(*), intent(inout) :: x(*)
                integer(c_int) :: answer
            end function in_c
        end interface
        answer = in_c(factor%handle, int(num_rhs, c_int64_t), b, x)
    end function spargo_factor_solve

    function spargo_factor_solve_transposed(factor, conjugate, num_rhs, b, x) result(answer)
        type(spargo_factor), intent(in) :: factor
        integer(c_int), value, intent(in) :: conjugate
        integer, intent(in) :: num_rhs
        type(*), intent(in) :: b(*)
        type(*), intent(inout) :: x(*)
        integer(c_int) :: answer
        interface
            function in_c(factor, conjugate, num_rhs, b, x) bind(c, name="spargo_factor_solve_transposed") &
                    result(answer)
                import
                implicit none (type, external)
                type(c_ptr), value, intent(in) :: factor
                integer(c_int), value, intent(in) :: conjugate
                integer(c_int64_t), value, intent(in) :: num_rhs
                type(*), intent(in) :: b(*)
                type(*), intent(inout) :: x(*)
                integer(c_int) :: answer
            end function in_c
        end interface
        answer = in_c(factor%handle, conjugate, int(num_rhs, c_int64_t), b, x)
    end function spargo_factor_solve_transposed

    function spargo_factor_size(factor, nnz, perturbed_pivots) result(answer)
        type(spargo_factor), intent(in) :: factor
        integer(c_int64_t), intent(out), optional :: nnz
        integer(c_int64_t), intent(out), optional :: perturbed_pivots
        integer(c_int) :: answer
        interface
            function in_c(factor, nnz, perturbed_pivots) bind(c, name="spargo_factor_size") result(answer)
                import
                implicit none (type, external)
                type(c_ptr), value, intent(in) :: factor
                integer(c_int64_t), intent(out), optional :: nnz
                integer(c_int64_t), intent(out), optional :: perturbed_pivots
                integer(c_int) :: answer
            end function in_c
        end interface
        answer = in_c(factor%handle, nnz, perturbed_pivots)
    end function spargo_factor_size

    function spargo_factor_inertia(factor, positive, negative, zero) result(answer)
        type(spargo_factor), intent(in) :: factor
        integer(c_int64_t), intent(out), optional :: positive
        integer(c_int64_t), intent(out), optional :: negative
        integer(c_int64_t), intent(out), optional :: zero
        integer(c_int) :: answer
        interface
            function in_c(factor, positive, negative, zero) bind(c, name="spargo_factor_inertia") result(answer)
                import
                implicit none (type, external)
                type(c_ptr), value, intent(in) :: factor
                integer(c_int64_t), intent(out), optional :: positive
                integer(c_int64_t), intent(out), optional :: negative
                integer(c_int64_t), intent(out), optional :: zero
                integer(c_int) :: answer
            end function in_c
        end interface
        answer = in_c(factor%handle, positive, negative, zero)
    end function spargo_factor_inertia

    function spargo_factor_log_determinant(factor, log_determinant, sign) result(answer)
        type(spargo_factor), intent(in) :: factor
        real(c_double), intent(out), optional :: log_determinant
        type(*), intent(inout), optional :: sign
        integer(c_int) :: answer
        interface
            function in_c(factor, log_determinant, sign) bind(c, name="spargo_factor_log_determinant") &
                    result(answer)
                import
                implicit none (type, external)
                type(c_ptr), value, intent(in) :: factor
                real(c_double), intent(out), optional :: log_determinant
                type(*), intent(inout), optional :: sign
                integer(c_int) :: answer
            end function in_c
        end interface
        answer = in_c(factor%handle, log_determinant, sign)
    end function spargo_factor_log_determinant

    function spargo_factor_selected_inverse(factor, values, diagonal) result(answer)
        type(spargo_factor), intent(in) :: factor
        type(*), intent(inout), optional :: values(*)
        type(*), intent(inout), optional :: diagonal(*)
        integer(c_int) :: answer
        interface
            function in_c(factor, values, diagonal) bind(c, name="spargo_factor_selected_inverse") result(answer)
                import
                implicit none (type, external)
                type(c_ptr), value, intent(in) :: factor
                type(*), intent(inout), optional :: values(*)
                type(*), intent(inout), optional :: diagonal(*)
                integer(c_int) :: answer
            end function in_c
        end interface
        answer = in_c(factor%handle, values, diagonal)
    end function spargo_factor_selected_inverse

    function spargo_factor_destroy(factor) result(answer)
        type(spargo_factor), intent(inout) :: factor
        integer(c_int) :: answer
        interface
            function in_c(factor) bind(c, name="spargo_factor_destroy") result(answer)
                import
                implicit none (type, external)
                type(c_ptr), value, intent(in) :: factor
                integer(c_int) :: answer
            end function in_c
        end interface
        answer = in_c(factor%handle)
        factor%handle = c_null_ptr
    end function spargo_factor_destroy

    function spargo_dense_cholesky(value_type, layout, triangle, n, a, lda) result(answer)
        integer(c_int), value, intent(in) :: value_type
        integer(c_int), value, intent(in) :: layout
        integer(c_int), value, intent(in) :: triangle
        integer, intent(in) :: n
        type(*), intent(inout) :: a(*)
        integer, intent(in) :: lda
        integer(c_int) :: answer
        interface
            function in_c(value_type, layout, triangle, n, a, lda) bind(c, name="spargo_dense_cholesky") &
                    result(answer)
                import
                implicit none (type, external)
                integer(c_int), value, intent(in) :: value_type
                integer(c_int), value, intent(in) :: layout
                integer(c_int), value, intent(in) :: triangle
                integer(c_int64_t), value, intent(in) :: n
                type(*), intent(inout) :: a(*)
                integer(c_int64_t), value, intent(in) :: lda
                integer(c_int) :: answer
            end function in_c
        end interface
        answer = in_c(value_type, layout, triangle, int(n, c_int64_t), a, int(lda, c_int64_t))
    end function spargo_dense_cholesky

    function spargo_dense_solve(value_type, layout, triangle, n, a, lda, num_rhs, b, ldb) result(answer)
        integer(c_int), value, intent(in) :: value_type
        integer(c_int), value, intent(in) :: layout
        integer(c_int), value, intent(in) :: triangle
        integer, intent(in) :: n
        type(*), intent(in) :: a(*)
        integer, intent(in) :: lda
        integer, intent(in) :: num_rhs
        type(*), intent(inout) :: b(*)
        integer, intent(in) :: ldb
        integer(c_int) :: answer
        interface
            function in_c(value_type, layout, triangle, n, a, lda, num_rhs, b, ldb) bind(c, &
                    name="spargo_dense_solve") result(answer)
                import
                implicit none (type, external)
                integer(c_int), value, intent(in) :: value_type
                integer(c_int), value, intent(in) :: layout
                integer(c_int), value, intent(in) :: triangle
                integer(c_int64_t), value, intent(in) :: n
                type(*), intent(in) :: a(*)
                integer(c_int64_t), value, intent(in) :: lda
                integer(c_int64_t), value, intent(in) :: num_rhs
                type(*), intent(inout) :: b(*)
                integer(c_int64_t), value, intent(in) :: ldb
                integer(c_int) :: answer
            end function in_c
        end interface
        answer = in_c(value_type, layout, triangle, int(n, c_int64_t), a, int(lda, c_int64_t), int(num_rhs, &
                c_int64_t), b, int(ldb, c_int64_t))
    end function spargo_dense_solve

    function spargo_batch_cholesky(value_type, layout, triangle, count, n, a, lda, a_spacing, failed_rows) &
            result(answer)
        integer(c_int), value, intent(in) :: value_type
        integer(c_int), value, intent(in) :: layout
        integer(c_int), value, intent(in) :: triangle
        integer, intent(in) :: count
        integer, intent(in) :: n
        type(*), intent(inout) :: a(*)
        integer, intent(in) :: lda
        integer(c_int64_t), value, intent(in) :: a_spacing
        integer(c_int64_t), intent(inout), optional :: failed_rows(*)
        integer(c_int) :: answer
        interface
            function in_c(value_type, layout, triangle, count, n, a, lda, a_spacing, failed_rows) bind(c, &
                    name="spargo_batch_cholesky") result(answer)
                import
                implicit none (type, external)
                integer(c_int), value, intent(in) :: value_type
                integer(c_int), value, intent(in) :: layout
                integer(c_int), value, intent(in) :: triangle
                integer(c_int64_t), value, intent(in) :: count
                integer(c_int64_t), value, intent(in) :: n
                type(*), intent(inout) :: a(*)
                integer(c_int64_t), value, intent(in) :: lda
                integer(c_int64_t), value, intent(in) :: a_spacing
                integer(c_int64_t), intent(inout), optional :: failed_rows(*)
                integer(c_int) :: answer
            end function in_c
        end interface
        answer = in_c(value_type, layout, triangle, int(count, c_int64_t), int(n, c_int64_t), a, int(lda, &
                c_int64_t), a_spacing, failed_rows)
    end function spargo_batch_cholesky

    function spargo_batch_solve(value_type, layout, triangle, count, n, a, lda, a_spacing, num_rhs, b, ldb, &
            b_spacing) result(answer)
        integer(c_int), value, intent(in) :: value_type
        integer(c_int), value, intent(in) :: layout
        integer(c_int), value, intent(in) :: triangle
        integer, intent(in) :: count
        integer, intent(in) :: n
        type(*), intent(in) :: a(*)
        integer, intent(in) :: lda
        integer(c_int64_t), value, intent(in) :: a_spacing
        integer, intent(in) :: num_rhs
        type(*), intent(inout) :: b(*)
        integer, intent(in) :: ldb
        integer(c_int64_t), value, intent(in) :: b_spacing
        integer(c_int) :: answer
        interface
            function in_c(value_type, layout, triangle, count, n, a, lda, a_spacing, num_rhs, b, ldb, b_spacing) &
                    bind(c, name="spargo_batch_solve") result(answer)
                import
                implicit none (type, external)
                integer(c_int), value, intent(in) :: value_type
                integer(c_int), value, intent(in) :: layout
                integer(c_int), value, intent(in) :: triangle
                integer(c_int64_t), value, intent(in) :: count
                integer(c_int64_t), value, intent(in) :: n
                type(*), intent(in) :: a(*)
                integer(c_int64_t), value, intent(in) :: lda
                integer(c_int64_t), value, intent(in) :: a_spacing
                integer(c_int64_t), value, intent(in) :: num_rhs
                type(*), intent(inout) :: b(*)
                integer(c_int64_t), value, intent(in) :: ldb
                integer(c_int64_t), value, intent(in) :: b_spacing
                integer(c_int) :: answer
            end function in_c
        end interface
        answer = in_c(value_type, layout, triangle, int(count, c_int64_t), int(n, c_int64_t), a, int(lda, &
                c_int64_t), a_spacing, int(num_rhs, c_int64_t), b, int(ldb, c_int64_t), b_spacing)
    end function spargo_batch_solve

    function spargo_batch_log_determinants(value_type, count, n, a, lda, a_spacing, log_determinants) result(answer)
        integer(c_int), value, intent(in) :: value_type
        integer, intent(in) :: count
        integer, intent(in) :: n
        type(*), intent(in) :: a(*)
        integer, intent(in) :: lda
        integer(c_int64_t), value, intent(in) :: a_spacing
        real(c_double), intent(inout) :: log_determinants(*)
        integer(c_int) :: answer
        interface
            function in_c(value_type, count, n, a, lda, a_spacing, log_determinants) bind(c, &
                    name="spargo_batch_log_determinants") result(answer)
                import
                implicit none (type, external)
                integer(c_int), value, intent(in) :: value_type
                integer(c_int64_t), value, intent(in) :: count
                integer(c_int64_t), value, intent(in) :: n
                type(*), intent(in) :: a(*)
                integer(c_int64_t), value, intent(in) :: lda
                integer(c_int64_t), value, intent(in) :: a_spacing
                real(c_double), intent(inout) :: log_determinants(*)
                integer(c_int) :: answer
            end function in_c
        end interface
        answer = in_c(value_type, int(count, c_int64_t), int(n, c_int64_t), a, int(lda, c_int64_t), a_spacing, &
                log_determinants)
    end function spargo_batch_log_determinants

    function spargo_graph_from_edges(graph, index_type, num_sources, num_destinations, num_edges, index_base, &
            sources, destinations, device) result(answer)
        type(spargo_graph), intent(out) :: graph
        integer(c_int), value, intent(in) :: index_type
        integer, intent(in) :: num_sources
        integer, intent(in) :: num_destinations
        integer(c_int64_t), value, intent(in) :: num_edges
        integer, intent(in) :: index_base
        type(*), intent(in) :: sources(*)
        type(*), intent(in) :: destinations(*)
        character(len=*), intent(in), optional :: device
        integer(c_int) :: answer
        interface
            function in_c(graph, index_type, num_sources, num_destinations, num_edges, index_base, sources, &
                    destinations, device) bind(c, name="spargo_graph_from_edges") result(answer)
                import
                implicit none (type, external)
                type(spargo_graph), intent(out) :: graph
                integer(c_int), value, intent(in) :: index_type
                integer(c_int64_t), value, intent(in) :: num_sources
                integer(c_int64_t), value, intent(in) :: num_destinations
                integer(c_int64_t), value, intent(in) :: num_edges
                integer(c_int64_t), value, intent(in) :: index_base
                type(*), intent(in) :: sources(*)
                type(*), intent(in) :: destinations(*)
                character(kind=c_char), intent(in) :: device(*)
                integer(c_int) :: answer
            end function in_c
        end interface
        answer = in_c(graph, index_type, int(num_sources, c_int64_t), int(num_destinations, c_int64_t), num_edges, &
                int(index_base, c_int64_t), sources, destinations, to_c(device))
    end function spargo_graph_from_edges

    function spargo_graph_from_rows(graph, index_type, num_sources, num_destinations, index_base, offsets, sources, &
            device) result(answer)
        type(spargo_graph), intent(out) :: graph
        integer(c_int), value, intent(in) :: index_type
        integer, intent(in) :: num_sources
        integer, intent(in) :: num_destinations
        integer, intent(in) :: index_base
        type(*), intent(in) :: offsets(*)
        type(*), intent(in) :: sources(*)
        character(len=*), intent(in), optional :: device
        integer(c_int) :: answer
        interface
            function in_c(graph, index_type, num_sources, num_destinations, index_base, offsets, sources, device) &
                    bind(c, name="spargo_graph_from_rows") result(answer)
                import
                implicit none (type, external)
                type(spargo_graph), intent(out) :: graph
                integer(c_int), value, intent(in) :: index_type
                integer(c_int64_t), value, intent(in) :: num_sources
                integer(c_int64_t), value, intent(in) :: num_destinations
                integer(c_int64_t), value, intent(in) :: index_base
                type(*), intent(in) :: offsets(*)
                type(*), intent(in) :: sources(*)
                character(kind=c_char), intent(in) :: device(*)
                integer(c_int) :: answer
            end function in_c
        end interface
        answer = in_c(graph, index_type, int(num_sources, c_int64_t), int(num_destinations, c_int64_t), &
                int(index_base, c_int64_t), offsets, sources, to_c(device))
    end function spargo_graph_from_rows

    function spargo_gspmm(graph, value_type, op, reduce, lhs_width, lhs, rhs_width, rhs, out) result(answer)
        type(spargo_graph), intent(in) :: graph
        integer(c_int), value, intent(in) :: value_type
        character(len=*), intent(in) :: op
        character(len=*), intent(in) :: reduce
        integer, intent(in) :: lhs_width
        type(*), intent(in), optional :: lhs(*)
        integer, intent(in) :: rhs_width
        type(*), intent(in), optional :: rhs(*)
        type(*), intent(inout) :: out(*)
        integer(c_int) :: answer
        interface
            function in_c(graph, value_type, op, reduce, lhs_width, lhs, rhs_width, rhs, out) bind(c, &
                    name="spargo_gspmm") result(answer)
                import
                implicit none (type, external)
                type(c_ptr), value, intent(in) :: graph
                integer(c_int), value, intent(in) :: value_type
                character(kind=c_char), intent(in) :: op(*)
                character(kind=c_char), intent(in) :: reduce(*)
                integer(c_int64_t), value, intent(in) :: lhs_width
                type(*), intent(in), optional :: lhs(*)
                integer(c_int64_t), value, intent(in) :: rhs_width
                type(*), intent(in), optional :: rhs(*)
                type(*), intent(inout) :: out(*)
                integer(c_int) :: answer
            end function in_c
        end interface
        answer = in_c(graph%handle, value_type, to_c(op), to_c(reduce), int(lhs_width, c_int64_t), lhs, &
                int(rhs_width, c_int64_t), rhs, out)
    end function spargo_gspmm

    function spargo_graph_destroy(graph) result(answer)
        type(spargo_graph), intent(inout) :: graph
        integer(c_int) :: answer
        interface
            function in_c(graph) bind(c, name="spargo_graph_destroy") result(answer)
                import
                implicit none (type, external)
                type(c_ptr), value, intent(in) :: graph
                integer(c_int) :: answer
            end function in_c
        end interface
        answer = in_c(graph%handle)
        graph%handle = c_null_ptr
    end function spargo_graph_destroy

    function spargo_vecchia_fit(model, value_type, num_samples, num_sites, samples, num_dimensions, locations, &
            options) result(answer)
        type(spargo_vecchia), intent(out) :: model
        integer(c_int), value, intent(in) :: value_type
        integer, intent(in) :: num_samples
        integer, intent(in) :: num_sites
        type(*), intent(in) :: samples(*)
        integer, intent(in) :: num_dimensions
        real(c_double), intent(in) :: locations(*)
        character(len=*), intent(in), optional :: options
        integer(c_int) :: answer
        interface
            function in_c(model, value_type, num_samples, num_sites, samples, num_dimensions, locations, options) &
                    bind(c, name="spargo_vecchia_fit") result(answer)
                import
                implicit none (type, external)
                type(spargo_vecchia), intent(out) :: model
                integer(c_int), value, intent(in) :: value_type
                integer(c_int64_t), value, intent(in) :: num_samples
                integer(c_int64_t), value, intent(in) :: num_sites
                type(*), intent(in) :: samples(*)
                integer(c_int64_t), value, intent(in) :: num_dimensions
                real(c_double), intent(in) :: locations(*)
                character(kind=c_char), intent(in) :: options(*)
                integer(c_int) :: answer
            end function in_c
        end interface
        answer = in_c(model, value_type, int(num_samples, c_int64_t), int(num_sites, c_int64_t), samples, &
                int(num_dimensions, c_int64_t), locations, to_c(options))
    end function spargo_vecchia_fit

    function spargo_vecchia_fit_pattern(model, value_type, num_samples, num_sites, samples, index_type, index_base, &
            offsets, rows, options) result(answer)
        type(spargo_vecchia), intent(out) :: model
        integer(c_int), value, intent(in) :: value_type
        integer, intent(in) :: num_samples
        integer, intent(in) :: num_sites
        type(*), intent(in) :: samples(*)
        integer(c_int), value, intent(in) :: index_type
        integer, intent(in) :: index_base
        type(*), intent(in) :: offsets(*)
        type(*), intent(in) :: rows(*)
        character(len=*), intent(in), optional :: options
        integer(c_int) :: answer
        interface
            function in_c(model, value_type, num_samples, num_sites, samples, index_type, index_base, offsets, &
                    rows, options) bind(c, name="spargo_vecchia_fit_pattern") result(answer)
                import
                implicit none (type, external)
                type(spargo_vecchia), intent(out) :: model
                integer(c_int), value, intent(in) :: value_type
                integer(c_int64_t), value, intent(in) :: num_samples
                integer(c_int64_t), value, intent(in) :: num_sites
                type(*), intent(in) :: samples(*)
                integer(c_int), value, intent(in) :: index_type
                integer(c_int64_t), value, intent(in) :: index_base
                type(*), intent(in) :: offsets(*)
                type(*), intent(in) :: rows(*)
                character(kind=c_char), intent(in) :: options(*)
                integer(c_int) :: answer
            end function in_c
        end interface
        answer = in_c(model, value_type, int(num_samples, c_int64_t), int(num_sites, c_int64_t), samples, &
                index_type, int(index_base, c_int64_t), offsets, rows, to_c(options))
    end function spargo_vecchia_fit_pattern

    function spargo_vecchia_describe(model, summary) result(answer)
        type(spargo_vecchia), intent(in) :: model
        type(spargo_vecchia_summary), intent(out) :: summary
        integer(c_int) :: answer
        interface
            function in_c(model, summary) bind(c, name="spargo_vecchia_describe") result(answer)
                import
                implicit none (type, external)
                type(c_ptr), value, intent(in) :: model
                type(spargo_vecchia_summary), intent(out) :: summary
                integer(c_int) :: answer
            end function in_c
        end interface
        answer = in_c(model%handle, summary)
    end function spargo_vecchia_describe

    function spargo_vecchia_factor(model, index_type, index_base, offsets, rows, values) result(answer)
        type(spargo_vecchia), intent(in) :: model
        integer(c_int), value, intent(in) :: index_type
        integer, intent(in) :: index_base
        type(*), intent(inout) :: offsets(*)
        type(*), intent(inout) :: rows(*)
        real(c_double), intent(inout) :: values(*)
        integer(c_int) :: answer
        interface
            function in_c(model, index_type, index_base, offsets, rows, values) bind(c, &
                    name="spargo_vecchia_factor") result(answer)
                import
                implicit none (type, external)
                type(c_ptr), value, intent(in) :: model
                integer(c_int), value, intent(in) :: index_type
                integer(c_int64_t), value, intent(in) :: index_base
                type(*), intent(inout) :: offsets(*)
                type(*), intent(inout) :: rows(*)
                real(c_double), intent(inout) :: values(*)
                integer(c_int) :: answer
            end function in_c
        end interface
        answer = in_c(model%handle, index_type, int(index_base, c_int64_t), offsets, rows, values)
    end function spargo_vecchia_factor

    function spargo_vecchia_mean(model, means) result(answer)
        type(spargo_vecchia), intent(in) :: model
        real(c_double), intent(inout) :: means(*)
        integer(c_int) :: answer
        interface
            function in_c(model, means) bind(c, name="spargo_vecchia_mean") result(answer)
                import
                implicit none (type, external)
                type(c_ptr), value, intent(in) :: model
                real(c_double), intent(inout) :: means(*)
                integer(c_int) :: answer
            end function in_c
        end interface
        answer = in_c(model%handle, means)
    end function spargo_vecchia_mean

    function spargo_vecchia_log_likelihoods(model, value_type, num_samples, samples, log_likelihoods) result(answer)
        type(spargo_vecchia), intent(in) :: model
        integer(c_int), value, intent(in) :: value_type
        integer, intent(in) :: num_samples
        type(*), intent(in) :: samples(*)
        real(c_double), intent(inout) :: log_likelihoods(*)
        integer(c_int) :: answer
        interface
            function in_c(model, value_type, num_samples, samples, log_likelihoods) bind(c, &
                    name="spargo_vecchia_log_likelihoods") result(answer)
                import
                implicit none (type, external)
                type(c_ptr), value, intent(in) :: model
                integer(c_int), value, intent(in) :: value_type
                integer(c_int64_t), value, intent(in) :: num_samples
                type(*), intent(in) :: samples(*)
                real(c_double), intent(inout) :: log_likelihoods(*)
                integer(c_int) :: answer
            end function in_c
        end interface
        answer = in_c(model%handle, value_type, int(num_samples, c_int64_t), samples, log_likelihoods)
    end function spargo_vecchia_log_likelihoods

    function spargo_vecchia_save(model, path) result(answer)
        type(spargo_vecchia), intent(in) :: model
        character(len=*), intent(in) :: path
        integer(c_int) :: answer
        interface
            function in_c(model, path) bind(c, name="spargo_vecchia_save") result(answer)
                import
                implicit none (type, external)
                type(c_ptr), value, intent(in) :: model
                character(kind=c_char), intent(in) :: path(*)
                integer(c_int) :: answer
            end function in_c
        end interface
        answer = in_c(model%handle, to_c(path))
    end function spargo_vecchia_save

    function spargo_vecchia_load(model, path, device) result(answer)
        type(spargo_vecchia), intent(out) :: model
        character(len=*), intent(in) :: path
        character(len=*), intent(in), optional :: device
        integer(c_int) :: answer
        interface
            function in_c(model, path, device) bind(c, name="spargo_vecchia_load") result(answer)
                import
                implicit none (type, external)
                type(spargo_vecchia), intent(out) :: model
                character(kind=c_char), intent(in) :: path(*)
                character(kind=c_char), intent(in) :: device(*)
                integer(c_int) :: answer
            end function in_c
        end interface
        answer = in_c(model, to_c(path), to_c(device))
    end function spargo_vecchia_load

    function spargo_vecchia_destroy(model) result(answer)
        type(spargo_vecchia), intent(inout) :: model
        integer(c_int) :: answer
        interface
            function in_c(model) bind(c, name="spargo_vecchia_destroy") result(answer)
                import
                implicit none (type, external)
                type(c_ptr), value, intent(in) :: model
                integer(c_int) :: answer
            end function in_c
        end interface
        answer = in_c(model%handle)
        model%handle = c_null_ptr
    end function spargo_vecchia_destroy

    function spargo_matrix_from_own_rows(matrix, ranks, value_type, index_type, block_rows, block_size, &
            block_layout, index_base, offsets, columns, values, device) result(answer)
        type(spargo_matrix), intent(out) :: matrix
        type(spargo_ranks), intent(in) :: ranks
        integer(c_int), value, intent(in) :: value_type
        integer(c_int), value, intent(in) :: index_type
        integer, intent(in) :: block_rows
        integer, intent(in) :: block_size
        integer(c_int), value, intent(in) :: block_layout
        integer, intent(in) :: index_base
        type(*), intent(in) :: offsets(*)
        type(*), intent(in) :: columns(*)
        type(*), intent(in) :: values(*)
        character(len=*), intent(in), optional :: device
        integer(c_int) :: answer
        interface
            function in_c(matrix, ranks, value_type, index_type, block_rows, block_size, block_layout, index_base, &
                    offsets, columns, values, device) bind(c, name="spargo_matrix_from_own_rows") result(answer)
                import
                implicit none (type, external)
                type(spargo_matrix), intent(out) :: matrix
                type(c_ptr), value, intent(in) :: ranks
                integer(c_int), value, intent(in) :: value_type
                integer(c_int), value, intent(in) :: index_type
                integer(c_int64_t), value, intent(in) :: block_rows
                integer(c_int64_t), value, intent(in) :: block_size
                integer(c_int), value, intent(in) :: block_layout
                integer(c_int64_t), value, intent(in) :: index_base
                type(*), intent(in) :: offsets(*)
                type(*), intent(in) :: columns(*)
                type(*), intent(in) :: values(*)
                character(kind=c_char), intent(in) :: device(*)
                integer(c_int) :: answer
            end function in_c
        end interface
        answer = in_c(matrix, ranks%handle, value_type, index_type, int(block_rows, c_int64_t), int(block_size, &
                c_int64_t), block_layout, int(index_base, c_int64_t), offsets, columns, values, to_c(device))
    end function spargo_matrix_from_own_rows

    function spargo_ranks_destroy(ranks) result(answer)
        type(spargo_ranks), intent(inout) :: ranks
        integer(c_int) :: answer
        interface
            function in_c(ranks) bind(c, name="spargo_ranks_destroy") result(answer)
                import
                implicit none (type, external)
                type(c_ptr), value, intent(in) :: ranks
                integer(c_int) :: answer
            end function in_c
        end interface
        answer = in_c(ranks%handle)
        ranks%handle = c_null_ptr
    end function spargo_ranks_destroy

end module spargo
