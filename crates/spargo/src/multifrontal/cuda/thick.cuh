// The fronts of one level, in one launch: the tiles of tiled.cu, for many matrices of different sizes.
// It needs waiting.cuh, fronts.cuh and the headers of the dense tiles.
//
// A thread block takes a tile by ticket. A warp gathers the children's contribution to each 32 × 32 square of it, and then the
// block eliminates as a dense factorization does. Tickets come after those that they wait for.
//
// In a square front, a tile above the diagonal is one of triangle 1. A tile on the diagonal is whole, and so has a part in both.

constexpr u32 SLABS = TILE / WARP;

// Where a tile is in its triangle of its front.
struct Position {
    u32 triangle, row, height, column, width;
    // The first slab of its rows, and in the mirror triangle that of its columns, among those of all fronts and triangles.
    u32 row_slab, column_slab;
};

// Completes a tile on the diagonal of a square front: above the diagonal it gets the adjoint of what triangle 1 has below.
// `panel` is that triangle's tile, which is empty in an update. Each warp writes the square that it has just added to.
inline void add_upper_triangle(const Tree& upper, const View& panel, u32 slab, u32 size, u32 down, u32 across) {
    const u32 row = across * WARP + lane();
    if (down > across || across * WARP >= size) return;
    __syncwarp();
    NO_UNROLL for (u32 first = down * WARP; first < min(size, (down + 1) * WARP); first += BUNCH) {
        T sums[BUNCH];
        UNROLL for (u32 c = 0; c < BUNCH; ++c) sums[c] = first + c < row && row < panel.rows ? panel.entry(row, first + c) : T{};
        upper.extend_add(sums, slab + across, slab + down, first % WARP);
        UNROLL for (u32 c = 0; c < BUNCH; ++c) if (first + c < row) block_memory[0].own(first + c, row) = conj(as<Wide>(sums[c]));
    }
}

// Stores the part of an update's tile that is on or below the diagonal, given the `entry` in each of its rows and columns.
template <class Entry> void store_update(const Tree& tree, const Front& front, const Position& at, Entry entry) {
    const u32 r = threadIdx.x % TILE, update_row = at.row - front.pivots + r;
    for (u32 c = threadIdx.x / TILE; r < at.height && c < at.width; c += THREADS / TILE) {
        const u32 update_column = at.column - front.pivots + c;
        if (update_column > update_row) break;
        tree.updates[front.update + packed(update_row, update_column, front.rows)] = as<T>(entry(r, c));
    }
}

// The body of a kernel with these parameters, of which the last is its own. `finished` has a zero for each slab of each triangle.
//
// The method takes the finished columns from a tile with `update`. A tile of the panel then goes to `factor` if it is on the
// diagonal, and otherwise to `solve`. Those two store it, and announce its columns as finished.
template <class Method> void eliminate_tiles(const Tree& tree, const Task* tasks, u32 tickets, const Board& board, u32* finished, const Method& method) {
    Shared& shared = block_memory[0];
    for (u32 ticket; (ticket = board.ticket(shared)) < tickets;) {
        // 1. Find the tile, and load it if it is in the panel.
        const Task task = tasks[ticket];
        const u32 triangle = Method::IS_SQUARE && task.i < task.j, mirror = Method::IS_SQUARE && triangle == 0;
        const u32 i = triangle ? task.j : task.i, j = triangle ? task.i : task.j;
        const Front front = tree.fronts[task.front];
        const u32 pivot_tiles = tiles_in(front.pivots);
        const auto slab_of = [&](u32 t) { return front.slab_of(t, TILE); };
        const u32 row = front.start_of(slab_of(i)), height = front.start_of(slab_of(i + 1)) - row;
        const u32 column = front.start_of(slab_of(j)), width = front.start_of(slab_of(j + 1)) - column;
        const u32 row_slab = front.first_slab + slab_of(i), column_slab = front.first_slab + slab_of(j);
        const Position at = {triangle, row, height, column, width, row_slab + triangle * u32(tree.slab_count), column_slab + mirror * u32(tree.slab_count)};
        const auto panel = [&](u32 t) { return View{tree.triangle(t).panels + front.panel, 1, max(front.height(), 1), 0, front.height(), front.pivots, 1, 0}; };
        const bool is_update = j >= pivot_tiles, is_whole = Method::IS_SQUARE && i == j;
        const auto home = [&](u32 t) { return panel(t).part(0, row, column, is_update ? 0 : height, width); };
        Tile tile(shared, home(triangle), i == j);

        // 2. Add the children's updates.
        const u32 warp = from_lane(threadIdx.x / WARP, 0), down = warp % SLABS, across = warp / SLABS;
        if (down * WARP < height && (i != j || down >= across)) {
            NO_UNROLL for (u32 first = across * WARP; first < min(width, (across + 1) * WARP); first += BUNCH) {
                T sums[BUNCH] = {};
                tree.triangle(triangle).extend_add(sums, row_slab + down, column_slab + across, first % WARP);
                UNROLL for (int c = 0; c < BUNCH; ++c) shared.own(down * WARP + lane(), first + c) += as<Wide>(sums[c]);
            }
        }
        if (is_whole) add_upper_triangle(tree.triangle(1), home(1), row_slab, width, down, across);

        // 3. Subtract the products of the panel's columns to the left, as they are finished.
        board.follow(shared, finished + at.row_slab, finished + at.column_slab, 0, min(column, front.pivots), [&](u32 begin, u32 end) {
            method.update(tile, front, panel(triangle).part(0, row, 0, height, end), panel(mirror).part(0, column, 0, width, end), begin);
        });

        // 4. Store a tile of the update, or finish one of the panel.
        if (is_update) {
            tile.settle();
            __syncthreads();
            store_update(tree.triangle(triangle), front, at, [&](u32 r, u32 c) { return shared.own(r, c); });
            if (is_whole) store_update(tree.triangle(1), front, at, [&](u32 r, u32 c) { return conj(shared.own(c, r)); });
        } else if (i == j) {
            method.factor(tile, front, at, board, finished);
        } else {
            method.solve(tile, front, at, panel(mirror).part(0, column, column, width, width), board, finished);
        }
    }
}
