// Small steps on vectors of f64.

// Thread block b adds up the terms b, b + gridDim.x, ...
KERNEL(THREADS) add_up(const double* terms, u64 len, double* totals) {
    __shared__ double of_warps[THREADS / WARP];
    double sum = 0;
    _Pragma("unroll 4") for (u64 k = u64(threadIdx.x) * gridDim.x + blockIdx.x; k < len; k += threads_in_grid()) sum += terms[k];
    sum = sum_over_lanes(sum);
    if (lane() == 0) of_warps[threadIdx.x / WARP] = sum;
    __syncthreads();
    sum = sum_over_lanes(lane() < THREADS / WARP ? of_warps[lane()] : 0);
    if (threadIdx.x == 0) totals[blockIdx.x] = sum;
}

// The same numbers as in `random.rs`.
inline u64 mix(u64 z) {
    z = (z ^ z >> 30) * 0xbf58476d1ce4e5b9, z = (z ^ z >> 27) * 0x94d049bb133111eb;
    return z ^ z >> 31;
}

inline double uniform(u64 seed, u64 index) { return (mix(mix(seed) + (index + 1) * 0x9e3779b97f4a7c15) >> 11) * 0x1p-53; }

KERNEL(THREADS) draw_noise(u64 seed, u64 first, u64 len, double* noise) {
    const u64 k = thread_in_grid(), index = 2 * (first + k);
    if (k < len) noise[k] = sqrt(-2 * log(1 - uniform(seed, index))) * cospi(2 * uniform(seed, index + 1));
}

KERNEL(THREADS) place(const double* anomalies, const u32* ranks, const double* means, u64 len, double* sample) {
    const u64 site = thread_in_grid();
    if (site < len) sample[site] = means[site] + anomalies[ranks[site]];
}
