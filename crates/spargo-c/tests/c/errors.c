// Arguments that would crash a library that trusted them.

#include "support.h"

#include <string.h>

static void null_pointers_are_named(void) {
    const Grid *g = grid();
    spargo_matrix *a;
#define FROM_ROWS(matrix, offsets, columns, values)                                                                    \
    spargo_matrix_from_rows(matrix, SPARGO_F64, SPARGO_I32, GRID, 1, 0, offsets, columns, values, device)
    REFUSED(FROM_ROWS(NULL, g->offsets, g->columns, g->values), "matrix is NULL");
    REFUSED(FROM_ROWS(&a, NULL, g->columns, g->values), "offsets is NULL");
    REFUSED(FROM_ROWS(&a, g->offsets, NULL, g->values), "columns is NULL");
    REFUSED(FROM_ROWS(&a, g->offsets, g->columns, NULL), "values is NULL");
    REFUSED(FROM_ROWS(&a, g->offsets, g->columns, (const char *)g->values + 1), "values is not aligned");
    OK(FROM_ROWS(&a, g->offsets, g->columns, g->values));

    spargo_solver *solver;
    double x[GRID];
    REFUSED(spargo_solver_create(NULL, a, NULL), "solver is NULL");
    REFUSED(spargo_solver_create(&solver, NULL, NULL), "matrix is NULL");
    REFUSED(spargo_solver_solve(solver, 1, g->rhs, x), "solver is NULL");
    OK(spargo_solver_create(&solver, a, NULL));
    REFUSED(spargo_solver_solve(solver, 1, NULL, x), "b is NULL");
    REFUSED(spargo_solver_solve(solver, 1, g->rhs, NULL), "x is NULL");
    REFUSED(spargo_solver_solve_from(solver, 1, g->rhs, NULL, x), "guess is NULL");
    OK(spargo_solver_solve(solver, 1, g->rhs, x));
    REFUSED(spargo_solver_report(solver, NULL), "report is NULL");
    REFUSED(spargo_ranks_create(&(spargo_ranks *){NULL}, NULL), "communicator is NULL");
    REFUSED(spargo_ranks_create(&(spargo_ranks *){NULL}, &(spargo_communicator){.size = 2}), "is NULL");
    OK(spargo_solver_destroy(solver));
    OK(spargo_solver_destroy(NULL));
    OK(spargo_matrix_destroy(a));
}

static void wrong_handles_are_refused(void) {
    spargo_matrix *a = grid_matrix();
    double x[GRID] = {0};
    REFUSED(spargo_solver_solve((spargo_solver *)a, 1, x, x), "solver is a spargo_matrix, but must be a spargo_solver");
    REFUSED(spargo_factor_destroy((spargo_factor *)a), "factor is a spargo_matrix");
    REFUSED(spargo_matrix_apply((spargo_matrix *)x, x, x), "matrix is not a handle of spargo");
    OK(spargo_matrix_destroy(a));
    spargo_matrix *next = grid_matrix();
    REFUSED(spargo_matrix_apply(a, x, x), "has been destroyed");
    REFUSED(spargo_matrix_destroy(a), "has been destroyed");
    OK(spargo_matrix_destroy(next));
}

static void bad_numbers_and_options_are_refused(void) {
    const Grid *g = grid();
    spargo_matrix *a;
#define SHAPED(value_type, index_type, rows, side, where)                                                              \
    spargo_matrix_from_rows(&a, value_type, index_type, rows, side, 0, g->offsets, g->columns, g->values, where)
    REFUSED(SHAPED(SPARGO_I32, SPARGO_F64, GRID, 1, device), "index_type must be one of SPARGO_I32, SPARGO_I64");
    REFUSED(SHAPED(SPARGO_F16, SPARGO_I32, GRID, 1, device), "value_type must be one of SPARGO_F32");
    REFUSED(SHAPED(SPARGO_F64, SPARGO_I32, -1, 1, device), "must not be negative");
    REFUSED(SHAPED(SPARGO_F64, SPARGO_I32, INT64_MAX, 8, device), "past the limit");
    REFUSED(SHAPED(SPARGO_F64, SPARGO_I32, GRID, 0, device), "block_size must be from 1 to 8, not 0");
    REFUSED(SHAPED(SPARGO_F64, SPARGO_I32, GRID, 1, "gpu"), "unknown device \"gpu\"; use cpu, cuda or cuda:N");
    FAILS(SHAPED(SPARGO_F64, SPARGO_I32, GRID, 1, "cuda:999"), SPARGO_DEVICE_UNAVAILABLE, "");
    REFUSED(spargo_set_num_threads(0), "from 1 to 1024");
    REFUSED(spargo_set_stream("cpu", NULL), "only a GPU has streams");

    a = grid_matrix();
    spargo_solver *solver;
    REFUSED(spargo_solver_create(&solver, a, "tol=1e-8"), "unknown option 'tol'; the options are method, rtol");
    REFUSED(spargo_solver_create(&solver, a, "rtol 1e-8"), "an option is written name=value");
    REFUSED(spargo_solver_create(&solver, a, "method=qr"), "unknown method");
    REFUSED(spargo_solver_create(&solver, a, "rtol=\xff"), "options is not text");
    OK(spargo_solver_create(&solver, a, ""));
    double x[GRID] = {0};
    REFUSED(spargo_solver_solve(solver, -1, x, x), "num_rhs must not be negative");
    REFUSED(spargo_solver_solve(solver, INT64_MAX, x, x), "longer than any memory");
    OK(spargo_solver_destroy(solver));

    // A message that does not fit is cut between two characters.
    char endless[6000] = "method=";
    for (int k = 0; k < 2000; k++) strcat(endless, "é");
    REFUSED(spargo_solver_create(&solver, a, endless), "unknown method");
    const size_t length = strlen(spargo_last_error());
    EXPECT(length < 2048 && strcmp(spargo_last_error() + length - 2, "é") == 0);
    OK(spargo_matrix_destroy(a));
}

const Test ERROR_TESTS[] = {
    {"null_pointers_are_named", null_pointers_are_named},
    {"wrong_handles_are_refused", wrong_handles_are_refused},
    {"bad_numbers_and_options_are_refused", bad_numbers_and_options_are_refused},
    {NULL, NULL},
};
