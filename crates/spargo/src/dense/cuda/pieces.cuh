// Moving a tile's columns between global and shared memory, in a block with a warp for each 16 of the TILE rows.

constexpr int THREADS = 2 * TILE;

// The columns that move at once.
constexpr int PIECE = 16;

// With this padding, half a warp hits no bank twice along a column, or in a square of 4 × 4.
constexpr int PITCH = TILE + 4;

// Columns in shared memory. Signed indices let the compiler fold their constant parts into the address.
template <int COLUMNS> struct Columns {
    Wide entries[COLUMNS * PITCH];
    Wide& operator()(int row, int column) { return entries[column * PITCH + row]; }
};

// A thread's share of TILE × PIECE entries of a view. Consecutive threads have consecutive addresses.
struct Walk {
    static constexpr int STEPS = TILE * PIECE / THREADS, DOWN = THREADS / PIECE, ACROSS = THREADS / TILE;
    bool by_rows;
    int row, column;

    explicit Walk(const View& view) : by_rows(view.by_rows()) {
        const u32 t = threadIdx.x;
        row = by_rows ? t / PIECE : t % TILE;
        column = by_rows ? t % PIECE : t / TILE;
    }

    // Calls work(step, address) for the piece that starts at the column `first`.
    template <class Work> void everywhere(const View& view, int first, Work work) const {
        const long long stride = by_rows ? DOWN * view.row_step : ACROSS * view.column_step;
        T* at = view.at(row, first + column);
        UNROLL for (int step = 0; step < STEPS; ++step, at += stride) work(step, at);
    }

    // The same for the entries that are in the view, or in its lower triangle.
    template <class Work> void in_view(const View& view, int first, bool lower, Work work) const {
        const int c = first + column, rows = view.rows - row, columns = (lower ? min(int(view.columns), row + 1) : int(view.columns)) - c;
        const int begin = by_rows && lower ? (c - row + DOWN - 1) / DOWN : 0;
        const int end = by_rows ? (c < view.columns) * (rows + DOWN - 1) / DOWN : (rows > 0) * (columns + ACROSS - 1) / ACROSS;
        everywhere(view, first, [&](int step, T* at) { if (step >= begin && step < end) work(step, at); });
    }

    template <class Target> Wide& in(Target& columns, int first, int step) const {
        return (&columns(row, first + column))[step * (by_rows ? DOWN : ACROSS * PITCH)];
    }
};

// TILE × PIECE entries on their way through the registers. What lies outside their view counts as zero.
struct Piece {
    T entries[Walk::STEPS];

    void fetch(const View& from, int first, bool lower = false) {
        UNROLL for (T& entry : entries) entry = {};
        Walk(from).in_view(from, first, lower, [&](int step, const T* at) { entries[step] = load_fresh(at); });
    }

    void fetch_full(const View& from, int first) {
        Walk(from).everywhere(from, first, [&](int step, const T* at) { entries[step] = load_fresh(at); });
    }

    template <class Target> void put(Target& to, int first, const View& from) const {
        UNROLL for (int step = 0; step < Walk::STEPS; ++step) Walk(from).in(to, first, step) = from.meaning(as<Wide>(entries[step]));
    }
};
