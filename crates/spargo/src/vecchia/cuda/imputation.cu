// The steps of stochastic EM; see `Imputer` in `engine.rs`.

// A warp takes a row of T.
KERNEL(THREADS) scale_rows(const u32* offsets, const u32* positions, const double* weights, u64 sites, double* by_rows, double* by_columns, double* scales) {
    const u64 site = thread_in_grid() / WARP;
    if (site >= sites) return;
    double squares = 0;
    for (u64 k = u64(offsets[site]) + lane(); k < offsets[site + 1]; k += WARP) squares += weights[positions[k]] * weights[positions[k]];
    const double scale = rsqrt(sum_over_lanes(squares));
    for (u64 k = u64(offsets[site]) + lane(); k < offsets[site + 1]; k += WARP) by_rows[k] = by_columns[positions[k]] = scale * weights[positions[k]];
    if (lane() == 0) scales[site] = scale;
}

// A warp takes a column's samples.
KERNEL(THREADS) draw_misfits(const bool* gaps, u64 stride, u32 centers, u64 seed, u64 sites, u64 count, double* white, double* intercepts) {
    const u64 site = thread_in_grid() / WARP;
    if (site >= sites) return;
    double sum = 0, observed = 0;
    for (u64 sample = lane(); sample < count; sample += WARP) {
        if (!gaps[site * stride + sample]) sum += white[site * count + sample], ++observed;
    }
    const double intercept = centers ? sum_over_lanes(sum) / sum_over_lanes(observed) : 0;
    for (u64 k = site * count + lane(); k < (site + 1) * count; k += WARP) white[k] = (uniform(seed, k) < 0.5 ? -1 : 1) - (white[k] - intercept);
    if (lane() == 0) intercepts[site] = intercept;
}

// A thread takes one sample of one row.
KERNEL(THREADS) multiply_rows(const u32* offsets, const u32* others, const double* values, const double* v, u64 stride, const bool* only, u64 only_stride, u64 rows, u64 batch, double* out) {
    const u64 row = thread_in_grid() / batch, sample = thread_in_grid() % batch;
    if (row >= rows) return;
    double sum = 0;
    if (!only || only[row * only_stride + sample]) {
        _Pragma("unroll 4") for (u32 k = offsets[row]; k < offsets[row + 1]; ++k) sum += values[k] * v[others[k] * stride + sample];
    }
    out[thread_in_grid()] = sum;
}

KERNEL(THREADS) add_steps(const double* steps, const double* scales, u64 sites, u64 batch, double* values, u64 stride) {
    const u64 site = thread_in_grid() / batch, sample = thread_in_grid() % batch;
    if (site < sites) values[site * stride + sample] += scales[site] * steps[thread_in_grid()];
}
