// Times a solve through the C interface, from arrays that are on the device already: solve FILE cpu|cuda OPTIONS X_FILE
// solve.rs does the same in Rust, and python/benchmarks/c_interface.py writes the file and compares the two.

#include <cuda_runtime_api.h>
#include <math.h>
#include <spargo.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum { RUNS = 10 };

static cudaStream_t stream;

#define REQUIRE(condition) ((condition) ? (void)0 : fail(#condition))

static void fail(const char *what) {
    fprintf(stderr, "%s has failed. %s\n", what, spargo_last_error());
    exit(EXIT_FAILURE);
}

// The file's next array, on the device.
static void *next_array(FILE *file, size_t bytes) {
    void *on_host = malloc(bytes), *on_gpu;
    REQUIRE(on_host && fread(on_host, 1, bytes, file) == bytes);
    if (!stream) return on_host;
    REQUIRE(cudaMalloc(&on_gpu, bytes) == cudaSuccess);
    REQUIRE(cudaMemcpyAsync(on_gpu, on_host, bytes, cudaMemcpyHostToDevice, stream) == cudaSuccess);
    REQUIRE(cudaStreamSynchronize(stream) == cudaSuccess);
    free(on_host);
    return on_gpu;
}

// The time in milliseconds, once the stream is idle.
static double now(void) {
    struct timespec time;
    REQUIRE(!stream || cudaStreamSynchronize(stream) == cudaSuccess);
    clock_gettime(CLOCK_MONOTONIC, &time);
    return 1e3 * (double)time.tv_sec + 1e-6 * (double)time.tv_nsec;
}

int main(int argc, char **argv) {
    REQUIRE(argc == 5);
    if (strcmp(argv[2], "cuda") == 0) {
        REQUIRE(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking) == cudaSuccess);
        REQUIRE(spargo_set_stream("cuda", stream) == SPARGO_OK);
    }
    FILE *file = fopen(argv[1], "rb");
    int64_t sizes[3];
    REQUIRE(file && fread(sizes, sizeof sizes, 1, file) == 1);
    const int64_t block_rows = sizes[0], side = sizes[1], blocks = sizes[2];
    const size_t vector_bytes = block_rows * side * sizeof(double);
    void *values = next_array(file, blocks * side * side * sizeof(double));
    void *b = next_array(file, vector_bytes);
    void *x = next_array(file, vector_bytes);
    void *offsets = next_array(file, (block_rows + 1) * sizeof(int32_t));
    void *columns = next_array(file, blocks * sizeof(int32_t));
    fclose(file);

    double whole = INFINITY, solve = INFINITY, refactor = INFINITY;
    for (int run = 0; run < RUNS; run++) {
        spargo_matrix *a;
        spargo_solver *solver;
        const double start = now();
        REQUIRE(
            !spargo_matrix_from_rows(&a, SPARGO_F64, SPARGO_I32, block_rows, side, 0, offsets, columns, values, NULL));
        REQUIRE(!spargo_solver_create(&solver, a, argv[3]));
        REQUIRE(!spargo_solver_solve(solver, 1, b, x));
        const double solved = now();
        REQUIRE(!spargo_solver_solve(solver, 1, b, x));
        const double solved_again = now();
        REQUIRE(!spargo_matrix_set_values(a, values));
        REQUIRE(!spargo_solver_refactor(solver, a));
        refactor = fmin(refactor, now() - solved_again);
        solve = fmin(solve, solved_again - solved);
        whole = fmin(whole, solved - start);
        spargo_solver_destroy(solver);
        spargo_matrix_destroy(a);
    }
    printf("%g %g %g\n", whole, solve, refactor);

    void *fetched = stream ? malloc(vector_bytes) : x;
    REQUIRE(!stream || cudaMemcpy(fetched, x, vector_bytes, cudaMemcpyDeviceToHost) == cudaSuccess);
    file = fopen(argv[4], "wb");
    REQUIRE(file && fwrite(fetched, vector_bytes, 1, file) == 1 && fclose(file) == 0);
    // The arrays last until the process ends.
    exit(EXIT_SUCCESS);
}
