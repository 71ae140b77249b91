// The Krylov methods' vector operations; `Kernels` in space.rs says what each computes. It needs only the prelude.
//
// The grid strides over the vectors, and a thread loads all its ITEMS elements before it stores any.
// Coefficients come from the tape and sums go to it, so no launch needs the host to have seen a number.

struct Ratio { u32 numerator, denominator; };
struct Band { double floor, ceiling; };
struct Bundle { const T* vectors[BUNDLE]; u64 count; };
struct PartialSums { u64 finished; Wide of_blocks[1]; };

template <class S> S finite_or_zero(S x) { return isfinite(x) ? x : S(0); }
inline Wide evaluate(Ratio ratio, const Wide* tape) { return quotient(tape[ratio.numerator], tape[ratio.denominator]); }
inline T coefficient(Ratio ratio, const Wide* tape) { return finite_or_zero(T(evaluate(ratio, tape))); }

// A thread's elements of one vector, which are zero past the end or if the vector is null.
template <class S> struct Items {
    S at[ITEMS];
    S& operator[](u32 k) { return at[k]; }
};

#define FOR_EACH_ITEM(k) UNROLL for (u32 k = 0; k < ITEMS; ++k)

struct Window {
    u64 first, len;

    template <class S> Items<S> load(const S* x) const {
        Items<S> items;
        FOR_EACH_ITEM(k) items[k] = x && first + k * THREADS < len ? x[first + k * THREADS] : S(0);
        return items;
    }

    void store(T* x, Items<T> items) const {
        FOR_EACH_ITEM(k) if (first + k * THREADS < len) x[first + k * THREADS] = items[k];
    }
};

#define FOR_EACH_WINDOW(window) \
    for (Window window = {u64(blockIdx.x) * THREADS * ITEMS + threadIdx.x, len}; window.first < len; window.first += threads_in_grid() * ITEMS)

// One term of the inner product (x, y).
inline Wide term(T x, T y, bool is_weighted, double weight) {
    return is_weighted ? conj(Wide(x) * weight) * (Wide(y) * weight) : conj(Wide(x)) * Wide(y);
}

// Thread n < N gets the block's total of sums[n].
template <int N> Wide sum_over_block(const Wide (&sums)[N]) {
    __shared__ Wide of_warps[N][THREADS / WARP];
    UNROLL for (u32 n = 0; n < N; ++n) {
        const Wide sum = sum_over_lanes(sums[n]);
        if (lane() == 0) of_warps[n][threadIdx.x / WARP] = sum;
    }
    __syncthreads();
    Wide total = 0;
    UNROLL for (u32 warp = 0; warp < THREADS / WARP; ++warp) if (threadIdx.x < N) total += of_warps[threadIdx.x][warp];
    return total;
}

// Writes the grid's totals of the first `count` sums. Whichever block finishes last adds up all the
// blocks' partial sums, in the blocks' order, so the result does not depend on the timing.
template <int N> void sum_over_grid(Wide (&sums)[N], u32 count, Wide* totals, PartialSums* partial) {
    Wide* of_blocks = partial->of_blocks;
    const Wide of_block = sum_over_block(sums);
    bool last = false;
    if (threadIdx.x < WARP) {
        if (threadIdx.x < N) of_blocks[threadIdx.x * gridDim.x + blockIdx.x] = of_block;
        __threadfence();
        __syncwarp();
        if (threadIdx.x == 0) last = atomicAdd(&partial->finished, 1) == gridDim.x - 1;
    }
    if (!__syncthreads_or(last)) return;

    __threadfence();
    UNROLL for (u32 n = 0; n < N; ++n) sums[n] = 0;
    for (u32 block = threadIdx.x; block < gridDim.x; block += THREADS)
        UNROLL for (u32 n = 0; n < N; ++n) sums[n] += load_fresh(of_blocks + n * gridDim.x + block);
    const Wide total = sum_over_block(sums);
    if (threadIdx.x < count) totals[threadIdx.x] = total;
    if (threadIdx.x == 0) partial->finished = 0;
}

KERNEL(THREADS) axpby(u64 len, T* y, Wide a, const T* x, double b) {
    FOR_EACH_WINDOW(window) {
        Items<T> xs = window.load(x), ys = window.load<T>(b == 0 ? nullptr : y);
        FOR_EACH_ITEM(k) ys[k] = a * Wide(xs[k]) + Wide(ys[k]) * b;
        window.store(y, ys);
    }
}

template <int N, bool IS_WEIGHTED> void dots(u64 len, Wide* totals, const T* x, const Bundle& bundle, const double* weights, PartialSums* partial) {
    Wide sums[N] = {};
    FOR_EACH_WINDOW(window) {
        Items<T> xs = window.load(x), ys[N];
        Items<double> ws = window.load(weights);
        UNROLL for (u32 n = 0; n < N; ++n) ys[n] = window.load(bundle.vectors[n]);
        UNROLL for (u32 n = 0; n < N; ++n) FOR_EACH_ITEM(k) sums[n] += term(xs[k], ys[n][k], IS_WEIGHTED, ws[k]);
    }
    sum_over_grid(sums, bundle.count, totals, partial);
}

KERNEL(THREADS) two_dots(u64 len, Wide* tape, const T* x, Bundle bundle, const double* weights, u32 first, PartialSums* partial) {
    dots<2, false>(len, tape + first, x, bundle, weights, partial);
}

KERNEL(THREADS) many_dots(u64 len, Wide* tape, const T* x, Bundle bundle, const double* weights, u32 first, PartialSums* partial) {
    dots<BUNDLE, false>(len, tape + first, x, bundle, weights, partial);
}

KERNEL(THREADS) weighted_dots(u64 len, Wide* tape, const T* x, Bundle bundle, const double* weights, u32 first, PartialSums* partial) {
    dots<BUNDLE, true>(len, tape + first, x, bundle, weights, partial);
}

KERNEL(THREADS) subtract(u64 len, const Wide* tape, T* w, Bundle bundle, u32 projections) {
    T multiples[BUNDLE];
    UNROLL for (u32 n = 0; n < BUNDLE; ++n) multiples[n] = n < bundle.count ? T(conj(tape[projections + n])) : T(0);
    FOR_EACH_WINDOW(window) {
        Items<T> ws = window.load(w);
        UNROLL for (u32 n = 0; n < BUNDLE; ++n) {
            Items<T> vs = window.load(bundle.vectors[n]);
            FOR_EACH_ITEM(k) ws[k] -= multiples[n] * vs[k];
        }
        window.store(w, ws);
    }
}

KERNEL(THREADS) normalize(u64 len, const Wide* tape, T* w, u32 squared) {
    const double reciprocal = finite_or_zero(1 / sqrt(real(tape[squared])));
    FOR_EACH_WINDOW(window) {
        Items<T> ws = window.load(w);
        FOR_EACH_ITEM(k) ws[k] = Wide(ws[k]) * reciprocal;
        window.store(w, ws);
    }
}

// Conjugate gradients have no `v`.
KERNEL(THREADS) update_direction(u64 len, const Wide* tape, T* p, const T* r, Ratio beta_ratio, Ratio gamma_ratio, const T* v) {
    const T beta = coefficient(beta_ratio, tape), gamma = v ? coefficient(gamma_ratio, tape) : T(1);
    const bool is_indefinite = !v && real(evaluate(beta_ratio, tape)) < 0;
    FOR_EACH_WINDOW(window) {
        Items<T> ps = window.load(p), rs = window.load(r), vs = window.load(v);
        FOR_EACH_ITEM(k) ps[k] = is_indefinite ? T(0) : rs[k] + beta * (gamma * ps[k] - vs[k]);
        window.store(p, ps);
    }
}

KERNEL(THREADS) advance(u64 len, Wide* tape, T* d, T* r, Ratio alpha_ratio, const T* p, const T* q, const T* shadow,
                        const double* weights, u32 previous, Band band, u32 first, PartialSums* partial) {
    const T alpha = coefficient(alpha_ratio, tape);
    const double squared = real(tape[previous]);
    if (alpha == T(0) || !(band.floor < squared && squared < band.ceiling)) {
        if (thread_in_grid() < 2) tape[first + threadIdx.x] = __longlong_as_double(0x7ff8000000000000);
        return;
    }
    Wide sums[2] = {};
    FOR_EACH_WINDOW(window) {
        Items<T> ds = window.load(d), rs = window.load(r), ps = window.load(p), qs = window.load(q), ss = window.load(shadow);
        Items<double> ws = window.load(weights);
        FOR_EACH_ITEM(k) {
            ds[k] += alpha * ps[k];
            rs[k] -= alpha * qs[k];
            sums[0] += term(rs[k], rs[k], weights, ws[k]);
            sums[1] += term(ss[k], rs[k], weights, ws[k]);
        }
        window.store(d, ds);
        window.store(r, rs);
    }
    sum_over_grid(sums, 2, tape + first, partial);
}
