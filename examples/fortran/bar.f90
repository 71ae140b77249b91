! Linear finite elements for an elastic bar under its own weight, assembled as triplets that count from 1.
!
!     gfortran $(pkg-config --variable=fortran_module spargo) bar.f90 $(pkg-config --libs spargo) && ./a.out
program bar
    use, intrinsic :: iso_c_binding, only: c_double, c_int, c_int32_t, c_int64_t
    use spargo, only: SPARGO_F64, SPARGO_I32, SPARGO_OK, spargo_factor, spargo_factor_destroy, spargo_factor_inertia, &
        spargo_factor_log_determinant, spargo_factor_size, spargo_last_error, spargo_ldl, spargo_matrix, &
        spargo_matrix_destroy, spargo_matrix_from_triplets, spargo_report, spargo_solver, spargo_solver_create, &
        spargo_solver_destroy, spargo_solver_report, spargo_solver_solve, spargo_string
    implicit none (type, external)

    ! Element e joins the nodes e - 1 and e. Node 0 is clamped, so it has no unknown.
    integer, parameter :: n = 1000
    real(c_double), parameter :: length = 1.0_c_double / n
    integer(c_int32_t) :: rows(4 * n), columns(4 * n)
    real(c_double) :: values(4 * n), loads(n, 2), displacements(n, 2), log_determinant
    integer(c_int64_t) :: entries, negative, perturbed
    integer :: element, i, j
    type(spargo_matrix) :: stiffness
    type(spargo_solver) :: solver
    type(spargo_factor) :: factor
    type(spargo_report) :: report

    entries = 0
    do element = 1, n
        do j = max(element - 1, 1), element
            do i = max(element - 1, 1), element
                entries = entries + 1
                rows(entries) = i
                columns(entries) = j
                values(entries) = merge(1, -1, i == j) / length
            end do
        end do
    end do
    ! The two load cases are the bar's weight, and a force at its tip.
    loads(:, 1) = length
    loads(n, 1) = length / 2
    loads(:, 2) = 0
    loads(n, 2) = 1

    call check(spargo_matrix_from_triplets(stiffness, SPARGO_F64, SPARGO_I32, n, entries, 1, rows, columns, values))
    call check(spargo_solver_create(solver, stiffness, "method=direct"))
    call check(spargo_solver_solve(solver, 2, loads, displacements))
    call check(spargo_solver_report(solver, report))
    print "(a, a, 2f10.6)", spargo_string(report%method), " moves the tip by", displacements(n, :)
    if (any(abs(displacements(n, :) - [0.5_c_double, 1.0_c_double]) > 1e-9_c_double)) error stop "wrong displacements"

    call check(spargo_ldl(factor, stiffness))
    call check(spargo_factor_size(factor, perturbed_pivots=perturbed))
    if (perturbed /= 0) error stop "the bar is not held in place"
    call check(spargo_factor_inertia(factor, negative=negative))
    call check(spargo_factor_log_determinant(factor, log_determinant))
    if (negative /= 0 .or. abs(log_determinant + n * log(length)) > 1e-6_c_double) error stop "wrong determinant"

    call check(spargo_factor_destroy(factor))
    call check(spargo_solver_destroy(solver))
    call check(spargo_matrix_destroy(stiffness))

contains

    subroutine check(status)
        integer(c_int), intent(in) :: status
        if (status /= SPARGO_OK) error stop spargo_last_error()
    end subroutine check

end program bar
