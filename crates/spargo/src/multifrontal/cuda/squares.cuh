// Products and substitutions with one 32 × 32 square of a panel, which is in shared memory. It needs mma.cuh.
//
// With one right-hand side, a block is one warp, and a lane has one row of a slab. With SEVERAL, each of up to four warps takes eight
// right-hand sides. Four lanes then share one, and each has two rows in every *run* of eight. That is the layout of the tensor cores' sums.

constexpr u32 RUN = 8;
constexpr u32 ENTRIES = SEVERAL ? 8 : 1, MOST_THREADS = SEVERAL ? 4 * WARP : WARP;

// What a lane has of a slab's unknowns.
using Unknowns = T[ENTRIES];

// The right-hand sides of the block, and this lane's.
inline u32 width() { return SEVERAL ? blockDim.x / 4 : 1; }
inline u32 right_hand_side() { return SEVERAL ? threadIdx.x / 4 : 0; }

// The slab's row that is this lane's entry i.
inline u32 row_of(u32 i) { return SEVERAL ? i / 2 * RUN + lane() % 4 * 2 + i % 2 : lane(); }

// The unknown in a row, for this lane's right-hand side.
inline T in_row(const Unknowns& x, u32 row) { return SEVERAL ? from_lane(x[row / RUN * 2 + row % 2], lane() / 4 * 4 + row % RUN / 2) : from_lane(x[0], row); }

// Given that lane r has a value for row r, returns the value for the row of this lane's entry i.
template <class Value> Value for_row_of(u32 i, Value value) { return SEVERAL ? from_lane(value, row_of(i)) : value; }

// Calls work(first) for each run that starts below `size`, with its first row known to the compiler.
template <class Work> void for_each_run(u32 size, Work work) {
    UNROLL for (u32 first = 0; first < WARP; first += RUN) if (first == 0 || first < size) work(first);
}

// Calls work(i) for each entry in those runs.
template <class Work> void for_each_entry(u32 size, Work work) {
    if constexpr (SEVERAL) for_each_run(size, [&](u32 first) { work(first / RUN * 2), work(first / RUN * 2 + 1); });
    else work(0);
}

// A square of a panel in global memory.
struct Part {
    const T* corner;
    u32 stride, height, width;

    void prefetch() const {
        if (threadIdx.x >= width) return;
        UNROLL for (u32 row = 0; row < WARP; row += 128 / sizeof(T))
            if (row < height) asm volatile("prefetch.global.L2 [%0];" : : "l"(corner + lane() * stride + row));
    }

    // Calls work(c) for the columns of the runs that this warp loads.
    template <class Work> void for_own_columns(Work work) const {
        const u32 warp = SEVERAL ? threadIdx.x / WARP : 0, warps = SEVERAL ? blockDim.x / WARP : 1;
        NO_UNROLL for (u32 first = warp * RUN; first < width; first += warps * RUN) UNROLL for (u32 c = 0; c < RUN; ++c) work(first + c);
    }
};

// A copy into shared memory that needs no register, and is done after `finish_copies`. One that is not wanted writes a zero.
// It gives the L2 cache no hint, since CUDA 13.0 can compile one into an illegal instruction.
inline void start_copy(T& to, const T* from, bool is_wanted) {
    const u32 address = __cvta_generic_to_shared(&to), bytes = is_wanted ? sizeof(T) : 0;
    if constexpr (CHIP >= 80) asm volatile("cp.async.ca.shared.global [%0], [%1], %2, %3;" : : "r"(address), "l"(from), "n"(sizeof(T)), "r"(bytes) : "memory");
    else to = is_wanted ? load_once(from) : T{};
}

inline void finish_copies() {
    if constexpr (CHIP >= 80) asm volatile("cp.async.wait_all;" : : : "memory");
}

// The coefficients of a slab's equations: a square of the panel, or with ADJOINT its adjoint. It is padded with zeros to whole runs.
template <bool ADJOINT> struct __align__(16) Square {
    // By unknown, and then by equation. The extra ones keep the loads free of bank conflicts.
    T entries[WARP][WARP + (SEVERAL ? 2 : 1)];

    T& stored(u32 row, u32 column) { return ADJOINT ? entries[row][column] : entries[column][row]; }
    T operator()(u32 equation, u32 unknown) const { return ADJOINT ? conj(entries[unknown][equation]) : entries[unknown][equation]; }

    void start_loading(const Part& part, bool is_strictly_lower = false) {
        const u32 end = lane() >= part.height ? 0 : is_strictly_lower ? lane() : part.width;
        const T* row = part.corner + lane();
        part.for_own_columns([&](u32 c) { start_copy(stored(lane(), c), row + c * part.stride, c < end); });
    }

    // One step on the tensor cores. Each lane passes its entry k of the unknowns as `known`. The four unknowns that this gives
    // for a right-hand side are multiplied by their coefficients, and added to one run of `sums`.
    void add_terms(Unknowns& sums, u32 run, u32 k, T known) const {
        if constexpr (TENSOR_CORES) mma(sums[2 * run], sums[2 * run + 1], known, (*this)(run * RUN + lane() / 4, row_of(k)));
    }

    // x −= (the square) `known`, over its first `count` unknowns.
    void subtract(Unknowns& x, const Unknowns& known, u32 count) const {
        Unknowns sums = {};
        if constexpr (!SEVERAL) {
            // A load from shared memory hands all lanes four times the bytes of a shuffle.
            __shared__ __align__(16) T shown[WARP];
            __syncwarp();
            shown[lane()] = known[0];
            __syncwarp();
            T chains[4] = {};
            for_each_run(count, [&](u32 first) { UNROLL for (u32 c = first; c < first + RUN; ++c) chains[c % 4] += (*this)(lane(), c) * shown[c]; });
            sums[0] = (chains[0] + chains[1]) + (chains[2] + chains[3]);
        } else if constexpr (TENSOR_CORES) {
            for_each_entry(count, [&](u32 k) { UNROLL for (u32 run = 0; run < WARP / RUN; ++run) add_terms(sums, run, k, known[k]); });
        } else {
            for_each_run(count, [&](u32 first) {
                UNROLL for (u32 c = first; c < first + RUN; ++c) {
                    const T factor = in_row(known, c);
                    UNROLL for (u32 i = 0; i < ENTRIES; ++i) sums[i] += (*this)(row_of(i), c) * factor;
                }
            });
        }
        UNROLL for (u32 i = 0; i < ENTRIES; ++i) x[i] -= sums[i];
    }
};

// The square on the diagonal. With INVERTED the panel has its inverse. Otherwise it is a lower triangle D M, where D is its real
// diagonal, and this holds M without its diagonal of ones. That keeps the divisions out of the chain from one unknown to the next.
template <bool ADJOINT> struct Diagonal {
    Square<ADJOINT> square;

    // Returns this lane's entry of D⁻¹.
    Real load(const Part& part) {
        square.start_loading(part, !INVERTED);
        const Real reciprocal = !INVERTED && lane() < part.height ? 1 / real(load_constant(part.corner + lane() * (part.stride + 1))) : 1;
        finish_copies();
        if (!INVERTED) part.for_own_columns([&](u32 c) { square.stored(lane(), c) = square.stored(lane(), c) * reciprocal; });
        __syncthreads();
        return reciprocal;
    }

    void solve(Unknowns& x, u32 size, Real reciprocal) const {
        if constexpr (INVERTED) {
            Unknowns negated = {};
            square.subtract(negated, x, size);
            UNROLL for (u32 i = 0; i < ENTRIES; ++i) x[i] = T{} - negated[i];
        } else {
            const auto divide = [&] { for_each_entry(size, [&](u32 i) { x[i] = x[i] * for_row_of(i, reciprocal); }); };
            if (!ADJOINT) divide();
            substitute(x, size);
            if (ADJOINT) divide();
        }
    }

    // A shuffle takes as long as several products. So the lanes share a few unknowns at once, and each solves their small triangle itself.
    void substitute(Unknowns& x, u32 size) const {
        constexpr u32 STEP = SEVERAL ? RUN / 2 : RUN;
        UNROLL for (u32 step = 0; step < WARP; step += STEP) {
            const auto row = [&](u32 k) { return ADJOINT ? WARP - 1 - (step + k) : step + k; };
            const u32 run = row(0) / RUN;
            const auto comes_later = [&](u32 other) { return ADJOINT ? other < run : other > run; };
            if (min(row(0), row(STEP - 1)) >= size) continue;
            T known[STEP];
            UNROLL for (u32 k = 0; k < STEP; ++k) known[k] = in_row(x, row(k));
            UNROLL for (u32 k = 0; k < STEP; ++k) UNROLL for (u32 m = 0; m < k; ++m) known[k] -= square(row(k), row(m)) * known[m];
            UNROLL for (u32 i = 0; i < ENTRIES; ++i)
                if (!SEVERAL || i / 2 == run || (comes_later(i / 2) && !TENSOR_CORES))
                    UNROLL for (u32 k = 0; k < STEP; ++k) x[i] -= square(row_of(i), row(k)) * known[k];

            // The tensor cores take a finished run out of the later ones.
            if (TENSOR_CORES && (step + STEP) % RUN == 0)
                UNROLL for (u32 k = 2 * run; k < 2 * run + 2; ++k)
                    UNROLL for (u32 other = 0; other < WARP / RUN; ++other) if (comes_later(other)) square.add_terms(x, other, k, T{} - x[k]);
        }
    }
};
