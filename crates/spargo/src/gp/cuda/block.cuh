// A warp builds a block and factors it. `engine.rs` has the formulas. It relies on prelude.cuh alone.
//
// Lane l has the slots l, l + 32, ..., one in each tile.

constexpr u32 TILES = SLOTS / WARP;
// With this distance between columns, the lanes meet few conflicts of banks along a row, a column or a diagonal.
constexpr u32 STRIDE = SLOTS + 1;
// The columns that are eliminated together, so that they share their loads.
constexpr u32 PANEL = 4;
// Loops over few tiles are unrolled, which keeps a vector in registers.
constexpr int TILES_UNROLLED = TILES <= 2 ? TILES : 1;
#define EACH_TILE _Pragma("unroll TILES_UNROLLED")
// So are those over few axes or parameters. With many, that would take minutes to compile.
constexpr int AXES_UNROLLED = AXES <= 6 ? AXES + 2 : 1;
#define EACH _Pragma("unroll AXES_UNROLLED")

enum Smoothness { HALF, THREE_HALVES, FIVE_HALVES, INFINITE };

struct Correlation {
    double rates[MAX_COORDINATES], nugget_ratio;
    u64 smoothness;
};
static_assert(sizeof(Correlation) == 8 * MAX_COORDINATES + 16);

struct Blocks {
    const u32 *offsets, *sites;
    const double *points, *noise, *data;
    u32 len, columns;
};
static_assert(sizeof(Blocks) == 48);

// A thread block is one warp. Its workspace is in shared memory if it fits there.
inline double* workspace(double* in_global_memory, u64 len) {
    extern __shared__ double in_shared_memory[];
    return IN_SHARED ? in_shared_memory : in_global_memory + blockIdx.x * len;
}

// The correlation M at t², and its slope −M′(t) / t.
inline double2 matern(double square, u32 smoothness) {
    square = fmin(square, double(FAR));
    // The small term keeps the reciprocal finite where t is 0. There each range's part of t² is 0 too.
    const double reciprocal = rsqrt(square + 1e-300);
    const double t = square * (smoothness == INFINITE ? 0.5 : reciprocal);
    const double decay = exp(-t);
    if (smoothness == HALF) return {decay, decay * reciprocal};
    if (smoothness == THREE_HALVES) return {(1 + t) * decay, decay};
    if (smoothness == FIVE_HALVES) return {(1 + t + square * (1.0 / 3)) * decay, (1 + t) * (1.0 / 3) * decay};
    return {decay, decay};
}

struct Block {
    static constexpr u32 WORKSPACE = SLOTS * (STRIDE + AXES);

    // B and then L are on and below the diagonal, and the slopes above it. The coordinates follow, axis after axis.
    double* memory;
    u32 size;
    // Of this lane's slots: the sites, and the reciprocals of L's diagonal.
    u32 sites[TILES];
    double reciprocals[TILES];

    double& at(u32 row, u32 column) const { return memory[column * STRIDE + row]; }
    double& point(u32 slot, u32 axis) const { return memory[SLOTS * STRIDE + axis * SLOTS + slot]; }
    static u32 slot(u32 tile) { return tile * WARP + lane(); }

    // Loads the coordinates, from the own site's and in units of t. Idle slots repeat the own site.
    void gather(const Blocks& blocks, const Correlation& correlation, u32 index) {
        const u32 begin = blocks.offsets[index];
        size = blocks.offsets[index + 1] - begin;
        const u64 own = blocks.sites[begin + size - 1];
        __syncwarp();
        EACH_TILE for (u32 tile = 0; tile < TILES; ++tile) {
            sites[tile] = blocks.sites[begin + min(slot(tile), size - 1)];
            EACH for (u32 axis = 0; axis < AXES; ++axis) {
                const double step = blocks.points[u64(sites[tile]) * AXES + axis] - blocks.points[own * AXES + axis];
                point(slot(tile), axis) = fmin(fmax(step * correlation.rates[axis], -1e100), 1e100);
            }
            at(slot(tile), slot(tile)) = 1 + (blocks.noise ? blocks.noise[sites[tile]] : correlation.nugget_ratio);
        }
        __syncwarp();
    }

    // Each slot is paired with the next size / 2, cyclically. That meets every pair once, and gives the lanes equal work.
    template <bool WITH_SLOPES> void build(const Correlation& correlation) {
        EACH_TILE for (u32 tile = 0; tile < TILES; ++tile) {
            const u32 i = slot(tile), partners = i < size ? (size - 1 + (2 * i < size)) / 2 : 0;
            double own[AXES];
            EACH for (u32 axis = 0; axis < AXES; ++axis) own[axis] = point(i, axis);
            _Pragma("unroll 3") for (u32 shift = 1; shift <= partners; ++shift) {
                const u32 k = i + shift < size ? i + shift : i + shift - size;
                double square = 0;
                EACH for (u32 axis = 0; axis < AXES; ++axis) {
                    const double step = own[axis] - point(k, axis);
                    square += step * step;
                }
                const double2 entry = matern(square, correlation.smoothness);
                at(max(i, k), min(i, k)) = entry.x;
                if (WITH_SLOPES) at(min(i, k), max(i, k)) = entry.y;
            }
        }
        __syncwarp();
    }

    // Left-looking Cholesky. A lane whose slot is above the diagonal or past the size computes garbage, and stores none of it.
    void factor() {
        EACH_TILE for (u32 diagonal_tile = 0; diagonal_tile < TILES; ++diagonal_tile) {
            NO_UNROLL for (u32 first = diagonal_tile * WARP; first < min(size, (diagonal_tile + 1) * WARP); first += PANEL) {
                // Subtract the earlier columns' products from the panel.
                double panel[TILES][PANEL];
                EACH_TILE for (u32 tile = diagonal_tile; tile < TILES; ++tile) {
                    if (tile * WARP >= size) break;
                    UNROLL for (u32 c = 0; c < PANEL; ++c) panel[tile][c] = at(slot(tile), first + c);
                    NO_UNROLL for (u32 earlier = 0; earlier < first; earlier += PANEL) {
                        UNROLL for (u32 k = earlier; k < earlier + PANEL; ++k) {
                            const double own = at(slot(tile), k);
                            UNROLL for (u32 c = 0; c < PANEL; ++c) panel[tile][c] -= own * at(first + c, k);
                        }
                    }
                }
                // Eliminate within it.
                UNROLL for (u32 c = 0; c < PANEL; ++c) {
                    if (first + c >= size) break;
                    const double reciprocal = rsqrt(from_lane(panel[diagonal_tile][c], first + c));
                    if (slot(diagonal_tile) == first + c) reciprocals[diagonal_tile] = reciprocal;
                    double pivot_row[PANEL];
                    UNROLL for (u32 later = c + 1; later < PANEL; ++later) {
                        pivot_row[later] = from_lane(panel[diagonal_tile][c] * reciprocal, first + later);
                    }
                    EACH_TILE for (u32 tile = diagonal_tile; tile < TILES; ++tile) {
                        const double entry = panel[tile][c] * reciprocal;
                        if (first + c < slot(tile) && slot(tile) < size) at(slot(tile), first + c) = entry;
                        UNROLL for (u32 later = c + 1; later < PANEL; ++later) panel[tile][later] -= entry * pivot_row[later];
                    }
                }
                __syncwarp();
            }
        }
    }

    // x = L⁻¹ x for N vectors. Idle slots must be 0, and stay so.
    template <u32 N> void substitute_forward(double (*x)[TILES]) const {
        EACH_TILE for (u32 diagonal_tile = 0; diagonal_tile < TILES; ++diagonal_tile) {
            _Pragma("unroll 2") for (u32 k = diagonal_tile * WARP; k < min(size, (diagonal_tile + 1) * WARP); ++k) {
                double solved[N];
                EACH for (u32 j = 0; j < N; ++j) solved[j] = from_lane(x[j][diagonal_tile] * reciprocals[diagonal_tile], k);
                EACH_TILE for (u32 tile = diagonal_tile; tile < TILES; ++tile) {
                    const double entry = k < slot(tile) && slot(tile) < size ? at(slot(tile), k) : 0;
                    EACH for (u32 j = 0; j < N; ++j) x[j][tile] -= entry * solved[j];
                }
            }
            EACH for (u32 j = 0; j < N; ++j) x[j][diagonal_tile] *= reciprocals[diagonal_tile];
        }
    }

    // x = L⁻ᵀ x, likewise.
    template <u32 N> void substitute_backward(double (*x)[TILES]) const {
        EACH_TILE for (int diagonal_tile = TILES - 1; diagonal_tile >= 0; --diagonal_tile) {
            _Pragma("unroll 2") for (int k = min(size, (diagonal_tile + 1) * WARP) - 1; k >= diagonal_tile * int(WARP); --k) {
                double solved[N];
                EACH for (u32 j = 0; j < N; ++j) solved[j] = from_lane(x[j][diagonal_tile] * reciprocals[diagonal_tile], k);
                EACH_TILE for (int tile = 0; tile <= diagonal_tile; ++tile) {
                    const double entry = slot(tile) < k ? at(k, slot(tile)) : 0;
                    EACH for (u32 j = 0; j < N; ++j) x[j][tile] -= entry * solved[j];
                }
            }
            EACH for (u32 j = 0; j < N; ++j) x[j][diagonal_tile] *= reciprocals[diagonal_tile];
        }
    }

    // Builds and factors a block, and finds its weights.
    template <bool WITH_SLOPES> void regress(const Blocks& blocks, const Correlation& correlation, u32 index, double (*weights)[TILES]) {
        gather(blocks, correlation, index);
        build<WITH_SLOPES>(correlation);
        EACH_TILE for (u32 tile = 0; tile < TILES; ++tile) {
            reciprocals[tile] = 0;
            weights[0][tile] = slot(tile) == size - 1;
        }
        factor();
        substitute_backward<1>(weights);
    }
};
