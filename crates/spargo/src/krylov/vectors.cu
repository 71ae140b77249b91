// The Krylov methods' vector operations; `Kernels` in space.rs says what each computes.
//
// The grid strides over the vectors, and a thread loads all its ITEMS elements before it stores any.
// Coefficients come from the tape and sums go to it, so no launch needs the host to have seen a number.

struct Ratio { u32 numerator, denominator; };
struct Band { double floor, ceiling; };
struct Bundle { const T* vectors[BUNDLE]; u64 count; };
struct Shares { u64 finished; double of_blocks[1]; };

template <class R> R finite_or_zero(R x) { return isfinite(x) ? x : 0; }
inline T evaluate(Ratio ratio, const double* tape) { return finite_or_zero(T(tape[ratio.numerator] / tape[ratio.denominator])); }

// A thread's elements of one vector, which are zero past the end or if the vector is null.
struct Items {
    T at[ITEMS];
    T& operator[](u32 k) { return at[k]; }
};

struct Window {
    u64 first, len;

    Items load(const T* x) const {
        Items items;
        UNROLL for (u32 k = 0; k < ITEMS; ++k) items[k] = x && first + k * THREADS < len ? x[first + k * THREADS] : 0;
        return items;
    }

    void store(T* x, Items items) const {
        UNROLL for (u32 k = 0; k < ITEMS; ++k) if (first + k * THREADS < len) x[first + k * THREADS] = items[k];
    }
};

#define FOR_EACH_WINDOW(window) \
    for (Window window = {u64(blockIdx.x) * THREADS * ITEMS + threadIdx.x, len}; window.first < len; window.first += threads_in_grid() * ITEMS)
#define FOR_EACH_ITEM(k) UNROLL for (u32 k = 0; k < ITEMS; ++k)

// Thread n < N gets the block's total of sums[n].
template <int N> double sum_over_block(const double (&sums)[N]) {
    __shared__ double of_warps[N][THREADS / WARP];
    UNROLL for (u32 n = 0; n < N; ++n) {
        const double sum = sum_over_lanes(sums[n]);
        if (lane() == 0) of_warps[n][threadIdx.x / WARP] = sum;
    }
    __syncthreads();
    double total = 0;
    UNROLL for (u32 warp = 0; warp < THREADS / WARP; ++warp) if (threadIdx.x < N) total += of_warps[threadIdx.x][warp];
    return total;
}

// Writes the grid's totals of the first `count` sums. Whichever block finishes last adds up all the
// blocks' shares, in the blocks' order, so the result does not depend on the timing.
template <int N> void sum_over_grid(double (&sums)[N], u32 count, double* totals, Shares* shares) {
    double* of_blocks = shares->of_blocks;
    const double share = sum_over_block(sums);
    bool last = false;
    if (threadIdx.x < WARP) {
        if (threadIdx.x < N) of_blocks[threadIdx.x * gridDim.x + blockIdx.x] = share;
        __threadfence();
        __syncwarp();
        if (threadIdx.x == 0) last = atomicAdd(&shares->finished, 1) == gridDim.x - 1;
    }
    if (!__syncthreads_or(last)) return;

    __threadfence();
    UNROLL for (u32 n = 0; n < N; ++n) sums[n] = 0;
    for (u32 block = threadIdx.x; block < gridDim.x; block += THREADS)
        UNROLL for (u32 n = 0; n < N; ++n) sums[n] += __ldcg(of_blocks + n * gridDim.x + block);
    const double total = sum_over_block(sums);
    if (threadIdx.x < count) totals[threadIdx.x] = total;
    if (threadIdx.x == 0) shares->finished = 0;
}

KERNEL(THREADS) combine(u64 len, T* y, double a, const T* x, double b) {
    FOR_EACH_WINDOW(window) {
        Items xs = window.load(x), ys = window.load(b == 0 ? nullptr : y);
        FOR_EACH_ITEM(k) ys[k] = a * xs[k] + b * ys[k];
        window.store(y, ys);
    }
}

template <int N> void dots(u64 len, double* totals, const T* x, const Bundle& bundle, Shares* shares) {
    double sums[N] = {};
    FOR_EACH_WINDOW(window) {
        Items xs = window.load(x), ys[N];
        UNROLL for (u32 n = 0; n < N; ++n) ys[n] = window.load(bundle.vectors[n]);
        UNROLL for (u32 n = 0; n < N; ++n) FOR_EACH_ITEM(k) sums[n] += double(xs[k]) * ys[n][k];
    }
    sum_over_grid(sums, bundle.count, totals, shares);
}

KERNEL(THREADS) two_dots(u64 len, double* tape, const T* x, Bundle bundle, u32 sums, Shares* shares) {
    dots<2>(len, tape + sums, x, bundle, shares);
}

KERNEL(THREADS) many_dots(u64 len, double* tape, const T* x, Bundle bundle, u32 sums, Shares* shares) {
    dots<BUNDLE>(len, tape + sums, x, bundle, shares);
}

KERNEL(THREADS) subtract(u64 len, const double* tape, T* w, Bundle bundle, u32 weights) {
    T weight[BUNDLE];
    UNROLL for (u32 n = 0; n < BUNDLE; ++n) weight[n] = n < bundle.count ? tape[weights + n] : 0;
    FOR_EACH_WINDOW(window) {
        Items ws = window.load(w);
        UNROLL for (u32 n = 0; n < BUNDLE; ++n) {
            Items vs = window.load(bundle.vectors[n]);
            FOR_EACH_ITEM(k) ws[k] -= weight[n] * vs[k];
        }
        window.store(w, ws);
    }
}

KERNEL(THREADS) normalize(u64 len, const double* tape, T* w, u32 squared) {
    const double reciprocal = finite_or_zero(1 / sqrt(tape[squared]));
    FOR_EACH_WINDOW(window) {
        Items ws = window.load(w);
        FOR_EACH_ITEM(k) ws[k] *= reciprocal;
        window.store(w, ws);
    }
}

KERNEL(THREADS) redirect(u64 len, const double* tape, T* p, const T* r, Ratio beta_ratio, Ratio gamma_ratio, const T* v) {
    const T beta = evaluate(beta_ratio, tape), gamma = v ? evaluate(gamma_ratio, tape) : 1;
    FOR_EACH_WINDOW(window) {
        Items ps = window.load(p), rs = window.load(r), vs = window.load(v);
        FOR_EACH_ITEM(k) ps[k] = rs[k] + beta * (gamma * ps[k] - vs[k]);
        window.store(p, ps);
    }
}

KERNEL(THREADS) advance(u64 len, double* tape, T* d, T* r, Ratio alpha_ratio, const T* p, const T* q, const T* shadow,
                        u32 previous, Band band, u32 totals, Shares* shares) {
    const T alpha = evaluate(alpha_ratio, tape);
    if (alpha == 0 || !(band.floor < tape[previous] && tape[previous] < band.ceiling)) {
        if (thread_in_grid() < 2) tape[totals + threadIdx.x] = __longlong_as_double(0x7ff8000000000000);
        return;
    }
    double sums[2] = {};
    FOR_EACH_WINDOW(window) {
        Items ds = window.load(d), rs = window.load(r), ps = window.load(p), qs = window.load(q), ss = window.load(shadow);
        FOR_EACH_ITEM(k) {
            ds[k] += alpha * ps[k];
            rs[k] -= alpha * qs[k];
            sums[0] += double(rs[k]) * rs[k];
            sums[1] += double(rs[k]) * ss[k];
        }
        window.store(d, ds);
        window.store(r, rs);
    }
    sum_over_grid(sums, 2, tape + totals, shares);
}
