// A pass of a stable radix sort. A block owns a tile of consecutive keys, each warp a run of that tile, and each
// thread one value of the digit. `counts` has a row for each such value, and a column for each tile.

constexpr u32 THREADS = DIGITS, WARPS = THREADS / WARP;

u32 digit(u32 key, u32 shift) { return (key >> shift) % DIGITS; }

u64 key_index(u32 round) { return ((u64(blockIdx.x) * WARPS + threadIdx.x / WARP) * ROUNDS + round) * WARP + lane(); }

KERNEL(THREADS) count_digits(const u32* keys, u32 len, u32 shift, u32* counts) {
    __shared__ u32 seen[DIGITS];
    seen[threadIdx.x] = 0;
    __syncthreads();
    UNROLL for (u32 round = 0; round < ROUNDS; round++)
        if (key_index(round) < len) atomicAdd(&seen[digit(keys[key_index(round)], shift)], 1);
    __syncthreads();
    counts[u64(threadIdx.x) * gridDim.x + blockIdx.x] = seen[threadIdx.x];
}

// A block turns one row of counts into the sums before each tile.
KERNEL(THREADS) accumulate_counts(u32* counts, u32 tiles, u32* totals) {
    u32 *row = counts + u64(blockIdx.x) * tiles, carried = 0, total;
    for (u32 first = 0; first < tiles; first += THREADS, carried += total) {
        const u32 tile = first + threadIdx.x, before = sum_before_thread<THREADS>(tile < tiles ? row[tile] : 0, total);
        if (tile < tiles) row[tile] = carried + before;
    }
    if (threadIdx.x == 0) totals[blockIdx.x] = carried;
}

// Moves each key with its item, or without `items` with its index.
KERNEL(THREADS) distribute(const u32* keys, const u32* items, u32 len, u32 shift, const u32* counts, const u32* totals,
                           u32* moved_keys, u32* moved_items) {
    __shared__ u32 places[WARPS][DIGITS];
    for (u32 warp = 0; warp < WARPS; warp++) places[warp][threadIdx.x] = 0;
    u32 total, place = sum_before_thread<THREADS>(totals[threadIdx.x], total) + counts[u64(threadIdx.x) * gridDim.x + blockIdx.x];

    // A key's rank counts the warp's earlier keys with its digit. Those past the end come last, and disturb none.
    u32 *own = places[threadIdx.x / WARP], key[ROUNDS], rank[ROUNDS];
    UNROLL for (u32 round = 0; round < ROUNDS; round++) key[round] = key_index(round) < len ? keys[key_index(round)] : NONE;
    UNROLL for (u32 round = 0; round < ROUNDS; round++) {
        const u32 value = digit(key[round], shift), alike = __match_any_sync(ALL_LANES, value);
        rank[round] = own[value] + __popc(alike & ((1u << lane()) - 1));
        __syncwarp();
        if (alike >> lane() == 1) own[value] = rank[round] + 1;
        __syncwarp();
    }
    __syncthreads();
    for (u32 warp = 0; warp < WARPS; warp++) {
        const u32 count = places[warp][threadIdx.x];
        places[warp][threadIdx.x] = place;
        place += count;
    }
    __syncthreads();
    UNROLL for (u32 round = 0; round < ROUNDS; round++) {
        const u64 from = key_index(round);
        if (from >= len) break;
        const u32 to = own[digit(key[round], shift)] + rank[round];
        moved_keys[to] = key[round];
        moved_items[to] = items ? items[from] : from;
    }
}
