// Aggregation, in the steps that mod.rs describes. It needs rows.cuh and coarsening.cuh.
//
// Unless a kernel says otherwise, a group of lanes owns a row of blocks.

constexpr u32 AREA = B * B;

// 1. Strength.

// A thread owns a row. The 1-norm of a diagonal block is in range, and with it the square of each scaled entry.
KERNEL(THREADS) find_scales(Rows a, const T* __restrict__ values, double* scales) {
    const u64 i = thread_in_grid();
    if (i >= a.len) return;
    const u32 position = find(a.columns, a.offsets[i], a.offsets[i + 1], i);
    double size = 0;
    for (u32 v = 0; v < AREA && position != NONE; ++v) size += modulus(Wide(values[u64(position) * AREA + v]));
    scales[i] = size > 0 ? rsqrt(size) : 0;
}

// `couplings` gets that of each block, or zero if it is not strong.
KERNEL(THREADS) count_strong(Rows a, const T* __restrict__ values, const double* __restrict__ scales, double strength, u32 node_rows,
                             double* couplings, u32* lengths) {
    const Row row(a);
    double largest = 0;
    FOR_EACH_POSITION(k, row) {
        const u32 j = a.columns[k];
        double squared = 0;
        if (row.index % node_rows == 0 && j % node_rows == 0 && j != row.index) {
            const double scale = scales[row.index] * scales[j];
            UNROLL for (u32 v = 0; v < AREA; ++v) {
                const Wide value = Wide(values[u64(k) * AREA + v]) * scale;
                squared += real(conj(value) * value);
            }
        }
        couplings[k] = sqrt(squared);
        largest = max(largest, couplings[k]);
    }
    const double least = max(strength * row.largest(largest), 1.0 / WEAKEST_RECIPROCAL);
    u32 length = 0;
    FOR_EACH_POSITION(k, row) {
        if (couplings[k] >= least) ++length;
        else couplings[k] = 0;
    }
    length = row.sum(length);
    if (row.leads()) lengths[row.index] = length;
}

// An undecided node's state lies between these two.
constexpr u32 OUT = 0, ROOT = NONE;

KERNEL(THREADS) write_strong(Rows a, const double* __restrict__ couplings, Output<double> strong, u32* states) {
    const Row row(a);
    const u32 first = strong.offsets[row.index];
    row.compact([&](u32 k) { return couplings[k] > 0; }, [&](u32 k, u32 rank) {
        strong.columns[first + rank] = a.columns[k];
        strong.values[first + rank] = couplings[k];
    });
    if (row.leads()) states[row.index] = strong.offsets[row.index + 1] == first ? OUT : 1 + scramble(row.index);
}

// 2. Roots.

u32 largest_around(const Rows& strong, const Row& row, const u32* __restrict__ values, bool is_needed) {
    u32 largest = values[row.index];
    if (is_needed) FOR_EACH_POSITION(k, row) largest = max(largest, values[strong.columns[k]]);
    return row.largest(largest);
}

KERNEL(THREADS) look_around(Rows strong, const u32* __restrict__ states, u32* near) {
    const Row row(strong);
    const u32 largest = largest_around(strong, row, states, true);
    if (row.leads()) near[row.index] = largest;
}

KERNEL(THREADS) decide(Rows strong, const u32* __restrict__ near, u32* states, u32* has_undecided) {
    const Row row(strong);
    const u32 state = row.exists ? states[row.index] : OUT;
    const bool is_undecided = state != OUT && state != ROOT;
    const u32 largest = largest_around(strong, row, near, is_undecided);
    if (!row.leads() || !is_undecided) return;
    if (largest == ROOT) states[row.index] = OUT;
    else if (largest == state) states[row.index] = ROOT;
    else *has_undecided = 1;
}

// 3. Aggregates. In the first two kernels and in `count_members`, a thread owns a row.

KERNEL(THREADS) count_roots(u64 len, const u32* states, u32* numbers) {
    const u64 i = thread_in_grid();
    if (i < len) numbers[i] = states[i] == ROOT;
}

KERNEL(THREADS) start_aggregates(u64 len, const u32* states, u32* numbers) {
    const u64 i = thread_in_grid();
    if (i < len && states[i] != ROOT) numbers[i] = NONE;
}

KERNEL(THREADS) join(Rows strong, const double* __restrict__ couplings, const u32* __restrict__ aggregates, u32* joined) {
    const Row row(strong);
    const u32 own = aggregates[row.index];
    u64 best = 0;
    u32 chosen = own;
    if (own == NONE) FOR_EACH_POSITION(k, row) {
        const u32 j = strong.columns[k];
        if (aggregates[j] == NONE || rank(couplings[k], j) < best) continue;
        best = rank(couplings[k], j);
        chosen = aggregates[j];
    }
    // No two neighbours have the same rank, so lanes tie only if none has found one.
    const u64 best_of_all = row.largest(best);
    if (best > 0 ? best == best_of_all : best_of_all == 0 && row.leads()) joined[row.index] = chosen;
}

// 4. The tentative prolongation.

KERNEL(THREADS) count_members(u64 len, const u32* aggregates, u32 node_rows, u32 width, u32* lengths) {
    const u64 i = thread_in_grid();
    if (i < len) lengths[i] = aggregates[i - i % node_rows] == NONE ? 0 : width / B;
}

// A thread owns an entry of the modes.
KERNEL(THREADS) cut_modes(u64 len, const u32* aggregates, u32 node_rows, u32 width, const T* modes, Output<T> cut) {
    const u64 entry = thread_in_grid();
    if (entry >= len * B * width) return;
    const u32 i = entry / (B * width), r = entry / width % B, mode = entry % width, aggregate = aggregates[i - i % node_rows];
    if (aggregate == NONE) return;
    const u32 block = cut.offsets[i] + mode / B;
    cut.values[(u64(block) * B + r) * B + mode % B] = modes ? modes[entry] : T(r == mode);
    if (r == 0 && mode % B == 0) cut.columns[block] = aggregate * (width / B) + mode / B;
}

// Modified Gram-Schmidt. A warp owns the `width` consecutive rows of an aggregate, and each lane the same columns in all of them.
KERNEL(THREADS) orthonormalize(Rows bases, T* values, u32 width, double least_fraction, T* coefficients) {
    const u64 aggregate = thread_in_grid() / WARP, first_row = aggregate * (width / B);
    if (first_row >= bases.len) return;
    const u32 begin = bases.offsets[first_row], members = bases.offsets[first_row + 1] - begin;
    const auto entry = [&](u32 mode, u32 e) -> T& { return values[((begin + u64(mode / B) * members + e / B) * B + mode % B) * B + e % B]; };
    const auto dot = [&](u32 p, u32 q) {
        T sum = 0;
        for (u32 e = lane(); e < members * B; e += WARP) sum += conj(entry(p, e)) * entry(q, e);
        return sum_over_lanes(sum);
    };

    coefficients += aggregate * width * width;
    for (u32 q = 0; q < width; ++q) {
        const auto first_norm = sqrt(real(dot(q, q)));
        for (u32 p = 0; p < q; ++p) {
            const T projection = dot(p, q);
            for (u32 e = lane(); e < members * B; e += WARP) entry(q, e) -= projection * entry(p, e);
            if (lane() == 0) coefficients[p * width + q] = projection;
        }
        const auto norm = sqrt(real(dot(q, q)));
        const bool is_independent = norm > least_fraction * first_norm;
        for (u32 e = lane(); e < members * B; e += WARP) entry(q, e) = is_independent ? entry(q, e) * (1 / norm) : T(0);
        if (lane() == 0) coefficients[q * width + q] = is_independent ? T(norm) : T(0);
    }
}
