// The kernel of LDLᵀ for the tiles of the other fronts. It needs thick.cuh and slab.cuh.
//
// A tile of the panel is finished a slab at a time. One warp turns a slab's square on the diagonal into G, and all rows below it are
// then a product with that. So the tiles below start only when a slab is done, but need no substitution.

// Gives the right-hand pieces of a tile's update the signs of their columns.
struct Signs {
    // Those of the front's first slab.
    const u32* negatives;
    u32 fetched = 0;

    void fetch(int first) {
        if (HERMITIAN) fetched = load_fresh(negatives + first / WARP) >> first % WARP;
    }

    // A panel is stored by columns, so a thread's entries of a piece are in every ACROSS-th column.
    void apply(Piece& piece) const {
        const u32 own = fetched >> threadIdx.x / TILE;
        UNROLL for (int step = 0; step < Walk::STEPS; ++step) piece.entries[step] = negated_if(own >> step * Walk::ACROSS & 1, piece.entries[step]);
    }
};

// The products of tiles conjugate their right factor. This undoes that for a complex symmetric matrix.
template <class S> S for_product(S x) { return conj(mirror(x)); }

// One slab of a tile's columns.
struct TileSlab {
    static constexpr int FRAGMENTS = WARP / 8;
    Tile& tile;
    const Pivoting& pivoting;
    const Position& at;
    // Its first column in the tile and in the factor, and its width.
    u32 first, first_column, size;

    TileSlab(Tile& tile, const Pivoting& pivoting, const Front& front, const Position& at, u32 first)
        : tile(tile), pivoting(pivoting), at(at), first(first), first_column(front.first_column + at.column + first), size(min(at.width - first, WARP)) {}

    u32 slab() const { return at.column_slab + first / WARP; }
    bool has_next() const { return first + WARP < at.width; }

    // Puts the right factors into `other`, from the slab's columns of the tile on the diagonal: S G, and below it C₂₁ S.
    template <class Entry> void load_factors(u32 negatives, Entry entry) const {
        const u32 r = threadIdx.x % TILE;
        Wide loaded[WARP * TILE / THREADS];
        UNROLL for (u32 k = 0; k < WARP * TILE / THREADS; ++k) {
            const u32 c = threadIdx.x / TILE + k * (THREADS / TILE);
            loaded[k] = first <= r && r < at.width && c < size ? entry(r, first + c) : Wide{};
        }
        UNROLL for (u32 k = 0; k < WARP * TILE / THREADS; ++k) {
            const u32 c = threadIdx.x / TILE + k * (THREADS / TILE), pivot = r < first + WARP ? r % WARP : c;
            tile.shared.other(r, c) = negated_if(negatives >> pivot & 1, for_product(loaded[k]));
        }
    }

    // This warp's rows of the slab's columns, times the adjoint of 32 rows of `other`.
    void multiply(Fragment (&sums)[FRAGMENTS], u32 first_row) const {
        const Wide* left = &tile.shared.own(tile.places.left, first);
        const Wide* right = &tile.shared.other(tile.places.right + first_row, 0);
        NO_UNROLL for (u32 c = 0; c < size; c += 4)
            UNROLL for (int f = 0; f < FRAGMENTS; ++f) sums[f].add(left + c * PITCH, right + c * PITCH + 8 * f);
    }

    // C₂₁ = A₂₁ Gᴴ S in this warp's rows, without the entries that fail. `reciprocals` has the columns' bounds.
    void solve() const {
        Fragment product[FRAGMENTS] = {};
        multiply(product, first);
        __syncwarp();
        Examiner examiner = {pivoting};
        UNROLL for (int f = 0; f < FRAGMENTS; ++f) {
            UNROLL for (int e = 0; e < 4; ++e) {
                const u32 r = threadIdx.x / WARP * 16 + lane() / 4 + e / 2 * 8, c = 8 * f + lane() % 4 * 2 + e % 2;
                tile.shared.own(r, first + c) = examiner.admit(product[f].sums[e], tile.shared.reciprocals[c], at.row + r, first_column + c);
            }
        }
        examiner.report();
        __syncwarp();
    }

    // Takes C₂₁ S C₂₁ᴴ from this warp's rows of the tile's next slab.
    void update_next() const {
        Fragment product[FRAGMENTS] = {};
        multiply(product, first + WARP);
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

struct Ldl {
    const Pivoting& pivoting;

    void update(Tile& tile, const Front& front, const View& left, View right, u32 begin) const {
        right.conjugate = !HERMITIAN;
        tile.update(left, right, begin, Signs{pivoting.negatives + front.first_slab});
    }

    void factor(Tile& tile, const Front& front, const Position& at, const Board& board, u32* finished) const {
        Shared& shared = tile.shared;
        __syncthreads();
        tile.settle();
        __syncthreads();
        NO_UNROLL for (u32 first = 0; first < at.width; first += WARP) {
            const TileSlab slab(tile, pivoting, front, at, first);
            if (threadIdx.x < WARP) {
                SlabSquare<Wide, PITCH> g = {&shared.own(first, first), slab.size};
                g.diagonalize(pivoting.limits.floor);
                const u32 negatives = g.record(pivoting, slab.slab(), slab.first_column);
                shared.reciprocals[lane()] = pivoting.limits.bound(modulus(g.pivot));
                if (lane() == 0) shared.messages[0] = negatives;
            }
            __syncthreads();
            if (SLABS > 1 && slab.has_next()) {
                const u32 negatives = shared.messages[0];
                const bool is_below = Tile::first_row() >= first + WARP;
                const auto own = [&](u32 r, u32 c) { return shared.own(r, c); };
                slab.load_factors(negatives, own);
                __syncthreads();
                if (is_below) slab.solve();
                __syncthreads();
                slab.load_factors(negatives, own);
                __syncthreads();
                if (is_below) slab.update_next();
            }
            slab.store(first);
            board.announce(finished + at.column_slab, at.column + first + slab.size);
        }
    }

    void solve(Tile& tile, const Front& front, const Position& at, const View& diagonal, const Board& board, u32* finished) const {
        Shared& shared = tile.shared;
        const u32* of_diagonal = finished + at.column_slab;
        __syncthreads();
        tile.settle();
        board.follow(shared, of_diagonal, of_diagonal, at.column, at.column + at.width, [&](u32 begin, u32 end) {
            NO_UNROLL for (u32 first = begin - at.column; first < end - at.column; first += WARP) {
                const TileSlab slab(tile, pivoting, front, at, first);
                const T pivot = threadIdx.x < slab.size ? load_fresh(pivoting.pivots + slab.first_column + threadIdx.x) : T{1};
                slab.load_factors(load_fresh(pivoting.negatives + slab.slab()), [&](u32 r, u32 c) { return as<Wide>(load_fresh(diagonal.at(r, c))); });
                if (threadIdx.x < WARP) shared.reciprocals[threadIdx.x] = pivoting.limits.bound(modulus(pivot));
                __syncthreads();
                slab.solve();
                if (SLABS > 1 && slab.has_next()) slab.update_next();
                __syncthreads();
                slab.store(0);
                board.announce(finished + at.row_slab, at.column + first + slab.size);
            }
        });
    }
};

KERNEL(THREADS, RESIDENT_BLOCKS) eliminate(Tree tree, const Task* __restrict__ tasks, u32 tickets, Board board, u32* finished, Pivoting pivoting) {
    eliminate_tiles(tree, tasks, tickets, board, finished, Ldl{pivoting});
}
