// Vecchia fits of random walks, against the formula for one neighbour.

#include "support.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum { SAMPLES = 200, SITES = 10, NNZ = 2 * SITES - 1 };

static Number walks[SAMPLES * SITES];

static double product(int i, int j) {
    double sum = 0;
    for (int m = 0; m < SAMPLES; m++) sum += creal(walks[m * SITES + i] * walks[m * SITES + j]);
    return sum;
}

// Each site leans on the one before it, with no mean and no ridge.
static void expect_regressions(const spargo_vecchia *model) {
    spargo_vecchia_summary summary;
    OK(spargo_vecchia_describe(model, &summary));
    EXPECT(summary.num_sites == SITES && summary.neighbors == 1 && summary.nnz == NNZ && summary.lambda == 0);

    int32_t offsets[SITES + 1], rows[NNZ];
    double values[NNZ], means[SITES], likelihood, expected_likelihood = 0;
    OK(spargo_vecchia_factor(model, SPARGO_I32, 1, offsets, rows, values));
    OK(spargo_vecchia_mean(model, means));
    for (int j = 0; j < SITES; j++) {
        const double slope = j > 0 ? product(j - 1, j) / product(j - 1, j - 1) : 0;
        const double diagonal = sqrt(SAMPLES / (product(j, j) - (j > 0 ? slope * product(j - 1, j) : 0)));
        const int last = offsets[j + 1] - 2;
        EXPECT(last == 2 * j && rows[last] == j + 1 && fabs(values[last] / diagonal - 1) < 1e-10 && means[j] == 0);
        EXPECT(j == 0 || (rows[last - 1] == j && fabs(values[last - 1] + slope * diagonal) < 1e-10));
        const double innovation = diagonal * creal(walks[j] - (j > 0 ? slope * walks[j - 1] : 0));
        expected_likelihood += log(diagonal) - innovation * innovation / 2 - log(2 * acos(-1)) / 2;
    }
    OK(spargo_vecchia_log_likelihoods(model, SPARGO_F64, 1, put_values(SPARGO_F64, walks, SITES), &likelihood));
    EXPECT(fabs(likelihood - expected_likelihood) < 1e-9);
}

static void a_vecchia_fit_is_the_regression(void) {
    double locations[SITES];
    int64_t offsets[SITES + 1] = {0}, rows[NNZ];
    for (int k = 0; k < LENGTH(walks); k++) walks[k] = (k % SITES ? walks[k - 1] : 0) + random_number(SPARGO_F64);
    for (int j = 0; j < SITES; j++) locations[j] = j, offsets[j + 1] = 2 * j + 1;
    for (int k = 0; k < NNZ; k++) rows[k] = (int64_t)(k / 2);

    char options[128], path[] = "/tmp/spargo-model-XXXXXX.npz";
    spargo_vecchia *model;
    snprintf(options, sizeof options, "device=%s lambda=0 center=false", device);
    OK(spargo_vecchia_fit_pattern(&model, SPARGO_F64, SAMPLES, SITES, put_values(SPARGO_F64, walks, LENGTH(walks)),
                                  SPARGO_I64, 1, put_indices(SPARGO_I64, offsets, SITES + 1, 1),
                                  put_indices(SPARGO_I64, rows, NNZ, 1), options));
    expect_regressions(model);
    EXPECT(close(mkstemps(path, 4)) == 0);
    OK(spargo_vecchia_save(model, path));
    OK(spargo_vecchia_destroy(model));
    OK(spargo_vecchia_load(&model, path, device));
    expect_regressions(model);
    OK(spargo_vecchia_destroy(model));
    EXPECT(remove(path) == 0);
    FAILS(spargo_vecchia_load(&model, path, NULL), SPARGO_FILE_ERROR, path);

    const void *samples = put_values(SPARGO_F32, walks, LENGTH(walks));
    const double *placed = put(locations, sizeof locations);
    snprintf(options, sizeof options, "device=%s lambda=0 center=false neighbors=1 ordering=natural", device);
    OK(spargo_vecchia_fit(&model, SPARGO_F32, SAMPLES, SITES, samples, 1, placed, options));
    expect_regressions(model);
    OK(spargo_vecchia_destroy(model));
    REFUSED(spargo_vecchia_fit(&model, SPARGO_F32, SAMPLES, SITES, samples, 1, placed, "neighbors=few"),
            "neighbors cannot be \"few\"");
}

const Test VECCHIA_TESTS[] = {{"a_vecchia_fit_is_the_regression", a_vecchia_fit_is_the_regression}, {NULL, NULL}};
