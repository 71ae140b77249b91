// Dense Cholesky in arrays with gaps, which must stay as they are.

#include "support.h"

#include <math.h>

enum { COUNT = 3, RHS = 2, LD = ORDER + 3, SPACING = LD * ORDER + 5, TOTAL = COUNT * SPACING, GAP = 77 };

static int position(spargo_layout layout, int matrix, int i, int j) {
    return matrix * SPACING + (layout == SPARGO_ROW_MAJOR ? i * LD + j : j * LD + i);
}

// With `is_spoilt`, the second matrix fails in row 7.
static void check(spargo_value_type type, spargo_layout layout, spargo_triangle triangle, bool is_spoilt) {
    static Number a[TOTAL], b[TOTAL], x[TOTAL], factors[TOTAL];
    double expected_logarithms[COUNT], logarithms[COUNT];
    for (int k = 0; k < TOTAL; k++) a[k] = b[k] = x[k] = GAP;
    for (int matrix = 0; matrix < COUNT; matrix++) {
        Square square = random_square(type, DEFINITE), inverse;
        expected_logarithms[matrix] = log(cabs(invert(square, &inverse)));
        if (is_spoilt && matrix == 1) square.at[7][7] = -1;
        for (int k = 0; k < ORDER * ORDER; k++) {
            const int i = k / ORDER, j = k % ORDER;
            if (triangle == SPARGO_LOWER ? i >= j : i <= j) a[position(layout, matrix, i, j)] = square.at[i][j];
        }
        for (int j = 0; j < RHS; j++) {
            Number solution[ORDER], rhs[ORDER];
            for (int i = 0; i < ORDER; i++) x[position(layout, matrix, i, j)] = solution[i] = random_number(type);
            multiply(&square, solution, rhs);
            for (int i = 0; i < ORDER; i++) b[position(layout, matrix, i, j)] = rhs[i];
        }
    }

    void *placed_a = put_values(type, a, TOTAL), *placed_b = put_values(type, b, TOTAL);
    int64_t failed[COUNT];
    FAILS(spargo_batch_cholesky(type, layout, triangle, COUNT, ORDER, placed_a, LD, SPACING, failed),
          is_spoilt ? SPARGO_NOT_POSITIVE_DEFINITE : SPARGO_OK, is_spoilt ? "matrix 1 of the batch" : "");
    EXPECT(failed[0] == -1 && failed[1] == (is_spoilt ? 7 : -1) && failed[2] == -1);
    get_values(type, factors, placed_a, TOTAL);
    for (int k = 0; k < TOTAL; k++) EXPECT((factors[k] == GAP) == (a[k] == GAP));

    const spargo_status status = is_spoilt ? SPARGO_NOT_FINITE : SPARGO_OK;
    FAILS(spargo_batch_log_determinants(type, COUNT, ORDER, placed_a, LD, SPACING, logarithms), status, "");
    EXPECT(fabs(logarithms[2] - expected_logarithms[2]) < 100 * tolerance_of(type));
    FAILS(spargo_batch_solve(type, layout, triangle, COUNT, ORDER, placed_a, LD, SPACING, RHS, placed_b, LD, SPACING),
          status, is_spoilt ? "of matrix 1" : "");
    EXPECT(holds(type, placed_b, x, is_spoilt ? SPACING : TOTAL));

    placed_a = put_values(type, a, SPACING), placed_b = put_values(type, b, SPACING);
    OK(spargo_dense_cholesky(type, layout, triangle, ORDER, placed_a, LD));
    OK(spargo_dense_solve(type, layout, triangle, ORDER, placed_a, LD, RHS, placed_b, LD));
    EXPECT(holds(type, placed_b, x, SPACING));
}

static void dense_factors_respect_their_strides(void) {
    for (int k = 0; k < 32; k++) {
        check(VALUE_TYPES[k % 4], k / 4 % 2 ? SPARGO_ROW_MAJOR : SPARGO_COLUMN_MAJOR,
              k / 8 % 2 ? SPARGO_UPPER : SPARGO_LOWER, k / 16);
    }
}

static void bad_dense_strides_are_refused(void) {
    const spargo_layout layout = SPARGO_COLUMN_MAJOR;
    void *a = put_values(SPARGO_F64, (Number[]){4, 0, 0, 4, 4, 0, 0, 4}, 8);
    REFUSED(spargo_dense_cholesky(SPARGO_F64, layout, SPARGO_LOWER, 2, a, 1), "lda is 1, but must be at least 2");
    REFUSED(spargo_dense_cholesky(SPARGO_F64, SPARGO_LOWER, layout, 2, a, 2), "the layout must be");
    REFUSED(spargo_dense_cholesky(SPARGO_F64, layout, 'L', 2, a, 2), "the triangle must be");
    REFUSED(spargo_dense_cholesky(SPARGO_F64, layout, SPARGO_LOWER, INT64_MAX, a, INT64_MAX), "longer than any memory");
    REFUSED(spargo_batch_cholesky(SPARGO_F64, layout, SPARGO_LOWER, 2, 2, a, 2, 3, NULL), "overlap");
    REFUSED(spargo_dense_solve(SPARGO_F64, layout, SPARGO_LOWER, 2, a, 2, 1, a, 1), "ldb is 1");
    OK(spargo_batch_cholesky(SPARGO_F64, layout, SPARGO_LOWER, 0, 2, NULL, 2, 4, NULL));
    OK(spargo_dense_cholesky(SPARGO_F64, layout, SPARGO_LOWER, 0, NULL, 1));
}

const Test DENSE_TESTS[] = {
    {"dense_factors_respect_their_strides", dense_factors_respect_their_strides},
    {"bad_dense_strides_are_refused", bad_dense_strides_are_refused},
    {NULL, NULL},
};
