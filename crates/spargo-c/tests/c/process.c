// The library as a guest in another program's process. These tests run on the CPU.

#include "support.h"

#include <fenv.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

// The bits are what is compared.
static bool are_identical(const void *x, const void *y) { return memcmp(x, y, GRID * sizeof(double)) == 0; }

static void solve_anew(const spargo_matrix *a, double *x) {
    spargo_solver *solver;
    OK(spargo_solver_create(&solver, a, "preconditioner=amg"));
    OK(spargo_solver_solve(solver, 1, grid()->rhs, x));
    OK(spargo_solver_destroy(solver));
}

typedef struct Shared {
    spargo_matrix *a;
    spargo_solver *solver;
    double x[GRID];
} Shared;

static void *work_beside_others(void *argument) {
    const Shared *shared = argument;
    double x[GRID];
    EXPECT(spargo_last_error()[0] == 0);
    for (int round = 0; round < 5; round++) {
        solve_anew(shared->a, x);
        EXPECT(are_identical(x, shared->x));
        OK(spargo_matrix_set_values(shared->a, grid()->values));
        OK(spargo_solver_solve(shared->solver, 1, grid()->rhs, x));
        EXPECT(are_identical(x, shared->x));
    }
    REFUSED(spargo_solver_solve(NULL, 1, x, x), "solver is NULL");
    return NULL;
}

static void threads_share_handles_but_not_errors(void) {
    static Shared shared;
    shared.a = grid_matrix();
    solve_anew(shared.a, shared.x);
    OK(spargo_solver_create(&shared.solver, shared.a, "preconditioner=amg"));
    // The first round has the library's own threads.
    for (int count = 0; count <= 3; count++) {
        pthread_t threads[8];
        if (count > 0) OK(spargo_set_num_threads(count));
        REFUSED(spargo_set_num_threads(-1), "count");
        for (int k = 0; k < LENGTH(threads); k++)
            EXPECT(!pthread_create(&threads[k], NULL, work_beside_others, &shared));
        for (int k = 0; k < LENGTH(threads); k++) EXPECT(!pthread_join(threads[k], NULL));
        EXPECT(strstr(spargo_last_error(), "count"));
    }
    OK(spargo_solver_destroy(shared.solver));
    OK(spargo_matrix_destroy(shared.a));
}

static void the_floating_point_environment_stays_outside(void) {
    spargo_matrix *a = grid_matrix();
    double usual[GRID], x[GRID];
    solve_anew(a, usual);

    fenv_t environment;
    fegetenv(&environment);
    feclearexcept(FE_ALL_EXCEPT);
    fesetround(FE_UPWARD);
    feenableexcept(FE_ALL_EXCEPT);
    solve_anew(a, x);
    const bool is_as_it_was = fegetround() == FE_UPWARD && fetestexcept(FE_ALL_EXCEPT) == 0;
    fesetenv(&environment);
    EXPECT(is_as_it_was && are_identical(x, usual));
    OK(spargo_matrix_destroy(a));
}

static void a_forked_child_can_solve(void) {
    spargo_matrix *a = grid_matrix();
    double in_parent[GRID], in_child[GRID];
    solve_anew(a, in_parent);
    // The parent's threads fall asleep, so that none holds a lock of the sanitizer's allocator.
    usleep(100000);
    const pid_t child = fork();
    if (child == 0) {
        alarm(60);
        solve_anew(a, in_child);
        _exit(are_identical(in_child, in_parent) ? EXIT_SUCCESS : EXIT_FAILURE);
    }
    int status;
    EXPECT(waitpid(child, &status, 0) == child && WIFEXITED(status) && WEXITSTATUS(status) == EXIT_SUCCESS);
    OK(spargo_matrix_destroy(a));
}

static struct sigaction handlers_at_start[SIGSYS + 1];

// A sanitizer has installed its own by now.
__attribute__((constructor)) static void note_handlers(void) {
    for (int signal = 1; signal <= SIGSYS; signal++) sigaction(signal, NULL, &handlers_at_start[signal]);
}

static void no_signal_handler_is_installed(void) {
    spargo_matrix *a = grid_matrix();
    double x[GRID];
    solve_anew(a, x);
    OK(spargo_matrix_destroy(a));
    for (int signal = 1; signal <= SIGSYS; signal++) {
        struct sigaction now = {0};
        sigaction(signal, NULL, &now);
        EXPECT(now.sa_handler == handlers_at_start[signal].sa_handler);
    }
}

static spargo_matrix *left_for_exit;

// The destructors of C++ globals run at this time too, after those of the thread's own variables.
static void work_while_exiting(void) {
    double x[GRID];
    solve_anew(left_for_exit, x);
    OK(spargo_matrix_destroy(left_for_exit));
    REFUSED(spargo_matrix_destroy(left_for_exit), "has been destroyed");
}

static void calls_work_while_the_program_exits(void) {
    left_for_exit = grid_matrix();
    EXPECT(atexit(work_while_exiting) == 0);
}

const Test PROCESS_TESTS[] = {
    {"the_floating_point_environment_stays_outside", the_floating_point_environment_stays_outside},
    {"a_forked_child_can_solve", a_forked_child_can_solve},
    {"threads_share_handles_but_not_errors", threads_share_handles_but_not_errors},
    {"no_signal_handler_is_installed", no_signal_handler_is_installed},
    {"calls_work_while_the_program_exits", calls_work_while_the_program_exits},
    {NULL, NULL},
};
