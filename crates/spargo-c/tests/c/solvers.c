// The solver and the preconditioners.

#include "support.h"

#include <math.h>
#include <string.h>

static double *grid_rhs(void) { return put(grid()->rhs, sizeof grid()->rhs); }

static spargo_report report_of(const spargo_solver *solver) {
    spargo_report report;
    OK(spargo_solver_report(solver, &report));
    return report;
}

static void scale_values(spargo_matrix *a, double factor) {
    static double values[5 * GRID];
    for (int k = 0; k < 5 * GRID; k++) values[k] = factor * grid()->values[k];
    OK(spargo_matrix_set_values(a, put(values, sizeof values)));
}

static void each_type_solves_several_right_hand_sides(void) {
    const char *methods[] = {[DEFINITE] = "cholesky", [INDEFINITE] = "ldl", [UNSYMMETRIC] = "lu"};
    for (int variant = 0; variant < 12; variant++) {
        const spargo_value_type type = VALUE_TYPES[variant % 4];
        const Square square = random_square(type, (Kind)(variant / 4));
        Number x[3 * ORDER], b[3 * ORDER];
        for (int k = 0; k < 3 * ORDER; k++) x[k] = random_number(type);
        for (int k = 0; k < 3; k++) multiply(&square, &x[k * ORDER], &b[k * ORDER]);

        spargo_matrix *a = from_square(type, &square, false, NULL, NULL);
        spargo_solver *solver;
        OK(spargo_solver_create(&solver, a, "method=direct"));
        OK(spargo_matrix_destroy(a));
        void *in_place = put_values(type, b, 3 * ORDER);
        OK(spargo_solver_solve(solver, 3, in_place, in_place));
        EXPECT(holds(type, in_place, x, 3 * ORDER));
        const spargo_report report = report_of(solver);
        EXPECT(strcmp(report.method, methods[variant / 4]) == 0 && report.preconditioner[0] == 0 &&
               report.levels == -1);
        EXPECT(report.inertia[1] == (variant / 4 == INDEFINITE ? ORDER / 3 : -1));
        OK(spargo_solver_destroy(solver));
    }
}

static void an_iteration_reports_and_refactors(void) {
    spargo_matrix *a = grid_matrix();
    spargo_solver *solver;
    double *b = grid_rhs(), *x = put_values(SPARGO_F64, NULL, GRID);
    OK(spargo_solver_create(&solver, a, " method=cg\tpreconditioner=amg  rtol =  1.0D-10 "));
    REFUSED(spargo_solver_report(solver, &(spargo_report){0}), "there is no report");
    OK(spargo_solver_solve(solver, 1, b, x));
    const spargo_report report = report_of(solver);
    EXPECT(solves_grid(x, 1) && report.converged && report.met_tolerance && report.relative_residual <= 1e-10);
    EXPECT(report.iterations > 3 && report.iterations < 25 && report.levels > 1 && report.error_estimate == -1);
    EXPECT(!strcmp(report.method, "cg") && !strcmp(report.preconditioner, "amg") && !strcmp(report.stop, "converged"));
    EXPECT(strncmp(report.device, device, strlen(device)) == 0 && report.factor_seconds > 0);

    double history[64];
    REFUSED(spargo_solver_history(solver, 2, history), "room for only 2");
    OK(spargo_solver_history(solver, LENGTH(history), history));
    EXPECT(history[report.history_length - 1] < 1e-8 * history[0]);
    OK(spargo_solver_solve_from(solver, 1, b, x, x));
    EXPECT(solves_grid(x, 1) && report_of(solver).iterations == 0);

    // The solver keeps the old values until it is refactored.
    scale_values(a, 4);
    OK(spargo_solver_solve(solver, 1, b, x));
    EXPECT(solves_grid(x, 1));
    OK(spargo_solver_refactor(solver, a));
    OK(spargo_solver_solve(solver, 1, b, x));
    EXPECT(solves_grid(x, 0.25));
    OK(spargo_solver_destroy(solver));
    OK(spargo_matrix_destroy(a));
}

static void a_failure_leaves_no_stale_answer(void) {
    spargo_matrix *a = grid_matrix();
    spargo_solver *solver;
    double *b = grid_rhs(), *x = put_values(SPARGO_F64, NULL, GRID), fetched[GRID];
    OK(spargo_solver_create(&solver, a, "method=cg preconditioner=amg max_iterations=2"));
    FAILS(spargo_solver_solve(solver, 1, b, x), SPARGO_NOT_CONVERGED, "no convergence");
    get(fetched, x, sizeof fetched);
    EXPECT(!report_of(solver).converged && report_of(solver).iterations == 2 && isfinite(fetched[0]));
    FAILS(spargo_solver_solve(solver, 1, put_values(SPARGO_F64, NULL, GRID), x), SPARGO_NOT_FINITE, "right-hand side");
    REFUSED(spargo_solver_report(solver, &(spargo_report){0}), "there is no report");

    scale_values(a, NAN);
    FAILS(spargo_solver_refactor(solver, a), SPARGO_NOT_FINITE, "in row 0, column 0");
    REFUSED(spargo_solver_solve(solver, 1, b, x), "the last refactorization has failed");
    REFUSED(spargo_matrix_set_values(a, NULL), "values is NULL");
    REFUSED(spargo_solver_refactor(solver, a), "the matrix has no values");
    for (int k = 0; k < 2; k++) {
        const spargo_value_type type = k ? SPARGO_F64 : SPARGO_F32;
        const Square square = random_square(type, DEFINITE);
        spargo_matrix *other = from_square(type, &square, false, NULL, NULL);
        FAILS(spargo_solver_refactor(solver, other), k ? SPARGO_PATTERN_CHANGED : SPARGO_INVALID_ARGUMENT, "another");
        OK(spargo_matrix_destroy(other));
    }
    scale_values(a, 1);
    OK(spargo_solver_refactor(solver, a));
    OK(spargo_solver_destroy(solver));
    OK(spargo_matrix_destroy(a));
}

typedef struct Listener {
    int calls;
    bool cancels;
    spargo_solver *solver;
} Listener;

static int listen(void *context, const char *task, double fraction, const char *detail) {
    Listener *listener = context;
    EXPECT(strlen(task) > 0 && fraction >= 0 && fraction <= 1 && detail != NULL);
    REFUSED(spargo_solver_solve(listener->solver, 0, NULL, NULL), "its own progress callback");
    listener->calls++;
    return listener->cancels;
}

static void a_callback_hears_and_cancels(void) {
    spargo_matrix *a = grid_matrix();
    Listener listener = {0};
    double *b = grid_rhs(), *x = put_values(SPARGO_F64, NULL, GRID);
    OK(spargo_solver_create(&listener.solver, a, "method=cg preconditioner=none"));
    OK(spargo_set_progress(listen, &listener));
    OK(spargo_solver_solve(listener.solver, 1, b, x));
    EXPECT(listener.calls > 0);

    listener.cancels = true;
    spargo_factor *factor;
    FAILS(spargo_solver_solve(listener.solver, 1, b, x), SPARGO_CANCELLED, "cancelled");
    listener.calls = 0;
    FAILS(spargo_cholesky(&factor, a, "ordering=dissection"), SPARGO_CANCELLED, "cancelled");
    EXPECT(listener.calls == 1);
    OK(spargo_set_progress(NULL, NULL));
    listener.calls = 0;
    OK(spargo_solver_solve(listener.solver, 1, b, x));
    EXPECT(solves_grid(x, 1) && listener.calls == 0);
    OK(spargo_solver_destroy(listener.solver));
    OK(spargo_matrix_destroy(a));
}

// The steps that conjugate gradients take with a preconditioner, to the grid's solution times `factor`.
static int steps_of_own_loop(const spargo_matrix *a, spargo_preconditioner *m, double factor) {
    double x[GRID] = {0}, r[GRID], z[GRID], p[GRID] = {0}, q[GRID], previous = 1;
    memcpy(r, grid()->rhs, sizeof r);
    for (int step = 0; step < 300; step++) {
        double *placed = put(r, sizeof r), rz = 0, pq = 0;
        OK(spargo_preconditioner_apply(m, placed, step % 2 ? placed : z));
        if (step % 2) get(z, placed, sizeof z);
        for (int i = 0; i < GRID; i++) rz += r[i] * z[i];
        if (rz < 1e-18) {
            EXPECT(solves_grid(put(x, sizeof x), factor));
            return step;
        }
        for (int i = 0; i < GRID; i++) p[i] = z[i] + rz / previous * p[i];
        OK(spargo_matrix_apply(a, p, q));
        for (int i = 0; i < GRID; i++) pq += p[i] * q[i];
        for (int i = 0; i < GRID; i++) x[i] += rz / pq * p[i], r[i] -= rz / pq * q[i];
        previous = rz;
    }
    fail("convergence", __FILE__, __LINE__);
}

static void each_preconditioner_serves_a_loop_of_ones_own(void) {
    // From the weakest to the strongest. On this stencil DILU is ILU(0).
    const char *options[] = {"preconditioner=jacobi", "preconditioner=dilu", NULL, "preconditioner=amg",
                             "method=cholesky"};
    int steps[LENGTH(options)];
    spargo_matrix *a = grid_matrix();
    for (int k = 0; k < LENGTH(options); k++) {
        spargo_preconditioner *m;
        scale_values(a, 1);
        OK(spargo_preconditioner_create(&m, a, options[k]));
        steps[k] = steps_of_own_loop(a, m, 1);
        scale_values(a, 2);
        OK(spargo_preconditioner_refactor(m, a));
        EXPECT(steps_of_own_loop(a, m, 0.5) <= steps[k]);
        OK(spargo_preconditioner_destroy(m));
    }
    EXPECT(steps[0] > steps[1] && steps[1] == steps[2] && steps[2] > 2 * steps[3] && steps[4] == 1);

    spargo_preconditioner *m;
    static Grid spoilt;
    spoilt = *grid();
    spoilt.values[0] = 0;
    OK(spargo_matrix_set_values(a, spoilt.values));
    FAILS(spargo_preconditioner_create(&m, a, "preconditioner=ilu0"), SPARGO_SINGULAR, "row 0");
    FAILS(spargo_preconditioner_create(&m, a, "preconditioner=amg"), SPARGO_FACTORIZATION_FAILED, "row 0");
    OK(spargo_matrix_destroy(a));
}

// The iterations that a solver takes, and in `complexity` the size of its hierarchy.
static double iterations_of(const spargo_matrix *a, const char *options, double *complexity) {
    spargo_solver *solver;
    double *x = grid_rhs();
    OK(spargo_solver_create(&solver, a, options));
    OK(spargo_solver_solve(solver, 1, x, x));
    EXPECT(solves_grid(x, 1));
    const spargo_report report = report_of(solver);
    OK(spargo_solver_destroy(solver));
    *complexity = report.operator_complexity;
    return report.iterations;
}

static void options_that_are_arrays_reach_the_solver(void) {
    static double ones[GRID], alternating[GRID], coordinates[GRID];
    for (int i = 0; i < GRID; i++) {
        // A node has two unknowns, and there are half a side of nodes in each line.
        const int place = i % 2 ? i / SIDE : i % SIDE / 2;
        ones[i] = 1, alternating[i] = i % 2 ? -1 : 1, coordinates[i] = place;
    }
    const char *amg = "method=cg preconditioner=amg rtol=1e-10";
    const char *cpr = "method=gmres preconditioner=cpr block_size=2 pressure_index=0 rtol=1e-10";
    double of_one_vector, of_three, unused;
    spargo_matrix *a = grid_matrix();
    OK(spargo_matrix_set_null_space(a, 1, put(alternating, sizeof alternating)));
    const double misled = iterations_of(a, amg, &unused);
    OK(spargo_matrix_set_null_space(a, 1, put(ones, sizeof ones)));
    EXPECT(iterations_of(a, amg, &of_one_vector) < misled / 1.5);
    OK(spargo_matrix_set_coordinates(a, GRID / 2, 2, put(coordinates, sizeof coordinates)));
    iterations_of(a, amg, &of_three);
    EXPECT(of_three != of_one_vector);

    OK(spargo_matrix_set_pressure_weights(a, put(ones, sizeof ones)));
    EXPECT(iterations_of(a, cpr, &unused) < 60);
    spargo_preconditioner *m;
    OK(spargo_matrix_set_pressure_weights(a, put_values(SPARGO_F64, NULL, GRID)));
    FAILS(spargo_preconditioner_create(&m, a, cpr), SPARGO_NOT_FINITE, "weights");
    OK(spargo_matrix_destroy(a));
}

const Test SOLVER_TESTS[] = {
    {"each_type_solves_several_right_hand_sides", each_type_solves_several_right_hand_sides},
    {"an_iteration_reports_and_refactors", an_iteration_reports_and_refactors},
    {"a_failure_leaves_no_stale_answer", a_failure_leaves_no_stale_answer},
    {"a_callback_hears_and_cancels", a_callback_hears_and_cancels},
    {"each_preconditioner_serves_a_loop_of_ones_own", each_preconditioner_serves_a_loop_of_ones_own},
    {"options_that_are_arrays_reach_the_solver", options_that_are_arrays_reach_the_solver},
    {NULL, NULL},
};
