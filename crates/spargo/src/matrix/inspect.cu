// Passes over a sparse matrix's values. In each, a thread strides over the whole array.

KERNEL(THREADS) first_not_finite(const T* values, u64 len, u64* first) {
    for (u64 v = thread_in_grid(); v < len; v += threads_in_grid())
        if (!isfinite(values[v])) return void(atomicMin(first, v));
}

// Sets flaws[0] if the matrix is not Hermitian, and flaws[1] if its diagonal is not positive.
KERNEL(THREADS) symmetry(u32 rows, const u32* offsets, const u32* columns, const T* values, u32* flaws) {
    const auto entry = [&](u32 i, u32 j, u32 r, u32 c) {
        const u32 block = find(columns, offsets[i], offsets[i + 1], j);
        return block == NONE ? T{} : values[(u64(block) * B + r) * B + c];
    };
    for (u64 row = thread_in_grid(); row < u64(rows) * B; row += threads_in_grid()) {
        const T diagonal = entry(row / B, row / B, row % B, row % B);
        if (!(reinterpret_cast<const Real&>(diagonal) > 0)) flaws[1] = 1;
    }
    for (u64 v = thread_in_grid(); v < u64(offsets[rows]) * AREA; v += threads_in_grid()) {
        const u32 block = v / AREA, i = lower_bound(offsets, 0, rows, block + 1) - 1;
        if (!(values[v] == conj(entry(columns[block], i, v % B, v / B % B)))) return void(flaws[0] = 1);
    }
}

// Each entry a + ib becomes [a −b; b a], in a block of twice the side.
KERNEL(THREADS) real_form(const Complex<Real>* values, u64 len, Real* real) {
    for (u64 v = thread_in_grid(); v < len; v += threads_in_grid()) {
        Real* corner = real + v / B * 4 * B + v % B * 2;
        const auto [a, b] = values[v];
        corner[0] = a, corner[1] = -b;
        corner[2 * B] = b, corner[2 * B + 1] = a;
    }
}
