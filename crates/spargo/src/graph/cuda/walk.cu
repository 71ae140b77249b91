// A walk over the pieces, and the merger of the rows that were cut. A lane has PACK consecutive terms, and either
// keeps them apart or adds them up. It reads DEPTH steps before it uses the first.

enum { SUM, MEAN, MAX, MIN, EACH_EDGE };

constexpr bool IS_EXTREME = REDUCE == MAX || REDUCE == MIN;
constexpr int KEPT = SUMS_PACK ? 1 : PACK;

// A reduction so far, with the position of its winner.
struct Tally {
    Sum value;
    u32 at;

    static Tally start(u32 first) {
        const Sum infinity = __int_as_float(0x7f800000);
        return {REDUCE == MAX ? -infinity : REDUCE == MIN ? infinity : 0, first};
    }

    // A NaN beats every number, and nothing beats a NaN.
    bool loses_to(Sum x) const { return !(REDUCE == MAX ? x <= value : x >= value) & (value == value); }

    // Takes in what lies at a later position. A branch here would draw the load of `x` into it, and delay that.
    void absorb(Sum x, u32 position, bool is_there = true) {
        const bool takes = is_there & (!IS_EXTREME || loses_to(x));
        value = !takes ? value : IS_EXTREME ? x : value + x;
        at = takes ? position : at;
    }

    void merge(Tally other) {
        if constexpr (!IS_EXTREME) value += other.value;
        else if (loses_to(other.value) || (other.at < at && !other.loses_to(value))) *this = other;
    }

    Tally in_lane(u32 other) const { return {from_lane(value, other), IS_EXTREME ? from_lane(at, other) : 0}; }
};

struct Output {
    T* values;
    Id *nodes, *edges;
    // A row for each slot.
    Sum* part_values;
    u32* part_winners;
    u64 width;

    template <int N> void finish(const Adjacency& graph, const Piece& piece, u32 column, const Tally (&tally)[N]) const {
        if (piece.slot != NONE) {
            const u64 to = piece.slot * width + column;
            store<N>(part_values + to, [&](int i) { return tally[i].value; });
            if constexpr (WINNERS) store<N>(part_winners + to, [&](int i) { return tally[i].at; });
            return;
        }
        const u64 to = piece.row * width + column;
        const bool empty = piece.len == 0;
        store<N>(values + to, [&](int i) { return empty ? 0 : REDUCE == MEAN ? tally[i].value / piece.len : tally[i].value; });
        if constexpr (WINNERS) {
            if (nodes) store<N>(nodes + to, [&](int i) { return empty ? Id(-1) : graph.neighbours[tally[i].at]; });
            if (edges) store<N>(edges + to, [&](int i) { return empty ? Id(-1) : graph.id(tally[i].at); });
        }
    }
};

// The values of the steps from `first`: their terms, added up along the summed axes as far as this lane has them.
void evaluate(const Terms& terms, u32 first, Offsets kept, const Axes<SUMMED_AXES>& summed, Sum (&values)[DEPTH][KEPT]) {
    Terms::Loaded loaded[DEPTH];
    if constexpr (SUMMED_AXES == 0) {
        UNROLL for (u32 d = 0; d < DEPTH; d++) loaded[d] = terms.load(first + d, kept);
        UNROLL for (u32 d = 0; d < DEPTH; d++)
            UNROLL for (int i = 0; i < PACK; i++) values[d][i] = loaded[d][i];
    } else {
        memset(values, 0, sizeof values);
        _Pragma("unroll UNROLLED_TRIPS") for (u32 trip = 0; trip < TRIPS; trip++) {
            const u32 index = trip * SUM_LANES + sum_lane();
            const Offsets offsets = kept.plus(summed, index < summed.volume ? index : 0);
            UNROLL for (u32 d = 0; d < DEPTH; d++) loaded[d] = terms.load(first + d, offsets);
            UNROLL for (u32 d = 0; d < DEPTH; d++)
                UNROLL for (int i = 0; i < PACK; i++)
                    if (index < summed.volume) values[d][i % KEPT] += loaded[d][i];
        }
    }
}

// Four blocks to a multiprocessor leave a thread 64 registers. With fewer, most variants spill.
KERNEL(THREADS, 4) walk(Adjacency graph, Operands in, Axes<KEPT_AXES> kept, Axes<SUMMED_AXES> summed, Output out) {
    const Share share(graph, kept.volume);
    const Offsets offsets = Offsets{}.plus(kept, share.kept);
    Tally tally[KEPT];
    UNROLL for (int i = 0; i < KEPT; i++) tally[i] = Tally::start(share.piece.begin);

    // A warp's groups keep step, since they pass their indices round together.
    u32 longest = share.piece.len;
    UNROLL for (u32 distance = GROUP; distance < WARP; distance *= 2) longest = max(longest, from_lane(longest, lane() ^ distance));
    longest = from_lane(longest, 0); // Now the compiler knows it too.
    for (u32 done = 0; done < longest; done += BATCH) {
        const Terms terms(in, Batch(graph, share.piece, done));
        UNROLL for (u32 first = 0; first < STEPS; first += DEPTH) {
            if (first > 0 && done + first * EDGE_LANES >= longest) break;
            Sum values[DEPTH][KEPT];
            evaluate(terms, first, offsets, summed, values);
            UNROLL for (u32 d = 0; d < DEPTH; d++) {
                const u32 step = first + d;
                if constexpr (REDUCE == EACH_EDGE) {
                    UNROLL for (int i = 0; i < KEPT; i++) values[d][i] = sum_over_lanes(values[d][i], SUM_LANES);
                    T* to = row_of(out.values + share.kept * KEPT, terms.batch.index<EDGE>(step), out.width);
                    if (share.writes && terms.batch.has(step)) store<KEPT>(to, [&](int i) { return values[d][i]; });
                } else {
                    const u32 position = terms.batch.first + step * EDGE_LANES + edge_lane();
                    UNROLL for (int i = 0; i < KEPT; i++) tally[i].absorb(values[d][i], position, terms.batch.has(step));
                }
            }
        }
    }
    if constexpr (REDUCE != EACH_EDGE) {
        UNROLL for (int i = 0; i < KEPT; i++) merge_over_lanes(tally[i]);
        if (share.writes && edge_lane() == 0) out.finish(graph, share.piece, share.kept * KEPT, tally);
    }
}

// MERGING_LANES consecutive lanes own one element of a row that was cut, and take its parts in turn.
// They add in f64, since very many like parts all round the same way.
KERNEL(THREADS) merge(Adjacency graph, Output out) {
    constexpr u32 AT_ONCE = 16;
    const u64 element = thread_in_grid() / MERGING_LANES, index = element / out.width, column = element % out.width;
    const u32 own = threadIdx.x % MERGING_LANES;
    const Split split = index < graph.split_count ? graph.splits[index] : Split{};
    Tally tally[1] = {Tally::start(split.begin)};
    double sum = 0;
    for (u32 first = own; first < split.parts; first += AT_ONCE * MERGING_LANES) {
        Tally parts[AT_ONCE];
        UNROLL for (u32 k = 0; k < AT_ONCE; k++) {
            const u32 part = first + k * MERGING_LANES;
            const u64 from = (split.first_slot + part) * out.width + column;
            parts[k] = Tally::start(0);
            if (part < split.parts) parts[k] = {load_once(&out.part_values[from]), WINNERS ? load_once(&out.part_winners[from]) : part};
        }
        UNROLL for (u32 k = 0; k < AT_ONCE; k++) tally[0].absorb(parts[k].value, parts[k].at), sum += parts[k].value;
    }
    if constexpr (IS_EXTREME) for (u32 distance = 1; distance < MERGING_LANES; distance *= 2) tally[0].merge(tally[0].in_lane(lane() ^ distance));
    else tally[0].value = sum_over_lanes(sum, MERGING_LANES);
    if (index < graph.split_count && own == 0) out.finish(graph, {split.begin, split.len, split.row, NONE}, column, tally);
}
