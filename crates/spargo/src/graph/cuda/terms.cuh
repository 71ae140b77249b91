// The terms of a walk; see `walk.rs`. A group reads the indices of a batch of edges in whole lines, and then takes
// them a *step* at a time, an edge to each of its EDGE_LANES.

enum { COPY, NEGATE, ADD, SUB, MUL, DIV, DIVISOR_SLOPE };
enum { WHOLE, SHARED, WON };
// POSITION is for an operand of the edges that is in the adjacency's order.
enum { ROW, NEIGHBOUR, EDGE, POSITION, ABSENT };
// What a lane needs of an operand's row: the only element, one of several, or a pack.
enum { ONLY, ONE, PACKED };

constexpr u32 STEPS = BATCH / EDGE_LANES, HELD = BATCH / GROUP;

struct Operands {
    const T* values[3];
    // The winning edges, or the offsets of the incoming ones.
    const void* routes;
    u32 widths[4];
};

// The fastest axis counts packs.
template <int N> struct Axes {
    u32 volume;
    struct { u32 extent, strides[3]; } axis[N > 0 ? N : 1];
};

struct Offsets {
    u32 of[3];

    template <int N> Offsets plus(const Axes<N>& axes, u32 index) const {
        Offsets sum = *this;
        UNROLL for (int a = 0; a < N; a++) {
            const u32 along = a + 1 < N ? index % axes.axis[a].extent : index;
            UNROLL for (int k = 0; k < 3; k++) sum.of[k] += along * axes.axis[a].strides[k];
            index /= axes.axis[a].extent;
        }
        return sum;
    }
};

// A value for each edge of a batch, dealt out among the group.
template <class X> struct Dealt {
    X held[HELD];
    X of(u32 step) const {
        return __shfl_sync(ALL_LANES, held[step * EDGE_LANES / GROUP], step * EDGE_LANES % GROUP + edge_lane(), GROUP);
    }
};

// The edges from `first`, of which `count` are left in the piece. Past those, every index is 0.
struct Batch {
    u32 row, first, count;
    Dealt<u32> neighbours, ids;

    Batch(const Adjacency& graph, const Piece& piece, u32 done)
        : row(piece.row), first(piece.begin + done), count(piece.len - min(piece.len, done)) {
        UNROLL for (u32 i = 0; i < HELD; i++) {
            const u32 k = i * GROUP + threadIdx.x % GROUP;
            neighbours.held[i] = k < count ? load_once(&graph.neighbours[first + k]) : 0;
            if constexpr (HAS_IDS) ids.held[i] = k < count ? load_once(&graph.ids[first + k]) : 0;
        }
    }

    u32 position(u32 k) const { return k < count ? first + k : 0; }
    bool has(u32 step) const { return step * EDGE_LANES + edge_lane() < count; }

    template <int PLACE> u32 held(u32 i) const {
        if constexpr (PLACE == ROW) return row;
        else if constexpr (PLACE == NEIGHBOUR) return neighbours.held[i];
        else if constexpr (PLACE == EDGE && HAS_IDS) return ids.held[i];
        else return position(i * GROUP + threadIdx.x % GROUP);
    }

    template <int PLACE> u32 index(u32 step) const {
        if constexpr (PLACE == ROW) return row;
        else if constexpr (PLACE == NEIGHBOUR) return neighbours.of(step);
        else if constexpr (PLACE == EDGE && HAS_IDS) return ids.of(step);
        else return position(step * EDGE_LANES + edge_lane());
    }
};

// Operand K. One number an edge is read with the indices, and passed round as they are.
template <int K, int PLACE, int NEED> struct Reader {
    static constexpr bool IS_DEALT = NEED == ONLY && PLACE != ROW, ONCE = PLACE == EDGE || PLACE == POSITION;
    Dealt<Sum> dealt;

    struct Loaded {
        Pack<T, NEED == PACKED ? PACK : 1> pack;
        Sum only;
        Sum operator[](int i) const { return PLACE == ABSENT ? 0 : IS_DEALT ? only : Sum(pack.at[NEED == PACKED ? i : 0]); }
    };

    Reader(const Operands& in, const Batch& batch) {
        if constexpr (PLACE != ABSENT && IS_DEALT)
            UNROLL for (u32 i = 0; i < HELD; i++)
                dealt.held[i] = Pack<T, 1>::load(in.values[K] + batch.held<PLACE>(i), ONCE).at[0];
    }

    Loaded load(const Operands& in, const Batch& batch, u32 step, Offsets offsets) const {
        Loaded loaded;
        if constexpr (PLACE == ABSENT) return {};
        else if constexpr (IS_DEALT) loaded.only = dealt.of(step);
        else loaded.pack = loaded.pack.load(row_of(in.values[K] + offsets.of[K], batch.index<PLACE>(step), in.widths[K]), ONCE);
        return loaded;
    }
};

Sum formula(Sum a, Sum b, Sum c) {
    switch (FORMULA) {
    case COPY: return a;
    case NEGATE: return -a;
    case ADD: return a + b;
    case SUB: return a - b;
    case MUL: return a * b;
    case DIV: return a / b;
    default: return -a * (b / c) / c;
    }
}

struct Terms {
    const Operands& in;
    Batch batch;
    Reader<0, PLACE_A, NEED_A> a;
    Reader<1, PLACE_B, NEED_B> b;
    Reader<2, PLACE_C, NEED_C> c;
    Dealt<Sum> shares;

    // What a step has read, so that several can be under way before the first is used.
    struct Loaded {
        decltype(a)::Loaded a;
        decltype(b)::Loaded b;
        decltype(c)::Loaded c;
        Sum share;
        Pack<Id, PACK> winners;
        u32 id;

        Sum operator[](int i) const {
            if (ROUTING == WON && winners.at[i] != id) return 0;
            return formula(ROUTING == SHARED ? a[i] * share : a[i], b[i], c[i]);
        }
    };

    Terms(const Operands& in, const Batch& edges) : in(in), batch(edges), a(in, edges), b(in, edges), c(in, edges) {
        if constexpr (ROUTING == SHARED)
            UNROLL for (u32 i = 0; i < HELD; i++) {
                const u32* ends = (const u32*)in.routes + batch.held<PLACE_A>(i);
                shares.held[i] = 1 / Sum(load_constant(ends + 1) - load_constant(ends));
            }
    }

    Loaded load(u32 step, Offsets offsets) const {
        Loaded loaded{a.load(in, batch, step, offsets), b.load(in, batch, step, offsets), c.load(in, batch, step, offsets)};
        if constexpr (ROUTING == SHARED) loaded.share = shares.of(step);
        if constexpr (ROUTING == WON) {
            const Id* winners = (const Id*)in.routes + offsets.of[0];
            loaded.winners = Pack<Id, PACK>::load(row_of(winners, batch.index<PLACE_A>(step), in.widths[0]));
            loaded.id = batch.index<EDGE>(step);
        }
        return loaded;
    }
};
