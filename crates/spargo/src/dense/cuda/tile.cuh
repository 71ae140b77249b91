// The three steps on a tile of TILE × TILE: update it, factor it, or solve it against a factored one.
//
// A thread block owns the tile, and a warp 16 of its rows. The tile stays in shared memory. The products to take from
// it are summed apart, in registers, which keeps the rounding errors small. All arithmetic is in the type Wide.

constexpr int THREADS = 2 * TILE;
constexpr int FRAGMENTS = TILE / 8;

// The columns that go from global to shared memory at once.
constexpr int PIECE = 16;

// A sum is taken from its tile and started anew after this many terms.
constexpr int TERMS = 256;

using WideReal = decltype(real(Wide{}));

// Columns in shared memory. With this padding, half a warp hits no bank twice along a column, or in a square of 4 × 4.
constexpr int PITCH = TILE + 4;

// Signed indices let the compiler fold their constant parts into the address.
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

// Where a lane's first entries are within Columns, in the layouts of the tensor cores: of the warp's 16 × 4 on the left of a
// product, of the 8 × 4 on its right, and of the 16 × 8 sums. The plain path has all that its own sums need.
struct Places {
    int left, right, sums;

    Places() {
        const int row = threadIdx.x / WARP * 16 + lane() / 4, k = lane() % 4;
        left = TENSOR_CORES ? k * PITCH + row : row, right = TENSOR_CORES ? k * PITCH + lane() / 4 : 2 * k, sums = 2 * k * PITCH + row;
        // Left to itself, the compiler would work these out anew before each use.
        asm volatile("" : "+r"(left), "+r"(right), "+r"(sums));
    }
};

// 16 × 8 sums. A lane has two consecutive columns of its row, and of the row 8 below.
struct Fragment {
    Wide sums[4];

    static void mma(double& c0, double& c1, double& c2, double& c3, double upper, double lower, double b) {
        if constexpr (CHIP >= 90) {
            asm("mma.sync.aligned.m16n8k4.row.col.f64.f64.f64.f64 {%0, %1, %2, %3}, {%4, %5}, {%6}, {%0, %1, %2, %3};"
                : "+d"(c0), "+d"(c1), "+d"(c2), "+d"(c3) : "d"(upper), "d"(lower), "d"(b));
        } else {
            asm("mma.sync.aligned.m8n8k4.row.col.f64.f64.f64.f64 {%0, %1}, {%2}, {%3}, {%0, %1};" : "+d"(c0), "+d"(c1) : "d"(upper), "d"(b));
            asm("mma.sync.aligned.m8n8k4.row.col.f64.f64.f64.f64 {%0, %1}, {%2}, {%3}, {%0, %1};" : "+d"(c2), "+d"(c3) : "d"(lower), "d"(b));
        }
    }

    static void mma(double (&c)[4], double upper, double lower, double b) { mma(c[0], c[1], c[2], c[3], upper, lower, b); }

    static void mma(Complex<double> (&c)[4], Complex<double> upper, Complex<double> lower, Complex<double> b) {
        mma(c[0].re, c[1].re, c[2].re, c[3].re, upper.re, lower.re, b.re);
        mma(c[0].im, c[1].im, c[2].im, c[3].im, upper.re, lower.re, b.im);
        mma(c[0].re, c[1].re, c[2].re, c[3].re, upper.im, lower.im, -b.im);
        mma(c[0].im, c[1].im, c[2].im, c[3].im, upper.im, lower.im, b.re);
    }

    // Adds a bᴴ over four columns, given the lane's places in both.
    template <class W> void add(const W* a, const W* b) {
        if constexpr (TENSOR_CORES && sizeof(W) > 0) {
            mma(sums, a[0], a[8], conj(b[0]));
        } else {
            UNROLL for (int k = 0; k < 4; ++k)
                UNROLL for (int e = 0; e < 4; ++e) sums[e] += a[k * PITCH + e / 2 * 8] * conj(b[k * PITCH + e % 2]);
        }
    }

    // to = from − sums, given the lane's places in both.
    void subtract(Wide* to, const Wide* from) const {
        Wide rests[4];
        UNROLL for (int e = 0; e < 4; ++e) rests[e] = from[e % 2 * PITCH + e / 2 * 8] - sums[e];
        UNROLL for (int e = 0; e < 4; ++e) to[e % 2 * PITCH + e / 2 * 8] = rests[e];
    }
};

struct Shared {
    Columns<TILE> own;
    // Two pairs of pieces, of which one is filled while the other is used; later, the diagonal tile.
    Columns<4 * PIECE> other;
    WideReal reciprocals[TILE];
    u32 messages[2];
};

static_assert(sizeof(Shared) <= SHARED_BYTES);

struct Tile {
    Shared& shared;
    View home;
    bool on_diagonal;
    Places places;
    Fragment fragments[FRAGMENTS] = {};

    Tile(Shared& shared, const View& home, bool on_diagonal) : shared(shared), home(home), on_diagonal(on_diagonal) {
        load<TILE / PIECE>(shared.own, home, 0, on_diagonal);
        __syncthreads();
    }

    // So many pieces from the column `first` on, with all their loads in flight at once.
    template <int PIECES, class Target> static void load(Target& to, const View& from, int first, bool lower) {
        Piece pieces[PIECES];
        UNROLL for (int p = 0; p < PIECES; ++p) pieces[p].fetch(from, first + p * PIECE, lower);
        UNROLL for (int p = 0; p < PIECES; ++p) pieces[p].put(to, first + p * PIECE, from);
    }

    static int first_row() { return from_lane(threadIdx.x / WARP, 0) * 16; }

    // Adds a bᴴ over eight columns, to the fragments from F on.
    template <int F> void multiply(const Wide* a, const Wide* b) {
        UNROLL for (int c = 0; c < 8; c += 4)
            UNROLL for (int f = F; f < FRAGMENTS; ++f) fragments[f].add(a + places.left + c * PITCH, b + places.right + c * PITCH + 8 * f);
    }

    // Subtracts left × rightᴴ over their columns from `begin` on. The result does not depend on how a range is split into pieces.
    void update(const View& left, const View& right, int begin) {
        Piece a, b;
        const bool is_full = left.rows == TILE && right.rows == TILE;
        const auto pair = [](int k) { return (k & PIECE) * 2; };
        const auto put = [&](int k) { a.put(shared.other, pair(k), left), b.put(shared.other, pair(k) + PIECE, right); };
        const auto fetch = [&](int k) {
            if (is_full && k + PIECE <= left.columns) a.fetch_full(left, k), b.fetch_full(right, k);
            else if (k < left.columns) a.fetch(left, k), b.fetch(right, k);
        };
        fetch(begin);
        NO_UNROLL for (int k = begin; k < left.columns; k += PIECE) {
            put(k);
            __syncthreads();
            fetch(k + PIECE);
            UNROLL for (int c = 0; c < PIECE; c += 8) multiply<0>(&shared.other(0, pair(k) + c), &shared.other(0, pair(k) + PIECE + c));
            if ((k + PIECE) % TERMS == 0) settle();
        }
    }

    // Takes the sums from the tile.
    void settle() {
        UNROLL for (int f = 0; f < FRAGMENTS; ++f) fragments[f].subtract(&shared.own(places.sums, 8 * f), &shared.own(places.sums, 8 * f)), fragments[f] = {};
    }

    // With the eight columns before `first` finished, adds their products to the sums of all later ones, and leaves
    // the next eight, less their sums, in `next`. Each case is straight code, in which the products overlap.
    template <int F = 0, class Diagonal, class Next> void advance(int first, Diagonal& diagonal, Next& next) {
        if (first == 8 * F) {
            if constexpr (F > 0) multiply<F>(&shared.own(0, 8 * F - 8), &diagonal(0, 8 * F - 8));
            fragments[F].subtract(&next(places.sums, 8 * F), &shared.own(places.sums, 8 * F));
        } else if constexpr (F + 1 < FRAGMENTS) {
            advance<F + 1>(first, diagonal, next);
        }
    }

    // tile = L, where L Lᴴ = tile, and stores it. Returns, in the last warp, the first row that has no sound pivot, or NONE.
    // For each piece but the last, the first warp, which is idle by then, calls stored(columns).
    //
    // The columns go eight at a time. Every lane factors their top 8 × 8 for itself, which is sooner than being told, and solves its own row.
    template <class Stored> u32 factor(Stored stored) {
        const int end = first_row() + 16, row = end - 16 + lane() % 16;
        u32 failure = NONE;
        __syncthreads();
        NO_UNROLL for (int first = 0; first < home.columns; first += 8) {
            if (first < end) advance(first, shared.own, shared.other);
            __syncthreads();
            if (first > 0 && first % PIECE == 0 && threadIdx.x == 0) stored(first);
            if (first < end) {
                Wide top[8][8], x[8];
                UNROLL for (int c = 0; c < 8; ++c) {
                    UNROLL for (int r = c; r < 8; ++r) top[r][c] = shared.other(first + r, first + c);
                    x[c] = shared.other(row, first + c);
                    UNROLL for (int k = 0; k < c; ++k) {
                        UNROLL for (int r = c; r < 8; ++r) top[r][c] -= top[r][k] * conj(top[c][k]);
                        x[c] -= x[k] * conj(top[c][k]);
                    }
                    const Root root(real(top[c][c]));
                    if (!is_sound_pivot(real(top[c][c]))) failure = min(failure, u32(first + c));
                    UNROLL for (int r = c + 1; r < 8; ++r) top[r][c] = top[r][c] * root.reciprocal;
                    x[c] = row == first + c ? Wide{root.value} : x[c] * root.reciprocal;
                }
                UNROLL for (int c = 0; c < 8; ++c) if (lane() < 16) shared.own(row, first + c) = x[c];
            }
            __syncthreads();
            if (first % PIECE == 8 || first + 8 >= home.columns) store(first / PIECE * PIECE, first + 8);
        }
        return failure < home.columns ? failure : NONE;
    }

    // The columns begin..end of tile × L⁻ᴴ, which need only the same columns of L, stored. This is by substitution, since
    // multiplying by an inverse would lose accuracy with L's condition. The update has ended in every warp.
    void solve(const View& l, int begin, int end) {
        const int row = first_row() + lane() % 16, column = begin + threadIdx.x;
        const T pivot = column < end ? load_fresh(l.at(column, column)) : T{1};
        int first = begin;
        NO_UNROLL for (; first + PIECE < end; first += 2 * PIECE) load<2>(shared.other, l, first, true);
        if (first < end) load<1>(shared.other, l, first, true);
        if (column < TILE) shared.reciprocals[column] = 1 / WideReal(real(pivot));
        __syncthreads();
        NO_UNROLL for (first = begin; first < end && first_row() < home.rows; first += 8) {
            advance(first, shared.other, shared.own);
            __syncwarp();
            if (lane() < 16) {
                Wide x[8];
                UNROLL for (int c = 0; c < 8; ++c) {
                    x[c] = shared.own(row, first + c);
                    UNROLL for (int k = 0; k < c; ++k) x[c] -= x[k] * conj(shared.other(first + c, first + k));
                    x[c] = x[c] * shared.reciprocals[first + c];
                }
                UNROLL for (int c = 0; c < 8; ++c) shared.own(row, first + c) = x[c];
            }
            __syncwarp();
        }
        __syncthreads();
        store(begin, end);
    }

    // Stores the columns begin..end, which every warp has finished.
    void store(int begin, int end) {
        const Walk walk(home);
        NO_UNROLL for (int first = begin; first < end; first += PIECE) {
            T entries[Walk::STEPS];
            UNROLL for (int step = 0; step < Walk::STEPS; ++step) entries[step] = as<T>(walk.in(shared.own, first, step));
            walk.in_view(home, first, on_diagonal, [&](int step, T* at) { *at = entries[step]; });
        }
    }
};
