// Every way to give a matrix, against the sum of its blocks.

#include "support.h"

#include <string.h>

enum { MOST_BLOCKS = 60, MOST_AREA = 9 };

typedef enum Form { ROWS, COLUMNS, TRIPLETS } Form;

typedef struct Case {
    Form form;
    spargo_value_type type;
    spargo_index_type index_type;
    int side, base;
    spargo_layout layout;
    // Otherwise the indices of a line come in any order, and may repeat.
    bool is_sorted;
} Case;

typedef struct Blocks {
    int count;
    int64_t offsets[ORDER + 1], rows[MOST_BLOCKS], columns[MOST_BLOCKS];
} Blocks;

// Lines of up to five blocks. Some are empty, but not the first.
static Blocks random_places(Case c) {
    const int lines = ORDER / c.side;
    Blocks blocks = {0};
    for (int line = 0; line < lines; line++) {
        const int length = line == 0 ? 3 : random_below(6);
        for (int k = 0, across = -1; k < length; k++) {
            across = c.is_sorted ? across + 1 + random_below(2) : random_below(lines);
            if (across >= lines) break;
            blocks.rows[blocks.count] = c.form == ROWS ? line : c.form == COLUMNS ? across : random_below(lines);
            blocks.columns[blocks.count++] = c.form == COLUMNS ? line : across;
        }
        blocks.offsets[line + 1] = blocks.count;
    }
    return blocks;
}

// New values for the blocks, and in `sum` the matrix that they make.
static void *random_values(Case c, const Blocks *blocks, Square *sum) {
    Number values[MOST_BLOCKS * MOST_AREA];
    const int area = c.side * c.side;
    *sum = (Square){{{0}}};
    for (int k = 0; k < blocks->count * area; k++) {
        const int slow = k % area / c.side;
        const int fast = k % c.side;
        const int64_t i = blocks->rows[k / area] * c.side + (c.layout == SPARGO_ROW_MAJOR ? slow : fast);
        const int64_t j = blocks->columns[k / area] * c.side + (c.layout == SPARGO_ROW_MAJOR ? fast : slow);
        values[k] = random_number(c.type);
        sum->at[i][j] += values[k];
    }
    return put_values(c.type, values, blocks->count * area);
}

static void expect_product(Case c, const spargo_matrix *a, const Square *sum) {
    Number x[ORDER], y[ORDER];
    for (int i = 0; i < ORDER; i++) x[i] = random_number(c.type);
    multiply(sum, x, y);
    void *placed_x = put_values(c.type, x, ORDER);
    void *placed_y = c.base == 1 ? placed_x : put_values(c.type, NULL, ORDER);
    OK(spargo_matrix_apply(a, placed_x, placed_y));
    EXPECT(holds(c.type, placed_y, y, ORDER));
}

static void check(Case c) {
    const Blocks blocks = random_places(c);
    const int lines = ORDER / c.side;
    Square sum;
    const void *offsets = put_indices(c.index_type, blocks.offsets, lines + 1, c.base);
    const void *rows = put_indices(c.index_type, blocks.rows, blocks.count, c.base);
    const void *columns = put_indices(c.index_type, blocks.columns, blocks.count, c.base);
    const void *values = random_values(c, &blocks, &sum);

    spargo_matrix *a;
    if (c.form == ROWS) {
        OK(spargo_matrix_from_blocks(&a, c.type, c.index_type, lines, c.side, c.layout, c.base, offsets, columns,
                                     values, device));
    } else if (c.form == COLUMNS) {
        OK(spargo_matrix_from_columns(&a, c.type, c.index_type, ORDER, c.base, offsets, rows, values, device));
    } else {
        OK(spargo_matrix_from_triplets(&a, c.type, c.index_type, ORDER, blocks.count, c.base, rows, columns, values,
                                       device));
    }
    // The matrix has its own copies.
    free_arrays();
    expect_product(c, a, &sum);
    OK(spargo_matrix_set_values(a, random_values(c, &blocks, &sum)));
    expect_product(c, a, &sum);
    OK(spargo_matrix_destroy(a));
}

static void every_format_gives_the_same_matrix(void) {
    const Case forms[] = {
        {.form = ROWS, .side = 1, .layout = SPARGO_ROW_MAJOR},
        {.form = ROWS, .side = 3, .layout = SPARGO_ROW_MAJOR},
        {.form = ROWS, .side = 3, .layout = SPARGO_COLUMN_MAJOR},
        {.form = COLUMNS, .side = 1},
        {.form = TRIPLETS, .side = 1},
    };
    for (int form = 0; form < LENGTH(forms); form++) {
        for (int variant = 0; variant < 32; variant++) {
            Case c = forms[form];
            c.type = VALUE_TYPES[variant % 4];
            c.index_type = variant / 4 % 2 ? SPARGO_I64 : SPARGO_I32;
            c.base = variant / 8 % 2;
            c.is_sorted = variant / 16;
            check(c);
        }
    }
}

static void an_empty_matrix_needs_no_arrays(void) {
    spargo_matrix *a;
    spargo_solver *solver;
    const int32_t offset = 1;
    OK(spargo_matrix_from_rows(&a, SPARGO_F64, SPARGO_I32, 0, 1, 1, put(&offset, sizeof offset), NULL, NULL, device));
    OK(spargo_solver_create(&solver, a, NULL));
    OK(spargo_solver_solve(solver, 1, NULL, NULL));
    OK(spargo_solver_destroy(solver));
    OK(spargo_matrix_destroy(a));
}

static void bad_indices_are_named(void) {
    const int64_t offsets[] = {0, 1, 3}, falling[] = {0, 4, 3}, columns[] = {0, 0, 1}, outside[] = {0, 2, 1};
    const void *values = put_values(SPARGO_F64, (Number[]){1, 2, 3}, 3);
    spargo_matrix *a;
#define FROM_ROWS(base, offsets, offsets_base, columns, columns_base)                                                  \
    spargo_matrix_from_rows(&a, SPARGO_F64, SPARGO_I32, 2, 1, base, put_indices(SPARGO_I32, offsets, 3, offsets_base), \
                            put_indices(SPARGO_I32, columns, 3, columns_base), values, device)
    REFUSED(FROM_ROWS(0, offsets, 1, columns, 1), "the first offset is 1, but must be the index base 0");
    REFUSED(FROM_ROWS(1, offsets, 0, columns, 0), "the first offset is 0, but must be the index base 1");
    REFUSED(FROM_ROWS(2, offsets, 2, columns, 2), "index_base must be 0 or 1, not 2");
    REFUSED(FROM_ROWS(0, falling, 0, columns, 0), "the offsets fall, or are negative, at row 1");
    REFUSED(FROM_ROWS(1, falling, 1, columns, 1), "the offsets fall, or are negative, at row 2");
    REFUSED(FROM_ROWS(0, offsets, 0, outside, 0), "entry 1 has the column index 2, but there are 2 columns");
    REFUSED(FROM_ROWS(1, offsets, 1, outside, 1), "entry 2 has the column index 3");
    REFUSED(FROM_ROWS(1, offsets, 1, columns, 0),
            "entry 1 has the column index 0, but there are 2 columns, numbered from 1");
    REFUSED(FROM_ROWS(0, offsets, 0, columns, -1), "entry 0 has the column index -1");
    EXPECT(a == NULL);

    const void *narrow = put_indices(SPARGO_I32, offsets, 3, 0);
    const void *bad = put_indices(SPARGO_I32, outside, 3, 0);
    REFUSED(spargo_matrix_from_rows(&a, SPARGO_F64, SPARGO_I64, 2, 1, 0, narrow, bad, values, device),
            "check index_type");
    REFUSED(spargo_matrix_from_columns(&a, SPARGO_F64, SPARGO_I32, 2, 0, narrow, bad, values, device),
            "entry 1 has the row index 2");
    REFUSED(spargo_matrix_from_triplets(&a, SPARGO_F64, SPARGO_I32, 2, 3, 0, bad, bad, values, device),
            "entry 1 has the row index 2");
}

const Test MATRIX_TESTS[] = {
    {"every_format_gives_the_same_matrix", every_format_gives_the_same_matrix},
    {"an_empty_matrix_needs_no_arrays", an_empty_matrix_needs_no_arrays},
    {"bad_indices_are_named", bad_indices_are_named},
    {NULL, NULL},
};
