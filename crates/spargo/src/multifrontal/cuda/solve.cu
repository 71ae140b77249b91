// The triangular solves, each in one launch, for up to WIDTH right-hand sides. It needs waiting.cuh and fronts.cuh.
//
// A warp takes a slab, and a lane one of its unknowns. It loads each 32 × 32 square of the panel before it waits for the
// unknowns that the square multiplies; see waiting.cuh. The slabs are dealt out in turn, each after those that it needs.
//
// With INVERTED, each square on the diagonal is full and inverted. SIGNED is for `Form::Signed` in mod.rs, which has `scales` and `signs`.
// With TRANSPOSED, the backward solve is with Cᵀ, which is that with Cᴴ between two conjugations.

constexpr int PARTS = sizeof(T) / sizeof(Real);

using Unknown = T[WIDTH];
using Line = T[WARP];

// The padding keeps a transposition free of bank conflicts.
using Square = T[WARP][WARP + 1];

// Where warps meet: for each part of each right-hand side, `len` numbers.
struct Exchange {
    Real* start;
    u64 len;

    void send(u64 index, const Unknown& x) const {
        UNROLL for (int e = 0; e < WIDTH * PARTS; ++e) publish(start + e * len + index, reinterpret_cast<const Real*>(x)[e]);
    }

    // A lane that wants nothing gets zeros.
    void receive(Waiter& waiter, bool wanted, u64 index, Unknown& x) const {
        auto& parts = reinterpret_cast<Real(&)[WIDTH * PARTS]>(x);
        UNROLL for (Real& part : parts) part = wanted ? pending<Real>() : 0;
        waiter.await(parts, [&](int e) { return start + e * len + index; });
    }
};

static_assert(sizeof(Exchange) == 16);

// Calls work(c) for each c below `count`, and for a few more, with c known to the compiler.
template <class Work> void up_to(u32 count, Work work) {
    UNROLL for (u32 first = 0; first < WARP; first += 8)
        if (first < count) UNROLL for (u32 c = first; c < first + 8; ++c) work(c);
}

// A square of a panel, of which a lane has one row.
struct Part {
    const T* corner;
    u32 stride, height, width;

    void load(Line& line, bool lower) const {
        const u32 end = lane() >= height ? 0 : lower ? lane() + 1 : width;
        up_to(width, [&](u32 c) { line[c] = c < end ? load_once(corner + u64(c) * stride + lane()) : T{}; });
    }

    void prefetch() const {
        for (u32 row = 0; lane() < width && row < height; row += 128 / sizeof(T))
            asm volatile("prefetch.global.L2 [%0];" : : "l"(corner + u64(lane()) * stride + row));
    }

    // to[c][lane] is what multiplies unknown c in this lane's equation.
    template <bool ADJOINT> void load(Square& to, bool lower) const {
        Line line;
        load(line, lower);
        __syncwarp();
        up_to(width, [&](u32 c) { ADJOINT ? to[lane()][c] = conj(line[c]) : to[c][lane()] = line[c]; });
        __syncwarp();
    }
};

struct Panel : Front {
    const T* start;

    u32 size_of(u32 slab) const { return start_of(slab + 1) - start_of(slab); }
    Part part(u32 down, u32 across) const { return {start + u64(across) * WARP * height() + start_of(down), height(), size_of(down), size_of(across)}; }
};

inline Panel panel_of(const Tree& tree, u32 slab) {
    const Front front = tree.fronts[tree.slabs[slab].front];
    return {front, tree.panels + front.panel};
}

// x −= Σ entry(c) × (lane c's `known`), over so many columns.
template <class Entry> void subtract(Unknown& x, u32 count, const Unknown& known, Entry entry) {
    constexpr int CHAINS = WIDTH == 1 ? 4 : 1;
    Unknown sums[CHAINS] = {};
    // A shuffle arrives sooner, but a load from shared memory hands all lanes four times the bytes.
    __shared__ __align__(16) Line lines[WIDTH];
    if (WIDTH > 1) {
        __syncwarp();
        UNROLL for (int w = 0; w < WIDTH; ++w) lines[w][lane()] = known[w];
        __syncwarp();
    }
    up_to(count, [&](u32 c) {
        UNROLL for (int w = 0; w < WIDTH; ++w) sums[c % CHAINS][w] += entry(c) * (WIDTH > 1 ? lines[w][c] : from_lane(known[w], c));
    });
    UNROLL for (int k = 0; k < CHAINS; ++k) UNROLL for (int w = 0; w < WIDTH; ++w) x[w] -= sums[k][w];
}

// The unknowns of a slab of pivots, in the caller's array.
struct Own {
    T* at;
    long long step;
    u32 columns;

    Own(const View& b, const u32* row, bool is_inside) : at(is_inside ? b.at(*row, 0) : nullptr), step(b.column_step), columns(is_inside ? b.columns : 0) {}
    void load(Unknown& x) const { UNROLL for (u32 w = 0; w < WIDTH; ++w) x[w] = w < columns ? at[w * step] : T{}; }
    void store(const Unknown& x) const { UNROLL for (u32 w = 0; w < WIDTH; ++w) if (w < columns) at[w * step] = x[w]; }
};

template <bool ADJOINT> void substitute(Unknown& x, const Square& diagonal, u32 size, Real reciprocal) {
    UNROLL for (T& entry : x) entry = entry * reciprocal;
    _Pragma("unroll 4") for (u32 step = 1; step < size; ++step) {
        const u32 c = ADJOINT ? size - step : step - 1;
        const bool is_later = ADJOINT ? lane() < c : lane() > c;
        const T entry = diagonal[c][lane()] * reciprocal;
        UNROLL for (int w = 0; w < WIDTH; ++w) {
            const T known = from_lane(x[w], c);
            if (is_later) x[w] -= entry * known;
        }
    }
}

// x = (the square) x, over so many columns.
inline void multiply(Unknown& x, const Square& square, u32 size) {
    Unknown negated = {};
    subtract(negated, size, x, [&](u32 c) { return square[c][lane()]; });
    UNROLL for (int w = 0; w < WIDTH; ++w) x[w] = T{} - negated[w];
}

// Multiplies by a real number, and conjugates if asked.
inline void scale(Unknown& x, double factor, bool conjugates) {
    UNROLL for (T& entry : x) entry = (conjugates ? conj(entry) : entry) * Real(factor);
}

// The exchange has the n unknowns, and then a number for each row of each front: what it hands to its parent.
KERNEL(WARP) forward(Tree tree, u32 slabs, View b, const double* scales, Exchange exchange, u32* stalled) {
    __shared__ Square diagonal;
    Waiter waiter = {stalled};
    for (u32 task = blockIdx.x; task < slabs; task += gridDim.x) {
        const Panel panel = panel_of(tree, task);
        const u32 slab = task - panel.first_slab, size = panel.size_of(slab), row = panel.start_of(slab) + lane();
        const bool has_pivots = slab < panel.pivot_slabs(), is_inside = lane() < size;
        const u32 squares = min(slab, panel.pivot_slabs());
        if (squares > 0) panel.part(slab, 0).prefetch();
        const Own own(b, tree.order + panel.first_column + row, has_pivots && is_inside);
        Unknown x, known;
        own.load(x);
        if (SIGNED && own.at) scale(x, scales[tree.order[panel.first_column + row]], false);
        if (has_pivots) panel.part(slab, slab).load<false>(diagonal, !INVERTED);
        const Real reciprocal = !INVERTED && own.at ? 1 / real(diagonal[lane()][lane()]) : 0;

        for (u32 p = tree.slabs[task].first_link; p < tree.slabs[task + 1].first_link; ++p) {
            const Link link = tree.links[p];
            exchange.receive(waiter, link.has(lane()), u64(b.rows) + link.first_row + link.index_of(lane()), known);
            UNROLL for (int w = 0; w < WIDTH; ++w) x[w] += known[w];
        }
        for (u32 across = 0; across < squares; ++across) {
            const Part part = panel.part(slab, across);
            Line line;
            part.load(line, false);
            if (across + 1 < squares) panel.part(slab, across + 1).prefetch();
            exchange.receive(waiter, lane() < part.width, panel.first_column + across * WARP + lane(), known);
            subtract(x, part.width, known, [&](u32 c) { return line[c]; });
        }
        if (has_pivots && INVERTED) multiply(x, diagonal, size);
        if (has_pivots && !INVERTED) substitute<false>(x, diagonal, size, reciprocal);
        if (is_inside) exchange.send(has_pivots ? panel.first_column + row : u64(b.rows) + panel.first_row + (row - panel.pivots), x);
        own.store(x);
    }
}

// `listed` has the slabs of pivots, from the root down. The last rows of a front are known first.
KERNEL(WARP) backward(Tree tree, const u32* __restrict__ listed, u32 slabs, View b, const double* scales, const double* signs, Exchange exchange, u32* stalled) {
    __shared__ Square diagonal, square;
    Waiter waiter = {stalled};
    for (u32 task = blockIdx.x; task < slabs; task += gridDim.x) {
        const Panel panel = panel_of(tree, listed[task]);
        const u32 slab = listed[task] - panel.first_slab, size = panel.size_of(slab), column = panel.first_column + slab * WARP + lane();
        panel.part(panel.slabs() - 1, slab).prefetch();
        const Own own(b, tree.order + column, lane() < size);
        Unknown x, known;
        own.load(x);
        if (SIGNED && own.at) scale(x, signs[column], TRANSPOSED);
        const double own_scale = SIGNED && own.at ? scales[tree.order[column]] : 1;
        panel.part(slab, slab).load<true>(diagonal, !INVERTED);
        const Real reciprocal = !INVERTED && own.at ? 1 / real(diagonal[lane()][lane()]) : 0;

        for (u32 down = panel.slabs() - 1; down > slab; --down) {
            const Part part = panel.part(down, slab);
            const u32 row = panel.start_of(down) + lane();
            const bool is_inside = lane() < part.height;
            const u32 index = is_inside && row >= panel.pivots ? tree.rows[panel.first_row + (row - panel.pivots)] : panel.first_column + row;
            if (down - 1 > slab) panel.part(down - 1, slab).prefetch();
            part.load<true>(square, false);
            exchange.receive(waiter, is_inside, index, known);
            subtract(x, part.height, known, [&](u32 c) { return square[c][lane()]; });
        }
        if (INVERTED) multiply(x, diagonal, size);
        else substitute<true>(x, diagonal, size, reciprocal);
        if (own.at) exchange.send(column, x);
        if (SIGNED) scale(x, own_scale, TRANSPOSED);
        own.store(x);
    }
}
