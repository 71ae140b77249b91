// The three sparse factorizations, against a dense inverse.

#include "support.h"

#include <math.h>

typedef spargo_status Factorize(spargo_factor **, const spargo_matrix *, const char *);

static void expect_determinant(spargo_value_type type, const spargo_factor *factor, Number expected) {
    double logarithm;
    union {
        float f32;
        double f64;
        float complex c32;
        Number c64;
    } sign;
    OK(spargo_factor_log_determinant(factor, &logarithm, &sign));
    const Number real = type == SPARGO_F32 ? sign.f32 : sign.f64;
    const Number unit = !is_complex(type) ? real : type == SPARGO_COMPLEX_F32 ? sign.c32 : sign.c64;
    EXPECT(cabs(unit * exp(logarithm) / expected - 1) < 10 * tolerance_of(type));
}

static void expect_solves(spargo_value_type type, spargo_factor *factor, const Square *inverse) {
    // The columns of the identity give those of the inverse, and with the transposed matrix its rows.
    Number identity[ORDER * ORDER], columns[ORDER * ORDER], rows[ORDER * ORDER], conjugates[ORDER * ORDER];
    for (int k = 0; k < ORDER * ORDER; k++) {
        identity[k] = k / ORDER == k % ORDER;
        columns[k] = inverse->at[k % ORDER][k / ORDER];
        rows[k] = inverse->at[k / ORDER][k % ORDER];
        conjugates[k] = conj(rows[k]);
    }
    const void *b = put_values(type, identity, ORDER * ORDER);
    void *x = put_values(type, NULL, ORDER * ORDER);
    OK(spargo_factor_solve(factor, ORDER, b, x));
    FAILS(spargo_factor_solve(factor, 1, put_values(type, NULL, ORDER), x), SPARGO_NOT_FINITE, "right-hand side");
    EXPECT(holds(type, x, columns, ORDER * ORDER));
    if (spargo_factor_inertia(factor, NULL, NULL, NULL) == SPARGO_OK) {
        REFUSED(spargo_factor_solve_transposed(factor, 0, ORDER, b, x), "only an LU factor");
        return;
    }
    for (int conjugate = 0; conjugate < 2; conjugate++) {
        OK(spargo_factor_solve_transposed(factor, conjugate, ORDER, b, x));
        EXPECT(holds(type, x, conjugate ? conjugates : rows, ORDER * ORDER));
    }
}

static void check(Factorize *factorize, Kind kind, spargo_value_type type, bool is_lower_half) {
    Square square = random_square(type, kind), inverse;
    int places[ORDER * ORDER + 1][2], count;
    spargo_matrix *a = from_square(type, &square, is_lower_half, places, &count);
    spargo_factor *factor;
    OK(factorize(&factor, a, kind == INDEFINITE ? "symmetry=hermitian ordering=amd" : "seed=3"));
    OK(spargo_matrix_destroy(a));
    expect_determinant(type, factor, invert(square, &inverse));

    for (int i = 0; i < ORDER; i++) square.at[i][i] *= 2;
    a = from_square(type, &square, is_lower_half, NULL, NULL);
    OK(spargo_factor_refactor(factor, a));
    OK(spargo_matrix_destroy(a));
    expect_determinant(type, factor, invert(square, &inverse));
    expect_solves(type, factor, &inverse);

    void *entries = put_values(type, NULL, count), *diagonal = put_values(type, NULL, ORDER);
    if (kind == UNSYMMETRIC) {
        REFUSED(spargo_factor_selected_inverse(factor, entries, NULL), "no selected inverse");
    } else {
        int64_t positive, negative, zero;
        OK(spargo_factor_inertia(factor, &positive, &negative, &zero));
        EXPECT(negative == (kind == INDEFINITE ? ORDER / 3 : 0) && positive == ORDER - negative && zero == 0);
        Number expected[ORDER * ORDER + 1];
        OK(spargo_factor_selected_inverse(factor, entries, diagonal));
        for (int k = 0; k < count; k++) expected[k] = inverse.at[places[k][0]][places[k][1]];
        EXPECT(holds(type, entries, expected, count));
        for (int i = 0; i < ORDER; i++) expected[i] = inverse.at[i][i];
        EXPECT(holds(type, diagonal, expected, ORDER));
    }
    OK(spargo_factor_destroy(factor));
}

static void cholesky_matches_the_reference(void) {
    for (int k = 0; k < 8; k++) check(spargo_cholesky, DEFINITE, VALUE_TYPES[k % 4], k / 4);
}

static void ldl_matches_the_reference(void) {
    for (int k = 0; k < 8; k++) check(spargo_ldl, INDEFINITE, VALUE_TYPES[k % 4], k / 4);
}

static void lu_matches_the_reference(void) {
    for (int k = 0; k < 4; k++) check(spargo_lu, UNSYMMETRIC, VALUE_TYPES[k], false);
}

static void a_failed_pivot_counts_from_the_index_base(void) {
    Square square = random_square(SPARGO_F64, DEFINITE);
    spargo_factor *factor;
    square.at[4][4] = -1;
    spargo_matrix *a = from_square(SPARGO_F64, &square, false, NULL, NULL);
    FAILS(spargo_cholesky(&factor, a, NULL), SPARGO_NOT_POSITIVE_DEFINITE, "the pivot in row 5");
    EXPECT(spargo_last_error_row() == 5 && factor == NULL);
    REFUSED(spargo_lu(&factor, a, "refine=1"), "unknown option 'refine'; the options here are device, ordering, seed");
    EXPECT(spargo_last_error_row() == -1);
    OK(spargo_matrix_destroy(a));

    for (int k = 0; k < ORDER; k++) square.at[4][k] = square.at[k][4] = 0;
    a = from_square(SPARGO_F64, &square, false, NULL, NULL);
    FAILS(spargo_lu(&factor, a, NULL), SPARGO_SINGULAR, "row 5");
    int64_t zero, perturbed;
    OK(spargo_ldl(&factor, a, NULL));
    OK(spargo_factor_inertia(factor, NULL, NULL, &zero));
    OK(spargo_factor_size(factor, NULL, &perturbed));
    EXPECT(zero == 1 && perturbed == 1);
    void *b = put_values(SPARGO_F64, (Number[ORDER]){[4] = 1}, ORDER);
    FAILS(spargo_factor_solve(factor, 1, b, b), SPARGO_NOT_CONVERGED, "the pivot in row 5");
    OK(spargo_factor_destroy(factor));
    OK(spargo_matrix_destroy(a));

    square = random_square(SPARGO_F64, UNSYMMETRIC);
    a = from_square(SPARGO_F64, &square, false, NULL, NULL);
    FAILS(spargo_cholesky(&factor, a, NULL), SPARGO_NOT_SYMMETRIC, "not symmetric");
    OK(spargo_matrix_destroy(a));
}

static void a_mirrored_triangle_is_the_whole_matrix(void) {
    for (int k = 0; k < 4; k++) {
        const spargo_value_type type = VALUE_TYPES[k];
        Square square = random_square(type, DEFINITE), inverse;
        int places[ORDER * ORDER + 1][2], count;
        spargo_matrix *a = from_square(type, &square, true, places, &count);
        OK(spargo_matrix_mirror(a, SPARGO_HERMITIAN));
        REFUSED(spargo_matrix_mirror(a, SPARGO_HERMITIAN), "mirrored already");

        // The new values are the same triangle of the conjugate matrix. Its first entry comes in two halves.
        Number values[ORDER * ORDER + 1], x[ORDER], b[ORDER];
        for (int e = 0; e < ORDER * ORDER; e++) square.at[e / ORDER][e % ORDER] = conj(square.at[e / ORDER][e % ORDER]);
        for (int e = 0; e < count; e++) values[e] = square.at[places[e][0]][places[e][1]] / (places[e][0] == 0 ? 2 : 1);
        OK(spargo_matrix_set_values(a, put_values(type, values, count)));
        for (int i = 0; i < ORDER; i++) x[i] = random_number(type);
        multiply(&square, x, b);
        spargo_solver *solver;
        void *in_place = put_values(type, b, ORDER), *entries = put_values(type, NULL, count);
        OK(spargo_solver_create(&solver, a, "method=cholesky"));
        OK(spargo_solver_solve(solver, 1, in_place, in_place));
        EXPECT(holds(type, in_place, x, ORDER));
        OK(spargo_solver_destroy(solver));

        spargo_factor *factor;
        invert(square, &inverse);
        for (int e = 0; e < count; e++) values[e] = inverse.at[places[e][0]][places[e][1]];
        OK(spargo_cholesky(&factor, a, NULL));
        OK(spargo_factor_selected_inverse(factor, entries, NULL));
        EXPECT(holds(type, entries, values, count));
        OK(spargo_factor_destroy(factor));
        OK(spargo_matrix_destroy(a));

        a = from_square(type, &square, false, NULL, NULL);
        REFUSED(spargo_matrix_mirror(a, SPARGO_SYMMETRIC), "the entry (2, 1) below the diagonal, and (1, 2) above it");
        OK(spargo_matrix_destroy(a));
    }
}

static void a_given_ordering_is_kept(void) {
    // An arrow fills in completely if its hub comes first, and not at all if that comes last.
    Square arrow = {{{0}}};
    for (int i = 0; i < ORDER; i++) arrow.at[i][0] = arrow.at[0][i] = 1, arrow.at[i][i] = ORDER;
    spargo_matrix *a = from_square(SPARGO_F64, &arrow, true, NULL, NULL);
    int64_t order[ORDER], nnz;
    for (int is_reversed = 0; is_reversed < 2; is_reversed++) {
        spargo_factor *factor;
        for (int k = 0; k < ORDER; k++) order[k] = is_reversed ? ORDER - 1 - k : k;
        OK(spargo_matrix_set_ordering(a, SPARGO_I64, put_indices(SPARGO_I64, order, ORDER, 1)));
        OK(spargo_cholesky(&factor, a, NULL));
        OK(spargo_factor_size(factor, &nnz, NULL));
        EXPECT(nnz == (is_reversed ? 2 * ORDER - 1 : ORDER * (ORDER + 1) / 2));
        OK(spargo_factor_destroy(factor));
    }
    REFUSED(spargo_matrix_set_ordering(a, SPARGO_I32, put_indices(SPARGO_I32, order, ORDER, 0)),
            "entry 12 of permutation is 0, but must be from 1 to 12");
    order[2] = order[0];
    REFUSED(spargo_matrix_set_ordering(a, SPARGO_I32, put_indices(SPARGO_I32, order, ORDER, 1)),
            "entries 1 and 3 of the permutation are both 12");
    OK(spargo_matrix_destroy(a));
}

const Test FACTOR_TESTS[] = {
    {"cholesky_matches_the_reference", cholesky_matches_the_reference},
    {"ldl_matches_the_reference", ldl_matches_the_reference},
    {"lu_matches_the_reference", lu_matches_the_reference},
    {"a_failed_pivot_counts_from_the_index_base", a_failed_pivot_counts_from_the_index_base},
    {"a_mirrored_triangle_is_the_whole_matrix", a_mirrored_triangle_is_the_whole_matrix},
    {"a_given_ordering_is_kept", a_given_ordering_is_kept},
    {NULL, NULL},
};
