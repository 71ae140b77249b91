// The pattern of A B, whose row i is the union of the rows of B that row i of A names. It needs rows.cuh.
//
// Each kernel runs twice: without `columns` to count each row into `offsets`, and with them to write it. A group of lanes
// collects a row in a hash table in shared memory. A row that overflows its table is listed for a launch with larger tables.
// The longest rows get a whole block each, and a bit for every column.

// It is `Tier` in cuda_product.rs.
struct Tier {
    // The rows to take, or null for all.
    const u32* rows;
    u32 len;
    // The columns that a table holds, a power of two. It has twice as many slots.
    u32 capacity;
    // The lanes that share a row of A B, and those of them that share a row of B.
    u32 lanes, inner_lanes;
};
static_assert(sizeof(Tier) == 24);

// A set of columns, which also lists them in the order in which they came.
struct Table {
    u32 *slots, *listed, *count;
    u32 capacity;

    // Says whether the table has room for more. Each lane adds at most one column past the capacity, so a slot is always free.
    bool insert(u32 column) const {
        for (u32 slot = __umulhi(column * 0x9e3779b1u, 2 * capacity);; slot = (slot + 1) & (2 * capacity - 1)) {
            const u32 found = atomicCAS(&slots[slot], NONE, column);
            if (found == column) return true;
            if (found != NONE) continue;
            const u32 position = atomicAdd(count, 1);
            if (position < capacity) listed[position] = column;
            return position < capacity;
        }
    }
};

// `overflowed` has a count, and then the rows.
KERNEL(THREADS) unite_in_tables(Rows a, Rows b, Tier tier, u32* offsets, u32* columns, u32* overflowed) {
    extern __shared__ u32 memory[];
    const u32 capacity = tier.capacity, part = threadIdx.x % tier.lanes;
    u32* own = memory + threadIdx.x / tier.lanes * (3 * capacity + 1);
    const Table table = {own, own + 2 * capacity, own + 3 * capacity, capacity};
    for (u32 slot = part; slot < 2 * capacity; slot += tier.lanes) table.slots[slot] = NONE;
    if (part == 0) *table.count = 0;
    __syncwarp();

    // Collect the columns.
    const u64 group = thread_in_grid() >> (__ffs(tier.lanes) - 1);
    const u32 i = group >= tier.len ? NONE : tier.rows ? tier.rows[group] : group;
    const bool is_taken = i != NONE && (!columns || offsets[i + 1] - offsets[i] <= capacity);
    if (is_taken) {
        const u32 outer_lanes = tier.lanes / tier.inner_lanes, end = a.offsets[i + 1];
        bool has_room = true;
        for (u32 k = a.offsets[i] + part / tier.inner_lanes; k < end && has_room; k += outer_lanes) {
            const u32 row = a.columns[k], row_end = b.offsets[row + 1];
            for (u32 l = b.offsets[row] + part % tier.inner_lanes; l < row_end && has_room; l += tier.inner_lanes)
                has_room = table.insert(b.columns[l]);
        }
    }
    __syncwarp();
    if (!is_taken) return;

    const u32 count = *table.count;
    if (!columns) {
        if (part == 0 && count <= capacity) offsets[i] = count;
        if (part == 0 && count > capacity) overflowed[1 + atomicAdd(overflowed, 1)] = i;
        return;
    }

    // Sort them: a column's position is the number of smaller ones.
    for (u32 e = part; e < count; e += tier.lanes) {
        const u32 column = table.listed[e];
        u32 smaller = 0;
        _Pragma("unroll 4") for (u32 other = 0; other < count; ++other) smaller += table.listed[other] < column;
        columns[offsets[i] + smaller] = column;
    }
}

// Each block has `words` words of `bitmaps`, which are zero before and after.
KERNEL(THREADS) unite_in_bitmaps(Rows a, Rows b, const u32* rows, u32 len, u32* bitmaps, u32 words, u32* offsets, u32* columns) {
    u32* bitmap = bitmaps + u64(blockIdx.x) * words;
    for (u32 turn = blockIdx.x; turn < len; turn += gridDim.x) {
        const u32 i = rows[turn];
        for (u32 k = a.offsets[i] + threadIdx.x / WARP; k < a.offsets[i + 1]; k += THREADS / WARP) {
            const u32 row = a.columns[k];
            for (u32 l = b.offsets[row] + lane(); l < b.offsets[row + 1]; l += WARP)
                atomicOr(&bitmap[b.columns[l] / 32], 1u << b.columns[l] % 32);
        }
        __syncthreads();

        u32 count = 0;
        for (u32 first = 0; first < words; first += THREADS) {
            const u32 word = first + threadIdx.x;
            u32 bits = word < words ? atomicExch(&bitmap[word], 0) : 0, total;
            u32 position = count + sum_before_thread<THREADS>(__popc(bits), total);
            for (; columns && bits; bits &= bits - 1) columns[offsets[i] + position++] = 32 * word + __ffs(bits) - 1;
            count += total;
        }
        if (!columns && threadIdx.x == 0) offsets[i] = count;
    }
}
