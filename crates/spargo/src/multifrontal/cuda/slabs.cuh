// Finishing a tile of a panel a slab at a time, for a kernel that inverts each slab's square on the diagonal. It needs thick.cuh.
//
// All rows below that square are then a product with its inverse. So the tiles below start only when a slab is done, but need no substitution.

// One slab of a tile's columns. A right factor of a product has 32 rows in shared memory, and is given by its first entry.
struct TileSlab {
    static constexpr int FRAGMENTS = WARP / 8;
    Tile& tile;
    const Position& at;
    // Its first column in the tile and in the factor, and its width.
    u32 first, first_column, size;

    TileSlab(Tile& tile, const Front& front, const Position& at, u32 first)
        : tile(tile), at(at), first(first), first_column(front.first_column + at.column + first), size(min(at.width - first, WARP)) {}

    bool has_next() const { return SLABS > 1 && first + WARP < at.width; }

    // Puts the slab's columns of the tile on the diagonal into `other`, each `entry` as changed(entry, row, column of the slab).
    template <class Entry, class Changed> void load_factors(Entry entry, Changed changed) const {
        const u32 r = threadIdx.x % TILE;
        Wide loaded[WARP * TILE / THREADS];
        UNROLL for (u32 k = 0; k < WARP * TILE / THREADS; ++k) {
            const u32 c = threadIdx.x / TILE + k * (THREADS / TILE);
            loaded[k] = first <= r && r < at.width && c < size ? entry(r, first + c) : Wide{};
        }
        UNROLL for (u32 k = 0; k < WARP * TILE / THREADS; ++k) {
            const u32 c = threadIdx.x / TILE + k * (THREADS / TILE);
            tile.shared.other(r, c) = changed(loaded[k], r, c);
        }
    }

    // Where that leaves the inverted square, and the rows below it.
    const Wide* inverse() const { return &tile.shared.other(first, 0); }
    const Wide* below() const { return &tile.shared.other(first + WARP, 0); }

    // This warp's rows of the slab's columns, times the adjoint of a right factor.
    void multiply(Fragment (&sums)[FRAGMENTS], const Wide* factor) const {
        const Wide *left = &tile.shared.own(tile.places.left, first), *right = factor + tile.places.right;
        NO_UNROLL for (u32 c = 0; c < size; c += 4)
            UNROLL for (int f = 0; f < FRAGMENTS; ++f) sums[f].add(left + c * PITCH, right + c * PITCH + 8 * f);
    }

    // Replaces this warp's rows by that product, without the entries that fail. `bound` gives that of each of the slab's columns.
    // The first of those rows is `first_row` of the front.
    template <class Bound> void solve(const Wide* factor, u32 first_row, Examiner examiner, Bound bound) const {
        Fragment product[FRAGMENTS] = {};
        multiply(product, factor);
        __syncwarp();
        UNROLL for (int f = 0; f < FRAGMENTS; ++f) {
            UNROLL for (int e = 0; e < 4; ++e) {
                const u32 r = lane() / 4 + e / 2 * 8, c = 8 * f + lane() % 4 * 2 + e % 2;
                tile.shared.own(threadIdx.x / WARP * 16 + r, first + c) = examiner.admit(product[f].sums[e], bound(c), first_row + r, first_column + c);
            }
        }
        examiner.report();
        __syncwarp();
    }

    // Takes that product from this warp's rows of the tile's next slab.
    void update_next(const Wide* factor) const {
        Fragment product[FRAGMENTS] = {};
        multiply(product, factor);
        Wide* next = &tile.shared.own(tile.places.sums, first + WARP);
        UNROLL for (int f = 0; f < FRAGMENTS; ++f) product[f].subtract(next + 8 * f * PITCH, next + 8 * f * PITCH);
    }

    // Stores the slab's columns from a row of the tile on.
    void store(u32 first_row) const {
        const u32 r = threadIdx.x % TILE;
        if (r < first_row || r >= at.height) return;
        for (u32 c = first + threadIdx.x / TILE; c < first + size; c += THREADS / TILE) *tile.home.at(r, c) = as<T>(tile.shared.own(r, c));
    }
};

// The `solve` of such a kernel, for a tile below the diagonal. For each slab, `load` puts the right factors into `other`, and the
// columns' bounds into `reciprocals`.
template <class Load> void solve_by_slabs(Tile& tile, const Front& front, const Position& at, const Board& board, u32* finished, Examiner examiner, Load load) {
    const u32* of_diagonal = finished + at.column_slab;
    __syncthreads();
    tile.settle();
    board.follow(tile.shared, of_diagonal, of_diagonal, at.column, at.column + at.width, [&](u32 begin, u32 end) {
        NO_UNROLL for (u32 first = begin - at.column; first < end - at.column; first += WARP) {
            const TileSlab slab(tile, front, at, first);
            load(slab);
            __syncthreads();
            slab.solve(slab.inverse(), at.row + Tile::first_row(), examiner, [&](u32 c) { return tile.shared.reciprocals[c]; });
            if (slab.has_next()) slab.update_next(slab.below());
            __syncthreads();
            slab.store(0);
            board.announce(finished + at.row_slab, at.column + first + slab.size);
        }
    });
}
