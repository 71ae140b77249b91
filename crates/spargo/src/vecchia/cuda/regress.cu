// From a column's block to its weights.

// Whether the last site is constant, or has the same samples as a neighbour. No pivot shows that if λ is positive.
bool is_degenerate(Block block, u32 last) {
    const double own = block(last, last);
    bool found = own == 0;
    NO_UNROLL for (u32 i = lane(); i < last; i += WARP) found |= block(last, i) == own && block(i, i) == own;
    return __any_sync(ALL_LANES, found);
}

// A column's outcome is its share of the objective, and its marks.
KERNEL(THREADS, RESIDENT) regress(Samples samples, Columns columns, Class mine, Rule rule, double* weights, double2* outcomes) {
    for_each_block(samples, columns, mine, [&](u32 j, Column column, Block block) {
        const u32 last = column.size - 1, site = columns.sites[column.diagonal];
        bool is_finite = isfinite(block(last, last)), is_singular = column.size > rule.rank || is_degenerate(block, last);
        meet();
        const auto [pivots, residual, b] = eliminate(block, column.size, rule);
        if (member() != 0) return;

        is_singular |= pivots < column.size;
        const double free = rule.root_of_samples * rsqrt(residual);
        const double diagonal = fmin(fmax(free, rule.lower[site * rule.lower_step]), rule.upper[site * rule.upper_step]);
        UNROLL for (int r = 0; r < ROUNDS; ++r) {
            const u32 slot = r * WARP + lane();
            const double weight = slot == last ? diagonal : 0 - diagonal * b[r];
            if (slot <= last) weights[column.position(slot)] = weight, is_finite &= isfinite(weight);
        }
        const u32 marks = is_singular * SINGULAR | (diagonal != free) * CLAMPED | !__all_sync(ALL_LANES, is_finite) * NOT_FINITE;
        if (lane() == 0) outcomes[j] = {diagonal * residual * diagonal / 2 - rule.samples * log(diagonal), double(marks)};
    });
}

// Stores each block, with λ, by cyclic diagonals; see `blocks.rs`.
KERNEL(THREADS, RESIDENT) store_blocks(Samples samples, Columns columns, Class mine, double lambda, const u64* starts, double* blocks) {
    for_each_block(samples, columns, mine, [&](u32 j, Column column, Block block) {
        const u32 size = column.size;
        for (u32 k = member() * WARP + lane(); k < size * (size + 1) / 2; k += TEAM * WARP) {
            const u32 a = column.slot(column.begin + k % size), b = column.slot(column.begin + (k % size + k / size) % size);
            blocks[starts[j] + k] = block(max(a, b), min(a, b)) + (a == b ? lambda : 0);
        }
    });
}
