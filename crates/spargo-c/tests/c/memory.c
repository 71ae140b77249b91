// Arrays in the memory under test.

#include "support.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum { MOST_ARRAYS = 1 << 14 };
static void *on_host[MOST_ARRAYS];
static int num_arrays;

#ifdef WITH_CUDA
#include <cuda_runtime_api.h>

static void *on_gpu[MOST_ARRAYS];
static cudaStream_t stream;

#define CUDA(call) EXPECT((call) == cudaSuccess)

bool use_gpu_memory(void) {
    // Nothing but spargo_set_stream orders other work with a stream of this kind.
    if (cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking) != cudaSuccess) return false;
    OK(spargo_set_stream("cuda", stream));
    return true;
}

static void dawdle(void *nothing) {
    (void)nothing;
    nanosleep(&(struct timespec){.tv_nsec = 300000}, NULL);
}

// The array holds garbage until the stream has dawdled, so work that does not wait for the stream fails its test.
static void *put_on_gpu(const void *host, size_t bytes) {
    // The second half holds the values meanwhile. Both halves are aligned for any type.
    const size_t half = (bytes / 16 + 1) * 16;
    char *placed;
    CUDA(cudaMalloc((void **)&placed, 2 * half));
    CUDA(cudaMemsetAsync(placed + half, 0xff, bytes, stream));
    CUDA(cudaMemcpyAsync(placed, host, bytes, cudaMemcpyHostToDevice, stream));
    CUDA(cudaLaunchHostFunc(stream, dawdle, NULL));
    CUDA(cudaMemcpyAsync(placed + half, placed, bytes, cudaMemcpyDeviceToDevice, stream));
    on_gpu[num_arrays - 1] = placed;
    return placed + half;
}
#else
bool use_gpu_memory(void) { return false; }
#endif

void *put(const void *host, size_t bytes) {
    EXPECT(num_arrays < MOST_ARRAYS && bytes > 0);
    void *copy = on_host[num_arrays++] = malloc(bytes);
    EXPECT(copy != NULL);
    memcpy(copy, host, bytes);
#ifdef WITH_CUDA
    if (stream) return put_on_gpu(copy, bytes);
#endif
    return copy;
}

void get(void *host, const void *placed, size_t bytes) {
#ifdef WITH_CUDA
    if (stream) {
        CUDA(cudaMemcpyAsync(host, placed, bytes, cudaMemcpyDeviceToHost, stream));
        CUDA(cudaStreamSynchronize(stream));
        return;
    }
#endif
    memcpy(host, placed, bytes);
}

void free_arrays(void) {
    while (num_arrays > 0) {
        num_arrays--;
#ifdef WITH_CUDA
        if (stream) CUDA(cudaFree(on_gpu[num_arrays]));
#endif
        free(on_host[num_arrays]);
    }
}

const spargo_value_type VALUE_TYPES[4] = {SPARGO_F32, SPARGO_F64, SPARGO_COMPLEX_F32, SPARGO_COMPLEX_F64};

bool is_complex(spargo_value_type type) { return type == SPARGO_COMPLEX_F32 || type == SPARGO_COMPLEX_F64; }

static bool is_single(spargo_value_type type) { return type == SPARGO_F32 || type == SPARGO_COMPLEX_F32; }

double tolerance_of(spargo_value_type type) { return is_single(type) ? 1e-4 : 1e-12; }

static size_t size_of(spargo_value_type type) { return (size_t)(is_single(type) ? 4 : 8) * (is_complex(type) ? 2 : 1); }

void *put_values(spargo_value_type type, const Number *values, int count) {
    void *converted = calloc((size_t)count, sizeof(Number));
    EXPECT(converted != NULL);
    for (int k = 0; k < count; k++) {
        const Number value = values ? values[k] : NAN;
        if (type == SPARGO_F32) ((float *)converted)[k] = (float)creal(value);
        if (type == SPARGO_F64) ((double *)converted)[k] = creal(value);
        if (type == SPARGO_COMPLEX_F32) ((float complex *)converted)[k] = (float complex)value;
        if (type == SPARGO_COMPLEX_F64) ((Number *)converted)[k] = value;
    }
    void *placed = put(converted, count * size_of(type));
    free(converted);
    return placed;
}

void get_values(spargo_value_type type, Number *values, const void *placed, int count) {
    void *fetched = calloc((size_t)count, sizeof(Number));
    EXPECT(fetched != NULL);
    get(fetched, placed, count * size_of(type));
    for (int k = 0; k < count; k++) {
        if (type == SPARGO_F32) values[k] = ((float *)fetched)[k];
        if (type == SPARGO_F64) values[k] = ((double *)fetched)[k];
        if (type == SPARGO_COMPLEX_F32) values[k] = ((float complex *)fetched)[k];
        if (type == SPARGO_COMPLEX_F64) values[k] = ((Number *)fetched)[k];
    }
    free(fetched);
}

void *put_indices(spargo_index_type type, const int64_t *indices, int count, int base) {
    void *converted = calloc((size_t)count, sizeof(int64_t));
    EXPECT(converted != NULL);
    for (int k = 0; k < count; k++) {
        if (type == SPARGO_I32) ((int32_t *)converted)[k] = (int32_t)(indices[k] + base);
        if (type == SPARGO_I64) ((int64_t *)converted)[k] = indices[k] + base;
    }
    void *placed = put(converted, (size_t)count * (type == SPARGO_I32 ? 4 : 8));
    free(converted);
    return placed;
}

bool holds(spargo_value_type type, const void *placed, const Number *expected, int count) {
    Number *found = calloc((size_t)count, sizeof(Number));
    EXPECT(found != NULL);
    get_values(type, found, placed, count);
    bool are_close = true;
    for (int k = 0; k < count; k++) {
        are_close = are_close && cabs(found[k] - expected[k]) <= tolerance_of(type) * (1 + cabs(expected[k]));
    }
    free(found);
    return are_close;
}
