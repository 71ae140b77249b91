// The two triangular solves. A warp takes a slice, and a lane one scalar row of each block that its group has.
//
// A warp loads its blocks into registers first, and then waits for the entries that they multiply. Each
// sweep's result is in its own slots, so that those reads are nearly consecutive too. The forward sweep
// gathers the right-hand side, the backward one scatters the solution, and each makes the other's array pending.

// start() − Σ block × solved[source], over this lane's row. `start` runs while the first loads are under way.
template <class Start> T substitute(const Triangle& triangle, const Share& share, const T* solved, Waiter& waiter, Start start) {
    T sum;
    u32 turn = 0;
    do {
        u32 source[DEPTH];
        Stored block[DEPTH][B];
        UNROLL for (u32 t = 0; t < DEPTH; ++t) source[t] = share.has(turn + t) ? load_once(triangle.sources + share.block(turn + t)) : NONE;
        UNROLL for (u32 t = 0; t < DEPTH; ++t) {
            const Stored* values = triangle.values + u64(share.block(turn + t)) * B + component();
            UNROLL for (u32 c = 0; c < B; ++c) block[t][c] = share.has(turn + t) ? load_once(values + c * triangle.plane) : 0;
        }
        if (turn == 0) sum = start();

        T x[DEPTH];
        UNROLL for (u32 t = 0; t < DEPTH; ++t) x[t] = source[t] == NONE ? 0 : pending<T>();
        waiter.await(x, [&](u32 t) { return solved + source[t] * B + component(); });
        UNROLL for (u32 t = 0; t < DEPTH; ++t) {
            T term = 0;
            UNROLL for (u32 c = 0; c < B; ++c) term += T(block[t][c]) * in_group(x[t], c);
            sum -= term;
        }
        turn += DEPTH;
    } while (share.warp_has(turn));
    return share.total(sum);
}

// y = D⁻¹ r − L y.
KERNEL(LONE_SWEEP_THREADS) forward(Triangle lower, const T* pivots, u64 plane, const T* r, T* y, T* w, u32* stalled) {
    Waiter waiter = {stalled};
    for_each_slice(lower, [&](const Share& share) {
        const u32 own = share.slot * B + component();
        const u32 row = share.leads() ? load_once(lower.rows + share.slot) & ~COUPLED : 0;
        Line pivot;
        UNROLL for (u32 c = 0; c < B; ++c) pivot[c] = share.leads() ? load_once(pivots + c * plane + own) : 0;
        const T result = substitute(lower, share, y, waiter, [&] {
            const T given = share.leads() ? r[row * B + component()] : 0;
            T sum = 0;
            UNROLL for (u32 c = 0; c < B; ++c) sum += pivot[c] * in_group(given, c);
            return sum;
        });
        if (!share.leads()) return;
        publish(y + own, result);
        if (w) w[own] = pending<T>();
    });
}

// w = y − U w, and z is w in the matrix's numbering.
KERNEL(LONE_SWEEP_THREADS) backward(Triangle upper, const u32* links, T* y, T* w, T* z, u32* stalled) {
    Waiter waiter = {stalled};
    for_each_slice(upper, [&](const Share& share) {
        const u32 row = share.leads() ? load_once(upper.rows + share.slot) & ~COUPLED : 0;
        const u32 link = share.leads() ? load_once(links + share.slot) : 0;
        const T result = substitute(upper, share, w, waiter, [&] { return share.leads() ? y[link * B + component()] : 0; });
        if (!share.leads()) return;
        publish(w + share.slot * B + component(), result);
        z[row * B + component()] = result;
        y[link * B + component()] = pending<T>();
    });
}
