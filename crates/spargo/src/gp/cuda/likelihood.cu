// The sums of a likelihood, as `Sums` in engine.rs lays them out. It relies on block.cuh.

constexpr u32 RANGES = AXES - SHARING + 1;

// (∂B/∂θ) w for the ranges and the nugget. `weights` is room for w in the workspace.
inline void multiply_derivatives(const Block& block, double nugget_ratio, const double* own_weights, double* weights, double (*products)[TILES]) {
    EACH_TILE for (u32 tile = 0; tile < TILES; ++tile) weights[block.slot(tile)] = own_weights[tile];
    __syncwarp();
    EACH_TILE for (u32 tile = 0; tile < TILES; ++tile) {
        const u32 i = block.slot(tile), others = i < block.size ? block.size : 0;
        double own[AXES], sums[RANGES] = {};
        EACH for (u32 axis = 0; axis < AXES; ++axis) own[axis] = block.point(i, axis);
        // The diagonal has no slope, but there each step is 0.
        _Pragma("unroll 4") for (u32 k = 0; k < others; ++k) {
            const double weighted_slope = block.at(min(i, k), max(i, k)) * weights[k];
            EACH for (u32 axis = 0; axis < AXES; ++axis) {
                const double step = own[axis] - block.point(k, axis);
                sums[axis < SHARING ? 0 : axis - SHARING + 1] += weighted_slope * (step * step);
            }
        }
        EACH for (u32 j = 0; j < RANGES; ++j) products[j][tile] = sums[j];
        products[RANGES][tile] = nugget_ratio * own_weights[tile];
    }
}

// Warp b adds up the blocks b, b + gridDim.x, ... of every stride-th, into row b of `totals`.
template <u32 PARAMETERS> void add_blocks(const Blocks& blocks, const Correlation& correlation, u32 stride, double* scratch, u64 scratch_len, double* totals) {
    constexpr u32 FIRST_PRODUCT = 1 + PARAMETERS * (1 + PARAMETERS);
    const u32 columns = blocks.columns, whitened_len = (1 + PARAMETERS) * columns, sums_len = FIRST_PRODUCT + whitened_len * columns;
    Block block{workspace(scratch, scratch_len)};
    double* const weights = block.memory + Block::WORKSPACE;
    double* const whitened = weights + SLOTS;
    double* const sums = whitened + whitened_len;
    for (u32 k = lane(); k < sums_len; k += WARP) sums[k] = 0;

    // The terms that need no data are added up in each lane, and over the lanes at the end. Their pairs are packed by rows.
    double log_diagonal = 0, traces[PARAMETERS + 1] = {}, information[PARAMETERS * (PARAMETERS + 1) / 2 + 1] = {};
    for (u64 index = u64(blockIdx.x) * stride; index < blocks.len; index += u64(gridDim.x) * stride) {
        // w, and then for each parameter u or L⁻ᵀu.
        double vectors[1 + PARAMETERS][TILES];
        block.regress<(PARAMETERS > 0)>(blocks, correlation, index, vectors);
        if constexpr (PARAMETERS > 0) {
            multiply_derivatives(block, correlation.nugget_ratio, vectors[0], weights, vectors + 1);
            block.substitute_forward<PARAMETERS>(vectors + 1);
        }
        EACH_TILE for (u32 tile = 0; tile < TILES; ++tile) {
            const bool is_own = block.slot(tile) == block.size - 1;
            if (is_own) log_diagonal += log(vectors[0][tile]);
            EACH for (u32 j = 0; j < PARAMETERS; ++j) {
                double& u = vectors[1 + j][tile];
                if (is_own) traces[j] += u *= 0.5;
                EACH for (u32 k = 0; k <= j; ++k) information[j * (j + 1) / 2 + k] += (is_own ? 2 * u : u) * vectors[1 + k][tile];
            }
        }
        if constexpr (PARAMETERS > 0) block.substitute_backward<PARAMETERS>(vectors + 1);

        // z₀ = Yᵀw, and zⱼ = −Yᵀ L⁻ᵀu.
        for (u32 column = 0; column < columns; ++column) {
            double products[1 + PARAMETERS] = {};
            EACH_TILE for (u32 tile = 0; tile < TILES; ++tile) {
                const double y = blocks.data[u64(block.sites[tile]) * columns + column];
                EACH for (u32 j = 0; j <= PARAMETERS; ++j) products[j] += y * vectors[j][tile];
            }
            EACH for (u32 j = 0; j <= PARAMETERS; ++j) {
                const double z = sum_over_lanes(products[j]);
                if (lane() == 0) whitened[j * columns + column] = j == 0 ? z : -z;
            }
        }
        __syncwarp();
        for (u32 k = lane(); k < whitened_len * columns; k += WARP) sums[FIRST_PRODUCT + k] += whitened[k / columns] * whitened[k % columns];
    }

    const auto store = [&](u32 index, double of_lane) {
        const double sum = sum_over_lanes(of_lane);
        if (lane() == 0) sums[index] = sum;
    };
    __syncwarp();
    store(0, log_diagonal);
    EACH for (u32 j = 0; j < PARAMETERS; ++j) {
        store(1 + j, traces[j]);
        EACH for (u32 k = 0; k <= j; ++k) store(1 + PARAMETERS * (1 + j) + k, information[j * (j + 1) / 2 + k]);
    }
    __syncwarp();
    for (u32 k = lane(); k < sums_len; k += WARP) totals[u64(blockIdx.x) * sums_len + k] = sums[k];
}

KERNEL(WARP) likelihood(Blocks blocks, const __grid_constant__ Correlation correlation, u32 stride, double* scratch, u64 scratch_len, double* totals) {
    add_blocks<0>(blocks, correlation, stride, scratch, scratch_len, totals);
}

KERNEL(WARP) likelihood_and_derivatives(Blocks blocks, const __grid_constant__ Correlation correlation, u32 stride, double* scratch, u64 scratch_len, double* totals) {
    add_blocks<RANGES + 1>(blocks, correlation, stride, scratch, scratch_len, totals);
}
