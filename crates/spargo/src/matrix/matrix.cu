// A sparse matrix's product with a vector, and its checks. It needs symmetry.cuh and product.cuh.

KERNEL(THREADS, RESIDENT_BLOCKS) product(Tiled pattern, const T* __restrict__ values, const T* __restrict__ x, T* __restrict__ y) {
    multiply_tile(pattern, values, x, [=](u32 i, T sum) { y[i] = sum; });
}

// In each check, a thread strides over all the values.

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
