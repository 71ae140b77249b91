// Passes over the entries of a view, or of its lower triangle. A thread strides over them in the order of memory.

template <class Work> void for_each_entry(const View& view, bool lower, Work work) {
    const u32 length = view.by_rows() ? view.columns : view.rows, lines = view.by_rows() ? view.rows : view.columns;
    for (u64 v = thread_in_grid(); v < u64(view.count) * lines * length; v += threads_in_grid()) {
        const u32 matrix = v / length / lines, line = v / length % lines, within = v % length;
        const u32 row = view.by_rows() ? line : within, column = view.by_rows() ? within : line;
        if (!lower || column <= row) work(matrix, row, column, view.at(row, column) + matrix * view.matrix_step);
    }
}

// A lower triangle's diagonal becomes real.
KERNEL(THREADS) copy(View to, View from, u32 lower) {
    for_each_entry(to, lower, [&](u32 matrix, u32 row, u32 column, T* at) {
        const T value = from.meaning(from.at(row, column)[matrix * from.matrix_step]);
        *at = lower && row == column ? T{real(value)} : to.meaning(value);
    });
}

// Fills the lower triangle of each matrix that failed with NaN.
KERNEL(THREADS) spoil(View a, const u32* have_failed) {
    for_each_entry(a, true, [&](u32 matrix, u32, u32, T* at) { if (have_failed[matrix]) *at = T{__int_as_float(0x7fc00000)}; });
}

// Each row of a lower triangle goes to `lanes` threads: one, or a whole warp.
KERNEL(THREADS) row_norms(View l, u32 lanes, double* norms) {
    for (u64 k = thread_in_grid() / lanes; k < u64(l.count) * l.rows; k += threads_in_grid() / lanes) {
        const u32 matrix = k / l.rows, row = k % l.rows;
        double sum = 0;
        _Pragma("unroll 8") for (u32 column = lane() % lanes; column <= row; column += lanes) {
            const double size = modulus(l.at(row, column)[matrix * l.matrix_step]);
            sum += size * size;
        }
        sum = sum_over_lanes(sum, lanes);
        if (lane() % lanes == 0) norms[k] = sqrt(sum);
    }
}

// The least (matrix × rows + row) × columns + column.
KERNEL(THREADS) first_not_finite(View a, u32 lower, u32* any, u64* first) {
    for_each_entry(a, lower, [&](u32 matrix, u32 row, u32 column, const T* at) {
        if (!isfinite(*at)) *any = 1, atomicMin(first, (u64(matrix) * a.rows + row) * a.columns + column);
    });
}

// For each matrix, the least row × rows + column in its lower triangle.
KERNEL(THREADS) asymmetries(View a, Real tolerance, u32* any, u64* firsts) {
    for_each_entry(a, true, [&](u32 matrix, u32 row, u32 column, const T* at) {
        if (isfinite(*at) && is_mirrored(a.part(matrix, 0, 0, a.rows, a.rows), row, column, *at, tolerance)) return;
        const u64 place = u64(row) * a.rows + column;
        if (place < firsts[matrix]) *any = 1, atomicMin(firsts + matrix, place);
    });
}
