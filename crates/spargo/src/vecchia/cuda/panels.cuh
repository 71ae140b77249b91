// The regression of a block of more than 32 slots, by a left-looking Cholesky factorization in panels of 8 columns.

// Takes the earlier panels' products from this one.
void update_panel(Block block, u32 panel, u32 tiles) {
    for (u32 upper = panel + 2 * member(); upper < tiles; upper += 2 * TEAM) {
        const u32 lower = min(upper + 1, tiles - 1);
        double2 above = {}, below = {};
        for (u32 k = 0; k < panel; ++k) add_products(above, below, block.share(upper, k), block.share(lower, k), block.share(panel, k));
        const auto subtract = [](double2& from, double2 sums) { from = {from.x - sums.x, from.y - sums.y}; };
        subtract(block.share(upper, panel), above);
        if (lower != upper) subtract(block.share(lower, panel), below);
    }
}

// Leaves L in the block, with reciprocals on its diagonal and a column of zeros for each pivot that is lost.
void factor(Block block, u32 size, const Rule& rule, Regression& found) {
    const u32 tiles = (size + 7) / 8;
    for (u32 panel = 0; panel < tiles; ++panel) {
        const u32 corner = 8 * panel, kept_before = found.pivots;
        const double lost = rule.lost(block(corner + lane() % 8, corner + lane() % 8));
        if (panel > 0) meet(), update_panel(block, panel, tiles), meet();
        // A lane holds a row of the panel. The first 8 have the diagonal tile in every pass, so no warp waits for another.
        double x[8];
        u32 below = corner + 8 + 24 * member();
        do {
            const u32 row = lane() < 8 ? corner + lane() : below + lane() - 8;
            UNROLL for (u32 c = 0; c < 8; c += 2) reinterpret_cast<double2&>(x[c]) = row < size ? block.pair(row, corner + c) : double2{};
            found.pivots = kept_before;
            UNROLL for (u32 c = 0; c < 8; ++c) {
                if (corner + c >= size) break;
                const bool is_sound = __any_sync(ALL_LANES, lane() == c && x[c] > lost);
                const double pivot = from_lane(x[c], c), reciprocal = is_sound ? rsqrt(pivot) : 0;
                found.pivots += is_sound, found.residual = is_sound ? pivot : 0;
                x[c] = lane() == c ? reciprocal : x[c] * reciprocal;
                UNROLL for (u32 later = c + 1; later < 8; ++later) x[later] -= x[c] * from_lane(x[c], later);
            }
            if (lane() >= 8 && row < size) {
                UNROLL for (u32 c = 0; c < 8; c += 2) block.pair(row, corner + c) = {x[c], x[c + 1]};
            }
            below += 24 * TEAM;
        } while (below < size);
        meet();
        if (member() == 0 && lane() < 8) {
            UNROLL for (u32 c = 0; c < 8; c += 2) block.pair(corner + lane(), corner + c) = {x[c], x[c + 1]};
        }
    }
    meet();
}

// b = L⁻ᵀ l, for the neighbours' part L of the factor and its last row l.
void substitute(Block block, u32 last, double (&b)[ROUNDS]) {
    UNROLL for (int r = 0; r < ROUNDS; ++r) b[r] = r * WARP + lane() < last ? block(last, r * WARP + lane()) : 0;
    UNROLL for (int r = ROUNDS - 1; r >= 0; --r) {
        const u32 own = r * WARP + lane();
        const double reciprocal = own < last ? block(own, own) : 0;
        for (u32 tile = min(4 * r + 4, (last + 7) / 8); tile-- > 4 * r;) {
            UNROLL for (int within = 7; within >= 0; --within) {
                const u32 i = 8 * tile + within;
                if (i >= last) continue;
                const double solved = from_lane(b[r] * reciprocal, i % WARP);
                UNROLL for (int e = 0; e <= r; ++e) if (e < r || own < i) b[e] -= block(i, e * WARP + lane()) * solved;
            }
        }
        b[r] *= reciprocal;
    }
}

// Only the team's first warp gets the coefficients.
Regression eliminate(Block block, u32 size, const Rule& rule) {
    Regression found = {};
    factor(block, size, rule, found);
    if (member() == 0) substitute(block, size - 1, found.coefficients);
    return found;
}
