// Real matrices of TILES × TILES tiles of 8 × 8. A warp owns a matrix, and factors it from the left, a panel of 8 columns at a time.
//
// The tiles stay in registers, in f64 and as `mma` has its sums. In that form they serve as its factors too, since the order of a
// product's terms is free. Row t of tiles is not needed after panel t, so about a quarter of the matrix is held at a time.

using Panel = double2[TILES];

// A lane has the columns q and q + 4 of one row. Rows and columns are both taken in the order 0 4 1 5 2 6 3 7, so that a load fills its sectors.
inline u32 own_row() { return lane() / 8 + (lane() & 4); }
inline u32 own_column() { return lane() % 4; }
inline u32 lane_of(u32 row, u32 column) { return row % 4 * 8 + (row & 4) + column % 4; }

// Calls work(entry, address, is_stored, is_diagonal) for this lane's entries of panel j.
template <class Work> void for_each_entry(const View& a, int j, Panel& panel, Work work) {
    T* at = a.at(8 * j + own_row(), 8 * j + own_column());
    // Left to itself, the compiler would keep every address from the load to the store.
    asm volatile("" : "+l"(at));
    UNROLL for (int i = 0; i < TILES; ++i) {
        if (i < j) continue;
        const bool has_row = i + 1 < TILES || 8 * i + own_row() < a.rows;
        const auto visit = [&](double& entry, u32 shift) {
            const u32 column = own_column() + shift;
            work(entry, at + shift * a.column_step, has_row && (i > j || column <= own_row()), i == j && column == own_row());
        };
        visit(panel[i].x, 0), visit(panel[i].y, 4);
        at += 8 * a.row_step;
    }
}

// These bring the whole line into L2. If the matrix is stored by rows, the next panel needs the rest of it.
inline double fetch(const double* at) {
    double x;
    asm volatile("ld.global.L2::128B.f64 %0, [%1];" : "=d"(x) : "l"(at));
    return x;
}

inline float fetch(const float* at) {
    float x;
    asm volatile("ld.global.L2::128B.f32 %0, [%1];" : "=f"(x) : "l"(at));
    return x;
}

// The last tiles are padded with the identity.
void load(const View& a, int j, Panel& panel) {
    for_each_entry(a, j, panel, [](double& entry, const T* at, bool is_stored, bool is_diagonal) { entry = is_stored ? fetch(at) : T(is_diagonal); });
}

void store(const View& a, int j, Panel& panel) {
    for_each_entry(a, j, panel, [](double entry, T* at, bool is_stored, bool) { if (is_stored) *at = entry; });
}

// Takes the earlier panels' products from panel j. They are summed apart, which keeps the rounding errors small.
void update(Panel (&l)[TILES], int j) {
    UNROLL for (int upper = 0; upper < TILES; ++upper) {
        if (upper < j || (upper - j) % 2) continue;
        const int lower = min(upper + 1, TILES - 1);
        double2 above = {}, below = {};
        UNROLL for (int k = 0; k < TILES; ++k) if (k < j) add_products(above, below, l[k][upper], l[k][lower], l[k][j]);
        l[j][upper].x -= above.x, l[j][upper].y -= above.y;
        if (lower != upper) l[j][lower].x -= below.x, l[j][lower].y -= below.y;
    }
}

// Factors panel j, and lowers `failure` to any column of this lane's that has no sound pivot. The columns are scaled last.
void eliminate(Panel& panel, int j, u32& failure) {
    UNROLL for (int c = 0; c < 7; ++c) {
        const auto entry = [&](int tile, u32 row) { return from_lane(c < 4 ? panel[tile].x : panel[tile].y, lane_of(row, c)); };
        const double reciprocal = reciprocal_root(entry(j, c));
        const double2 right = {c < 3 ? entry(j, own_column()) * reciprocal : 0, entry(j, own_column() + 4) * reciprocal};
        UNROLL for (int i = 0; i < TILES; ++i) {
            if (i < j) continue;
            const double left = entry(i, own_row()) * reciprocal;
            if (own_column() > c) panel[i].x -= left * right.x;
            if (own_column() + 4 > c) panel[i].y -= left * right.y;
        }
    }
    const auto scale = [&](u32 column, double double2::*part) {
        const double pivot = from_lane(panel[j].*part, lane_of(column, column));
        if (!is_sound_pivot(pivot)) failure = min(failure, 8 * j + column);
        const Root root(pivot);
        UNROLL for (int i = 0; i < TILES; ++i) if (i >= j) panel[i].*part *= root.reciprocal;
        if (own_row() == column) panel[j].*part = root.value;
    };
    scale(own_column(), &double2::x), scale(own_column() + 4, &double2::y);
}

KERNEL(THREADS, RESIDENT) factor(View all, Status status) {
    const u32 matrix = from_lane(thread_in_grid() / WARP, 0);
    if (matrix >= all.count) return;
    const View a = all.part(matrix, 0, 0, all.rows, all.rows);
    Panel l[TILES];
    u32 failure = NONE;
    load(a, 0, l[0]);
    UNROLL for (int j = 0; j < TILES; ++j) {
        if (j + 1 < TILES) load(a, j + 1, l[j + 1]);
        if (j > 0) update(l, j);
        eliminate(l[j], j, failure);
        // The lanes on the diagonal read their entries again, since no register is free to keep them.
        const u32 row = 8 * j + own_row();
        if (own_row() % 4 == own_column() && row < a.rows) status.check_pivot(own_row() < 4 ? l[j][j].x : l[j][j].y, double(a.entry(row, row)));
        store(a, j, l[j]);
    }
    if (failure < a.rows && own_row() == 0) status.report(matrix, failure);
}
