// Passes over the matrix's values and the factor's diagonal. In each, a thread takes one element.

struct Reading {
    u32 is_upper, is_whole, is_transposed;
};

// Each starts with all its bits set, and keeps the least that it is told.
struct Findings {
    u64 asymmetric_position, indefinite_column;
    // A pivot's ratio to its diagonal entry, as an f32, above its column.
    u64 weakest;
};

inline T& diagonal_of(const Tree& tree, const u32* owners, u32 column) {
    const Front front = tree.fronts[owners[column]];
    return tree.panels[front.panel + u64(column - front.first_column) * (front.height() + 1)];
}

// The panels are zero. Thread v takes the diagonal entry of the factor's column v, and the value at position v.
KERNEL(THREADS) scatter(Tree tree, Matrix a, Reading reading, const u32* numbers, const u32* owners, Real shift, Real tolerance, Real* diagonal, Findings* findings) {
    const u64 v = thread_in_grid();
    if (v < a.block_rows * a.b) diagonal_of(tree, owners, v) = T{diagonal[v] = real(a.entry(tree.order[v], tree.order[v])) + shift};
    if (v >= a.len()) return;

    u32 i, j;
    a.place_of(v, i, j);
    const T value = a.values[v];
    if (reading.is_whole && !is_mirrored(a, i, j, value, tolerance)) atomicMin(&findings->asymmetric_position, v);
    if (i == j || (i < j) != reading.is_upper) return;
    const u32 row = max(numbers[i], numbers[j]), column = min(numbers[i], numbers[j]);
    const Front front = tree.fronts[owners[column]];
    u32 place = row - front.first_column;
    if (place >= front.pivots) place = front.pivots + lower_bound(tree.rows + front.first_row, 0, front.rows, row);
    const bool is_turned = (row != numbers[i]) != reading.is_transposed;
    tree.panels[front.panel + u64(column - front.first_column) * front.height() + place] = is_turned ? conj(value) : value;
}

// Copies the factor's diagonal to `roots`. A pivot that fails leaves a NaN there, and in all that depends on it.
KERNEL(THREADS) inspect(Tree tree, const u32* owners, u32 n, const Real* diagonal, Real* roots, Findings* findings) {
    const u32 j = thread_in_grid();
    u64 weakest = ~0ull;
    if (j < n) {
        const Real root = real(diagonal_of(tree, owners, j));
        if (is_sound_pivot(root)) weakest = u64(__float_as_uint(root / diagonal[j] * root)) << 32 | j;
        else atomicMin(&findings->indefinite_column, u64(j));
        roots[j] = root;
    }
    for (u32 distance = WARP / 2; distance > 0; distance /= 2) weakest = min(weakest, from_lane(weakest, lane() ^ distance));
    if (lane() == 0 && weakest < load_fresh(&findings->weakest)) atomicMin(&findings->weakest, weakest);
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
