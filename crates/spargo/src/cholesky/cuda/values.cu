// Passes over the matrix's values and the factor's diagonal. In each, a thread takes one element. It needs fronts.cuh and symmetry.cuh.

// Each starts with all its bits set, and keeps the least that it is told.
struct Findings {
    u64 asymmetric_position, indefinite_column;
    // A pivot's ratio to its diagonal entry, as an f32, above its column.
    u64 weakest;
};

// The panels are zero. Thread v takes the diagonal entry of the factor's column v, and the value at position v.
KERNEL(THREADS) scatter(Tree tree, Numbering numbering, Matrix a, StoredTriangle stored, Real shift, Real tolerance, Real* diagonal, Findings* findings) {
    const u64 v = thread_in_grid();
    if (v < a.block_rows * a.b) {
        diagonal[v] = real(a.entry(tree.order[v], tree.order[v])) + shift;
        numbering.entry(tree, v, v) = T{diagonal[v]};
    }
    if (v >= a.len()) return;

    u32 i, j;
    a.place_of(v, i, j);
    const T value = a.values[v];
    if (stored.is_whole && !is_mirrored(a, i, j, value, tolerance)) atomicMin(&findings->asymmetric_position, v);
    if (i == j || (i < j) != stored.is_upper) return;
    const u32 row = numbering.numbers[i], column = numbering.numbers[j];
    const bool is_turned = (row < column) != stored.is_transposed;
    numbering.entry(tree, max(row, column), min(row, column)) = is_turned ? conj(value) : value;
}

// Looks at the factor's diagonal outside the border. A pivot that fails leaves a NaN there, and in all that depends on it.
KERNEL(THREADS) inspect(Tree tree, Numbering numbering, u32 n, u32 border_start, u32 border_end, const Real* diagonal, Findings* findings) {
    const u32 j = thread_in_grid();
    u64 weakest = ~0ull;
    if (j < n && (j < border_start || j >= border_end)) {
        const Real root = real(numbering.entry(tree, j, j));
        if (is_sound_pivot(root)) weakest = u64(__float_as_uint(root / diagonal[j] * root)) << 32 | j;
        else atomicMin(&findings->indefinite_column, u64(j));
    }
    for (u32 distance = WARP / 2; distance > 0; distance /= 2) weakest = min(weakest, from_lane(weakest, lane() ^ distance));
    if (lane() == 0 && weakest < load_fresh(&findings->weakest)) atomicMin(&findings->weakest, weakest);
}

// Each block adds up ln L[j,j] over its columns, in a fixed order.
KERNEL(THREADS) sum_logarithms(Tree tree, Numbering numbering, u32 n, double* sums) {
    __shared__ double of_warp[THREADS / WARP];
    const u32 j = thread_in_grid();
    const double sum = sum_over_lanes(j < n ? log(double(real(numbering.entry(tree, j, j)))) : 0.0);
    if (lane() == 0) of_warp[threadIdx.x / WARP] = sum;
    __syncthreads();
    const double of_block = sum_over_lanes(lane() < THREADS / WARP ? of_warp[lane()] : 0.0);
    if (threadIdx.x == 0) sums[blockIdx.x] = of_block;
}

// R = B − (A + shift I) X. The entries are those of entries.rs.
KERNEL(THREADS) residual(const u32* offsets, const u64* entries, const T* values, Real shift, View x, View b, View r) {
    const u32 i = thread_in_grid() % x.rows, c = thread_in_grid() / x.rows;
    if (c >= x.columns) return;
    T rest = *b.at(i, c) - *x.at(i, c) * shift;
    for (u32 k = offsets[i]; k < offsets[i + 1]; ++k) {
        const T value = values[u32(entries[k])];
        rest -= (entries[k] >> 32 & 1 ? conj(value) : value) * *x.at(entries[k] >> 33, c);
    }
    *r.at(i, c) = rest;
}

KERNEL(THREADS) correct(View x, View r) {
    const u32 i = thread_in_grid() % x.rows, c = thread_in_grid() / x.rows;
    if (c < x.columns) *x.at(i, c) += *r.at(i, c);
}
