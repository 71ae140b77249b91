// What the kernels on features share. A *group* of lanes owns a piece, and a tile of the features.
//
// Within it, EDGE_LANES lanes take different edges, KEPT_LANES different elements of the output, and SUM_LANES
// different terms of one element. Blocks go through all pieces before the next tile, which so stays in L2.

constexpr u32 GROUP = EDGE_LANES * KEPT_LANES * SUM_LANES;

inline u32 sum_lane() { return threadIdx.x % SUM_LANES; }
inline u32 edge_lane() { return threadIdx.x % GROUP / (KEPT_LANES * SUM_LANES); }

struct Adjacency {
    const u32 *neighbours, *ids;
    const Piece* pieces;
    const Split* splits;
    u32 piece_count, split_count;

    u32 id(u32 position) const { return HAS_IDS ? load_constant(&ids[position]) : position; }
};

// A lane's share. One that has nothing to do reads as the first would, and writes nothing.
struct Share {
    Piece piece;
    // The pack of the output.
    u32 kept;
    bool writes;

    Share(const Adjacency& graph, u32 kept_count) {
        const u32 blocks = (graph.piece_count - 1) / (THREADS / GROUP) + 1;
        const u32 index = blockIdx.x % blocks * (THREADS / GROUP) + threadIdx.x / GROUP;
        kept = blockIdx.x / blocks * KEPT_LANES + threadIdx.x / SUM_LANES % KEPT_LANES;
        writes = index < graph.piece_count && kept < kept_count && sum_lane() == 0;
        piece = index < graph.piece_count ? graph.pieces[index] : Piece{0, 0, 0, NONE};
        if (kept >= kept_count) kept = 0;
    }
};

// The row `index`. Left to itself, the compiler adds up elements and not bytes, which takes more instructions and registers.
template <class X> X* row_of(X* first, u32 index, u32 width) {
    X* row;
    asm("mad.wide.u32 %0, %1, %2, %3;" : "=l"(row) : "r"(index), "r"(u32(width * sizeof(X))), "l"(first));
    return row;
}

template <int BYTES> struct Word { using Type = uint4; };
template <> struct Word<8> { using Type = uint2; };
template <> struct Word<4> { using Type = u32; };
template <> struct Word<2> { using Type = unsigned short; };

// Consecutive elements, which move in words of up to 16 bytes.
template <class X, int N> struct Pack {
    using Bits = typename Word<N * sizeof(X)>::Type;
    static constexpr int WORDS = N * sizeof(X) / sizeof(Bits);
    X at[N];

    // What is read `once` leaves the caches first.
    static Pack load(const X* from, bool once = false) {
        Bits bits[WORDS];
        UNROLL for (int i = 0; i < WORDS; i++)
            bits[i] = once ? __ldcs((const Bits*)from + i) : __ldg((const Bits*)from + i);
        Pack pack;
        memcpy(&pack, bits, sizeof pack);
        return pack;
    }

    void store(X* to) const {
        Bits bits[WORDS];
        memcpy(bits, this, sizeof *this);
        UNROLL for (int i = 0; i < WORDS; i++) __stcs((Bits*)to + i, bits[i]);
    }
};

// Stores `element(0)` to `element(N − 1)`.
template <int N, class X, class Element> void store(X* to, Element element) {
    Pack<X, N> pack;
    UNROLL for (int i = 0; i < N; i++) pack.at[i] = element(i);
    pack.store(to);
}

// Gives each lane the merger of its state with those of the lanes that have the same element of the output.
template <class State> void merge_over_lanes(State& state) {
    UNROLL for (u32 distance = 1; distance < GROUP; distance *= 2)
        if (distance < SUM_LANES || distance >= SUM_LANES * KEPT_LANES) state.merge(state.in_lane(lane() ^ distance));
}
