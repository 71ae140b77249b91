// Passes over a sparse matrix's values. In each, a thread strides over the whole array.

KERNEL(THREADS) first_not_finite(const T* values, u64 len, u64* first) {
    for (u64 v = thread_in_grid(); v < len; v += threads_in_grid())
        if (!isfinite(values[v])) return void(atomicMin(first, v));
}

// Sets flaws[0] if the matrix is not Hermitian, or without `conjugates` not symmetric; and flaws[1] if its diagonal is not positive.
KERNEL(THREADS) symmetry(Matrix a, u32 conjugates, Real tolerance, u32* flaws) {
    for (u64 row = thread_in_grid(); row < u64(a.block_rows) * B; row += threads_in_grid())
        if (!(real(a.entry(row, row)) > 0)) flaws[1] = 1;
    for (u64 v = thread_in_grid(); v < a.len(); v += threads_in_grid()) {
        u32 i, j;
        a.place_of(v, i, j);
        if (!is_mirrored(a, i, j, a.values[v], tolerance, conjugates)) return void(flaws[0] = 1);
    }
}
