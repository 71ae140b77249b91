// The local work on a distributed matrix; kernels.rs says what each kernel computes. It needs rows.cuh.

// In the first two, a thread owns one of `len` values, of which an item has `width`.

KERNEL(THREADS) gather_items(u64 len, u64 width, const T* __restrict__ values, const u32* __restrict__ positions, T* __restrict__ out) {
    const u64 k = thread_in_grid();
    if (k >= len) return;
    const u32 position = positions[k / width];
    out[k] = position == NONE ? T(0) : values[position * width + k % width];
}

KERNEL(THREADS) add_items(u64 len, u64 width, const T* __restrict__ values, const u32* __restrict__ positions, T* __restrict__ out) {
    const u64 k = thread_in_grid();
    if (k < len) out[positions[k / width] * width + k % width] += values[k];
}

// The position of row i's first block in a ghost's column, or else the row's end. A rank owns as many columns as rows.
inline u32 first_ghost_block(const Rows& a, u32 i) {
    u32 position = a.offsets[i + 1];
    while (position > a.offsets[i] && a.columns[position - 1] >= a.len) --position;
    return position;
}

// A thread owns a row.
KERNEL(THREADS) count_own(Rows a, u32* lengths) {
    const u64 i = thread_in_grid();
    if (i < a.len) lengths[i] = first_ghost_block(a, i) - a.offsets[i];
}

// A group of lanes copies the start of a row, as far as `own_offsets` leave room. A block has `area` elements.
template <class Element> void copy_own(const Rows& a, const Element* from, u64 area, const u32* own_offsets, Element* to) {
    const Row row(a);
    if (!row.exists) return;
    const u64 first = own_offsets[row.index] * area, count = own_offsets[row.index + 1] * area - first;
    for (u64 k = row.part; k < count; k += row.lanes) to[first + k] = from[row.begin * area + k];
}

KERNEL(THREADS) copy_own_columns(Rows a, const u32* own_offsets, u32* own_columns) {
    copy_own(a, a.columns, 1, own_offsets, own_columns);
}

KERNEL(THREADS) copy_own_values(Rows a, const T* values, u64 area, const u32* own_offsets, T* own_values) {
    copy_own(a, values, area, own_offsets, own_values);
}

// A thread owns a row. The order of the list varies from run to run, but no sum depends on it.
KERNEL(THREADS) list_rows_with_ghosts(Rows a, u32* count, u32* listed) {
    const u64 i = thread_in_grid();
    if (i < a.len && first_ghost_block(a, i) < a.offsets[i + 1]) listed[atomicAdd(count, 1)] = i;
}

// A thread owns one of the `len` rows of scalars in the listed rows of blocks, whose side is b.
KERNEL(THREADS) add_ghost_terms(u64 len, u64 b, Rows a, const T* __restrict__ values, const u32* __restrict__ listed,
                                const T* __restrict__ ghosts, T* __restrict__ y) {
    const u64 k = thread_in_grid();
    if (k >= len) return;
    const u32 i = listed[k / b], r = k % b;
    T sum = y[i * b + r];
    for (u32 position = first_ghost_block(a, i); position < a.offsets[i + 1]; ++position) {
        const T* strip = values + (position * b + r) * b;
        const T* x = ghosts + (a.columns[position] - a.len) * b;
        for (u32 c = 0; c < b; ++c) sum += strip[c] * x[c];
    }
    y[i * b + r] = sum;
}
