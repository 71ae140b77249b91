// The fronts of one level, in one launch: the tiles of tiled.cu, for many matrices of different sizes.
// It needs waiting.cuh, fronts.cuh and the headers of the dense tiles.
//
// A thread block takes a tile by ticket. A warp gathers the children's contribution to each 32 × 32 square of it, and then the
// block eliminates as a dense factorization does. Tickets come after those that they wait for.

struct Task {
    u32 front;
    unsigned short i, j;
};

static_assert(sizeof(Task) == 8);

constexpr u32 SLABS = TILE / WARP;

// Where a tile is in its front.
struct Position {
    u32 row, height, column, width;
    // The first slab of its rows and of its columns, among those of all fronts.
    u32 row_slab, column_slab;
};

// The body of a kernel with these parameters, of which the last is its own. `finished` has a zero for each slab.
//
// The method takes the finished columns from a tile with `update`. A tile of the panel then goes to `factor` if it is on the
// diagonal, and otherwise to `solve`. Those two store it, and announce its columns as finished.
template <class Method> void eliminate_tiles(const Tree& tree, const Task* tasks, u32 tickets, const Board& board, u32* finished, const Method& method) {
    Shared& shared = block_memory[0];
    for (u32 ticket; (ticket = board.ticket(shared)) < tickets;) {
        // 1. Find the tile, and load it if it is in the panel.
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

        // 2. Add the children's updates.
        const u32 warp = from_lane(threadIdx.x / WARP, 0), down = warp % SLABS, across = warp / SLABS;
        if (down * WARP < height && (i != j || down >= across)) {
            NO_UNROLL for (u32 first = across * WARP; first < min(width, (across + 1) * WARP); first += BUNCH) {
                T sums[BUNCH] = {};
                tree.extend_add(sums, row_slab + down, column_slab + across, first % WARP);
                UNROLL for (int c = 0; c < BUNCH; ++c) shared.own(down * WARP + lane(), first + c) += as<Wide>(sums[c]);
            }
        }

        // 3. Subtract the products of the panel's columns to the left, as they are finished.
        board.follow(shared, finished + row_slab, finished + column_slab, 0, min(column, front.pivots), [&](u32 begin, u32 end) {
            method.update(tile, front, panel.part(0, row, 0, height, end), panel.part(0, column, 0, width, end), begin);
        });

        // 4. Store a tile of the update, or finish one of the panel.
        const Position position = {row, height, column, width, row_slab, column_slab};
        if (is_update) {
            tile.settle();
            __syncthreads();
            const u32 r = threadIdx.x % TILE, update_row = row - front.pivots + r;
            for (u32 c = threadIdx.x / TILE; r < height && c < width; c += THREADS / TILE) {
                const u32 update_column = column - front.pivots + c;
                if (update_column > update_row) break;
                tree.updates[front.update + packed(update_row, update_column, front.rows)] = as<T>(shared.own(r, c));
            }
        } else if (i == j) {
            method.factor(tile, front, position, board, finished);
        } else {
            method.solve(tile, front, position, panel.part(0, column, column, width, width), board, finished);
        }
    }
}
