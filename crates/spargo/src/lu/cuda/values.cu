// Passes over the matrix's values and over vectors. It needs waiting.cuh, fronts.cuh and symmetry.cuh.

// A square matrix, which is the dense one if the sparse one has no offsets.
struct Entries {
    Matrix sparse;
    View dense;

    u64 len() const { return sparse.offsets ? sparse.len() : u64(dense.rows) * dense.rows; }

    // The value at a position in the order of storage, with its row and its column.
    T at(u64 position, u32& i, u32& j) const {
        if (sparse.offsets) {
            sparse.place_of(position, i, j);
            return sparse.values[position];
        }
        const u32 line = position / dense.rows, within = position % dense.rows;
        i = dense.by_rows() ? line : within;
        j = dense.by_rows() ? within : line;
        return dense.entry(i, j);
    }
};

static_assert(sizeof(Entries) == 80);

// Thread v takes the value at position v. `exponents` starts as zeros, and gets the largest exponent of each row, or along axis 1 of each column.
KERNEL(THREADS) find_exponents(Entries a, u32 axis, const double* across, u32* exponents) {
    if (thread_in_grid() >= a.len()) return;
    u32 i, j;
    const T value = a.at(thread_in_grid(), i, j);
    const double size = double(modulus(value)) * across[axis == 0 ? j : i];
    // A subnormal number counts as the least normal one.
    const u32 exponent = max(__double2hiint(size) >> 20, int(size > 0));
    u32* largest = exponents + (axis == 0 ? i : j);
    if (exponent > load_fresh(largest)) atomicMax(largest, exponent);
}

// The power of two that brings a number of each biased exponent into [1, 2), or 1 for a zero.
KERNEL(THREADS) invert_exponents(u32 n, const u32* exponents, double* factors) {
    const u64 k = thread_in_grid();
    if (k < n) factors[k] = exponents[k] == 0 ? 1 : __hiloint2double((2046 - min(exponents[k], 2045)) << 20, 0);
}

// For each of the matrix's rows or columns, its number in the factor or NONE, and its scale.
struct Axis {
    const u32* numbers;
    const double* scales;
};

static_assert(sizeof(Axis) == 16);

// The panels are zero. Thread v takes the value at position v.
KERNEL(THREADS) scatter(Tree tree, Numbering numbering, Entries a, Axis rows, Axis columns) {
    if (thread_in_grid() >= a.len()) return;
    u32 i, j;
    const T given = a.at(thread_in_grid(), i, j);
    const u32 row = rows.numbers[i], column = columns.numbers[j];
    if (row == NONE || column == NONE) return;
    const T value = as<T>(as<Wide>(given) * columns.scales[j] * rows.scales[i]);
    numbering.entry(tree.triangle(row < column), max(row, column), min(row, column)) = row < column ? conj(value) : value;
}

// `substitute` in singletons.rs, for `count` rows from `first` on. A warp takes one row of one column of `y`, after those that it needs.
// It waits for their results in `solved`, which has those rows of each column and starts as pending.
KERNEL(THREADS) substitute(Matrix border, u32 first, u32 count, u32 is_adjoint, u32 width, T* y, T* solved, u32* stalled) {
    Waiter waiter = {stalled};
    for (u64 task = thread_in_grid() / WARP; task < u64(count) * width; task += threads_in_grid() / WARP) {
        const u32 step = task / width, i = first + (is_adjoint ? count - 1 - step : step);
        T *column = y + task % width * border.block_rows, *results = solved + task % width * count;
        T sum = {}, pivot = {};
        for (u32 start = border.offsets[i]; start < border.offsets[i + 1]; start += WARP) {
            const bool has_entry = start + lane() < border.offsets[i + 1];
            const u32 j = has_entry ? border.columns[start + lane()] : i;
            const T stored = has_entry ? border.values[start + lane()] : T{}, value = is_adjoint ? conj(stored) : stored;
            const bool is_awaited = j != i && j - first < count;
            T known[1] = {is_awaited ? pending<T>() : T{}};
            waiter.await(known, [&](int) { return results + (is_awaited ? j - first : 0); });
            if (j == i) pivot += value;
            else sum += value * (is_awaited ? known[0] : column[j]);
        }
        sum = sum_over_lanes(sum);
        pivot = sum_over_lanes(pivot);
        if (lane() != 0) continue;
        column[i] = pivot == T{} ? column[i] - sum : quotient(column[i] - sum, pivot);
        publish(results + (i - first), column[i]);
    }
}
