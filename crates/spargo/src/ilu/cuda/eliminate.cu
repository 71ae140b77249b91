// The elimination: computes every D[i]⁻¹, and leaves the coupled rows' updated values in `work`.
//
// A warp takes a whole slice of plain rows, or one coupled row. A row waits for the inverted pivots of
// the rows that it needs, and publishes its own. Nothing is scaled yet, so an update is A[i,k] D[k]⁻¹ A[k,j].

// A coupled row of at most this many blocks is eliminated in shared memory.
constexpr u32 CACHED_BLOCKS = 512 / AREA < 128 ? 512 / AREA : 128;

struct RowCache {
    T pivot[AREA], values[CACHED_BLOCKS * AREA];
    u32 columns[CACHED_BLOCKS];
};

struct Elimination {
    Matrix a;
    Triangle lower;
    const u32* mirrors;
    T* pivots;
    u64 plane;
    u32* fault;
    Waiter waiter;

    T* pivot_at(u32 slot, u32 column) const { return pivots + column * plane + slot * B + component(); }

    bool has_diagonal(u32 row, u32 split, u32 end) const { return split < end && a.columns[split] == row; }

    void finish(u32 row, u32 slot, const Line& original, const Line& d, const Line& x) {
        UNROLL for (u32 c = 0; c < B; ++c) publish(pivot_at(slot, c), x[c]);
        if (is_singular(original, d, x)) atomicMin(fault, 2 * row);
    }

    // D[i] = A[i,i] − Σ A[i,k] D[k]⁻¹ A[k,i].
    void plain_slice(const Share& share) {
        const u32 row = share.takes_part() ? lower.rows[share.slot] : 0;
        Line original = {}, d = {};
        u32 turn = 0, start;
        do {
            u32 mirror[DEPTH], source[DEPTH];
            UNROLL for (u32 t = 0; t < DEPTH; ++t) {
                mirror[t] = share.has(turn + t) ? load_once(mirrors + share.block(turn + t)) : NONE;
                source[t] = share.has(turn + t) ? lower.sources[share.block(turn + t)] : NONE;
            }
            u32 split, end;
            if (turn == 0) start = a.offsets[row], split = a.splits[row], end = a.offsets[row + 1];
            Line left[DEPTH] = {}, right[DEPTH] = {};
            UNROLL for (u32 t = 0; t < DEPTH; ++t) if (mirror[t] != NONE) right[t] = load_column(a.values, mirror[t]);
            UNROLL for (u32 t = 0; t < DEPTH; ++t) if (mirror[t] != NONE) left[t] = load_column(a.values, start + share.entry(turn + t));
            if (turn == 0 && share.leads() && split < end) {
                const Line candidate = load_column(a.values, split);
                if (has_diagonal(row, split, end)) d = original = candidate;
            }

            T x[DEPTH * B];
            UNROLL for (u32 n = 0; n < DEPTH * B; ++n) x[n] = mirror[n / B] == NONE ? 0 : pending<T>();
            waiter.await(x, [&](u32 n) { return pivot_at(source[n / B], n % B); });
            UNROLL for (u32 t = 0; t < DEPTH; ++t) if (share.warp_has(turn + t)) subtract_product(d, left[t], x + t * B, right[t]);
            turn += DEPTH;
        } while (share.warp_has(turn));

        UNROLL for (u32 r = 0; r < B; ++r) d[r] = share.total(d[r]);
        // Idle lanes get the identity, since a zero would send the whole warp down the division's slow path.
        UNROLL for (u32 r = 0; r < B; ++r) if (!share.leads()) d[r] = r == component();
        const Line x = invert(d);
        if (share.leads()) finish(row, share.slot, original, d, x);
    }

    // The row that is being eliminated, in shared memory or in `work`.
    struct Row {
        u32 index, length;
        const u32* columns;
        T *values, *pivot;
    };

    // Subtracts A[i,k] D[k]⁻¹ A[k,j] for each j that row i has past its entry e, and row k in [begin, end).
    // The groups walk along the shorter of the two, and search in the other.
    void update(const Row& i, u32 e, u32 source, const T* theirs, u32 begin, u32 end) {
        const Line left = load_column(i.values, e);
        T x[B];
        UNROLL for (u32 c = 0; c < B; ++c) x[c] = pending<T>();
        const u32 rest = i.length - e - 1;
        const bool walk_theirs = end - begin <= 4 * u64(rest) + WARP;
        for (u32 base = 0, count = walk_theirs ? end - begin : rest + 1; base < count; base += GROUPS) {
            const u32 step = base + group();
            u32 j = NONE, mine = NONE, other = NONE;
            if (step < count && group() < GROUPS) {
                if (walk_theirs) {
                    other = begin + step, j = a.columns[other];
                } else {
                    // The diagonal may be absent, so it has the last step to itself.
                    mine = e + 1 + step, j = step < rest ? i.columns[mine] : i.index;
                    if (step == rest || j != i.index) other = find(a.columns, begin, end, j);
                }
            }
            Line right = {}, change = {};
            if (other != NONE) right = load_column(theirs, other);
            waiter.await(x, [&](u32 c) { return pivot_at(source, c); });
            if (walk_theirs && other != NONE && j != i.index) mine = find(i.columns, e + 1, i.length, j);
            subtract_product(change, left, x, right);
            if (other == NONE || (j != i.index && mine == NONE)) continue;
            T* target = j == i.index ? i.pivot : i.values + u64(mine) * AREA;
            UNROLL for (u32 r = 0; r < B; ++r) target[r * B + component()] += change[r];
        }
        __syncwarp();
    }

    void coupled_row(Slice slice, Slice next, u32 member, RowCache& cache) {
        const u32 slot = slice.slot + member, row = lower.rows[slot] & ~COUPLED;
        const u32 start = a.offsets[row], split = a.splits[row], length = a.offsets[row + 1] - start;
        const bool cached = length <= CACHED_BLOCKS;
        T* home = a.work + u64(start) * AREA;
        const Row i = {row, length, cached ? cache.columns : a.columns + start, cached ? cache.values : home, cache.pivot};
        const Line original = has_diagonal(row, split, start + length) ? load_column(a.values, split) : Line{};
        __syncwarp();
        for (u64 v = lane(); v < u64(length) * AREA; v += WARP) i.values[v] = a.values[u64(start) * AREA + v];
        for (u32 e = lane(); cached && e < length; e += WARP) cache.columns[e] = a.columns[start + e];
        UNROLL for (u32 r = 0; r < B; ++r) if (group() == 0) i.pivot[r * B + component()] = original[r];
        __syncwarp();

        // Each lane looks up one of the next 32 rows k, and watches for its pivot.
        for (u32 base = 0; base < split - start; base += WARP) {
            const u32 count = min(WARP, split - start - base), e = base + min(lane(), count - 1), k = i.columns[e];
            const u32 source = lower.sources[slice.block + e * (next.slot - slice.slot) + member];
            const u32 begin = a.splits[k], end = a.offsets[k + 1], marked = lower.rows[source];
            T corner = pending<T>();
            for (u32 n = 0; n < count; ++n) {
                for (u32 polls = 0; is_pending(from_lane(corner, n)) && !waiter.gives_up(polls); ++polls)
                    if (is_pending(corner)) acquire(corner, pivots + source * B);
                __syncwarp();
                update(i, base + n, from_lane(source, n), a.values_of(from_lane(marked, n)), from_lane(begin, n), from_lane(end, n));
            }
        }

        for (u32 v = lane(); cached && v < length * AREA; v += WARP) home[v] = cache.values[v];
        const Line d = load_column(i.pivot, 0), x = invert(d);
        __syncwarp();
        __threadfence();
        if (group() == 0) finish(row, slot, original, d, x);
    }
};

KERNEL(LONE_ELIMINATE_THREADS) eliminate(Matrix a, Triangle lower, const u32* mirrors, const Task* tasks, u32 task_count,
                                         T* pivots, u64 plane, u32* fault, u32* stalled) {
    __shared__ RowCache caches[LONE_ELIMINATE_THREADS / WARP];
    Elimination elimination = {a, lower, mirrors, pivots, plane, fault, {stalled}};
    u32 t = warp_in_grid();
    for (Task upcoming = tasks[min(t, task_count - 1)]; t < task_count;) {
        const Task task = upcoming;
        const Slice slice = lower.starts[task.slice], next = lower.starts[task.slice + 1];
        t += warps_in_grid();
        upcoming = tasks[min(t, task_count - 1)];
        if (task.member == NONE) elimination.plain_slice(Share(slice, next));
        else elimination.coupled_row(slice, next, task.member, caches[threadIdx.x / WARP]);
    }
}
