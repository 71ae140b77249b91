// The first leg of a detour; see detour.rs. A block owns a tile of consecutive ids.

KERNEL(THREADS) tiles_of(const u32* ids, u32 len, u32* tiles) {
    const u64 position = thread_in_grid();
    if (position < len) tiles[position] = ids[position] / TILE;
}

// `positions` is sorted by the tile of each one's id.
KERNEL(THREADS) link(const u32* ids, const u32* positions, u32 len, unsigned short* origins, u32* stops) {
    const u64 stop = thread_in_grid();
    if (stop >= len) return;
    origins[stop] = ids[positions[stop]] % TILE;
    stops[positions[stop]] = stop;
}

KERNEL(THREADS) sort_tiles(const Item* values, const unsigned short* origins, u32 len, Item* sorted) {
    __shared__ Item tile[TILE];
    const u64 first = u64(blockIdx.x) * TILE;
    unsigned short origin[TILE / THREADS];
    UNROLL for (u32 k = threadIdx.x, turn = 0; turn < TILE / THREADS; k += THREADS, ++turn)
        if (first + k < len) tile[k] = load_once(values + first + k), origin[turn] = load_once(origins + first + k);
    __syncthreads();
    UNROLL for (u32 k = threadIdx.x, turn = 0; turn < TILE / THREADS; k += THREADS, ++turn)
        if (first + k < len) sorted[first + k] = tile[origin[turn]];
}
