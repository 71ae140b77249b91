// The kernel of LU for the tiles of the other fronts. It needs slabs.cuh and slab.cuh.

struct Lu {
    static constexpr bool IS_SQUARE = true;
    const Pivoting& pivoting;
    // From an entry of triangle 0's panels to the same one of triangle 1's.
    u64 panels_len;

    void update(Tile& tile, const Front&, const View& left, const View& right, u32 begin) const { tile.update(left, right, begin); }

    // Stores a square of 32 rows in each triangle's panel, from a row of the tile on, given the entry(t, r, c).
    template <class Entry> void store_both(const TileSlab& slab, u32 first_row, Entry entry) const {
        const u32 r = lane();
        if (first_row + r >= slab.at.height) return;
        for (u32 line = threadIdx.x / WARP; line < 2 * slab.size; line += THREADS / WARP) {
            const u32 t = line % 2, c = line / 2;
            slab.tile.home.at(first_row + r, slab.first + c)[t * panels_len] = as<T>(entry(t, r, c));
        }
    }

    // The tile is whole: it has the matrix's own entries above the diagonal.
    void factor(Tile& tile, const Front& front, const Position& at, const Board& board, u32* finished) const {
        Shared& shared = tile.shared;
        __syncthreads();
        tile.settle();
        __syncthreads();
        NO_UNROLL for (u32 first = 0; first < at.width; first += WARP) {
            const TileSlab slab(tile, front, at, first);
            // Gₜ goes to the columns of `other` from 32 t on.
            if (threadIdx.x < WARP) {
                SlabSquare<Wide, PITCH> square = {&shared.own(first, first), slab.size};
                square.eliminate_all(pivoting.limits.floor);
                square.for_each_inverse_entry([&](u32 t, u32 c, Wide entry) { shared.other(lane(), t * WARP + c) = entry; });
                square.record(pivoting, slab.first_column);
                shared.reciprocals[lane()] = modulus(square.pivot);
            }
            __syncthreads();
            store_both(slab, first, [&](u32 t, u32 r, u32 c) { return shared.other(r, t * WARP + c); });
            if (slab.has_next()) eliminate_from_next(slab);
            board.announce(finished + at.row_slab, at.column + first + slab.size);
            if (threadIdx.x == WARP) board.release(finished + at.column_slab, at.column + first + slab.size);
        }
    }

    // Finishes the first slab in the rows of the second, for both triangles at once, and updates the second's square.
    void eliminate_from_next(const TileSlab& slab) const {
        // The first square is free now, so it takes triangle 1's rows. Those of triangle 0 are below it.
        Shared& shared = slab.tile.shared;
        for (u32 c = threadIdx.x / WARP; c < WARP; c += THREADS / WARP) shared.own(lane(), c) = conj(shared.own(c, WARP + lane()));
        __syncthreads();
        const u32 t = Tile::first_row() < WARP;
        const auto bound = [&](u32 c) { return pivoting.limits.bound(t, shared.reciprocals[c]); };
        slab.solve(&shared.other(0, (1 - t) * WARP), slab.at.row + WARP + Tile::first_row() % WARP, pivoting.examiner(t), bound);
        __syncthreads();
        store_both(slab, WARP, [&](u32 t, u32 r, u32 c) { return shared.own((1 - t) * WARP + r, c); });
        if (t == 0) slab.update_next(&shared.own(0, 0));
    }

    void solve(Tile& tile, const Front& front, const Position& at, const View& diagonal, const Board& board, u32* finished) const {
        solve_by_slabs(tile, front, at, board, finished, pivoting.examiner(at.triangle), [&](const TileSlab& slab) {
            const T pivot = threadIdx.x < slab.size ? load_fresh(pivoting.pivots + slab.first_column + threadIdx.x) : T{1};
            const auto entry = [&](u32 r, u32 c) { return as<Wide>(load_fresh(diagonal.at(r, c))); };
            slab.load_factors(entry, [](Wide loaded, u32, u32) { return loaded; });
            if (threadIdx.x < WARP) tile.shared.reciprocals[threadIdx.x] = pivoting.limits.bound(at.triangle, modulus(pivot));
        });
    }
};

KERNEL(THREADS, RESIDENT_BLOCKS) eliminate(Tree tree, const Task* __restrict__ tasks, u32 tickets, Board board, u32* finished, Pivoting pivoting) {
    eliminate_tiles(tree, tasks, tickets, board, finished, Lu{pivoting, tree.panels_len});
}
