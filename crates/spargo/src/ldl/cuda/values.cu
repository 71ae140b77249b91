// Passes over the matrix's values and the pivots. It needs fronts.cuh and symmetry.cuh.

// The lanes that share a row of the matrix.
constexpr u32 GROUP = 8;

// Each starts as zero.
struct Sweep {
    u32 has_changed, has_weak_diagonal;
};

// Each starts as zero, and only grows.
struct Findings {
    u32 failures, negative, is_not_finite;
    // The bits of the largest |c|² as an f32, and the complement of those of the least pivot.
    u32 growth, least_pivot;
};

static_assert(sizeof(Sweep) == 8 && sizeof(Findings) == 20);

// Divides each row's factor by about the root of its largest scaled entry, unless that is from ½ to 2. scaling.rs has the two bounds.
KERNEL(THREADS) sweep(Matrix a, const double* scales, double limit, double weak, double* next, Sweep* found) {
    const u64 i = thread_in_grid() / GROUP;
    const bool is_inside = i < u64(a.block_rows) * a.b;
    double largest = 0, diagonal = 0;
    if (is_inside) {
        const u32 within = i % a.b, begin = a.offsets[i / a.b], len = (a.offsets[i / a.b + 1] - begin) * a.b;
        // Unrolling lets the loads of a long row overlap.
        _Pragma("unroll 8") for (u32 e = lane() % GROUP; e < len; e += GROUP) {
            const u64 block = begin + e / a.b;
            const u32 j = a.columns[block] * a.b + e % a.b;
            const double entry = double(modulus(a.values[(block * a.b + within) * a.b + e % a.b])) * scales[j] * scales[i];
            largest = max(largest, entry);
            if (j == i) diagonal = entry;
        }
    }
    const auto larger = [](double x, double y) { return max(x, y); };
    largest = over_lanes(largest, larger, GROUP);
    diagonal = over_lanes(diagonal, larger, GROUP);
    if (!is_inside || lane() % GROUP != 0) return;

    const int exponent = (__double2hiint(largest) >> 20) - 1023;
    const double factor = largest > 0 ? __hiloint2double((1023 - ((exponent + 1) >> 1)) << 20, 0) : 1;
    next[i] = min(max(scales[i] * factor, 1 / limit), limit);
    if (next[i] != scales[i]) found->has_changed = 1;
    if (diagonal < weak && largest > 0) found->has_weak_diagonal = 1;
}

// Thread v fills position v of the whole matrix, whose values are `whole`. There may be no sources, and no shift.
KERNEL(THREADS) spread(Matrix a, const u32* sources, StoredTriangle stored, u32 conjugates, const T* given, const double* shift, T* whole) {
    const u64 v = thread_in_grid();
    if (v >= a.len()) return;
    u32 i, j;
    a.place_of(v, i, j);
    const u32 source = sources ? sources[v] : v;
    T value = source == NONE ? T{} : given[source];
    const bool is_mirrored = sources && i != j && (i < j) != stored.is_upper;
    if (conjugates && is_mirrored != stored.is_transposed) value = conj(value);
    if (shift && i == j) value += T{Real(shift[i])};
    whole[v] = value;
}

// The panels are zero. Thread v takes the value at position v, if that is in the triangle that counts.
KERNEL(THREADS) scatter(Tree tree, Numbering numbering, Matrix a, StoredTriangle stored, u32 conjugates, const double* scales) {
    const u64 v = thread_in_grid();
    if (v >= a.len()) return;
    u32 i, j;
    a.place_of(v, i, j);
    if (i != j && (i < j) != stored.is_upper) return;
    const u32 row = numbering.numbers[i], column = numbering.numbers[j];
    const T value = a.values[v] * Real(scales[i] * scales[j]);
    numbering.entry(tree, max(row, column), min(row, column)) = conjugates && row < column ? conj(value) : value;
}

// Sums up the pivots. A thread strides over the columns.
KERNEL(THREADS) inspect(u32 n, const T* pivots, const double* signs, const u64* failures, Findings* findings) {
    u32 failed = 0, negative = 0, least = 0;
    for (u64 j = thread_in_grid(); j < n; j += threads_in_grid()) {
        failed += failures[j] != 0;
        negative += signs[j] < 0;
        least = max(least, ~__float_as_uint(modulus(pivots[j])));
        if (!isfinite(pivots[j])) findings->is_not_finite = 1;
    }
    failed = sum_over_lanes(failed);
    negative = sum_over_lanes(negative);
    least = max_over_lanes(least);
    if (lane() != 0) return;
    atomicAdd(&findings->failures, failed);
    atomicAdd(&findings->negative, negative);
    atomicMax(&findings->least_pivot, least);
}

// Raises `largest` to the bits of |1 − (A Z)ᵢᵢ| / (1 + (|A| |Z|)ᵢᵢ) as an f32, for each row i. The blocks of A are scalars.
KERNEL(THREADS) diagonal_error(Matrix a, const T* inverse, u32 conjugates, u32* largest) {
    const u64 i = thread_in_grid() / GROUP;
    const bool is_inside = i < a.block_rows;
    T sum = {};
    Real size = 0;
    for (u32 k = is_inside ? a.offsets[i] + lane() % GROUP : 0; is_inside && k < a.offsets[i + 1]; k += GROUP) {
        const T term = a.values[k] * (conjugates ? conj(inverse[k]) : inverse[k]);
        sum += term;
        size += modulus(term);
    }
    const float error = modulus(T{1} - sum_over_lanes(sum, GROUP)) / (1 + sum_over_lanes(size, GROUP));
    // A NaN counts as infinite.
    const u32 bits = max_over_lanes(is_inside ? min(__float_as_uint(error), 0x7f800000) : 0);
    if (lane() == 0 && bits > load_fresh(largest)) atomicMax(largest, bits);
}
