// y = A x for a matrix of B × B blocks.
//
// A thread block owns a tile: consecutive rows with at most TILE_BLOCKS blocks, or one longer row. Its
// threads stream the tile's values in memory order, whatever the rows' lengths, and leave each value's
// product with x in shared memory. Then a few lanes add up each scalar row, in a fixed order.

constexpr u32 AREA = B * B;
constexpr u32 TILE_BLOCKS = THREADS * ITEMS / AREA;

struct Tile { u32 row, block; };

KERNEL(THREADS) product(const Tile* __restrict__ tiles, const u32* __restrict__ offsets,
                        const u32* __restrict__ columns, const T* __restrict__ values,
                        const T* __restrict__ x, T* __restrict__ y) {
    __shared__ T products[THREADS * ITEMS];
    __shared__ u32 starts[TILE_ROWS + 1];
    const Tile tile = tiles[blockIdx.x], next = tiles[blockIdx.x + 1];
    const u32 rows = next.row - tile.row;

    // A row that is longer than the tile wraps round it.
    u32 first = tile.block;
    do {
        const u32 count = min(next.block - first, TILE_BLOCKS) * AREA;
        u32 column[ITEMS];
        T a[ITEMS];
        UNROLL for (u32 item = 0, v = threadIdx.x; item < ITEMS; ++item, v += THREADS)
            if (v < count) column[item] = columns[first + v / AREA], a[item] = load_once(values + u64(first) * AREA + v);
        if (first == tile.block)
            for (u32 i = threadIdx.x; i <= rows; i += THREADS) starts[i] = min(offsets[tile.row + i] - first, TILE_BLOCKS);
        UNROLL for (u32 item = 0, v = threadIdx.x; item < ITEMS; ++item, v += THREADS)
            if (v < count) a[item] = a[item] * x[column[item] * B + v % B];
        UNROLL for (u32 item = 0, v = threadIdx.x; item < ITEMS; ++item, v += THREADS) {
            if (v < count && first != tile.block) a[item] += products[v];
            if (v < count) products[v] = a[item];
        }
        first += TILE_BLOCKS;
    } while (first < next.block);
    __syncthreads();

    // As many lanes to a scalar row as the block has to spare, in a power of two.
    const u32 log_lanes = min(5, 31 - __clz(max(1u, THREADS / (rows * B)))), lanes = 1 << log_lanes;
    for (u32 pass = 0; pass < rows * B; pass += THREADS >> log_lanes) {
        const u32 row = pass + (threadIdx.x >> log_lanes), part = threadIdx.x & (lanes - 1);
        T sum = {};
        if (row < rows * B) {
            const T* strips = products + row % B * B;
            for (u32 t = starts[row / B] * B + part, end = starts[row / B + 1] * B; t < end; t += lanes)
                sum += strips[t / B * AREA + t % B];
        }
        sum = sum_over_lanes(sum, lanes);
        if (row < rows * B && part == 0) y[tile.row * B + row] = sum;
    }
}
