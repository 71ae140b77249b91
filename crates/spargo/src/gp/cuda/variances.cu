// ‖U⁻ᵀ eᵢ‖² by back substitution over the ancestors of i. It relies on prelude.cuh alone.

// The entries of a row whose loads are in flight together.
constexpr u32 BUNCH = 8;

// A thread block takes a group, and a thread one member. Each has a column of `scratch` for its unknowns, so no thread waits for another.
KERNEL(GROUP) variances(const u32* offsets, const u32* columns, const double* entries, const u32* members, u32 len,
                        const u32* group_offsets, const u32* ancestors, double* scratch, u32 longest, double* squares) {
    double* const unknowns = scratch + u64(blockIdx.x) * longest * GROUP + threadIdx.x;
    for (u32 group = blockIdx.x; group * GROUP < len; group += gridDim.x) {
        const u32* const rows = ancestors + group_offsets[group];
        const u32 count = group_offsets[group + 1] - group_offsets[group], index = group * GROUP + threadIdx.x;
        const u32 member = index < len ? members[index] : NONE;
        for (u32 slot = 0; slot < count; ++slot) unknowns[u64(slot) * GROUP] = rows[slot] == member;

        double square = 0;
        for (u32 slot = count; slot-- > 0;) {
            const double rest = unknowns[u64(slot) * GROUP];
            if (__all_sync(ALL_LANES, rest == 0)) continue;
            const u32 diagonal = offsets[rows[slot] + 1] - 1;
            const double solved = rest / entries[diagonal];
            square += solved * solved;
            for (u32 first = offsets[rows[slot]]; first < diagonal; first += WARP) {
                // Each lane finds the slot of one entry, for the whole warp.
                const u32 position = min(first + lane(), diagonal), width = min(WARP, diagonal - first);
                const u32 own_target = lower_bound(rows, 0, slot, columns[position]);
                const double own_entry = entries[position];
                for (u32 bunch = 0; bunch < width; bunch += BUNCH) {
                    u32 targets[BUNCH];
                    double updated[BUNCH];
                    UNROLL for (u32 k = 0; k < BUNCH; ++k) {
                        targets[k] = from_lane(own_target, bunch + k);
                        updated[k] = unknowns[u64(targets[k]) * GROUP] - from_lane(own_entry, bunch + k) * solved;
                    }
                    // Past the row's end, the target is the slot that has just been solved, which is not read again.
                    UNROLL for (u32 k = 0; k < BUNCH; ++k) unknowns[u64(targets[k]) * GROUP] = updated[k];
                }
            }
        }
        if (index < len) squares[index] = square;
    }
}
