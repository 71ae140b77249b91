// A column's block of inner products, on the tensor cores.
//
// Up to 64 slots, one warp sums a whole block in its registers, and leaves it in shared memory. Past that, a team of
// warps shares the block out in squares of 32 × 32, and leaves it in scratch memory.

constexpr bool IS_SHORT = SLOTS <= SHORT;
constexpr u32 TILES = (SLOTS + 7) / 8, TEAM = IS_SHORT ? 1 : THREADS / WARP;

// The shuffle tells the compiler that what follows from this is the same in every lane.
inline u32 warp() { return from_lane(threadIdx.x / WARP, 0); }
inline u32 member() { return warp() % TEAM; }
inline void meet() { if (IS_SHORT) __syncwarp(); else __syncthreads(); }

// A lower triangle in tiles of 8 × 8. A tile is stored by rows, with each row's pairs permuted so that there is no
// bank conflict when a lane reads a pair of a tile, or a row of one.
struct Block {
    static constexpr u32 ENTRIES = 32 * TILES * (TILES + 1);
    double* entries;

    double* tile(u32 row, u32 column) const { return entries + 32 * row * (row + 1) + 64 * column; }
    double& operator()(u32 i, u32 j) const { return tile(i / 8, j / 8)[i % 8 * 8 + (j % 8 ^ (i & 6))]; }
    double2& pair(u32 i, u32 j) const { return reinterpret_cast<double2&>((*this)(i, j)); }
    // This lane's share of a tile, as `mma` has its sums. As a factor of two products it serves too, since the order of their terms is free.
    double2& share(u32 row, u32 column) const { return reinterpret_cast<double2*>(tile(row, column))[lane() ^ lane() / 8]; }
};

// Whether a sample counts in the column of the site `own`. With GAPS, the samples have a mask.
inline bool counts(const Samples& samples, u32 own, u32 sample) { return samples.trains(sample) && !(GAPS && samples.is_gap(own, sample)); }

// Reads the sites of GROUPS × 8 slots, eight samples at a time and AHEAD such steps before they are used.
// Four lanes share a site, and each takes a pair.
template <int GROUPS, int AHEAD> struct Reader {
    const Samples& samples;
    const u32 own;
    const Pair* starts[GROUPS];
    double means[GROUPS];
    Pair pairs[AHEAD][GROUPS];

    Reader(const Samples& samples, const Columns& columns, Column column, u32 first_group) : samples(samples), own(GAPS ? columns.sites[column.diagonal] : 0) {
        UNROLL for (int g = 0; g < GROUPS; ++g) {
            const u32 site = columns.sites[column.position(8 * (first_group + g) + lane() / 4)];
            starts[g] = reinterpret_cast<const Pair*>(samples.of(site)), means[g] = samples.means[site];
            // Left to itself, the compiler would work this out anew in each step.
            asm volatile("" : "+l"(starts[g]));
        }
        if (GAPS && samples.centers) center_anew();
        UNROLL for (int stage = 0; stage < AHEAD; ++stage) fetch(stage, 8 * stage);
    }

    // Moves the means to those of the samples that count.
    void center_anew() {
        double sums[GROUPS] = {};
        u32 counted = 0;
        for (u32 sample = lane() % 4; sample < samples.count; sample += 4) {
            if (!counts(samples, own, sample)) continue;
            ++counted;
            UNROLL for (int g = 0; g < GROUPS; ++g) sums[g] += __ldg(reinterpret_cast<const T*>(starts[g]) + sample) - means[g];
        }
        counted = max(sum_over_lanes(counted, 4), 1u);
        UNROLL for (int g = 0; g < GROUPS; ++g) means[g] += sum_over_lanes(sums[g], 4) / counted;
    }

    void fetch(int stage, u32 step) {
        const u32 pair = min(step / 2 + lane() % 4, (samples.count - 1) / 2);
        UNROLL for (int g = 0; g < GROUPS; ++g) pairs[stage][g] = __ldg(starts[g] + pair);
    }

    // The centred samples from `step` on, with zeros for those that do not count.
    void take(int stage, u32 step, double2 (&x)[GROUPS]) {
        UNROLL for (int g = 0; g < GROUPS; ++g) x[g] = {pairs[stage][g].x - means[g], pairs[stage][g].y - means[g]};
        fetch(stage, step + 8 * AHEAD);
        if (GAPS || (step + 8 > samples.held_out_begin && (step < samples.held_out_end || step + 8 > samples.count))) {
            asm volatile("");
            const bool first = counts(samples, own, step + lane() % 4 * 2), second = counts(samples, own, step + lane() % 4 * 2 + 1);
            UNROLL for (int g = 0; g < GROUPS; ++g) x[g] = {first ? x[g].x : 0, second ? x[g].y : 0};
        }
    }
};

template <int GROUPS> void sum_triangle(const Samples& samples, const Columns& columns, Column column, Block block) {
    constexpr int LAST = GROUPS - 1;
    Reader<GROUPS, STEPS_AHEAD> reader(samples, columns, column, 0);
    double2 sums[GROUPS][GROUPS] = {}, unused = {}, x[GROUPS];
    NO_UNROLL for (u32 step = 0; step < samples.count;) {
        UNROLL for (int stage = 0; stage < STEPS_AHEAD; ++stage, step += 8) {
            if (stage > 0 && step >= samples.count) break;
            reader.take(stage, step, x);
            UNROLL for (int j = 0; j < GROUPS; ++j)
                UNROLL for (int i = 0; i < LAST; ++i) if (i >= j && (i - j) % 2 == 0) add_products(sums[i][j], sums[i + 1][j], x[i], x[i + 1], x[j]);
            // Every other column of tiles still lacks its last one. Transposed, those pair up too.
            UNROLL for (int j = LAST; j >= 2; j -= 4) add_products(sums[j][LAST], sums[j - 2][LAST], x[j], x[j - 2], x[LAST]);
            if (LAST % 4 < 2) add_products(sums[LAST % 4][LAST], unused, x[LAST % 4], x[0], x[LAST]);
        }
    }
    UNROLL for (int j = 0; j < GROUPS; ++j) {
        UNROLL for (int i = 0; i < GROUPS; ++i) {
            if (i == LAST && i > j && (i - j) % 2 == 0) {
                block(8 * i + lane() % 4 * 2, 8 * j + lane() / 4) = sums[j][i].x;
                block(8 * i + lane() % 4 * 2 + 1, 8 * j + lane() / 4) = sums[j][i].y;
            } else if (i >= j) {
                block.share(i, j) = sums[i][j];
            }
        }
    }
}

// The 4 × 4 tiles from (top, left) on, as far as they are in the triangle.
void sum_square(const Samples& samples, const Columns& columns, Column column, Block block, u32 top, u32 left) {
    Reader<4, 1> rows(samples, columns, column, top), others(samples, columns, column, left);
    double2 sums[4][4] = {}, x[4], y[4];
    for (u32 step = 0; step < samples.count; step += 8) {
        rows.take(0, step, x), others.take(0, step, y);
        UNROLL for (int i = 0; i < 4; i += 2)
            UNROLL for (int j = 0; j < 4; ++j)
                if (8 * (top + i) < column.size && left + j <= top + i + 1) add_products(sums[i][j], sums[i + 1][j], x[i], x[i + 1], y[j]);
    }
    UNROLL for (int i = 0; i < 4; ++i)
        UNROLL for (int j = 0; j < 4; ++j) if (left + j <= top + i) block.share(top + i, left + j) = sums[i][j];
}

// The columns that one launch takes.
struct Class {
    const u32* members;
    double* scratch;
    u64 count;
};

// Calls work(j, column, block) in each warp of the team that has summed the block of column j.
template <class Work> void for_each_block(const Samples& samples, const Columns& columns, const Class& mine, Work work) {
    extern __shared__ __align__(16) double shared[];
    const Block block{IS_SHORT ? shared + warp() * Block::ENTRIES : mine.scratch + u64(blockIdx.x) * Block::ENTRIES};
    for (u32 k = IS_SHORT ? blockIdx.x * (THREADS / WARP) + warp() : blockIdx.x; k < mine.count; k += gridDim.x) {
        const u32 j = mine.members[k];
        const Column column = columns[j];
        if constexpr (IS_SHORT) {
            sum_triangle<IS_SHORT ? TILES : 1>(samples, columns, column, block);
        } else {
            for (u32 top = 0, turn = 0; 8 * top < column.size; top += 4)
                for (u32 left = 0; left <= top; left += 4) if (turn++ % TEAM == member()) sum_square(samples, columns, column, block, top, left);
        }
        meet();
        work(j, column, block);
        if (IS_SHORT) return;
        meet();
    }
}
