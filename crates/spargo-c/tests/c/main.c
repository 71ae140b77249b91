// The C interface's tests: tests cpu|cuda host|gpu [FILTER]
// The first word is where the work runs, and the second is where the arrays are. The library prints nothing, and on
// success these print only one line for each test, which scripts/check-c checks.

#include "support.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

int main(int argc, char **argv) {
    EXPECT(argc >= 3);
    device = argv[1];
    const bool has_gpu_arrays = strcmp(argv[2], "gpu") == 0;
    const bool needs_gpu = has_gpu_arrays || strcmp(device, "cuda") == 0;
    const bool can_run =
        (!needs_gpu || spargo_set_stream("cuda", NULL) == SPARGO_OK) && (!has_gpu_arrays || use_gpu_memory());

    const Test *lists[] = {MATRIX_TESTS, SOLVER_TESTS,  FACTOR_TESTS, DENSE_TESTS,
                           GRAPH_TESTS,  VECCHIA_TESTS, ERROR_TESTS,  needs_gpu ? NULL : PROCESS_TESTS,
                           NULL};
    for (int k = 0; lists[k]; k++) {
        for (const Test *test = lists[k]; test->name; test++) {
            if (argc > 3 && !strstr(test->name, argv[3])) continue;
            if (can_run) test->run();
            free_arrays();
            printf("test %s %s %s ... %s\n", device, argv[2], test->name, can_run ? "ok" : "ignored, needs a GPU");
            fflush(stdout);
        }
    }
    return EXIT_SUCCESS;
}
