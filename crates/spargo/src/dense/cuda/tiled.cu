// A whole factorization, or a whole triangular solve, in one launch.
//
// Thread blocks take tiles by ticket, column after column. A block applies each update to its tile as soon as the tiles to
// its left are there, so the next columns are well under way while one is finished: the look-ahead is as deep as the GPU
// is wide. A block waits only for lower tickets, which running blocks hold, so every wait ends.

struct Board {
    // The next ticket; then, for each row of tiles of each matrix, how many of its tiles are finished.
    u32* counters;
    u32* stalled;

    u32* finished(u32 matrix, u32 tile_rows, u32 i) const { return counters + 1 + u64(matrix) * tile_rows + i; }

    // What the first two threads find out, for all.
    template <class Ask> static u32 tell(Shared& shared, Ask ask) {
        __syncthreads();
        if (threadIdx.x < 2) shared.messages[threadIdx.x] = ask();
        __syncthreads();
        return from_lane(min(shared.messages[0], shared.messages[1]), 0);
    }

    u32 ticket(Shared& shared) const { return tell(shared, [&] { return threadIdx.x == 0 ? atomicAdd(counters, 1) : NONE; }); }

    // The lesser of two counts, once it is above `floor`.
    u32 await(Shared& shared, const u32* first, const u32* second, u32 floor) const {
        return tell(shared, [&] {
            u32 count = 0, polls = 0;
            do InGrid::acquire(count, threadIdx.x == 0 ? first : second);
            while (__any_sync(0b11, count <= floor) && ++polls < PATIENCE);
            return count > floor ? count : (*stalled = 1, NONE);
        });
    }

    // Updates a tile with the first `tiles` tiles of two rows, as they come.
    void update(Tile& tile, const View& left, const View& right, const u32* left_finished, const u32* right_finished, u32 tiles) const {
        for (u32 done = 0; done < tiles;) {
            const u32 ready = min(tiles, await(tile.shared, left_finished, right_finished, done));
            { Shared& shared = tile.shared; STAMP(1) }
            tile.update(left, right, done * TILE, min(ready * TILE, left.columns));
            done = ready;
        }
    }

    static void announce(u32* finished, u32 tiles) {
        __syncthreads();
        if (threadIdx.x == 0) asm volatile("st.release.gpu.global.u32 [%0], %1;" : : "l"(finished), "r"(tiles) : "memory");
    }
};

extern __shared__ Shared block_memory[];

inline u32 tiles_in(u32 length) { return (length + TILE - 1) / TILE; }

// Eliminates the first `pivots` columns of each matrix. Any further ones get the Schur complement, with tiles that start
// anew at its corner.
KERNEL(THREADS, RESIDENT_BLOCKS) factor(View a, u32 pivots, u32 tickets, Board board, Status status) {
    Shared& shared = block_memory[0];
    const u32 pivot_tiles = tiles_in(pivots), tile_rows = pivot_tiles + tiles_in(a.rows - pivots);
    const auto start = [&](u32 t) { return t < pivot_tiles ? t * TILE : min(a.rows, pivots + (t - pivot_tiles) * TILE); };
    for (u32 ticket; (ticket = board.ticket(shared)) < tickets;) {
        const u32 matrix = ticket % a.count;
        u32 i = ticket / a.count, j = 0;
        while (i >= tile_rows) i -= tile_rows - ++j;
        const u32 row = start(i), height = start(i + 1) - row, column = start(j), width = start(j + 1) - column;
        u32 *finished_i = board.finished(matrix, tile_rows, i), *finished_j = board.finished(matrix, tile_rows, j);

        Tile tile(shared, a.part(matrix, row, column, height, width), i == j);
        const u32 depth = min(column, pivots);
        board.update(tile, a.part(matrix, row, 0, height, depth), a.part(matrix, column, 0, width, depth), finished_i, finished_j, min(j, pivot_tiles));
        STAMP(2)
        if (j >= pivot_tiles) {
            tile.settle();
        } else if (i == j) {
            const u32 failure = tile.factor();
            if (failure != NONE && threadIdx.x == THREADS - 1) status.report(matrix, row + failure);
        } else {
            board.await(shared, finished_j, finished_j, j);
            STAMP(3)
            tile.solve(a.part(matrix, column, column, width, width));
        }
        STAMP(5)
        tile.store();
        STAMP(6)
        if (j < pivot_tiles && j + 1 < tile_rows) board.announce(finished_i, j + 1);
        if (XA) { __syncthreads(); STAMP(7) __syncthreads(); u32* s = shared.stamps;
        if (threadIdx.x == 0 && (j == 9 || j == 10) && i - j < 2) printf("S %u %u ready %u updated %u gotL %u loaded %u done %u stored %u announced %u | %u %u %u\n", i, j, s[1] % 1000000, s[2]-s[1], s[3]-s[1], s[4]-s[1], s[5]-s[1], s[6]-s[1], s[7]-s[1], s[9]-s[8], s[10]-s[9], s[11]-s[10]); }
    }
}

// W = W L⁻ᴴ, where each row of W is a right-hand side.
KERNEL(THREADS, RESIDENT_BLOCKS) solve(View l, View w, u32 tickets, Board board) {
    Shared& shared = block_memory[0];
    const u32 tile_rows = tiles_in(w.rows);
    for (u32 ticket; (ticket = board.ticket(shared)) < tickets;) {
        const u32 matrix = ticket % w.count, i = ticket / w.count % tile_rows, j = ticket / w.count / tile_rows;
        const u32 row = i * TILE, height = min(TILE, w.rows - row), column = j * TILE, width = min(TILE, w.columns - column);
        u32* finished = board.finished(matrix, tile_rows, i);

        Tile tile(shared, w.part(matrix, row, column, height, width), false);
        board.update(tile, w.part(matrix, row, 0, height, column), l.part(matrix, column, 0, width, column), finished, finished, j);
        tile.solve(l.part(matrix, column, column, width, width));
        tile.store();
        if (column + width < w.columns) board.announce(finished, j + 1);
    }
}
