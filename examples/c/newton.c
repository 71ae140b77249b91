// A Newton loop: the Bratu problem -Δu = λ exp(u) on the unit square, with u = 0 on its boundary.
//
//     cc newton.c $(pkg-config --cflags --libs spargo) -lm && ./a.out [cpu|cuda]

#include <math.h>
#include <spargo.h>
#include <stdio.h>
#include <stdlib.h>

enum { SIDE = 127, N = SIDE * SIDE, MOST_STEPS = 10 };
static const double LAMBDA = 6.0;

static int32_t offsets[N + 1], columns[5 * N];
static double jacobian[5 * N], u[N], residual[N], step[N];

static void check(spargo_status status) {
    if (status == SPARGO_OK) return;
    fprintf(stderr, "spargo: %s\n", spargo_last_error());
    exit(EXIT_FAILURE);
}

// The five-point differences at u, times the square of the spacing. A row's entries may come in any order.
static void assemble(void) {
    const double spacing = 1.0 / (SIDE + 1);
    int32_t entry = 0;
    for (int i = 0; i < N; i++) {
        const int x = i % SIDE;
        const int y = i / SIDE;
        const int neighbors[] = {x > 0 ? i - 1 : -1, x + 1 < SIDE ? i + 1 : -1, y > 0 ? i - SIDE : -1,
                                 y + 1 < SIDE ? i + SIDE : -1};
        const double source = spacing * spacing * LAMBDA * exp(u[i]);
        residual[i] = 4 * u[i] - source;
        columns[entry] = i;
        jacobian[entry++] = 4 - source;
        for (int k = 0; k < 4; k++) {
            if (neighbors[k] < 0) continue;
            residual[i] -= u[neighbors[k]];
            columns[entry] = neighbors[k];
            jacobian[entry++] = -1;
        }
        offsets[i + 1] = entry;
    }
}

int main(int argc, char **argv) {
    spargo_matrix *a;
    spargo_solver *solver;
    assemble();
    check(spargo_matrix_from_rows(&a, SPARGO_F64, SPARGO_I32, N, 1, 0, offsets, columns, jacobian,
                                  argc > 1 ? argv[1] : "cpu"));
    check(spargo_solver_create(&solver, a, "preconditioner=amg rtol=1e-6"));

    for (int iteration = 1; iteration <= MOST_STEPS; iteration++) {
        spargo_report report;
        check(spargo_solver_solve(solver, 1, residual, step));
        check(spargo_solver_report(solver, &report));

        double largest = 0;
        for (int i = 0; i < N; i++) {
            u[i] -= step[i];
            largest = fmax(largest, fabs(step[i]));
        }
        printf("step %d moves u by %.1e, after %g iterations of %s on %s\n", iteration, largest, report.iterations,
               report.method, report.device);
        if (largest < 1e-9) break;

        // The pattern stays, so the solver keeps its work on that.
        assemble();
        check(spargo_matrix_set_values(a, jacobian));
        check(spargo_solver_refactor(solver, a));
    }
    spargo_solver_destroy(solver);
    spargo_matrix_destroy(a);

    // The differential equation's solution is 0.7971 at the centre.
    printf("u is %.5f at the centre\n", u[N / 2]);
    return fabs(u[N / 2] - 0.7971) < 1e-4 ? EXIT_SUCCESS : EXIT_FAILURE;
}
