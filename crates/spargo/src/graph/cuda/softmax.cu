// The softmax over each row, or its backward pass. A group reads its piece once for a summary, and again to write.
// The parts of a row that was cut store their summaries, and write once those are merged.

constexpr u32 DEPTH = 4;

// Forward, the largest score and `Σ exp(score − top)`. Backward, `Σ weight × gradient`.
struct Summary {
    Sum top, total;

    static Sum minus_infinity() { return __int_as_float(0xff800000); }
    static Summary start() { return {minus_infinity(), 0}; }
    static Summary of(Sum value, Sum gradient) { return {value, BACKWARD ? value * gradient : 1}; }

    // `exp(−|x − top|)`, which is 1 between equal infinities.
    Sum closeness(Sum x) const { return x == top ? 1 : exp(-abs(x - top)); }

    void merge(Summary other) {
        if constexpr (BACKWARD) total += other.total;
        else if (const Sum scale = closeness(other.top); other.top > top) *this = {other.top, fma(total, scale, other.total)};
        else total = fma(other.total, scale, total);
    }

    Sum result(Sum value, Sum gradient) const {
        if constexpr (BACKWARD) return value * (gradient - total);
        else return (value == minus_infinity() ? 0 : closeness(value)) / total;
    }

    Summary in_lane(u32 other) const { return {from_lane(top, other), from_lane(total, other)}; }
};

struct Arrays {
    const T *values, *gradient;
    T* out;
    Summary* parts;
    u64 width;
};

// Calls `visit(element, values, gradient)` for each of the lane's edges.
template <class Visit> void for_each_edge(const Adjacency& graph, const Arrays& arrays, const Share& share, bool last, Visit visit) {
    for (u32 first = edge_lane(); first < share.piece.len; first += DEPTH * EDGE_LANES) {
        u64 element[DEPTH];
        Pack<T, PACK> values[DEPTH], gradient[DEPTH] = {};
        UNROLL for (u32 d = 0; d < DEPTH; d++) {
            const u32 position = share.piece.begin + min(first + d * EDGE_LANES, share.piece.len - 1);
            element[d] = graph.id(position) * arrays.width + share.kept * PACK;
            values[d] = values[d].load(arrays.values + element[d], last);
            if constexpr (BACKWARD) gradient[d] = gradient[d].load(arrays.gradient + element[d], last);
        }
        UNROLL for (u32 d = 0; d < DEPTH; d++)
            if (first + d * EDGE_LANES < share.piece.len) visit(element[d], values[d].at, gradient[d].at);
    }
}

void write(const Adjacency& graph, const Arrays& arrays, const Share& share, const Summary (&summary)[PACK]) {
    for_each_edge(graph, arrays, share, true, [&](u64 element, const T* values, const T* gradient) {
        store<PACK>(arrays.out + element, [&](int i) { return summary[i].result(values[i], gradient[i]); });
    });
}

KERNEL(THREADS) summarise(Adjacency graph, Arrays arrays) {
    const Share share(graph, arrays.width / PACK);
    Summary summary[PACK];
    UNROLL for (int i = 0; i < PACK; i++) summary[i] = Summary::start();
    for_each_edge(graph, arrays, share, false, [&](u64, const T* values, const T* gradient) {
        UNROLL for (int i = 0; i < PACK; i++) summary[i].merge(Summary::of(values[i], gradient[i]));
    });
    UNROLL for (int i = 0; i < PACK; i++) merge_over_lanes(summary[i]);
    if (!share.writes) return;
    if (share.piece.slot == NONE) return write(graph, arrays, share, summary);
    if (edge_lane() == 0)
        UNROLL for (int i = 0; i < PACK; i++) arrays.parts[share.piece.slot * arrays.width + share.kept * PACK + i] = summary[i];
}

// A thread owns one feature of a row that was cut, and leaves its summary in each of the row's slots.
KERNEL(THREADS) merge(Adjacency graph, Arrays arrays) {
    const u64 index = thread_in_grid() / arrays.width;
    if (index >= graph.split_count) return;
    const Split split = graph.splits[index];
    Summary *parts = arrays.parts + split.first_slot * arrays.width + thread_in_grid() % arrays.width, whole = Summary::start();
    _Pragma("unroll 8") for (u32 part = 0; part < split.parts; part++) whole.merge(parts[part * arrays.width]);
    for (u32 part = 0; part < split.parts; part++) parts[part * arrays.width] = whole;
}

KERNEL(THREADS) write_parts(Adjacency graph, Arrays arrays) {
    const Share share(graph, arrays.width / PACK);
    if (!share.writes || share.piece.slot == NONE) return;
    Summary summary[PACK];
    UNROLL for (int i = 0; i < PACK; i++) summary[i] = arrays.parts[share.piece.slot * arrays.width + share.kept * PACK + i];
    write(graph, arrays, share, summary);
}
