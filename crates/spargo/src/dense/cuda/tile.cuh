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
// Signed indices let the compiler fold their constant parts into the address.
template <int COLUMNS> struct Columns {
    static constexpr int PITCH = TILE + 4;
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

    // Calls work(step, address) for the entries that are in the view, or in its lower triangle.
    template <class Work> void in_view(const View& view, int first, bool lower, Work work) const {
        const int c = first + column, rows = view.rows - row, columns = (lower ? min(int(view.columns), row + 1) : int(view.columns)) - c;
        const int begin = by_rows && lower ? (c - row + DOWN - 1) / DOWN : 0;
        const int end = by_rows ? (c < view.columns) * (rows + DOWN - 1) / DOWN : (rows > 0) * (columns + ACROSS - 1) / ACROSS;
        const long long stride = by_rows ? DOWN * view.row_step : ACROSS * view.column_step;
        T* at = view.at(row, c);
        UNROLL for (int step = 0; step < STEPS; ++step, at += stride) if (step >= begin && step < end) work(step, at);
    }

    template <class Target> Wide& in(Target& columns, int first, int step) const {
        return (&columns(row, first + column))[step * (by_rows ? DOWN : ACROSS * Target::PITCH)];
    }
};

// TILE × PIECE entries on their way through the registers. What lies outside their view counts as zero.
struct Piece {
    T entries[Walk::STEPS];

    void fetch(const View& from, int first, bool lower = false) {
        UNROLL for (T& entry : entries) entry = {};
        Walk(from).in_view(from, first, lower, [&](int step, const T* at) { entries[step] = load_fresh(at); });
    }

    template <class Target> void put(Target& to, int first, const View& from) const {
        UNROLL for (int step = 0; step < Walk::STEPS; ++step) Walk(from).in(to, first, step) = from.meaning(as<Wide>(entries[step]));
    }
};

// 16 × 8 sums, as the tensor cores hold them: a lane has two consecutive columns of its row, and of the row 8 below.
struct Fragment {
    Wide sums[4];

    static int row() { return threadIdx.x / WARP * 16 + lane() / 4; }
    static int column() { return lane() % 4 * 2; }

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

    // Adds a[the warp's rows, from_a..+4] × b[first..+8, from_b..+4]ᴴ.
    template <class A, class B> void add(A& a, int from_a, B& b, int first, int from_b) {
        if constexpr (TENSOR_CORES && sizeof(A) > 0) {
            const int k = lane() % 4;
            mma(sums, a(row(), from_a + k), a(row() + 8, from_a + k), conj(b(first + int(lane() / 4), from_b + k)));
        } else {
            UNROLL for (int k = 0; k < 4; ++k)
                UNROLL for (int e = 0; e < 4; ++e) sums[e] += a(row() + e / 2 * 8, from_a + k) * conj(b(first + column() + e % 2, from_b + k));
        }
    }

    // to = from − sums, in the columns first..+8.
    template <class To, class From> void subtract(To& to, From& from, int first) const {
        UNROLL for (int e = 0; e < 4; ++e) {
            const int r = row() + e / 2 * 8, c = first + column() + e % 2;
            to(r, c) = from(r, c) - sums[e];
        }
    }
};

struct Shared {
    Columns<TILE> own;
    // Two pairs of pieces, of which one is filled while the other is used; later, the diagonal tile.
    Columns<4 * PIECE> other;
    WideReal reciprocals[TILE];
    u32 messages[2];
    u32 stamps[16];
};
#define STAMP(k) if (XA && threadIdx.x == THREADS - 1) asm volatile("mov.u32 %0, %globaltimer_lo;" : "=r"(shared.stamps[k]) :: "memory");

static_assert(sizeof(Shared) <= SHARED_BYTES);

struct Tile {
    Shared& shared;
    View home;
    bool on_diagonal;
    Fragment fragments[FRAGMENTS] = {};

    Tile(Shared& shared, const View& home, bool on_diagonal) : shared(shared), home(home), on_diagonal(on_diagonal) {
        load(shared.own, home, on_diagonal);
        __syncthreads();
    }

    template <class Target> static void load(Target& to, const View& from, bool lower) {
        Piece pieces[TILE / PIECE];
        UNROLL for (int p = 0; p < TILE / PIECE; ++p) pieces[p].fetch(from, p * PIECE, lower);
        UNROLL for (int p = 0; p < TILE / PIECE; ++p) pieces[p].put(to, p * PIECE, from);
    }

    static int first_row() { return from_lane(threadIdx.x / WARP, 0) * 16; }

    // Subtracts left × rightᴴ over the columns begin..end. The result does not depend on how a range is split at multiples of TILE.
    void update(const View& left, const View& right, int begin, int end) {
        const bool has_rows = first_row() < home.rows;
        Piece a, b;
        a.fetch(left, begin), b.fetch(right, begin);
        NO_UNROLL for (int k = begin; k < end;) {
            const int pair = (k & PIECE) * 2;
            a.put(shared.other, pair, left), b.put(shared.other, pair + PIECE, right);
            __syncthreads();
            k += PIECE;
            if (k < end) a.fetch(left, k), b.fetch(right, k);
            if (!has_rows) continue;
            UNROLL for (int c = 0; c < PIECE; c += 4)
                UNROLL for (int f = 0; f < FRAGMENTS; ++f) fragments[f].add(shared.other, pair + c, shared.other, 8 * f, pair + PIECE + c);
            if (k % TERMS == 0) settle();
        }
    }

    // Takes the sums from the tile.
    void settle() {
        UNROLL for (int f = 0; f < FRAGMENTS; ++f) fragments[f].subtract(shared.own, shared.own, 8 * f), fragments[f] = {};
    }

    // With the eight columns before `first` finished, adds their products to the sums of all later ones, and leaves
    // the next eight, less their sums, in `next`. Each case is straight code, in which the products overlap.
    template <int F = 0, class Diagonal, class Next> void advance(int first, Diagonal& diagonal, Next& next) {
        if (first == 8 * F) {
            UNROLL for (int c = 8 * F - 8; F > 0 && c < 8 * F; c += 4)
                UNROLL for (int f = F; f < FRAGMENTS; ++f) fragments[f].add(shared.own, c, diagonal, 8 * f, c);
            fragments[F].subtract(next, shared.own, 8 * F);
        } else if constexpr (F + 1 < FRAGMENTS) {
            advance<F + 1>(first, diagonal, next);
        }
    }

    // tile = L, where L Lᴴ = tile. Returns, in the last warp, the first row that has no sound pivot, or NONE.
    //
    // The columns go eight at a time. Every lane factors their top 8 × 8 for itself, which is sooner than being told, and solves its own row.
    u32 factor() {
        const int end = first_row() + 16, row = end - 16 + lane() % 16;
        u32 failure = NONE;
        __syncthreads();
        NO_UNROLL for (int first = 0; first < home.columns; first += 8) {
            if (first == 8) STAMP(8)
            if (first == 16) STAMP(11)
            if (first < end) advance(first, shared.own, shared.other);
            __syncthreads();
            if (first < end) {
                if (first == 8) STAMP(9)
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
            if (first == 8) STAMP(10)
        }
        return failure < home.columns ? failure : NONE;
    }

    // tile = tile × L⁻ᴴ, by substitution, since multiplying by an inverse would lose accuracy with L's condition. No warp needs another.
    void solve(const View& l) {
        const int row = first_row() + lane() % 16;
        const T pivot = threadIdx.x < l.rows ? load_fresh(l.at(threadIdx.x, threadIdx.x)) : T{1};
        __syncthreads();
        load(shared.other, l, true);
        if (threadIdx.x < TILE) shared.reciprocals[threadIdx.x] = 1 / WideReal(real(pivot));
        __syncthreads();
        STAMP(4)
        if (first_row() >= home.rows) return;
        NO_UNROLL for (int first = 0; first < home.columns; first += 8) {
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
    }

    void store() {
        __syncthreads();
        const Walk walk(home);
        NO_UNROLL for (int first = 0; first < home.columns; first += PIECE) {
            T entries[Walk::STEPS];
            UNROLL for (int step = 0; step < Walk::STEPS; ++step) entries[step] = as<T>(walk.in(shared.own, first, step));
            walk.in_view(home, first, on_diagonal, [&](int step, T* at) { *at = entries[step]; });
        }
    }
};
