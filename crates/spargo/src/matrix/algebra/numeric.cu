// The values of C = A B in B × B blocks, on the pattern of C. It needs rows.cuh.
//
// A group of lanes owns a row of C. It takes the blocks of A's row one after another, which fixes the order of each sum. Its
// lanes share the row of B that a block names, and each searches the row of C for its column. A row of up to `capacity` blocks
// is summed in shared memory, and a longer one in place.

constexpr u32 AREA = B * B;

// A lane's share of a row of B: one column within a block, which gives one column of a block of C.
struct Strip {
    u32 column;
    T values[B];

    Strip(const Rows& b, const T* __restrict__ right, u32 begin, u32 end, u32 strip) {
        const u32 block = begin + strip / B;
        column = block < end ? b.columns[block] : NONE;
        UNROLL for (u32 t = 0; t < B; ++t) values[t] = block < end ? right[u64(block) * AREA + t * B + strip % B] : T(0);
    }
};

void multiply_row(const Rows& a, const T* __restrict__ left, const Rows& b, const T* __restrict__ right, const Row& row,
                  const u32* columns, T* sums) {
    const u32 length = row.end - row.begin, leader = lane() - row.part;
    const u32 begin = row.exists ? a.offsets[row.index] : 0, terms = row.exists ? a.offsets[row.index + 1] - begin : 0;
    const u32 most_terms = max_over_lanes(terms);
    for (u32 first = 0; first < most_terms; first += row.lanes) {
        // Each lane looks up one row of B for the whole group.
        const bool has_term = first + row.part < terms;
        const u32 named = has_term ? a.columns[begin + first + row.part] : 0;
        const u32 own_begin = has_term ? b.offsets[named] : 0, own_end = has_term ? b.offsets[named + 1] : 0;
        const T own_factor = B == 1 && has_term ? left[begin + first + row.part] : T(0);

        u32 next_begin = from_lane(own_begin, leader), next_end = from_lane(own_end, leader);
        Strip next(b, right, next_begin, next_end, row.part);
        const u32 turns = min(row.lanes, most_terms - first);
        for (u32 turn = 0; turn < turns; ++turn) {
            const u32 row_begin = next_begin, row_end = next_end;
            const T factor = from_lane(own_factor, leader + turn);
            Strip strip = next;

            // The next row's loads are under way while this one is added.
            next_begin = from_lane(own_begin, leader + turn + 1);
            next_end = from_lane(own_end, leader + turn + 1);
            next = Strip(b, right, next_begin, turn + 1 < turns ? next_end : 0, row.part);

            const T* block = left + u64(begin + first + turn) * AREA;
            for (u32 index = row.part; strip.column != NONE;) {
                T* sum = sums + u64(lower_bound(columns, 0, length - 1, strip.column)) * AREA + index % B;
                UNROLL for (u32 r = 0; r < B; ++r) {
                    T total = sum[r * B];
                    UNROLL for (u32 t = 0; t < B; ++t) total += (B == 1 ? factor : block[r * B + t]) * strip.values[t];
                    sum[r * B] = total;
                }
                index += row.lanes;
                strip = Strip(b, right, row_begin, row_end, index);
            }
            __syncwarp();
        }
    }
}

KERNEL(THREADS) multiply(Rows a, const T* left, Rows b, const T* right, Rows c, u32 capacity, T* values) {
    extern __shared__ double memory[];
    const Row row(c);
    const u32 length = row.end - row.begin, groups = blockDim.x / row.lanes, group = threadIdx.x / row.lanes;
    T* result = values + u64(row.begin) * AREA;

    if (__any_sync(ALL_LANES, length > capacity)) {
        for (u64 v = row.part; v < u64(length) * AREA; v += row.lanes) result[v] = T(0);
        __syncwarp();
        return multiply_row(a, left, b, right, row, c.columns + row.begin, result);
    }

    T* all_sums = reinterpret_cast<T*>(memory);
    T* sums = all_sums + group * capacity * AREA;
    u32* columns = reinterpret_cast<u32*>(all_sums + groups * capacity * AREA) + group * capacity;
    for (u32 e = row.part; e < length; e += row.lanes) columns[e] = c.columns[row.begin + e];
    for (u32 v = row.part; v < length * AREA; v += row.lanes) sums[v] = T(0);
    __syncwarp();
    multiply_row(a, left, b, right, row, columns, sums);
    for (u32 v = row.part; v < length * AREA; v += row.lanes) result[v] = sums[v];
}
