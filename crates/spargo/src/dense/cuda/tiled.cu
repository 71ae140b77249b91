// A whole factorization, or a whole triangular solve, in one launch.
//
// Thread blocks take tiles by ticket, column after column. A block uses the columns that its tile needs as soon as they are
// there, so the next tiles are well under way while one is finished: the look-ahead is as deep as the GPU is wide. A block
// waits only for lower tickets, which running blocks hold, so every wait ends.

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
        // Thread t < width looks after the pivot in column t of a diagonal tile.
        const auto on_diagonal = [&] { return real(shared.own(threadIdx.x % TILE, threadIdx.x % TILE)); };
        const WideReal entry = i == j && j < pivot_tiles ? on_diagonal() : 0;
        board.follow(shared, finished_i, finished_j, 0, min(column, pivots), [&](u32 begin, u32 end) {
            tile.update(a.part(matrix, row, 0, height, end), a.part(matrix, column, 0, width, end), begin);
        });
        if (j >= pivot_tiles) {
            tile.settle();
            __syncthreads();
            tile.store(0, width);
        } else if (i == j) {
            const bool is_needed = j + 1 < tile_rows;
            const u32 failure = tile.factor(status.lifting, [&](u32 columns) { if (is_needed) board.release(finished_j, column + columns); });
            if (is_needed) board.announce(finished_j, column + width);
            if (failure != NONE && threadIdx.x == THREADS - 1) status.report(matrix, row + failure);
            if (threadIdx.x < width) status.check_pivot(on_diagonal(), entry);
        } else {
            board.follow(shared, finished_j, finished_j, column, column + width, [&](u32 begin, u32 end) {
                tile.solve(a.part(matrix, column, column, width, width), begin - column, end - column);
                board.announce(finished_i, end);
            });
        }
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
        board.follow(shared, finished, finished, 0, column, [&](u32 begin, u32 end) {
            tile.update(w.part(matrix, row, 0, height, end), l.part(matrix, column, 0, width, end), begin);
        });
        __syncthreads();
        tile.solve(l.part(matrix, column, column, width, width), 0, width);
        if (column + width < w.columns) board.announce(finished, column + width);
    }
}
