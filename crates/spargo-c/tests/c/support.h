// What the tests share: their checks, arrays in the memory under test, and small matrices with a plain reference.

#ifndef SUPPORT_H
#define SUPPORT_H

#include <complex.h>
#include <spargo.h>
#include <stdbool.h>

typedef double complex Number;

#define LENGTH(array) ((int)(sizeof(array) / sizeof *(array)))

// Each ends the program, and names the line.
#define EXPECT(condition) ((condition) ? (void)0 : fail(#condition, __FILE__, __LINE__))
#define OK(call) expect_status((call), SPARGO_OK, "", __FILE__, __LINE__)
#define FAILS(call, status, words) expect_status((call), (status), (words), __FILE__, __LINE__)
#define REFUSED(call, words) FAILS(call, SPARGO_INVALID_ARGUMENT, words)

_Noreturn void fail(const char *what, const char *file, int line);
void expect_status(spargo_status found, spargo_status expected, const char *words, const char *file, int line);

typedef struct Test {
    const char *name;
    void (*run)(void);
} Test;

// Each list ends with a test that has no name.
extern const Test MATRIX_TESTS[], SOLVER_TESTS[], FACTOR_TESTS[], DENSE_TESTS[], GRAPH_TESTS[], VECCHIA_TESTS[],
    ERROR_TESTS[], PROCESS_TESTS[];

// Where the work runs: "cpu" or "cuda".
extern const char *device;

// Has `put` use the GPU's memory, and a stream on which each array arrives late. It is false without a GPU.
bool use_gpu_memory(void);
// A copy in the memory under test. It lasts until `free_arrays`.
void *put(const void *host, size_t bytes);
void get(void *host, const void *placed, size_t bytes);
void free_arrays(void);

extern const spargo_value_type VALUE_TYPES[4];
bool is_complex(spargo_value_type type);
// What a well-conditioned result of this type is held to.
double tolerance_of(spargo_value_type type);

// The same as `put` and `get`, with a conversion. Without `values`, the array holds NaNs.
void *put_values(spargo_value_type type, const Number *values, int count);
void get_values(spargo_value_type type, Number *values, const void *placed, int count);
void *put_indices(spargo_index_type type, const int64_t *indices, int count, int base);
// Whether a placed array has these values, to the tolerance of its type.
bool holds(spargo_value_type type, const void *placed, const Number *expected, int count);

// A seeded number in [-1, 1), which every type holds exactly, with an imaginary part if the type has one.
Number random_number(spargo_value_type type);
int random_below(int bound);

enum { ORDER = 12 };
typedef struct Square {
    Number at[ORDER][ORDER];
} Square;

typedef enum Kind { DEFINITE, INDEFINITE, UNSYMMETRIC } Kind;

// A sparse matrix whose diagonal dominates. An indefinite one has a negative pivot in every third row.
Square random_square(spargo_value_type type, Kind kind);
// Its entries as triplets that count from 1, backwards, with the last one given in two halves. `places` may be NULL.
spargo_matrix *from_square(spargo_value_type type, const Square *a, bool is_lower_half, int (*places)[2], int *count);
void multiply(const Square *a, const Number *x, Number *y);
// By Gauss-Jordan elimination. It returns the determinant.
Number invert(Square a, Square *inverse);

// The five-point Laplacian on a square grid, in host arrays.
enum { SIDE = 40, GRID = SIDE * SIDE };
typedef struct Grid {
    int32_t offsets[GRID + 1], columns[5 * GRID];
    double values[5 * GRID], solution[GRID], rhs[GRID];
} Grid;
const Grid *grid(void);
spargo_matrix *grid_matrix(void);
// Whether a placed vector is the grid's solution times `factor`.
bool solves_grid(const void *placed, double factor);

#endif
