// The checks, and the matrices with their references.

#include "support.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

const char *device = "cpu";

void fail(const char *what, const char *file, int line) {
    fprintf(stderr, "%s:%d: expected %s; spargo's last error is \"%s\"\n", file, line, what, spargo_last_error());
    _Exit(EXIT_FAILURE);
}

void expect_status(spargo_status found, spargo_status expected, const char *words, const char *file, int line) {
    if (found == expected && strstr(spargo_last_error(), words)) return;
    char what[256];
    snprintf(what, sizeof what, "the status %d with \"%s\", not %d", (int)expected, words, (int)found);
    fail(what, file, line);
}

int random_below(int bound) {
    static uint64_t state = 1;
    state = state * 6364136223846793005U + 1442695040888963407U;
    return (int)((state >> 33U) % (uint64_t)bound);
}

Number random_number(spargo_value_type type) {
    const double real = (random_below(2048) - 1024) / 1024.0;
    return is_complex(type) ? real + I * (random_below(2048) - 1024) / 1024.0 : real;
}

Square random_square(spargo_value_type type, Kind kind) {
    Square a = {{{0}}};
    for (int i = 0; i < ORDER; i++) {
        a.at[i][i] = kind == INDEFINITE && i % 3 == 0 ? -20 - i : 20 + i;
        for (int j = 0; j < i; j++) {
            if (j + 1 < i && random_below(3) > 0) continue;
            a.at[i][j] = random_number(type);
            a.at[j][i] = kind == UNSYMMETRIC ? random_number(type) : conj(a.at[i][j]);
        }
    }
    return a;
}

spargo_matrix *from_square(spargo_value_type type, const Square *a, bool is_lower_half, int (*places)[2], int *count) {
    int64_t rows[ORDER * ORDER + 1], columns[ORDER * ORDER + 1];
    Number values[ORDER * ORDER + 1];
    int n = 0;
    for (int k = ORDER * ORDER - 1; k >= -1; k--) {
        const int i = k < 0 ? 0 : k / ORDER;
        const int j = k < 0 ? 0 : k % ORDER;
        if ((a->at[i][j] == 0 && i != j) || (is_lower_half && i < j)) continue;
        rows[n] = i;
        columns[n] = j;
        values[n] = k <= 0 ? a->at[i][j] / 2 : a->at[i][j];
        if (places) places[n][0] = i, places[n][1] = j;
        n++;
    }
    if (count) *count = n;
    spargo_matrix *matrix;
    OK(spargo_matrix_from_triplets(&matrix, type, SPARGO_I32, ORDER, n, 1, put_indices(SPARGO_I32, rows, n, 1),
                                   put_indices(SPARGO_I32, columns, n, 1), put_values(type, values, n), device));
    return matrix;
}

void multiply(const Square *a, const Number *x, Number *y) {
    for (int i = 0; i < ORDER; i++) {
        y[i] = 0;
        for (int j = 0; j < ORDER; j++) y[i] += a->at[i][j] * x[j];
    }
}

Number invert(Square a, Square *inverse) {
    Number determinant = 1;
    *inverse = (Square){{{0}}};
    for (int k = 0; k < ORDER; k++) inverse->at[k][k] = 1;
    for (int k = 0; k < ORDER; k++) {
        const Number pivot = a.at[k][k];
        determinant *= pivot;
        for (int j = 0; j < ORDER; j++) a.at[k][j] /= pivot, inverse->at[k][j] /= pivot;
        for (int i = 0; i < ORDER; i++) {
            const Number factor = i == k ? 0 : a.at[i][k];
            for (int j = 0; j < ORDER; j++) {
                a.at[i][j] -= factor * a.at[k][j];
                inverse->at[i][j] -= factor * inverse->at[k][j];
            }
        }
    }
    return determinant;
}

const Grid *grid(void) {
    static Grid g;
    if (g.offsets[GRID] > 0) return &g;
    for (int i = 0; i < GRID; i++) g.solution[i] = sin(i);
    for (int i = 0, entry = 0; i < GRID; i++) {
        const int neighbors[] = {i - SIDE, i % SIDE > 0 ? i - 1 : -1, i, i % SIDE + 1 < SIDE ? i + 1 : -1, i + SIDE};
        for (int k = 0; k < LENGTH(neighbors); k++) {
            if (neighbors[k] < 0 || neighbors[k] >= GRID) continue;
            g.columns[entry] = neighbors[k];
            g.values[entry] = neighbors[k] == i ? 4 : -1;
            g.rhs[i] += g.values[entry++] * g.solution[neighbors[k]];
        }
        g.offsets[i + 1] = entry;
    }
    return &g;
}

spargo_matrix *grid_matrix(void) {
    const Grid *g = grid();
    spargo_matrix *a;
    OK(spargo_matrix_from_rows(&a, SPARGO_F64, SPARGO_I32, GRID, 1, 0, put(g->offsets, sizeof g->offsets),
                               put(g->columns, sizeof g->columns), put(g->values, sizeof g->values), device));
    return a;
}

bool solves_grid(const void *placed, double factor) {
    double x[GRID];
    get(x, placed, sizeof x);
    for (int i = 0; i < GRID; i++) {
        if (!(fabs(x[i] - factor * grid()->solution[i]) < 1e-5)) return false;
    }
    return true;
}
