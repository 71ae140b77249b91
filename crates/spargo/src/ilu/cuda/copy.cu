// The value copy: one triangle of the eliminated matrix, times D⁻¹ from the left, into its slices.
//
// A warp takes a slice, and no warp waits. `links` is null for L. For U, it leads to each row's pivot.

KERNEL(BLOCK_THREADS) copy_values(Matrix a, Triangle triangle, const u32* links, const T* pivots, u64 plane, u32* fault) {
    for_each_slice(triangle, [&](const Share& share) {
        if (!share.warp_has(0)) return;
        const u32 slot = share.takes_part() ? share.slot : 0;
        const u32 marked = triangle.rows[slot], row = marked & ~COUPLED, pivot = links ? links[slot] : slot;
        const u32 farthest = links ? a.offsets[row + 1] - 1 : a.offsets[row];
        Line x;
        UNROLL for (u32 c = 0; c < B; ++c) x[c] = pivots[c * plane + pivot * B + component()];

        bool finite = true;
        for (u32 turn = 0; share.warp_has(turn); turn += DEPTH) {
            bool stored[DEPTH];
            UNROLL for (u32 t = 0; t < DEPTH; ++t) stored[t] = share.has(turn + t) && triangle.sources[share.block(turn + t)] != NONE;
            Line column[DEPTH] = {};
            UNROLL for (u32 t = 0; t < DEPTH; ++t) {
                const u32 e = share.entry(turn + t);
                if (stored[t]) column[t] = load_column(a.values_of(marked), links ? farthest - e : farthest + e);
            }
            UNROLL for (u32 t = 0; t < DEPTH; ++t) {
                if (!share.warp_has(turn + t)) break;
                UNROLL for (u32 c = 0; c < B; ++c) {
                    T sum = 0;
                    UNROLL for (u32 k = 0; k < B; ++k) sum += x[k] * in_group(column[t][k], c);
                    if (!share.has(turn + t)) continue;
                    triangle.values[c * triangle.plane + u64(share.block(turn + t)) * B + component()] = sum;
                    finite &= isfinite(Stored(sum));
                }
            }
        }
        if (!finite) atomicMin(fault, 2 * row + 1);
    });
}
