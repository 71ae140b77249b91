// Passes over the samples, other than the fit.

// A thread block moves 32 samples of 32 sites, through shared memory so that both reads and writes are consecutive.
KERNEL(THREADS) arrange(const T* from, u64 sample_step, u64 site_step, T* to, Samples shape) {
    __shared__ T tile[WARP][WARP + 1];
    const u32 across = (shape.stride + WARP - 1) / WARP, first_site = blockIdx.x / across * WARP, first_sample = blockIdx.x % across * WARP;
    UNROLL for (u32 line = 0; line < WARP; line += THREADS / WARP) {
        const u32 slow = line + threadIdx.x / WARP, site = site_step == 1 ? lane() : slow, sample = site_step == 1 ? slow : lane();
        const bool exists = first_site + site < shape.sites && first_sample + sample < shape.count;
        tile[site][sample] = exists ? from[(first_site + site) * site_step + (first_sample + sample) * sample_step] : 0;
    }
    __syncthreads();
    UNROLL for (u32 line = 0; line < WARP; line += THREADS / WARP) {
        const u32 site = line + threadIdx.x / WARP;
        if (first_site + site < shape.sites && first_sample + lane() < shape.stride) to[(first_site + site) * shape.stride + first_sample + lane()] = tile[site][lane()];
    }
}

// SITE_LANES lanes take a site. They measure from its first sample, so a constant site has exactly its mean.
KERNEL(THREADS) moments(Samples samples, double* means, double* squares) {
    const u32 site = min(thread_in_grid() / SITE_LANES, u64(samples.sites - 1)), count = samples.count - (samples.held_out_end - samples.held_out_begin);
    const T* const values = samples.of(site);
    const double origin = samples.centers ? values[samples.trains(0) ? 0 : samples.held_out_end] : 0;
    double sum = 0, sum_of_squares = 0;
    _Pragma("unroll 4") for (u32 sample = lane() % SITE_LANES * 2; sample < samples.count; sample += 2 * SITE_LANES) {
        const Pair pair = load_once(reinterpret_cast<const Pair*>(values + sample));
        const double first = samples.trains(sample) ? pair.x - origin : 0, second = samples.trains(sample + 1) ? pair.y - origin : 0;
        sum += first + second, sum_of_squares += first * first + second * second;
    }
    sum = samples.centers ? sum_over_lanes(sum, SITE_LANES) : 0, sum_of_squares = sum_over_lanes(sum_of_squares, SITE_LANES);
    if (thread_in_grid() == u64(site) * SITE_LANES) means[site] = origin + sum / count, squares[site] = sum_of_squares - sum / count * sum;
}

// A thread takes a held-out sample through `run` columns, and adds up z²/2 − ln d. A thread block has `width` samples,
// and takes consecutive columns abreast, so that it finds the sites that they share in L1.
KERNEL(THREADS) whiten(Samples samples, Columns columns, const double* weights, u32 len, u32 run, u32 width, double* white, double* losses) {
    const u32 first = samples.held_out_begin, count = samples.held_out_end - first, tiles = (count + width - 1) / width;
    const u32 abreast = THREADS / width, row = threadIdx.x / width, sample = blockIdx.x % tiles * width + threadIdx.x % width;
    const u64 first_row = u64(blockIdx.x / tiles) * abreast;
    if (row >= abreast || sample >= count) return;
    double loss = 0;
    for (u64 j = first_row * run + row; j < min((first_row + abreast) * run, u64(len)); j += abreast) {
        const Column column = columns[j];
        double z = 0;
        _Pragma("unroll 4") for (u32 k = column.begin; k < column.begin + column.size; ++k) {
            const u32 site = columns.sites[k];
            z += weights[k] * (samples.of(site)[first + sample] - samples.means[site]);
        }
        if (white) white[j * count + sample] = z;
        if (!samples.gaps || !samples.is_gap(columns.sites[column.diagonal], first + sample)) loss += z * z / 2 - log(weights[column.diagonal]);
    }
    losses[(first_row + row) * count + sample] = loss;
}
