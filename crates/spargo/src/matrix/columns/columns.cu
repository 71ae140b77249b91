// Blocks of vectors; mod.rs says what each kernel computes. It needs only the prelude.

struct Columns {
    u64 matrices, width, rows;

    u64 count() const { return matrices * width; }
    u64 chunks() const { return (rows + CHUNK - 1) / CHUNK; }
};

// A sparse matrix, or without offsets a batch of dense ones.
struct Coefficients {
    const T* __restrict__ values;
    const u32 *__restrict__ offsets, *__restrict__ columns;
    u64 block_size, matrix_step, row_step, column_step;
};

static_assert(sizeof(Columns) == 24 && sizeof(Coefficients) == 56);

// Some consecutive rows of one column, which a warp owns.
struct Chunk {
    // Where it starts in the block, and in an array that has one column for each matrix.
    u64 entry, row;
    u32 len;

    Chunk(Columns shape, u64 index) {
        const u64 column = index / shape.chunks(), first = index % shape.chunks() * CHUNK;
        entry = column * shape.rows + first;
        row = column / shape.width * shape.rows + first;
        len = min(u64(CHUNK), shape.rows - first);
    }

    template <class Size> double sum_of_squares(Size size, double scale) const {
        double sum = 0;
        _Pragma("unroll 8") for (u32 k = lane(); k < len; k += WARP) {
            const double term = scale * size(k);
            sum += term * term;
        }
        return sum_over_lanes(sum);
    }

    // The 2-norm of size(0), ..., size(len − 1).
    template <class Size> double norm(Size size) const {
        const double squared = sum_of_squares(size, 1);
        if (squared >= 1e-200 && isfinite(squared)) return sqrt(squared);
        const double scale = squared < 1 ? 0x1p600 : 0x1p-600;
        return sqrt(sum_of_squares(size, scale)) / scale;
    }

    // It passes over NaNs.
    template <class Size> double largest(Size size) const {
        double most = 0;
        _Pragma("unroll 8") for (u32 k = lane(); k < len; k += WARP) most = fmax(most, size(k));
        return over_lanes(most, [](double a, double b) { return fmax(a, b); });
    }
};

inline double size_of(T x) { return modulus(Wide(x)); }

KERNEL(THREADS) norms(Columns shape, const T* v, double* partial) {
    const u64 warp = thread_in_grid() / WARP;
    if (warp >= shape.count() * shape.chunks()) return;
    const Chunk chunk(shape, warp);
    const double norm = chunk.norm([&](u32 k) { return size_of(v[chunk.entry + k]); });
    if (lane() == 0) partial[warp] = norm;
}

// A warp takes one measure of one chunk: the plain or the scaled norm of b, of r or of the magnitudes, or the backward error.
KERNEL(THREADS) measures(Columns shape, const T* b, const T* r, const double* magnitudes, const double* weights, double* partial) {
    const u64 warp = thread_in_grid() / WARP;
    if (warp >= shape.count() * shape.chunks() * MEASURES) return;
    const Chunk chunk(shape, warp / MEASURES);
    const u32 measure = warp % MEASURES;
    const auto weight = [&](u32 k) { return measure % 2 ? weights[chunk.row + k] : 1.0; };
    const T* vector = measure < 2 ? b : r;
    double result = 0;
    if (measure == 6) result = chunk.largest([&](u32 k) { return size_of(r[chunk.entry + k]) / magnitudes[chunk.entry + k]; });
    else if (measure >= 4) result = chunk.norm([&](u32 k) { return magnitudes[chunk.entry + k] * weight(k); });
    else if (vector) result = chunk.norm([&](u32 k) { return size_of(vector[chunk.entry + k]) * weight(k); });
    if (lane() == 0) partial[warp] = result;
}

KERNEL(THREADS) scale(Columns shape, T* v, const double* of_rows, const double* of_columns) {
    const u64 position = thread_in_grid(), column = position / shape.rows;
    if (column >= shape.count()) return;
    const double of_row = of_rows[column / shape.width * shape.rows + position % shape.rows];
    v[position] = Wide(v[position]) * (of_row * (of_columns ? of_columns[column] : 1));
}

// Without flags, all columns are chosen.
KERNEL(THREADS) add(Columns shape, T* x, const T* d, const u32* chosen) {
    const u64 position = thread_in_grid(), column = position / shape.rows;
    if (column < shape.count() && (!chosen || chosen[column])) x[position] += d[position];
}

// The sum high + low. The intrinsics keep the compiler from fusing a product into the addition whose error is wanted.
struct Compensated {
    double high = 0, low = 0;

    // Knuth's two-sum.
    void add(double term, double error) {
        const double before = high;
        high = __dadd_rn(before, term);
        const double added = high - before;
        low += (before - (high - added)) + __dsub_rn(term, added) + error;
    }

    // The numbers of a single-precision T need no more than `high`.
    void add_product(double a, double x) {
        if (sizeof(T) < sizeof(Wide)) return void(high += a * x);
        const double product = __dmul_rn(a, x);
        add(product, fma(a, x, -product));
    }

    void merge(const Compensated& other) { add(other.high, other.low); }

    double over_lanes(u32 lanes) {
        for (u32 distance = lanes / 2; distance > 0; distance /= 2) add(from_lane(high, lane() ^ distance), from_lane(low, lane() ^ distance));
        return high + low;
    }
};

// −Σ a x, for either kind of number.
template <class S> struct Difference {
    Compensated sum;

    void subtract(double a, double x) { sum.add_product(a, -x); }
    void merge(const Difference& other) { sum.merge(other.sum); }
    double over_lanes(u32 lanes) { return sum.over_lanes(lanes); }
};

template <> struct Difference<Complex<double>> {
    Compensated re, im;

    void subtract(Complex<double> a, Complex<double> x) {
        re.add_product(a.re, -x.re);
        re.add_product(a.im, x.im);
        im.add_product(a.re, -x.im);
        im.add_product(a.im, -x.re);
    }

    void merge(const Difference& other) { re.merge(other.re), im.merge(other.im); }
    Complex<double> over_lanes(u32 lanes) { return {re.over_lanes(lanes), im.over_lanes(lanes)}; }
};

// R = B − A X, with the magnitudes |B| + |A| |X| and a weight for each row. Without B, that counts as zero.
struct System {
    Columns shape;
    Coefficients a;
    const T *__restrict__ x, *b;
    T* r;
    double *magnitudes, *weights;

    // Whether a row is left to `long_residuals`.
    bool is_long(u64 i) const { return a.offsets && (a.offsets[u32(i) / u32(a.block_size) + 1] - a.offsets[u32(i) / u32(a.block_size)]) * a.block_size > LONG_ROW; }
};

static_assert(sizeof(System) == 120);

// Row i of a matrix, in `width` columns from the `first` on.
struct Row {
    u64 matrix, i, first;
    u32 width;

    u64 position(const Columns& shape, u32 c, u64 row) const { return (matrix * shape.width + first + c) * shape.rows + row; }
};

// What one thread has added up of a row, in at most N columns.
template <int N> struct RowSums {
    Difference<Wide> sums[N];
    double sizes[N] = {}, largest = 0;

    void subtract(u32 c, T entry, T unknown) {
        sums[c].subtract(entry, unknown);
        sizes[c] += size_of(entry) * size_of(unknown);
    }

    // This thread is number `part` of the `parts` that share the row.
    RowSums(const System& system, const Row& row, u32 part, u32 parts) {
        const Coefficients& a = system.a;
        const auto visit = [&](u64 j, T entry) {
            largest = fmax(largest, size_of(entry));
            UNROLL for (u32 c = 0; c < N; ++c) if (c < row.width) subtract(c, entry, load_constant(system.x + row.position(system.shape, c, j)));
        };
        UNROLL for (u32 c = 0; c < N; ++c) if (system.b && c < row.width && part == 0) subtract(c, T(-1), system.b[row.position(system.shape, c, row.i)]);

        if (row.width > 0 && a.offsets) {
            const u32 side = a.block_size, within = u32(row.i) % side, begin = a.offsets[u32(row.i) / side], end = a.offsets[u32(row.i) / side + 1];
            // Unrolling lets the loads of a long row overlap.
            _Pragma("unroll 4") for (u32 e = part; e < (end - begin) * side; e += parts) {
                const u64 block = begin + e / side;
                visit(a.columns[block] * side + e % side, a.values[(block * side + within) * side + e % side]);
            }
        } else if (row.width > 0) {
            const T* entries = a.values + row.matrix * a.matrix_step + row.i * a.row_step;
            _Pragma("unroll 4") for (u64 j = part; j < system.shape.rows; j += parts) visit(j, entries[j * a.column_step]);
        }
    }

    void merge(const RowSums& other) {
        UNROLL for (u32 c = 0; c < N; ++c) sums[c].merge(other.sums[c]), sizes[c] += other.sizes[c];
        largest = fmax(largest, other.largest);
    }

    // Adds up over each group of `lanes` lanes, of which the first writes the results.
    void store(const System& system, const Row& row, u32 lanes) {
        const bool writes = lane() % lanes == 0 && row.width > 0;
        largest = over_lanes(largest, [](double a, double b) { return fmax(a, b); }, lanes);
        if (writes && row.first == 0) system.weights[row.matrix * system.shape.rows + row.i] = largest > 0 ? fmin(1 / largest, 0x1.fffffffffffffp1023) : 0;
        UNROLL for (u32 c = 0; c < N; ++c) {
            const Wide total = sums[c].over_lanes(lanes);
            const double size = sum_over_lanes(sizes[c], lanes);
            if (!writes || c >= row.width) continue;
            system.r[row.position(system.shape, c, row.i)] = total;
            system.magnitudes[row.position(system.shape, c, row.i)] = size;
        }
    }
};

// A group of `lanes` lanes, a power of two, owns one row in N columns.
template <int N> void residuals(const System& system, u32 lanes) {
    const Columns& shape = system.shape;
    const u64 group = thread_in_grid() / lanes, passes = (shape.width + N - 1) / N;
    const u64 i = group % shape.rows, first = group / shape.rows % passes * N, matrix = group / shape.rows / passes;
    // The lanes that have no row stay for the shuffles, with no columns.
    const Row row = {matrix, i, first, matrix < shape.matrices && !system.is_long(i) ? u32(min(u64(N), shape.width - first)) : 0};
    RowSums<N>(system, row, threadIdx.x % lanes, lanes).store(system, row, lanes);
}

KERNEL(THREADS) one_residual(System system, u32 lanes) { residuals<1>(system, lanes); }
KERNEL(THREADS) many_residuals(System system, u32 lanes) { residuals<WIDTH>(system, lanes); }

// A whole block takes each long row of a sparse matrix, in one column. The column has `blocks` blocks, to which the rows are dealt in turn,
// at most THREADS to each.
KERNEL(THREADS) long_residuals(System system, u32 blocks) {
    __shared__ bool is_long[THREADS];
    __shared__ __align__(8) char memory[THREADS * sizeof(RowSums<1>)];
    const auto of_thread = reinterpret_cast<RowSums<1>*>(memory);
    const auto row_at = [&](u32 turn) { return u64(turn) * blocks + blockIdx.x % blocks; };
    is_long[threadIdx.x] = row_at(threadIdx.x) < system.shape.rows && system.is_long(row_at(threadIdx.x));
    if (!__syncthreads_or(is_long[threadIdx.x])) return;

    for (u32 turn = 0; turn < THREADS; ++turn) {
        if (!is_long[turn]) continue;
        const Row row = {0, row_at(turn), blockIdx.x / blocks, 1};
        RowSums<1> sums(system, row, threadIdx.x, THREADS);
        of_thread[threadIdx.x] = sums;
        __syncthreads();
        if (threadIdx.x < WARP) {
            for (u32 other = threadIdx.x + WARP; other < THREADS; other += WARP) sums.merge(of_thread[other]);
            sums.store(system, row, WARP);
        }
        __syncthreads();
    }
}
