// A x for a matrix of B × B blocks. It needs only the prelude.
//
// A thread block owns a tile: consecutive rows with at most TILE_BLOCKS blocks, or one longer row. Its
// threads stream the tile's values in memory order, whatever the rows' lengths, and leave each value's
// product with x in shared memory. Then a few lanes add up each scalar row, in a fixed order.

constexpr u32 AREA = B * B;
constexpr u32 TILE_BLOCKS = THREADS * ITEMS / AREA;
constexpr u32 RESIDENT_BLOCKS = sizeof(T) > 8 || __CUDA_ARCH__ < 800 ? 4 : 6;

struct __align__(8) Tile { u32 row, block; };

struct Tiled {
    const Tile* __restrict__ tiles;
    const u32 *__restrict__ offsets, *__restrict__ columns;
};
static_assert(sizeof(Tiled) == 24);

// Calls `finish(i, sum)` once for each scalar row i of this block's tile. The values may have a narrower type than x.
template <class Value, class Finish> void multiply_tile(Tiled pattern, const Value* __restrict__ values, const T* __restrict__ x, Finish finish) {
    const u32 *__restrict__ offsets = pattern.offsets, *__restrict__ columns = pattern.columns;
    __shared__ T products[THREADS * ITEMS];
    __shared__ u32 starts[TILE_ROWS + 1];
    const Tile tile = pattern.tiles[blockIdx.x], next = pattern.tiles[blockIdx.x + 1];
    const u32 rows = next.row - tile.row, blocks = next.block - tile.block, count = min(blocks, TILE_BLOCKS) * AREA;
    columns += tile.block, values += u64(tile.block) * AREA;

    // Every load that can be is under way before the first is used.
    u32 column[ITEMS];
    Value a[ITEMS];
    UNROLL for (u32 item = 0, v = threadIdx.x; item < ITEMS; ++item, v += THREADS) column[item] = v < count ? load_once(columns + v / AREA) : 0;
    UNROLL for (u32 item = 0, v = threadIdx.x; item < ITEMS; ++item, v += THREADS) a[item] = v < count ? load_once(values + v) : Value{};
    const u32 start = threadIdx.x <= rows ? offsets[tile.row + threadIdx.x] : 0;
    UNROLL for (u32 item = 0, v = threadIdx.x; item < ITEMS; ++item, v += THREADS)
        products[v] = T(a[item]) * (v < count ? load_constant(x + (column[item] * B + v % B)) : T{});
    starts[threadIdx.x] = min(start - tile.block, TILE_BLOCKS);
    NO_UNROLL for (u32 i = threadIdx.x + THREADS; i <= rows; i += THREADS) starts[i] = offsets[tile.row + i] - tile.block;

    // A row that is longer than the tile wraps round it.
    for (u32 first = TILE_BLOCKS; first < blocks; first += TILE_BLOCKS)
        for (u32 v = threadIdx.x; v < min(blocks - first, TILE_BLOCKS) * AREA; v += THREADS)
            products[v] += T(values[u64(first) * AREA + v]) * x[columns[first + v / AREA] * B + v % B];
    __syncthreads();

    // As many lanes to a scalar row as the block has to spare, in a power of two.
    const u32 log_lanes = min(5, max(0, __clz(rows * B - 1) - __clz(THREADS - 1))), lanes = 1 << log_lanes;
    for (u32 pass = 0; pass < rows * B; pass += THREADS >> log_lanes) {
        const u32 row = pass + (threadIdx.x >> log_lanes), part = threadIdx.x & (lanes - 1);
        T sum = {};
        if (row < rows * B) {
            NO_UNROLL for (u32 k = starts[row / B] + part, end = starts[row / B + 1]; k < end; k += lanes) {
                const T* strip = products + k * AREA + row % B * B;
                T term = strip[0];
                UNROLL for (u32 c = 1; c < B; ++c) term += strip[c];
                sum += term;
            }
        }
        sum = sum_over_lanes(sum, lanes);
        if (row < rows * B && part == 0) finish(tile.row * B + row, sum);
    }
}
