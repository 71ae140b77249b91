// Classical coarsening, in the steps that mod.rs describes. It needs rows.cuh and coarsening.cuh. A group of lanes owns a row.
//
// A kernel that makes a matrix counts its rows into `lengths`, and a second one then writes them.

// 1. Strength.

constexpr double SMALLEST = 0x1p-1022;

// `thresholds` gets the least strong coupling, with the sign of the diagonal.
KERNEL(THREADS) count_strong(Rows a, const T* __restrict__ values, double strength, double* thresholds, double* diagonals, u32* lengths) {
    const Row row(a);
    double diagonal = 0, sum = 0, above = 0, below = 0;
    FOR_EACH_POSITION(k, row) {
        const double value = real(values[k]);
        if (a.columns[k] == row.index) diagonal = value;
        sum += value;
        above = max(above, value);
        below = max(below, -value);
    }
    diagonal = row.sum(diagonal);
    const double sign = copysign(1.0, diagonal), largest = row.largest(sign > 0 ? below : above);
    sum = sign * row.sum(sum);
    const bool is_isolated = 100 * sum > DOMINANT_PERCENT * fabs(diagonal);
    const double least = is_isolated ? __longlong_as_double(0x7ff0000000000000) : max(strength * largest, SMALLEST);

    u32 length = 0;
    double strong_sum = 0;
    FOR_EACH_POSITION(k, row) {
        const double coupling = -sign * real(values[k]);
        length += coupling >= least;
        strong_sum += coupling >= least ? coupling : 0;
    }
    length = row.sum(length);
    strong_sum = row.sum(strong_sum);
    if (!row.leads()) return;
    lengths[row.index] = length;
    thresholds[row.index] = sign * least;
    diagonals[row.index] = sum + strong_sum;
}

KERNEL(THREADS) write_strong(Rows a, const T* __restrict__ values, const double* thresholds, Output<double> strong, u32* dependents) {
    const Row row(a);
    const double threshold = thresholds[row.index], sign = copysign(1.0, threshold);
    const u32 first = strong.offsets[row.index];
    row.compact([&](u32 k) { return -sign * real(values[k]) >= fabs(threshold); }, [&](u32 k, u32 rank) {
        strong.columns[first + rank] = a.columns[k];
        strong.values[first + rank] = -sign * real(values[k]);
        atomicAdd(&dependents[a.columns[k]], 1);
    });
}

// 2. Splitting. An undecided unknown's state is the number that depend on it.

constexpr u32 FINE = 0, COARSE = NONE;

inline bool is_undecided(u32 state) { return state != FINE && state != COARSE; }

// The low bits of each unknown's global index. It is `Names` in cuda.rs.
struct Names {
    const u32* of_ghosts;
    u32 owned, first;

    u32 operator[](u32 i) const { return i < owned ? first + i : of_ghosts[i - owned]; }
};
static_assert(sizeof(Names) == 16);

inline u64 priority(u32 state, u32 name) { return u64(state) << 32 | scramble(name); }

// A thread owns an unknown.
KERNEL(THREADS) exclude_isolated(Rows strong, u32* states) {
    const u64 i = thread_in_grid();
    if (i < strong.len && strong.offsets[i] == strong.offsets[i + 1]) states[i] = FINE;
}

// Marks the lesser of each two undecided neighbours with the number of the round. Priorities can tie only past 2³¹ unknowns, and neither is marked then.
KERNEL(THREADS) compete(Rows strong, Names names, const u32* __restrict__ states, u32 round, u32* outranked) {
    const u64 i = Row::group_of(strong);
    if (i >= strong.len || !is_undecided(states[i])) return;
    const Row row(strong);
    const u64 own = priority(states[i], names[i]);
    bool is_outranked = false;
    FOR_EACH_POSITION(k, row) {
        const u32 j = strong.columns[k], state = states[j];
        if (!is_undecided(state)) continue;
        const u64 other = priority(state, names[j]);
        if (own < other) is_outranked = true;
        if (own > other) outranked[j] = round;
    }
    if (is_outranked) outranked[i] = round;
}

// `next` gets the states after the round.
KERNEL(THREADS) decide(Rows strong, const u32* __restrict__ states, u32 round, const u32* __restrict__ outranked, u32* next, u32* has_undecided) {
    const u64 i = Row::group_of(strong);
    const u32 state = i < strong.len ? states[i] : FINE;
    const auto is_coarse = [&](u32 j) { return states[j] == COARSE || (states[j] != FINE && outranked[j] != round); };
    const bool is_open = is_undecided(state) && !is_coarse(i);
    const Row row(strong);
    bool depends_on_coarse = false;
    if (is_open) FOR_EACH_POSITION(k, row) depends_on_coarse |= is_coarse(strong.columns[k]);
    depends_on_coarse = row.votes(depends_on_coarse);
    if (!row.leads()) return;
    next[i] = !is_undecided(state) ? state : !is_open ? COARSE : depends_on_coarse ? FINE : state;
    if (is_open && !depends_on_coarse) *has_undecided = 1;
}

// 3. Interpolation, as the product of the shares s[i,k] with each unknown's couplings to coarse ones. A coarse unknown has
// the coupling 1 to itself, and its share is c[i,k].

// `numbers` gets 1 for each coarse unknown, for a prefix sum.
KERNEL(THREADS) count_direct(Rows strong, const double* __restrict__ couplings, const u32* __restrict__ states, u32* numbers, double* direct_sums, u32* lengths) {
    const Row row(strong);
    const bool is_coarse = states[row.index] == COARSE;
    u32 length = 0;
    double sum = 0;
    if (!is_coarse) FOR_EACH_POSITION(k, row) {
        if (states[strong.columns[k]] != COARSE) continue;
        ++length;
        sum += couplings[k];
    }
    length = row.sum(length);
    sum = row.sum(sum);
    if (!row.leads()) return;
    numbers[row.index] = is_coarse;
    lengths[row.index] = is_coarse ? 1 : length;
    direct_sums[row.index] = sum;
}

// Also writes the shares, and turns the diagonals into the denominators.
KERNEL(THREADS) write_direct(Rows strong, const double* __restrict__ couplings, const u32* __restrict__ states, const u32* __restrict__ numbers,
                             const double* __restrict__ direct_sums, Output<double> direct, double* shares, double* diagonals) {
    const Row row(strong);
    const bool is_coarse = states[row.index] == COARSE;
    const u32 first = direct.offsets[row.index];
    row.compact([&](u32 k) { return !is_coarse && states[strong.columns[k]] == COARSE; }, [&](u32 k, u32 rank) {
        direct.columns[first + rank] = numbers[strong.columns[k]];
        direct.values[first + rank] = couplings[k];
    });

    double returned = 0;
    FOR_EACH_POSITION(position, row) {
        const u32 k = strong.columns[position];
        double share = couplings[position];
        if (!is_coarse && states[k] != COARSE) {
            const u32 begin = strong.offsets[k], end = strong.offsets[k + 1], mirror = find(strong.columns, begin, end, row.index);
            const double back = mirror == NONE ? 0 : couplings[mirror], direct_sum = direct_sums[k];
            // A neighbour with no coarse neighbour is taken to equal this unknown, unless it is isolated.
            if (direct_sum > 0) share /= direct_sum + back;
            returned += direct_sum > 0 ? share * back : begin < end ? share : 0;
        }
        shares[position] = share;
    }
    returned = row.sum(returned);
    if (!row.leads()) return;
    diagonals[row.index] -= returned;
    if (is_coarse) {
        direct.columns[first] = numbers[row.index];
        direct.values[first] = 1;
    }
}

// 4. Truncation. A weight that is not kept becomes zero, and the others get their final values.

KERNEL(THREADS) count_weights(Rows whole, double* numerators, const u32* __restrict__ states, const double* denominators, u32* lengths) {
    const Row row(whole);
    double total = 0, largest = 0;
    FOR_EACH_POSITION(k, row) {
        total += numerators[k];
        largest = max(largest, numerators[k]);
    }
    total = row.sum(total);
    largest = row.largest(largest);
    const double reciprocal = 1 / total;
    const auto rank_of = [&](u32 k) { return 100 * numerators[k] >= LEAST_WEIGHT_PERCENT * largest ? rank(numerators[k] * reciprocal, whole.columns[k]) : 0; };

    // Each lane finds its best few, and the group then takes the best of those, one by one.
    u64 best[MOST_WEIGHTS] = {};
    FOR_EACH_POSITION(k, row) {
        u64 candidate = rank_of(k);
        UNROLL for (u32 place = 0; place < MOST_WEIGHTS; ++place) {
            const u64 kept = max(best[place], candidate);
            candidate = min(best[place], candidate);
            best[place] = kept;
        }
    }
    u64 least_kept = ~0ull;
    UNROLL for (u32 turn = 0; turn < MOST_WEIGHTS; ++turn) {
        u64 next = 0;
        UNROLL for (u32 place = 0; place < MOST_WEIGHTS; ++place) next = max(next, best[place] < least_kept ? best[place] : 0);
        next = row.largest(next);
        if (next > 0) least_kept = next;
    }

    double kept_sum = 0;
    FOR_EACH_POSITION(k, row) {
        if (rank_of(k) < least_kept) numerators[k] = 0;
        kept_sum += numerators[k];
    }
    // A row whose sum is negative would otherwise get huge weights, or negative ones.
    const double factor = total / max(denominators[row.index], total / 2) / row.sum(kept_sum);
    u32 length = 0;
    FOR_EACH_POSITION(k, row) {
        numerators[k] *= factor;
        length += numerators[k] > 0;
    }
    length = row.sum(length);
    if (row.leads()) lengths[row.index] = states[row.index] == COARSE ? 1 : length;
}

KERNEL(THREADS) write_weights(Rows whole, const double* __restrict__ weights, const u32* __restrict__ states, const u32* numbers, Output<T> p) {
    const Row row(whole);
    const bool is_coarse = states[row.index] == COARSE;
    const u32 first = p.offsets[row.index];
    row.compact([&](u32 k) { return !is_coarse && weights[k] > 0; }, [&](u32 k, u32 rank) {
        p.columns[first + rank] = whole.columns[k];
        p.values[first + rank] = T(weights[k]);
    });
    if (row.leads() && is_coarse) {
        p.columns[first] = numbers[row.index];
        p.values[first] = T(1);
    }
}
