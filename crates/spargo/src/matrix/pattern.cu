// Checking and comparing patterns, and cutting them into the tiles of product.cuh. It needs only the prelude.

// What is found in a caller's arrays. The rows ascend if the columns descend only where a row starts.
struct Findings { u32 is_flawed, longest_row, descents, descents_between_rows; };
static_assert(sizeof(Findings) == 16);

void count(bool holds, u32* total) {
    const u32 in_block = __syncthreads_count(holds);
    if (threadIdx.x == 0 && in_block > 0) atomicAdd(total, in_block);
}

// A thread owns an offset. The given indices count from `base`, and one below that is too large as a u64.
KERNEL(THREADS) take_offsets(const Index* given, const Index* columns, u64 base, u64 rows, u64 blocks, u32* offsets, Findings* findings) {
    const u64 i = thread_in_grid();
    const u64 begin = i <= rows ? u64(given[i]) - base : blocks;
    const u64 end = i < rows ? u64(given[i + 1]) - base : blocks;
    const bool is_sound = begin <= end && end <= blocks && (i > 0 || begin == 0) && (i != rows || begin == blocks);
    if (i <= rows) offsets[i] = begin;
    if (!is_sound) findings->is_flawed = 1;

    const u32 longest = max_over_lanes(is_sound ? end - begin : 0);
    if (lane() == 0 && longest > load_fresh(&findings->longest_row)) atomicMax(&findings->longest_row, longest);
    count(is_sound && 0 < begin && begin < end && columns[begin] <= columns[begin - 1], &findings->descents_between_rows);
}

// A thread owns several columns, so that enough loads are under way.
KERNEL(THREADS) take_columns(const Index* __restrict__ given, u64 base, u64 blocks, u64 width, u32* __restrict__ columns, Findings* findings) {
    u32 descents = 0;
    bool is_flawed = false;
    _Pragma("unroll 4") for (u64 k = thread_in_grid(); k < blocks; k += threads_in_grid()) {
        const u64 column = u64(given[k]) - base;
        columns[k] = column;
        is_flawed |= column >= width;
        descents += k > 0 && given[k] <= given[k - 1];
    }
    if (is_flawed) findings->is_flawed = 1;
    descents = sum_over_lanes(descents);
    if (lane() == 0) atomicAdd(&findings->descents, descents);
}

KERNEL(THREADS) compare(const u32* own, const Index* given, u64 len, u32* differs) {
    const u64 k = thread_in_grid();
    if (k < len && u64(own[k]) != u64(given[k])) *differs = 1;
}

// A thread owns a block of a square pattern.
KERNEL(THREADS) find_unmirrored(const u32* offsets, const u32* columns, u32 rows, u32* is_found) {
    const u64 k = thread_in_grid();
    if (k >= offsets[rows]) return;
    const u32 i = row_containing(offsets, rows, k), j = columns[k];
    if (find(columns, offsets[j], offsets[j + 1], i) == NONE) *is_found = 1;
}

// A thread cuts a stretch of rows into tiles of at most `capacity` blocks, or of one longer row. Without `tiles` it counts
// them into `firsts`. With them, `firsts` says where its own go: the first row and the first block of each, and at last the end.
KERNEL(THREADS) cut_tiles(const u32* offsets, u32 rows, u32 stretch, u32 capacity, u32* firsts, uint2* tiles) {
    const u64 own = thread_in_grid();
    if (own * stretch >= rows) return;
    const u32 end = min(u64(rows), (own + 1) * stretch);
    u32 tile = tiles ? firsts[own] : 0;
    for (u32 row = own * stretch; row < end; ++tile) {
        if (tiles) tiles[tile] = {row, offsets[row]};
        const u32 first_misfit = lower_bound(offsets, row + 1, min(end, row + TILE_ROWS) + 1, offsets[row] + capacity + 1);
        row = max(row + 1, first_misfit - 1);
    }
    if (!tiles) firsts[own] = tile;
    else if (end == rows) tiles[tile] = {rows, offsets[rows]};
}
