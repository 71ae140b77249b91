// A matrix's stored values from the given ones; `Sources` in sources.rs says what the three lists hold. It needs only the prelude.

// A thread owns one of the `len` stored values, and adds up its terms in their order. Any list may be null.
KERNEL(THREADS) assemble(u64 len, u32 side, u32 transposes, u32 conjugates, const T* __restrict__ given,
                         const u32* __restrict__ positions, const u32* __restrict__ starts, const u32* __restrict__ images, T* __restrict__ stored) {
    const u64 k = thread_in_grid();
    if (k >= len) return;
    const u32 area = side * side;
    const u32 block = k / area;
    const u32 row = k % area / side;
    const u32 column = k % side;
    const bool is_image = images && images[block];
    const u32 within = bool(transposes) != is_image ? column * side + row : row * side + column;

    const u32 first = starts ? starts[block] : block;
    const u32 end = starts ? starts[block + 1] : block + 1;
    T sum = T(0);
    for (u32 term = first; term < end; ++term) {
        const u32 position = positions ? positions[term] : term;
        if (position == NONE) continue;
        const T value = given[u64(position) * area + within];
        // Adding the first term to zero would lose the sign of −0.
        sum = term == first ? value : sum + value;
    }
    stored[k] = is_image && conjugates ? conj(sum) : sum;
}
