// The three steps on a tile of TILE × TILE: update it, factor it, or solve it against a factored one.
//
// A thread block owns the tile, and a warp 16 of its rows. The tile stays in shared memory. The products to take from
// it are summed apart, in registers, which keeps the rounding errors small. All arithmetic is in the type Wide.

constexpr int FRAGMENTS = TILE / 8;

// A sum is taken from its tile and started anew after this many terms.
constexpr int TERMS = 256;

using WideReal = decltype(real(Wide{}));

struct Shared {
    Columns<TILE> own;
    // Two pairs of pieces, of which one is filled while the other is used; later, the diagonal tile.
    Columns<4 * PIECE> other;
    WideReal reciprocals[TILE];
    u32 messages[2];
};

static_assert(sizeof(Shared) <= SHARED_BYTES);

// What `Tile::update` does to each piece of its right factor, unless it is given another way: nothing.
struct Unchanged {
    void fetch(int) {}
    void apply(Piece&) const {}
};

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
    template <class Change = Unchanged> void update(const View& left, const View& right, int begin, Change change = {}) {
        Piece a, b;
        const bool is_full = left.rows == TILE && right.rows == TILE;
        const auto pair = [](int k) { return (k & PIECE) * 2; };
        const auto put = [&](int k) {
            change.apply(b);
            a.put(shared.other, pair(k), left);
            b.put(shared.other, pair(k) + PIECE, right);
        };
        const auto fetch = [&](int k) {
            if (k < left.columns) change.fetch(k);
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
    // With LIFTS, `home` must still hold the matrix's own diagonal.
    //
    // The columns go eight at a time. Every lane factors their top 8 × 8 for itself, which is sooner than being told, and solves its own row.
    template <class Stored> u32 factor(const Lifting& lifting, Stored stored) {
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
                    if (LIFTS && first + c < home.columns) {
                        const WideReal diagonal = real(load_fresh(home.at(first + c, first + c)));
                        top[c][c] = Wide(lifting(real(top[c][c]), diagonal, row == first + c && lane() < 16));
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

    // Finds and stores the columns begin..end of tile × L⁻ᴴ, which need no later ones of L. This is by substitution, since
    // multiplying by an inverse would lose accuracy with L's condition. A barrier must come between this and an update.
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
