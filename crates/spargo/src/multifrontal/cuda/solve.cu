// The triangular solves, each in one launch. It needs waiting.cuh, fronts.cuh and squares.cuh.
//
// A block takes a slab, and goes through the 32 × 32 squares in its strip of the panel. It starts to load each square before it waits for
// the unknowns that the square multiplies; see waiting.cuh.
//
// With INVERTED, each square on the diagonal is full and inverted. SIGNED is for `Form::Signed` in ../mod.rs, which has `scales` and `signs`.
// With TRANSPOSED, the backward solve is with Cᵀ, which is that with Cᴴ between two conjugations.

// The blocks that should fit a multiprocessor's registers.
constexpr u32 RESIDENT_BLOCKS = (SEVERAL ? 6 : 12) / (sizeof(T) > 8 ? 2 : 1);

// Where warps meet: a row of numbers for each unknown, with one for each right-hand side.
struct Exchange {
    T* start;

    // This lane's number in a row.
    T* at(u32 row) const { return start + u64(row) * width() + right_hand_side(); }

    // Calls work(i, address) for each of this lane's entries in so many consecutive rows.
    template <class Work> void for_each_number(u32 first, u32 size, Work work) const {
        T* const own = at(first + row_of(0));
        for_each_entry(size, [&](u32 i) { if (row_of(i) < size) work(i, own + (row_of(i) - row_of(0)) * width()); });
    }

    // Reads what an earlier launch has written.
    void load(u32 first, u32 size, Unknowns& x) const { for_each_number(first, size, [&](u32 i, const T* from) { x[i] = load_once(from); }); }
    void make_pending(u32 first, u32 size) const { for_each_number(first, size, [&](u32, T* to) { *to = pending<T>(); }); }
    void send(u32 first, u32 size, const Unknowns& x) const { for_each_number(first, size, [&](u32 i, T* to) { publish(InGrid{}, to, x[i]); }); }

    // Each lane names the source of its own row of the slab, or NONE for zeros. `slack` counts the squares that the block has yet to take after this one.
    void receive(Waiter& waiter, u32 source, u32 size, u32 slack, Unknowns& x) const {
        for (u32 polls = 0; !try_to_receive(source, size, x) && !waiter.gives_up(++polls);)
            if (SEVERAL && slack > 0) poll_slowly(waiter, source, slack);
    }

    bool try_to_receive(u32 source, u32 size, Unknowns& x) const {
        for_each_entry(size, [&](u32 i) {
            const u32 row = for_row_of(i, source);
            x[i] = T{};
            if (row != NONE) InGrid::peek(x[i], at(row));
        });
        bool is_missing = false;
        for_each_entry(size, [&](u32 i) { is_missing |= is_pending(x[i]); });
        return !__any_sync(ALL_LANES, is_missing);
    }

    // Polls one number of each row, and seldom. That leaves the L2 cache to the blocks that have no slack, for which all others wait.
    void poll_slowly(Waiter& waiter, u32 source, u32 slack) const {
        constexpr u32 NANOSECONDS_PER_SQUARE = 80, MOST_SQUARES = 8;
        T number = {};
        u32 polls = 0;
        do {
            __nanosleep(min(slack, MOST_SQUARES) * NANOSECONDS_PER_SQUARE);
            if (source != NONE) InGrid::peek(number, at(source));
        } while (__any_sync(ALL_LANES, is_pending(number)) && !waiter.gives_up(++polls));
    }
};

// Some of a front's rows.
struct Span {
    u32 start, size;
};

// The work on one slab.
struct Job {
    // Its rows of the panel in the forward solve, and its columns in the backward one.
    const T* strip;
    u32 height, pivots, first_column, first_row;
    Span slab;
    // Those of the strip, apart from the one on the diagonal.
    u32 squares;
    u32 first_link, end_link;

    // Square k of a strip of rows, from the left.
    Part across(u32 k) const { return {strip + u64(k * WARP) * height, height, slab.size, min(WARP, pivots - k * WARP)}; }

    // The square of a strip of columns that has these rows.
    Part down(Span rows) const { return {strip + rows.start, height, rows.size, slab.size}; }

    // The slab that comes k after this one, which has pivots.
    Span later_slab(u32 k) const {
        const u32 padded = slab.start + k * WARP, padding = -pivots % WARP;
        return padded < pivots ? Span{padded, min(WARP, pivots - padded)} : Span{padded - padding, min(WARP, height + padding - padded)};
    }
};

template <bool ADJOINT> Job job_of(const Tree& tree, u32 number) {
    const Slab own = tree.slabs[number];
    const Front front = tree.fronts[own.front];
    const u32 k = number - front.first_slab, height = front.height();
    const Span slab = {front.start_of(k), front.start_of(k + 1) - front.start_of(k)};
    const T* strip = tree.panels + front.panel + u64(slab.start) * (ADJOINT ? height : 1);
    const u32 squares = ADJOINT ? front.slabs() - 1 - k : min(k, front.pivot_slabs());
    return {strip, height, front.pivots, front.first_column, front.first_row, slab, squares, own.first_link, tree.slabs[number + 1].first_link};
}

// Deals out the jobs to the blocks in turn. Finding one takes a chain of loads, so a block's threads find several at once.
template <class Find, class Work> void for_each_job(u32 count, Find find, Work work) {
    constexpr u32 BATCH = 16;
    __shared__ Job jobs[BATCH];
    for (u64 first = blockIdx.x; first < count; first += BATCH * gridDim.x) {
        const u64 task = first + lane() * gridDim.x;
        const u32 found = __popc(__ballot_sync(ALL_LANES, lane() < BATCH && task < count));
        __syncthreads();
        if (threadIdx.x < found) jobs[lane()] = find(task);
        NO_UNROLL for (u32 k = 0; k < found; ++k) {
            __syncthreads();
            work(jobs[k]);
        }
    }
}

// Multiplies by a real number, and conjugates if asked.
inline T scaled(T x, double factor, bool conjugates) { return (conjugates ? conj(x) : x) * Real(factor); }

// `given` has the right-hand sides, and is left pending for the backward solve. `exchange` gets the n unknowns, and then
// a row for each row of each front: what that hands to its parent.
KERNEL(MOST_THREADS, RESIDENT_BLOCKS) forward(Tree tree, const u32* __restrict__ listed, u32 slabs, u32 n, Exchange given, Exchange exchange, u32* stalled) {
    __shared__ Square<false> square;
    __shared__ Diagonal<false> diagonal;
    Waiter waiter = {stalled};
    for_each_job(slabs, [&](u32 task) { return job_of<false>(tree, listed[task]); }, [&](const Job job) {
        const u32 size = job.slab.size, first = job.first_column + job.slab.start;
        const bool has_pivots = job.slab.start < job.pivots;
        Link link = job.first_link < job.end_link ? tree.links[job.first_link] : Link{};
        Unknowns x = {}, known;
        Real reciprocal = 0;
        if (job.squares > 0) square.start_loading(job.across(0));
        if (job.squares > 1) job.across(1).prefetch();
        if (has_pivots) {
            given.load(first, size, x);
            reciprocal = diagonal.load(job.across(job.squares));
            given.make_pending(first, size);
        }

        NO_UNROLL for (u32 p = job.first_link; p < job.end_link; ++p) {
            const u32 source = link.has(lane()) ? n + link.first_row + link.index_of(lane()) : NONE;
            if (p + 1 < job.end_link) link = tree.links[p + 1];
            exchange.receive(waiter, source, size, job.squares, known);
            for_each_entry(size, [&](u32 i) { x[i] += known[i]; });
        }
        NO_UNROLL for (u32 k = 0; k < job.squares; ++k) {
            const u32 count = job.across(k).width;
            exchange.receive(waiter, lane() < count ? job.first_column + k * WARP + lane() : NONE, count, job.squares - 1 - k, known);
            finish_copies();
            __syncthreads();
            square.subtract(x, known, count);
            if (k + 1 == job.squares) break;
            __syncthreads();
            square.start_loading(job.across(k + 1));
            if (k + 2 < job.squares) job.across(k + 2).prefetch();
        }
        if (has_pivots) diagonal.solve(x, size, reciprocal);
        exchange.send(has_pivots ? first : n + job.first_row + (job.slab.start - job.pivots), size, x);
    });
}

// Only slabs of pivots are listed. The last rows of a front are known first, so a strip is taken from the bottom up.
KERNEL(MOST_THREADS, RESIDENT_BLOCKS) backward(Tree tree, const u32* __restrict__ listed, u32 slabs, const double* signs, Exchange given, Exchange exchange, u32* stalled) {
    __shared__ Square<true> square;
    __shared__ Diagonal<true> diagonal;
    Waiter waiter = {stalled};
    for_each_job(slabs, [&](u32 task) { return job_of<true>(tree, listed[task]); }, [&](const Job job) {
        const u32 size = job.slab.size, first = job.first_column + job.slab.start;
        const auto source_in = [&](Span slab) {
            const u32 row = slab.start + lane();
            if (lane() >= slab.size) return NONE;
            return row < job.pivots ? job.first_column + row : tree.rows[job.first_row + (row - job.pivots)];
        };
        Span slab = job.later_slab(job.squares);
        u32 source = source_in(slab);
        Unknowns x = {}, known;
        if (job.squares > 0) square.start_loading(job.down(slab));
        if (job.squares > 1) job.down(job.later_slab(job.squares - 1)).prefetch();
        given.load(first, size, x);
        const Real reciprocal = diagonal.load(job.down(job.slab));
        if (SIGNED) for_each_entry(size, [&](u32 i) { if (row_of(i) < size) x[i] = scaled(x[i], signs[first + row_of(i)], TRANSPOSED); });

        NO_UNROLL for (u32 k = job.squares; k > 0; --k) {
            const Span next = job.later_slab(k - 1);
            const u32 next_source = source_in(next);
            exchange.receive(waiter, source, slab.size, k - 1, known);
            finish_copies();
            __syncthreads();
            square.subtract(x, known, slab.size);
            if (k == 1) break;
            __syncthreads();
            square.start_loading(job.down(next));
            if (k > 2) job.down(job.later_slab(k - 2)).prefetch();
            slab = next, source = next_source;
        }
        diagonal.solve(x, size, reciprocal);
        exchange.send(first, size, x);
    });
}

// The threads that share a row of b. With four, each access fills whole sectors, whether b is stored by rows or by columns.
constexpr u32 SHARING = SEVERAL ? 4 : 1;

// Copies b, scaled and in the order of elimination, into rows of this width. It also makes the numbers pending that the solves will wait for.
KERNEL(THREADS) enter(View b, const u32* __restrict__ numbers, const double* scales, u32 width, T* __restrict__ to, T* awaited, u64 awaited_len) {
    for (u64 k = thread_in_grid(); k < awaited_len; k += threads_in_grid()) awaited[k] = pending<T>();
    const u64 row = thread_in_grid() / SHARING;
    if (row >= b.rows) return;
    const double scale = scales ? scales[row] : 1;
    to += u64(numbers[row]) * width;
    for (u32 column = threadIdx.x % SHARING; column < width; column += SHARING)
        to[column] = column < b.columns ? scaled(load_constant(b.at(row, column)), scale, false) : T{};
}

// Copies the solutions back into b.
KERNEL(THREADS) leave(View b, const u32* __restrict__ numbers, const double* scales, u32 width, const T* from) {
    const u64 row = thread_in_grid() / SHARING;
    if (row >= b.rows) return;
    const double scale = scales ? scales[row] : 1;
    from += u64(numbers[row]) * width;
    for (u32 column = threadIdx.x % SHARING; column < b.columns; column += SHARING)
        *b.at(row, column) = scaled(load_constant(from + column), scale, scales && TRANSPOSED);
}
