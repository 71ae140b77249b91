// The fronts of one level, in one launch: the tiles of tiled.cu, for many matrices of different sizes.
//
// A thread block takes a tile by ticket. A warp gathers the children's share of each 32 × 32 square of it, and then the
// block eliminates as a dense factorization does. Tickets come after those that they wait for.

struct Task {
    u32 front;
    unsigned short i, j;
};

constexpr u32 SLABS = TILE / WARP;

// `finished` has a zero for each slab.
KERNEL(THREADS, RESIDENT_BLOCKS) eliminate(Tree tree, const Task* __restrict__ tasks, u32 tickets, Board board, u32* finished, Lifting lifting) {
    Shared& shared = block_memory[0];
    for (u32 ticket; (ticket = board.ticket(shared)) < tickets;) {
        const auto [index, i, j] = tasks[ticket];
        const Front front = tree.fronts[index];
        const u32 pivot_tiles = tiles_in(front.pivots);
        const auto slab_of = [&](u32 t) { return t < pivot_tiles ? t * SLABS : front.pivot_slabs() + (t - pivot_tiles) * SLABS; };
        const u32 row = front.start_of(slab_of(i)), height = front.start_of(slab_of(i + 1)) - row;
        const u32 column = front.start_of(slab_of(j)), width = front.start_of(slab_of(j + 1)) - column;
        const u32 row_slab = front.first_slab + slab_of(i), column_slab = front.first_slab + slab_of(j);
        const View panel = {tree.panels + front.panel, 1, max(front.height(), 1), 0, front.height(), front.pivots, 1, 0};
        const bool is_update = j >= pivot_tiles;

        Tile tile(shared, panel.part(0, row, column, is_update ? 0 : height, width), i == j);
        const u32 warp = from_lane(threadIdx.x / WARP, 0), down = warp % SLABS, across = warp / SLABS;
        if (down * WARP < height && (i != j || down >= across)) {
            NO_UNROLL for (u32 first = across * WARP; first < min(width, (across + 1) * WARP); first += BUNCH) {
                T sums[BUNCH] = {};
                tree.gather(sums, row_slab + down, column_slab + across, first % WARP);
                UNROLL for (int c = 0; c < BUNCH; ++c) shared.own(down * WARP + lane(), first + c) += as<Wide>(sums[c]);
            }
        }
        board.follow(shared, finished + row_slab, finished + column_slab, 0, min(column, front.pivots), [&](u32 begin, u32 end) {
            tile.update(panel.part(0, row, 0, height, end), panel.part(0, column, 0, width, end), begin);
        });
        if (is_update) {
            tile.settle();
            __syncthreads();
            const u32 r = threadIdx.x % TILE, i = row - front.pivots + r;
            for (u32 c = threadIdx.x / TILE, j = column - front.pivots + c; r < height && c < width && j <= i; c += 2, j += 2)
                tree.updates[front.update + packed(i, j, front.rows)] = as<T>(shared.own(r, c));
        } else if (i == j) {
            tile.factor(lifting, [&](u32 columns) { board.release(finished + column_slab, column + columns); });
            board.announce(finished + column_slab, column + width);
        } else {
            board.follow(shared, finished + column_slab, finished + column_slab, column, column + width, [&](u32 begin, u32 end) {
                tile.solve(panel.part(0, column, column, width, width), begin - column, end - column);
                board.announce(finished + row_slab, end);
            });
        }
    }
}
