// Thread k fills position k of `to`, which has `len` entries in columns of `count`. Those of `from` have `height`.
KERNEL(THREADS) take(const T* from, u64 height, const u32* rows, u64 count, u64 len, T* to) {
    const u64 k = thread_in_grid();
    if (k >= len) return;
    const u32 row = rows[k % count];
    to[k] = row == NONE ? T{} : from[k / count * height + row];
}

// Thread k adds a term to the value at its position. The positions are distinct.
KERNEL(THREADS) add_at(const u64* positions, const T* terms, u64 len, T* values) {
    const u64 k = thread_in_grid();
    if (k < len) values[positions[k]] += terms[k];
}
