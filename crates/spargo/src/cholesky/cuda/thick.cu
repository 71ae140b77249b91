// Cholesky's kernel for the tiles of the other fronts. It needs thick.cuh.
//
// A tile's columns are announced 16 at a time, so the tiles below and to the right start before it is finished.

struct Cholesky {
    static constexpr bool IS_SQUARE = false;
    Lifting lifting;

    void update(Tile& tile, const Front&, const View& left, const View& right, u32 begin) const { tile.update(left, right, begin); }

    void factor(Tile& tile, const Front&, const Position& at, const Board& board, u32* finished) const {
        tile.factor(lifting, [&](u32 columns) { board.release(finished + at.column_slab, at.column + columns); });
        board.announce(finished + at.column_slab, at.column + at.width);
    }

    void solve(Tile& tile, const Front&, const Position& at, const View& diagonal, const Board& board, u32* finished) const {
        const u32* of_diagonal = finished + at.column_slab;
        board.follow(tile.shared, of_diagonal, of_diagonal, at.column, at.column + at.width, [&](u32 begin, u32 end) {
            tile.solve(diagonal, begin - at.column, end - at.column);
            board.announce(finished + at.row_slab, end);
        });
    }
};

KERNEL(THREADS, RESIDENT_BLOCKS) eliminate(Tree tree, const Task* __restrict__ tasks, u32 tickets, Board board, u32* finished, Lifting lifting) {
    eliminate_tiles(tree, tasks, tickets, board, finished, Cholesky{lifting});
}
