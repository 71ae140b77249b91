// The other fronts of one level of a selected inversion, in one launch. It needs waiting.cuh, inverse.cuh and the headers of the dense tiles.
//
// A thread block takes a tile (i, j) of a panel by ticket. It needs Z(i,k) for each k > j: the tiles to its right, and then those below
// the diagonal in column i, mirrored. They are finished from the last k to the first, so the sum is taken in that order, as they come.

// A thread's part of TILE × PIECE entries, for memory in which either a column or a row of them is consecutive.
template <bool BY_ROWS> struct Spread {
    static u32 row(int step) { return BY_ROWS ? threadIdx.x / PIECE + step * Walk::DOWN : threadIdx.x % TILE; }
    static u32 column(int step) { return BY_ROWS ? threadIdx.x % PIECE : threadIdx.x / TILE + step * Walk::ACROSS; }

    // In shared memory, each four columns start one row further down. So the entries of a row are all in different banks too.
    static Wide& in(Wide* piece, int step) { return piece[column(step) * PITCH + column(step) / 4 + row(step)]; }
};

using ByRows = Spread<true>;
using ByColumns = Spread<false>;

// Reads pieces of a tile's rows of Z. Rows and columns past the end repeat the last one: they meet zeros, or are not stored.
struct LeftFactor {
    Source source;
    u32 row, height;
    // That of this thread's row in a piece that is read by columns.
    u32 own_position;
    // Above the diagonal, the rows are stored as columns. A warp reads 16, and this is the one that this lane knows.
    const T* known_row;

    LeftFactor(const Source& source, u32 row, u32 height) : source(source), row(row), height(height) {
        const u32 known = threadIdx.x / WARP * 2 + lane() % 2 + lane() % 16 / 2 * Walk::DOWN;
        own_position = source.position(row + min(ByColumns::row(0), height - 1));
        known_row = source.column(source.position(row + min(known, height - 1)));
    }

    bool is_above_diagonal(u32 first) const { return first >= row + height; }

    // Each lane gives the position of one of the piece's columns, which start at `first`.
    u32 position_in_piece(u32 first, u32 end) const { return source.position(min(first + lane() % PIECE, end - 1)); }

    void fetch(Piece& piece, u32 first, u32 position) const {
        if (is_above_diagonal(first)) {
            UNROLL for (int step = 0; step < Walk::STEPS; ++step) piece.entries[step] = load_fresh(from_lane(known_row, 2 * step + lane() / PIECE) + position);
        } else if (first < row) {
            const T* known_column = source.column(position);
            UNROLL for (int step = 0; step < Walk::STEPS; ++step) piece.entries[step] = load_fresh(from_lane(known_column, ByColumns::column(step)) + own_position);
        } else {
            UNROLL for (int step = 0; step < Walk::STEPS; ++step) {
                const u32 other = from_lane(position, ByColumns::column(step));
                piece.entries[step] = load_fresh(source.column(min(own_position, other)) + max(own_position, other));
            }
        }
    }

    void put(const Piece& piece, u32 first, Wide* to) const {
        if (is_above_diagonal(first)) {
            UNROLL for (int step = 0; step < Walk::STEPS; ++step) ByRows::in(to, step) = as<Wide>(mirror(piece.entries[step]));
        } else {
            UNROLL for (int step = 0; step < Walk::STEPS; ++step) {
                const bool is_mirrored = first + ByColumns::column(step) > row + ByColumns::row(step);
                ByColumns::in(to, step) = as<Wide>(is_mirrored ? mirror(piece.entries[step]) : piece.entries[step]);
            }
        }
    }
};

struct InverseTile {
    const InverseFront& front;
    Tile& tile;
    // Its rows and its columns in the front.
    u32 row, height, column, width;

    // The rows of C from `first` on, in the tile's columns. Each of those is a row of the piece.
    void fetch_right(Piece& piece, u32 first, u32 end) const {
        const u32 k = first + ByRows::column(0), columns = k < end ? width : 0;
        const T* at = front.factor(k, column + ByRows::row(0));
        const u64 stride = u64(Walk::DOWN) * front.height();
        UNROLL for (int step = 0; step < Walk::STEPS; ++step) piece.entries[step] = ByRows::row(step) < columns ? load_fresh(at + step * stride) : T{};
    }

    // Keeps what an inherited piece has in the lower triangle.
    void keep(const Piece& piece, u32 first) const {
        const u32 i = row + ByColumns::row(0);
        UNROLL for (int step = 0; step < Walk::STEPS; ++step) {
            const u32 k = first + ByColumns::column(step);
            if (k <= i && i < row + height) front.keep(i, k, piece.entries[step]);
        }
    }

    // Adds left × rightᴴ to the tile's sums, for two pieces in shared memory.
    void multiply(const Wide* left, const Wide* right) const {
        UNROLL for (int c = 0; c < PIECE; c += 4) {
            const int offset = c * PITCH + c / 4;
            UNROLL for (int f = 0; f < FRAGMENTS; ++f) tile.fragments[f].add(left + tile.places.left + offset, right + tile.places.right + offset + 8 * f);
        }
    }

    // Subtracts Σ Z(i,k) C(k,j) over the front's rows begin..end, which are whole tiles on one side of the last pivot.
    // The result does not depend on how the rows are split into such ranges. A barrier must come before it.
    void subtract(u32 begin, u32 end) const {
        const bool is_inherited = min(row, begin) >= front.pivots, has_rows = Tile::first_row() < height;
        const bool keeps = is_inherited && column + width == front.pivots && front.has_children();
        const LeftFactor z(is_inherited ? front.inherited() : front.own(), row, height);
        const u32 origin = begin < front.pivots ? 0 : front.pivots;

        Piece left, right;
        u32 first = begin + (end - 1 - begin) / PIECE * PIECE, position = z.position_in_piece(first, end);
        const auto fetch = [&](u32 next) {
            z.fetch(left, next, position);
            fetch_right(right, next, end);
            if (next > begin) position = z.position_in_piece(next - PIECE, end);
        };
        fetch(first);
        NO_UNROLL for (u32 pair = 0;; first -= PIECE, pair ^= 2 * PIECE) {
            Wide *of_left = &tile.shared.other(0, pair), *of_right = &tile.shared.other(0, pair + PIECE);
            z.put(left, first, of_left);
            UNROLL for (int step = 0; step < Walk::STEPS; ++step) ByRows::in(of_right, step) = conj(as<Wide>(right.entries[step]));
            if (keeps && !z.is_above_diagonal(first)) keep(left, first);
            __syncthreads();
            if (first > begin) fetch(first - PIECE);
            if (has_rows) multiply(of_left, of_right);
            if ((first - origin) % TERMS == 0) tile.settle();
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
