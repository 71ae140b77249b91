// Poisson's equation in a cube, with each MPI rank holding some planes of the grid.
//
//     mpicc distributed.c $(pkg-config --cflags --libs spargo) -lm && mpirun -n 2 ./a.out [cpu|cuda]

#include <math.h>
#include <spargo_mpi.h>
#include <stdio.h>
#include <stdlib.h>

enum { SIDE = 32, PLANE = SIDE * SIDE };

// Every rank gets the same error, so all end here together.
static void check(spargo_status status) {
    if (status == SPARGO_OK) return;
    fprintf(stderr, "spargo: %s\n", spargo_last_error());
    MPI_Finalize();
    exit(EXIT_FAILURE);
}

static double true_solution(int64_t row) { return sin((double)row); }

int main(int argc, char **argv) {
    int level, rank, size;
    MPI_Init_thread(&argc, &argv, MPI_THREAD_SERIALIZED, &level);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);

    // This rank's rows, with the columns of the whole matrix.
    static int64_t offsets[SIDE * PLANE + 1], columns[7 * SIDE * PLANE];
    static double values[7 * SIDE * PLANE], b[SIDE * PLANE], x[SIDE * PLANE];
    const int64_t first = (int64_t)PLANE * (SIDE * rank / size);
    const int64_t rows = (int64_t)PLANE * (SIDE * (rank + 1) / size) - first;
    int64_t entry = 0;
    for (int64_t i = 0; i < rows; i++) {
        const int64_t row = first + i;
        columns[entry] = row;
        values[entry++] = 6;
        for (int64_t stride = 1; stride <= PLANE; stride *= SIDE) {
            for (int64_t direction = -1; direction <= 1; direction += 2) {
                const int64_t coordinate = row / stride % SIDE + direction;
                if (coordinate < 0 || coordinate >= SIDE) continue;
                columns[entry] = row + direction * stride;
                values[entry++] = -1;
            }
        }
        offsets[i + 1] = entry;
        for (int64_t k = offsets[i]; k < entry; k++) b[i] += values[k] * true_solution(columns[k]);
    }

    spargo_ranks *ranks = NULL;
    spargo_matrix *a;
    spargo_solver *solver;
    spargo_report report;
    check(spargo_ranks_from_mpi(&ranks, MPI_COMM_WORLD));
    check(spargo_matrix_from_own_rows(&a, ranks, SPARGO_F64, SPARGO_I64, rows, 1, SPARGO_ROW_MAJOR, 0, offsets, columns,
                                      values, argc > 1 ? argv[1] : "cpu"));
    check(spargo_solver_create(&solver, a, "method=cg preconditioner=amg rtol=1e-10"));
    check(spargo_solver_solve(solver, 1, b, x));
    check(spargo_solver_report(solver, &report));
    spargo_solver_destroy(solver);
    spargo_matrix_destroy(a);
    spargo_ranks_destroy(ranks);

    double error = 0;
    for (int64_t i = 0; i < rows; i++) error = fmax(error, fabs(x[i] - true_solution(first + i)));
    MPI_Allreduce(MPI_IN_PLACE, &error, 1, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
    if (rank == 0) printf("%d ranks took %g iterations, to an error of %.1e\n", size, report.iterations, error);
    MPI_Finalize();
    return error < 1e-7 ? EXIT_SUCCESS : EXIT_FAILURE;
}
