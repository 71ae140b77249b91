// The regression of a block of up to 32 slots, by elimination with a row in the registers of each lane.

// 1 / x to rounding, for a normal number whose reciprocal is one too.
inline double reciprocal_of(double x) {
    double guess;
    asm("rcp.approx.ftz.f64 %0, %1;" : "=d"(guess) : "d"(x));
    const double error = fma(-x, guess, 1);
    return fma(guess, fma(error, error, error), guess);
}

Regression eliminate(Block block, u32 size, const Rule& rule) {
    // The last slot always has the column's own site.
    constexpr u32 OWN = SLOTS - 1;
    const u32 i = min(lane(), OWN);
    const double diagonal = block(i, i);
    double x[8 * TILES], own_reciprocal = 0;
    UNROLL for (u32 tile = 0; tile < TILES; ++tile) {
        if (tile <= i / 8) {
            UNROLL for (u32 c = 0; c < 8; c += 2) reinterpret_cast<double2&>(x[8 * tile + c]) = block.pair(i, 8 * tile + c);
        } else {
            UNROLL for (u32 c = 0; c < 8; ++c) x[8 * tile + c] = block(8 * tile + c, i);
        }
    }
    __syncwarp();

    // What remains of the block is symmetric, so the pivot's row of U is what the lanes hold of its column. The block's
    // memory passes it round and keeps it: a lane's own row is rounded otherwise, and substituting with that is not stable.
    const auto u = [&](u32 row, u32 column) -> double& { return block(OWN - row, OWN - column); };
    const double lost = rule.lost(diagonal);
    u32 pivots = 0;
    UNROLL for (u32 c = 0; c < OWN; ++c) {
        if (c + 1 >= size) break;
        if (c <= lane() && lane() < SLOTS) u(c, i) = i > c || x[c] > lost ? x[c] : 0;
        __syncwarp();
        const bool is_sound = u(c, c) > 0;
        const double reciprocal = is_sound ? reciprocal_of(u(c, c)) : 0, multiplier = x[c] * reciprocal;
        pivots += is_sound, own_reciprocal = i == c ? reciprocal : own_reciprocal;
        UNROLL for (u32 later = 0; later < SLOTS; ++later) if (later > c) x[later] -= multiplier * u(c, later);
    }
    const bool is_sound = __any_sync(ALL_LANES, i == OWN && x[OWN] > lost);
    const double residual = from_lane(x[OWN], OWN);

    double rest = u(i, OWN);
    UNROLL for (u32 c = OWN - 1; c > 0; --c) {
        if (c + 1 >= size) continue;
        const double solved = from_lane(rest * own_reciprocal, c);
        if (i < c) rest -= u(i, c) * solved;
    }
    return {pivots + is_sound, is_sound ? residual : 0, {rest * own_reciprocal}};
}
