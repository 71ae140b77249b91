// The distributed solver under mpirun, with three ranks or more: ranks cpu|cuda host|gpu
// The last rank has no rows. A fault on rank 1 must be the same error on all, after which all go on.

#include "../c/support.h"

#include <math.h>
#include <spargo_mpi.h>
#include <stdio.h>
#include <string.h>

enum { CELLS = 600, AREA = 4 };

static int rank, cells;
static int64_t first, offsets[CELLS + 1], columns[4 * CELLS];
static double values[4 * CELLS * AREA], solution[2 * CELLS], rhs[2 * CELLS];

static double true_solution(int64_t unknown) { return cos((double)unknown); }

// A chain of cells with two unknowns each, in blocks by columns that count from 1. Each diagonal block comes in two
// halves.
static void assemble(int64_t total) {
    const double diagonal[AREA] = {2, 0.25, -0.5, 2}, coupling[AREA] = {-1, 0.125, 0, -1};
    for (int i = 0, k = 0; i < cells; i++) {
        const int64_t neighbors[] = {first + i, first + i + 1, first + i - 1, first + i};
        for (int n = 0; n < LENGTH(neighbors); n++) {
            if (neighbors[n] < 0 || neighbors[n] >= total) continue;
            const double *block = neighbors[n] == first + i ? diagonal : coupling;
            for (int e = 0; e < AREA; e++) rhs[2 * i + e % 2] += block[e] * true_solution(2 * neighbors[n] + e / 2);
            memcpy(&values[k * AREA], block, sizeof diagonal);
            columns[k++] = neighbors[n];
        }
        offsets[i + 1] = k;
    }
    for (int i = 0; i < 2 * cells; i++) solution[i] = true_solution(2 * first + i);
}

static spargo_status from_own_rows(spargo_matrix **a, const spargo_ranks *ranks, int base) {
    return spargo_matrix_from_own_rows(a, ranks, SPARGO_F64, SPARGO_I64, cells, 2, SPARGO_COLUMN_MAJOR, base,
                                       put_indices(SPARGO_I64, offsets, CELLS + 1, 1),
                                       put_indices(SPARGO_I64, columns, 4 * CELLS, 1), put(values, sizeof values),
                                       device);
}

static void expect_close(const void *placed, const double *expected) {
    double found[2 * CELLS];
    get(found, placed, sizeof found);
    for (int i = 0; i < 2 * cells; i++) EXPECT(fabs(found[i] - expected[i]) < 1e-8);
}

static int cancel(void *context, const char *task, double fraction, const char *detail) {
    (void)context, (void)task, (void)fraction, (void)detail;
    return 1;
}

static void check_solver(spargo_matrix *a) {
    spargo_solver *solver;
    REFUSED(spargo_solver_create(&solver, a, rank == 1 ? "rtol=tight" : ""), "on rank 1: rtol must be a number");
    REFUSED(spargo_solver_create(&solver, a, "method=lu"), "needs the whole matrix in one process");
    REFUSED(spargo_lu(&(spargo_factor *){NULL}, a, NULL), "the matrix is distributed");
    OK(spargo_solver_create(&solver, a, "method=gmres rtol=1e-12"));

    double *b = put(rhs, sizeof rhs), *x = put_values(SPARGO_F64, NULL, 2 * CELLS);
    REFUSED(spargo_solver_solve(solver, 1, rank == 1 ? NULL : b, x), "on rank 1: b is NULL");
    OK(spargo_set_progress(rank == 1 ? cancel : NULL, NULL));
    FAILS(spargo_solver_solve(solver, 1, b, x), SPARGO_CANCELLED, "on rank 1");
    OK(spargo_set_progress(NULL, NULL));

    const double kept = values[0];
    if (rank == 1) values[0] = NAN;
    FAILS(spargo_matrix_set_values(a, put(values, sizeof values)), SPARGO_NOT_FINITE, "on rank 1");
    EXPECT(spargo_last_error_row() == 2 * CELLS + 1);
    values[0] = kept;
    OK(spargo_matrix_set_values(a, put(values, sizeof values)));
    REFUSED(spargo_solver_refactor(solver, rank == 1 ? NULL : a), "on rank 1: matrix is NULL");
    REFUSED(spargo_solver_solve(solver, 1, b, x), "the last refactorization has failed");

    OK(spargo_solver_refactor(solver, a));
    OK(spargo_solver_solve(solver, 1, b, x));
    expect_close(x, solution);
    OK(spargo_solver_destroy(solver));
}

int main(int argc, char **argv) {
    spargo_ranks *ranks = NULL;
    REFUSED(spargo_ranks_from_mpi(&ranks, MPI_COMM_WORLD), "MPI is not initialized");
    int level, size;
    MPI_Init_thread(&argc, &argv, MPI_THREAD_SERIALIZED, &level);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    EXPECT(argc == 3 && size >= 3 && (strcmp(argv[2], "host") == 0 || use_gpu_memory()));
    device = argv[1];
    cells = rank + 1 < size ? CELLS : 0;
    first = (int64_t)rank * CELLS;
    assemble((int64_t)(size - 1) * CELLS);

    spargo_matrix *a;
    REFUSED(spargo_ranks_from_mpi(&ranks, MPI_COMM_NULL), "MPI_COMM_NULL");
    OK(spargo_ranks_from_mpi(&ranks, MPI_COMM_WORLD));
    REFUSED(from_own_rows(&a, ranks, rank == 1 ? 7 : 1), "on rank 1: index_base must be 0 or 1");
    const int64_t kept = columns[0];
    if (rank == 1) columns[0] = -1;
    REFUSED(from_own_rows(&a, ranks, 1), "on rank 1: row 601 has the column index 0");
    columns[0] = kept;
    OK(from_own_rows(&a, ranks, 1));
    OK(spargo_ranks_destroy(ranks));

    double *product = put_values(SPARGO_F64, NULL, 2 * CELLS);
    OK(spargo_matrix_apply(a, put(solution, sizeof solution), product));
    expect_close(product, rhs);
    check_solver(a);

    // A handle may outlive MPI.
    MPI_Finalize();
    OK(spargo_matrix_destroy(a));
    free_arrays();
    if (rank == 0) printf("test %s %s ranks_solve_and_fail_together ... ok\n", argv[1], argv[2]);
    return 0;
}
