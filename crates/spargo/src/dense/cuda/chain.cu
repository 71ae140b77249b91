// B = L⁻¹ B for few right-hand sides, where the time is that of the chain from one unknown to the next.
//
// A warp takes 32 rows of one right-hand side by ticket, and a lane one row. It loads each square of L to their left before
// it waits for the unknowns that the square multiplies, which come through `solved`; see waiting.cuh.

constexpr int PARTS = sizeof(T) / sizeof(Real);

// By columns. The padding keeps a transposition free of bank conflicts.
using Square = T[WARP][WARP + 1];

void load(Square& to, const View& from, bool lower) {
    const bool by_rows = from.by_rows();
    const int own = lane(), rows = from.rows, columns = from.columns;
    const int begin = by_rows && lower ? own : 0, end = by_rows ? (own < columns) * rows : (own < rows) * (lower ? own + 1 : columns);
    const T* at = by_rows ? from.at(0, own) : from.at(own, 0);
    T entries[WARP];
    UNROLL for (int k = 0; k < WARP; ++k, at += by_rows ? from.row_step : from.column_step) entries[k] = k >= begin && k < end ? *at : T{};
    __syncwarp();
    UNROLL for (int k = 0; k < WARP; ++k) (by_rows ? to[own][k] : to[k][own]) = from.meaning(entries[k]);
    __syncwarp();
}

// `solved` and the word `tickets` start with all their bits set.
KERNEL(WARP) solve(View l, View b, Real* solved, u32* tickets, u32* stalled) {
    __shared__ Square diagonal, square;
    const u32 ticket = from_lane(lane() == 0 ? atomicAdd(tickets, 1) + 1 : 0, 0), chains = b.count * b.columns;
    const u32 chain = ticket % chains, matrix = chain / b.columns, first = ticket / chains * WARP, height = min(WARP, b.rows - first);
    solved += (u64(chain) * b.rows + lane()) * PARTS;
    T* own = lane() < height ? b.at(first + lane(), chain % b.columns) + matrix * b.matrix_step : nullptr;
    T rest = own ? *own : T{};
    load(diagonal, l.part(matrix, first, first, height, height), true);
    const Real reciprocal = own ? 1 / real(diagonal[lane()][lane()]) : 0;

    Waiter waiter = {stalled};
    for (u32 column = 0; column < first; column += WARP) {
        load(square, l.part(matrix, first, column, height, WARP), false);
        Real parts[PARTS];
        UNROLL for (Real& part : parts) part = pending<Real>();
        waiter.await(parts, [&](int part) { return solved + u64(column) * PARTS + part; });
        T sums[4] = {};
        UNROLL for (int c = 0; c < WARP; ++c) sums[c % 4] += square[c][lane()] * from_lane(reinterpret_cast<T&>(parts), c);
        sums[0] += sums[1], sums[2] += sums[3], sums[0] += sums[2];
        rest -= sums[0];
    }

    T x = rest * reciprocal;
    UNROLL for (int c = 0; c + 1 < WARP; ++c) {
        const T entry = diagonal[c][lane()] * reciprocal, known = from_lane(x, c);
        if (c < lane()) x -= entry * known;
    }
    if (!own) return;
    UNROLL for (int part = 0; part < PARTS; ++part) publish(solved + u64(first) * PARTS + part, reinterpret_cast<Real*>(&x)[part]);
    *own = x;
}
