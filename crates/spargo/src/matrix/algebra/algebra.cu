// Transposes, sums, groupings and scalings of matrices in B × B blocks. It needs rows.cuh.

constexpr u32 AREA = B * B;

// A transpose sorts the blocks by column. A thread finds the length of one of its rows among the sorted columns.
KERNEL(THREADS) count_columns(const u32* sorted, u32 blocks, u32 width, u32* lengths) {
    const u64 j = thread_in_grid();
    if (j < width) lengths[j] = lower_bound(sorted, 0, blocks, j + 1) - lower_bound(sorted, 0, blocks, j);
}

// A thread owns a value of the transpose, whose blocks come from these positions.
KERNEL(THREADS) mirror(Rows a, const T* values, const u32* positions, u64 len, u32 conjugates, u32* columns, T* mirrored) {
    const u64 v = thread_in_grid();
    if (v >= len) return;
    const u32 position = positions[v / AREA], r = v % AREA / B, c = v % B;
    const T value = values[u64(position) * AREA + c * B + r];
    mirrored[v] = conjugates ? conj(value) : value;
    if (v % AREA == 0) columns[v / AREA] = row_containing(a.offsets, a.len, position);
}

// Calls `visit(column, in_a, in_b)` for the union of row i of two patterns, in order. A position is NONE where the block is absent.
template <class Visit> void merge(const Rows& a, const Rows& b, u32 i, Visit visit) {
    u32 left = a.offsets[i], right = b.offsets[i];
    const u32 left_end = a.offsets[i + 1], right_end = b.offsets[i + 1];
    while (left < left_end || right < right_end) {
        const u32 j = left < left_end ? a.columns[left] : NONE, k = right < right_end ? b.columns[right] : NONE;
        visit(min(j, k), j <= k ? left : NONE, k <= j ? right : NONE);
        left += j <= k;
        right += k <= j;
    }
}

// A thread owns a row.
KERNEL(THREADS) count_union(Rows a, Rows b, u32* lengths) {
    const u64 i = thread_in_grid();
    if (i >= a.len) return;
    u32 length = 0;
    merge(a, b, i, [&](u32, u32, u32) { ++length; });
    lengths[i] = length;
}

// A thread owns one position within all blocks of a row.
KERNEL(THREADS) add_scaled(Rows a, const T* own, T beta, Rows b, const T* added, const u32* offsets, u32* columns, T* sums) {
    const u64 i = thread_in_grid() / AREA;
    if (i >= a.len) return;
    const u32 within = thread_in_grid() % AREA;
    u64 block = offsets[i];
    merge(a, b, i, [&](u32 column, u32 in_a, u32 in_b) {
        T sum = in_a == NONE ? T(0) : own[u64(in_a) * AREA + within];
        if (in_b != NONE) sum += beta * added[u64(in_b) * AREA + within];
        sums[block * AREA + within] = sum;
        if (within == 0) columns[block] = column;
        ++block;
    });
}

// Calls `visit` with each block column that the B scalar rows from B i have, in order.
template <class Visit> void merge_scalar_rows(const Rows& scalars, u32 i, Visit visit) {
    u32 next[B], ends[B];
    UNROLL for (u32 r = 0; r < B; ++r) {
        next[r] = scalars.offsets[i * B + r];
        ends[r] = scalars.offsets[i * B + r + 1];
    }
    for (;;) {
        u32 column = NONE;
        UNROLL for (u32 r = 0; r < B; ++r) column = min(column, next[r] < ends[r] ? scalars.columns[next[r]] / B : NONE);
        if (column == NONE) return;
        visit(column);
        UNROLL for (u32 r = 0; r < B; ++r)
            while (next[r] < ends[r] && scalars.columns[next[r]] / B == column) ++next[r];
    }
}

// A thread owns a row of blocks. Without `columns` it counts them into `offsets`, and with them it writes them.
KERNEL(THREADS) group_columns(Rows scalars, u32* offsets, u32* columns) {
    const u64 i = thread_in_grid();
    if (i >= scalars.len / B) return;
    u32 length = 0;
    merge_scalar_rows(scalars, i, [&](u32 column) {
        if (columns) columns[offsets[i] + length] = column;
        ++length;
    });
    if (!columns) offsets[i] = length;
}

// A group owns a row of scalars.
KERNEL(THREADS) group_values(Rows scalars, const T* values, Rows blocks, T* grouped) {
    const Row row(scalars);
    FOR_EACH_POSITION(k, row) {
        const u32 i = row.index, j = scalars.columns[k];
        const u64 block = lower_bound(blocks.columns, blocks.offsets[i / B], blocks.offsets[i / B + 1], j / B);
        grouped[(block * B + i % B) * B + j % B] = values[k];
    }
}

// A group owns a row of blocks.
KERNEL(THREADS) scale(Rows a, T* values, const T* of_rows, const T* of_columns) {
    const Row row(a);
    for (u64 v = u64(row.begin) * AREA + row.part; v < u64(row.end) * AREA; v += row.lanes) {
        T value = values[v];
        if (of_rows) value = of_rows[row.index * B + v % AREA / B] * value;
        if (of_columns) value = value * of_columns[a.columns[v / AREA] * B + v % B];
        values[v] = value;
    }
}
