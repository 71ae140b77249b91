// The evaluations of the constrained form. A thread takes a site, or a row of a block; see `blocks.rs` for their layout.

enum Formula : u32 { CONSTRAINTS, JACOBIAN, JACOBIAN_PRODUCT, TRANSPOSED_PRODUCT, CURVATURE, LIKELIHOOD };

struct Blocks {
    const u32 *offsets, *owners;
    const u64* starts;
    const double* values;
    u64 rows;
};

struct Row {
    u32 begin, size, i;
    u64 start;

    Row(const Blocks& blocks) {
        const u32 j = load_once(blocks.owners + thread_in_grid());
        begin = blocks.offsets[j], size = blocks.offsets[j + 1] - begin, i = thread_in_grid() - begin, start = blocks.starts[j];
    }
    u32 ahead(u32 distance) const { return i + distance < size ? i + distance : i + distance - size; }
    u32 behind(u32 distance) const { return i >= distance ? i - distance : i + size - distance; }
};

// Consecutive lanes read consecutive entries of a cyclic diagonal, and then the same ones turned round, from the cache.
KERNEL(THREADS) multiply(Blocks blocks, double scale, const double* __restrict__ v, u32 times_v, double* __restrict__ out) {
    if (thread_in_grid() >= blocks.rows) return;
    const Row row(blocks);
    const double *diagonal = blocks.values + row.start, *own = v + row.begin;
    double sum = load_constant(diagonal + row.i) * own[row.i];
    _Pragma("unroll 4") for (u32 distance = 1; 2 * distance < row.size; ++distance) {
        diagonal += row.size;
        sum += load_constant(diagonal + row.i) * own[row.ahead(distance)] + load_constant(diagonal + row.behind(distance)) * own[row.behind(distance)];
    }
    if (row.size % 2 == 0) sum += load_constant(diagonal + row.size + min(row.i, row.ahead(row.size / 2))) * own[row.ahead(row.size / 2)];
    out[thread_in_grid()] = scale * sum * (times_v ? own[row.i] : 1);
}

KERNEL(THREADS) scale_blocks(const double* values, u64 len, double scale, double* out) {
    _Pragma("unroll 4") for (u64 k = thread_in_grid(); k < len; k += threads_in_grid()) out[k] = scale * load_once(values + k);
}

KERNEL(THREADS) list_entries(Blocks blocks, int* rows, int* columns) {
    if (thread_in_grid() >= blocks.rows) return;
    const Row row(blocks);
    for (u32 distance = 0, k = row.i; k < row.size * (row.size + 1) / 2; ++distance, k += row.size) {
        rows[row.start + k] = row.begin + max(row.i, row.ahead(distance));
        columns[row.start + k] = row.begin + min(row.i, row.ahead(distance));
    }
}

KERNEL(THREADS) evaluate(Formula formula, const u32* diagonals, u32 sites, u32 weights, double samples, const double* x, const double* y, const double* v, double* out) {
    const u32 j = thread_in_grid(), z = weights + j;
    if (j >= sites) return;
    switch (formula) {
    case CONSTRAINTS: out[j] = exp(x[z]) - x[diagonals[j]]; break;
    case JACOBIAN: out[2 * j] = -1, out[2 * j + 1] = exp(x[z]); break;
    case JACOBIAN_PRODUCT: out[j] = exp(x[z]) * v[z] - v[diagonals[j]]; break;
    case TRANSPOSED_PRODUCT: out[diagonals[j]] = -y[j], out[z] = exp(x[z]) * y[j]; break;
    case CURVATURE: out[j] = y[j] * exp(x[z]) * (v ? v[z] : 1); break;
    case LIKELIHOOD: out[j] = -samples * (v ? v[z] : 1); break;
    }
}
