// The other fronts of one level of a selected inversion, in one launch. It needs waiting.cuh, inverse.cuh and the headers of the dense tiles.
//
// A thread block takes a tile (i, j) of a panel by ticket. It needs Z(i,k) for each k > j: the tiles to its right, and then those below
// the diagonal in column i, mirrored. They are finished from the last k to the first, so the sum is taken in that order, as they come.

// A thread's part of TILE × PIECE entries, for memory in which either a column or a row of them is consecutive.
// Half a warp has 16 entries of a column, or a square of 4 × 4. Neither hits a bank of shared memory twice.
template <bool BY_ROWS> struct Spread {
    static u32 row(int step) { return BY_ROWS ? threadIdx.x / 4 % 4 + threadIdx.x / 64 * 4 + step * Walk::DOWN : threadIdx.x % TILE; }
    static u32 column(int step) { return BY_ROWS ? threadIdx.x % 4 + threadIdx.x / 16 % 4 * 4 : threadIdx.x / TILE + step * Walk::ACROSS; }
};

struct InverseTile {
    const InverseFront& front;
    Tile& tile;
    // Its rows and its columns in the front.
    u32 row, height, column, width;

    // Whether the piece of Z that starts in this column of the front is above the diagonal.
    bool is_mirrored(u32 first) const { return first >= row + height; }

    // Rows and columns past the end repeat the last one. They meet zeros in the other factor, or are not stored.
    template <bool BY_ROWS> void fetch_left(Piece& piece, const Source& source, u32 first, u32 end) const {
        using At = Spread<BY_ROWS>;
        const T* addresses[Walk::STEPS];
        UNROLL for (int step = 0; step < Walk::STEPS; ++step) {
            const u32 i = row + min(At::row(step), height - 1), k = min(first + At::column(step), end - 1);
            addresses[step] = source.at(source.position(i), source.position(k));
        }
        UNROLL for (int step = 0; step < Walk::STEPS; ++step) piece.entries[step] = load_fresh(addresses[step]);
    }

    template <bool BY_ROWS> void put_left(const Piece& piece, u32 first, u32 to, bool keeps) const {
        using At = Spread<BY_ROWS>;
        UNROLL for (int step = 0; step < Walk::STEPS; ++step) {
            const u32 i = row + At::row(step), k = first + At::column(step);
            const T entry = piece.entries[step];
            tile.shared.other(At::row(step), to + At::column(step)) = as<Wide>(k > i ? mirror(entry) : entry);
            if (!BY_ROWS && keeps && k <= i && i < row + height) front.keep(i, k, entry);
        }
    }

    // The products of tiles conjugate their right factor, so this is the adjoint of a piece of C.
    void fetch_right(Piece& piece, u32 first, u32 end) const {
        using At = Spread<true>;
        const u32 k = first + At::column(0);
        UNROLL for (int step = 0; step < Walk::STEPS; ++step)
            piece.entries[step] = k < end && At::row(step) < width ? load_fresh(front.factor(k, column + At::row(step))) : T{};
    }

    void put_right(const Piece& piece, u32 to) const {
        using At = Spread<true>;
        UNROLL for (int step = 0; step < Walk::STEPS; ++step) tile.shared.other(At::row(step), to + At::column(step)) = conj(as<Wide>(piece.entries[step]));
    }

    // Subtracts Σ Z(i,k) C(k,j) over the front's rows begin..end, which are whole tiles on one side of the last pivot.
    // The result does not depend on how the rows are split into such ranges. A barrier must come before it.
    void subtract(u32 begin, u32 end) const {
        const bool is_inherited = min(row, begin) >= front.pivots;
        const bool keeps = is_inherited && column + width == front.pivots && front.has_children();
        const Source source = is_inherited ? front.inherited() : front.own();
        const u32 origin = begin < front.pivots ? 0 : front.pivots;
        Piece left, right;
        const auto fetch = [&](u32 first) {
            is_mirrored(first) ? fetch_left<true>(left, source, first, end) : fetch_left<false>(left, source, first, end);
            fetch_right(right, first, end);
        };
        u32 first = begin + (end - 1 - begin) / PIECE * PIECE;
        fetch(first);
        NO_UNROLL for (u32 pair = 0;; first -= PIECE, pair ^= 2 * PIECE) {
            is_mirrored(first) ? put_left<true>(left, first, pair, keeps) : put_left<false>(left, first, pair, keeps);
            put_right(right, pair + PIECE);
            __syncthreads();
            if (first > begin) fetch(first - PIECE);
            if (Tile::first_row() < height) {
                UNROLL for (int c = 0; c < PIECE; c += 8) tile.multiply<0>(&tile.shared.other(0, pair + c), &tile.shared.other(0, pair + PIECE + c));
                if ((first - origin) % TERMS == 0) tile.settle();
            }
            if (first == begin) break;
        }
    }

    // Multiplies by C(j,j)⁻¹ = Vᴴ, and stores the result.
    void finish() const {
        Shared& shared = tile.shared;
        tile.settle();
        __syncthreads();
        if (SEEDED && row == column) {
            const auto t = [&](u32 r, u32 c) -> Wide& { return shared.own(r, c); };
            const auto h = [&](u32 r, u32 c) -> Wide& { return shared.other(r, c); };
            front.complete<Wide>(column, width, t, h, threadIdx.x, THREADS, [] { __syncthreads(); });
        }
        Tile::load<TILE / PIECE>(shared.other, View{front.inverse(column, column), 1, front.height(), 0, width, width, 1, !HERMITIAN}, 0, false);
        __syncthreads();
        if (Tile::first_row() >= height) return;
        NO_UNROLL for (u32 c = 0; c < width; c += 8) tile.multiply<0>(&shared.own(0, c), &shared.other(0, c));
        UNROLL for (int f = 0; f < FRAGMENTS; ++f) {
            UNROLL for (int e = 0; e < 4; ++e) {
                const u32 r = Tile::first_row() + lane() / 4 + e / 2 * 8, c = 8 * f + lane() % 4 * 2 + e % 2;
                if (r < height && c < width) front.store(row + r, column + c, as<T>(tile.fragments[f].sums[e]));
            }
        }
    }
};

// Waits for Z(i,k) with k = end − 1, and returns for how many k from there down to `least` it is finished. A lane asks about one.
inline u32 finished_run(Shared& shared, const Board& board, const Front& front, const u32* finished, u32 i, u32 least, u32 end) {
    if (threadIdx.x < WARP) {
        const u32 k = end - 1 - lane(), pivot_tiles = tiles_in(front.pivots);
        u32 run = 0;
        for (u32 polls = 0; run == 0 && polls < PATIENCE; ++polls) {
            u32 tiles = 0;
            if (lane() < end - least) InGrid::acquire(tiles, finished + front.first_slab + front.slab_of(max(i, k), TILE));
            const u32 waiting = __ballot_sync(ALL_LANES, lane() >= end - least || tiles + min(i, k) < pivot_tiles);
            run = waiting == 0 ? WARP : __ffs(waiting) - 1;
        }
        if (run == 0) *board.stalled = 1;
        if (lane() == 0) shared.messages[0] = run == 0 ? end - least : run;
    }
    __syncthreads();
    return from_lane(shared.messages[0], 0);
}

// `finished` has a zero for each slab. That of the first slab in a row of tiles counts the row's tiles that are finished, from the right.
KERNEL(THREADS, RESIDENT_BLOCKS) invert_thick(Tree tree, const Task* __restrict__ tasks, u32 tickets, Board board, u32* finished, Inversion inversion) {
    Shared& shared = block_memory[0];
    for (u32 ticket; (ticket = board.ticket(shared)) < tickets;) {
        // 1. Start from B.
        const Task task = tasks[ticket];
        const InverseFront front = {tree.fronts[task.front], tree, inversion};
        const u32 i = task.i, j = task.j, pivot_tiles = tiles_in(front.pivots);
        const auto start_of = [&](u32 t) { return front.start_of(front.slab_of(t, TILE)); };
        Tile tile(shared, View{}, false);
        const InverseTile own = {front, tile, start_of(i), start_of(i + 1) - start_of(i), start_of(j), start_of(j + 1) - start_of(j)};
        if (SEEDED || i == j) {
            const u32 r = threadIdx.x % TILE;
            for (u32 c = threadIdx.x / TILE; r < own.height && c < own.width; c += Walk::ACROSS) shared.own(r, c) = front.start<Wide>(own.row + r, own.column + c);
            __syncthreads();
        }

        // 2. Subtract the products. Those with the parent's entries need no waiting.
        for (u32 end = pivot_tiles + tiles_in(front.rows); end > j + 1;) {
            const u32 least = end > pivot_tiles ? pivot_tiles : j + 1;
            const bool is_inherited = i >= pivot_tiles && end > pivot_tiles;
            const u32 begin = is_inherited ? least : end - finished_run(shared, board, front, finished, i, least, end);
            own.subtract(start_of(begin), start_of(end));
            end = begin;
        }

        // 3. Finish the tile.
        own.finish();
        board.announce(finished + front.first_slab + front.slab_of(i, TILE), pivot_tiles - j);
    }
}
