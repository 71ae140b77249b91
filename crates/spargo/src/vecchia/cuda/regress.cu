// From a column's block to its weights.

// Whether the last site is a copy of a neighbour. With a ridge, no pivot shows that.
bool is_copy(Block block, u32 last, const Rule& rule) {
    const double own = block(last, last);
    bool found = false;
    NO_UNROLL for (u32 i = lane(); i < last; i += WARP) found |= block(i, i) > 0 && block(last, i) / own * block(last, i) >= rule.copy_share * block(i, i);
    return __any_sync(ALL_LANES, found);
}

// A neighbour that is constant has a row of zeros. A pivot of 1 gives it the weight 0, and blames no other site.
void add_ridges(Block block, const Columns& columns, Column column, const Rule& rule) {
    // The elimination by rows takes the column's own site from the last slot.
    const u32 slots = SLOTS <= WARP ? SLOTS : column.size;
    NO_UNROLL for (u32 i = member() * WARP + lane(); i < slots; i += TEAM * WARP) {
        block(i, i) = block(i, i) == 0 && i + 1 < column.size ? 1 : block(i, i) + rule.ridge(columns.sites[column.position(i)]);
    }
}

// The number of samples in the column of a site with gaps, or 1 if there is none.
u32 count_samples(const Samples& samples, u32 site) {
    u32 counted = 0;
    for (u32 sample = lane(); sample < samples.count; sample += WARP) counted += counts(samples, site, sample);
    return max(sum_over_lanes(counted), 1u);
}

// A column's outcome is its share of the objective, and its marks.
KERNEL(THREADS, RESIDENT) regress(Samples samples, Columns columns, Class mine, Rule rule, double* weights, double2* outcomes) {
    for_each_block(samples, columns, mine, [&](u32 j, Column column, Block block) {
        const u32 last = column.size - 1, site = columns.sites[column.diagonal];
        const double squares = block(last, last);
        u32 marks = is_copy(block, last, rule) * (SINGULAR | COPY);
        meet();
        add_ridges(block, columns, column, rule);
        meet();
        const auto [pivots, residual, b] = eliminate(block, column.size, rule);
        if (member() != 0) return;

        const double observed = GAPS ? count_samples(samples, site) : rule.samples;
        const double count = GAPS ? rule.effective_samples(observed, column.size) : rule.samples;
        const double free = (GAPS ? sqrt(count) : rule.root_of_samples) * rsqrt(residual), lower = rule.lower[site * rule.lower_step];
        double diagonal = fmin(fmax(free, lower), rule.upper[site * rule.upper_step]);
        if (isinf(diagonal)) diagonal = fmax(1 / rule.least_spread(squares / count, samples.means[site]), lower);
        bool is_finite = isfinite(squares);
        UNROLL for (int r = 0; r < ROUNDS; ++r) {
            const u32 slot = r * WARP + lane();
            const double weight = slot == last ? diagonal : 0 - diagonal * b[r];
            if (slot <= last) weights[column.position(slot)] = weight, is_finite &= isfinite(weight);
        }
        const bool is_singular = squares == 0 || pivots < column.size || column.size + u32(samples.centers) > observed;
        marks |= is_singular * SINGULAR | (diagonal != free) * CLAMPED | !__all_sync(ALL_LANES, is_finite) * NOT_FINITE;
        if (lane() == 0) outcomes[j] = {diagonal * residual * diagonal / 2 - count * log(diagonal), double(marks)};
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
