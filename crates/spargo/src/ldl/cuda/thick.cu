// The kernel of LDLᵀ for the tiles of the other fronts. It needs slabs.cuh and slab.cuh.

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

// Puts a slab's right factors into `other`: S G, and below it C₂₁ S.
template <class Entry> void load_signed_factors(const TileSlab& slab, u32 negatives, Entry entry) {
    slab.load_factors(entry, [&](Wide loaded, u32 r, u32 c) {
        const u32 pivot = r < slab.first + WARP ? r % WARP : c;
        return negated_if(negatives >> pivot & 1, for_product(loaded));
    });
}

struct Ldl {
    static constexpr bool IS_SQUARE = false;
    const Pivoting& pivoting;

    Examiner examiner() const { return {pivoting.failures, pivoting.growth}; }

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
            const TileSlab slab(tile, front, at, first);
            if (threadIdx.x < WARP) {
                SlabSquare<Wide, PITCH> g = {&shared.own(first, first), slab.size};
                g.diagonalize(pivoting.limits.floor);
                const u32 negatives = g.record(pivoting, at.column_slab + first / WARP, slab.first_column);
                shared.reciprocals[lane()] = pivoting.limits.bound(modulus(g.pivot));
                if (lane() == 0) shared.messages[0] = negatives;
            }
            __syncthreads();
            if (slab.has_next()) {
                const u32 negatives = shared.messages[0];
                const bool is_below = Tile::first_row() >= first + WARP;
                const auto own = [&](u32 r, u32 c) { return shared.own(r, c); };
                load_signed_factors(slab, negatives, own);
                __syncthreads();
                if (is_below) slab.solve(slab.inverse(), at.row + Tile::first_row(), examiner(), [&](u32 c) { return shared.reciprocals[c]; });
                __syncthreads();
                load_signed_factors(slab, negatives, own);
                __syncthreads();
                if (is_below) slab.update_next(slab.below());
            }
            slab.store(first);
            board.announce(finished + at.column_slab, at.column + first + slab.size);
        }
    }

    void solve(Tile& tile, const Front& front, const Position& at, const View& diagonal, const Board& board, u32* finished) const {
        solve_by_slabs(tile, front, at, board, finished, examiner(), [&](const TileSlab& slab) {
            const T pivot = threadIdx.x < slab.size ? load_fresh(pivoting.pivots + slab.first_column + threadIdx.x) : T{1};
            const u32 negatives = load_fresh(pivoting.negatives + at.column_slab + slab.first / WARP);
            load_signed_factors(slab, negatives, [&](u32 r, u32 c) { return as<Wide>(load_fresh(diagonal.at(r, c))); });
            if (threadIdx.x < WARP) tile.shared.reciprocals[threadIdx.x] = pivoting.limits.bound(modulus(pivot));
        });
    }
};

KERNEL(THREADS, RESIDENT_BLOCKS) eliminate(Tree tree, const Task* __restrict__ tasks, u32 tickets, Board board, u32* finished, Pivoting pivoting) {
    eliminate_tiles(tree, tasks, tickets, board, finished, Ldl{pivoting});
}
