// A level's matrix in a cycle; mod.rs says what each kernel computes. It needs product.cuh, rows.cuh and coarsening.cuh.

template <class R> double one_norm(R x) { return fabs(double(x)); }
template <class R> double one_norm(Complex<R> z) { return one_norm(z.re) + one_norm(z.im); }

// The unit of the row that has this weight, as `reciprocal_power_of_two` in scalar.rs finds it.
inline double unit(T weight) {
    const int biased_exponent = min(max(__double2hiint(one_norm(weight)) >> 20, 1), 2045);
    return __hiloint2double((2046 - biased_exponent) << 20, 0);
}

// A group owns a row of scalars.
KERNEL(THREADS) weigh(Rows a, const T* __restrict__ values, Narrow* __restrict__ in_units, T* weights, u32* first_flaw) {
    const Row row(a, B);
    const u32 r = Row::group_of(a) % B, i = row.index * B + r, entries = (row.end - row.begin) * B;
    const auto position = [&](u32 e) { return (u64(row.begin + e / B) * B + r) * B + e % B; };
    double norm = 0;
    Wide diagonal = 0;
    _Pragma("unroll 4") for (u32 e = row.part; e < entries; e += row.lanes) {
        const Wide value = values[position(e)];
        norm += modulus(value);
        if (a.columns[row.begin + e / B] * B + e % B == i) diagonal = value;
    }
    norm = row.sum(norm);
    diagonal = row.sum(diagonal);

    const bool is_hollow = diagonal == Wide(0);
    const Wide sign = is_hollow ? Wide(1) : quotient(conj(diagonal), Wide(modulus(diagonal)));
    const T weight = norm == 0 ? T(0) : T(sign * (1 / norm));
    const double reciprocal_unit = 1 / unit(weight);
    _Pragma("unroll 4") for (u32 e = row.part; e < entries; e += row.lanes) in_units[position(e)] = Wide(values[position(e)]) * reciprocal_unit;

    if (!row.leads()) return;
    weights[i] = weight;
    const bool is_sound = norm == 0 || (!is_hollow && isfinite(norm) && isfinite(weight));
    if (first_flaw && !is_sound) atomicMin(first_flaw, i);
}

KERNEL(THREADS, RESIDENT_BLOCKS) residual(Tiled pattern, const Narrow* __restrict__ in_units, const T* __restrict__ weights,
                                          const T* __restrict__ b, const T* __restrict__ x, T* __restrict__ r) {
    multiply_tile(pattern, in_units, x, [=](u32 i, T sum) { r[i] = b[i] - T(Wide(sum) * unit(weights[i])); });
}

KERNEL(THREADS, RESIDENT_BLOCKS) step(Tiled pattern, const Narrow* __restrict__ in_units, const T* __restrict__ weights, const T* start,
                                      double length, const T* __restrict__ b, const T* x, T* __restrict__ y) {
    multiply_tile(pattern, in_units, x, [=](u32 i, T sum) {
        const T weight = weights[i], own_b = b ? b[i] : T(0), own_start = start ? start[i] : T(0);
        const T residual = own_b - T(Wide(sum) * unit(weight));
        y[i] = own_start + weight * residual * Real(length);
    });
}

KERNEL(THREADS, RESIDENT_BLOCKS) add_product(Tiled pattern, const T* __restrict__ values, const T* __restrict__ start,
                                             const T* __restrict__ x, T* __restrict__ y) {
    multiply_tile(pattern, values, x, [=](u32 i, T sum) { y[i] = start[i] + sum; });
}

// In the rest, a thread owns an element.

KERNEL(THREADS) weighted(u64 len, const T* weights, double length, const T* b, T* y) {
    const u64 i = thread_in_grid();
    if (i < len) y[i] = weights[i] * b[i] * Real(length);
}

KERNEL(THREADS) add(u64 len, const T* x, const T* d, T* y) {
    const u64 i = thread_in_grid();
    if (i < len) y[i] = x[i] + d[i];
}

KERNEL(THREADS) noise(u64 len, T* x) {
    const u64 i = thread_in_grid();
    if (i < len) x[i] = T(Real(scramble(i) * 0x1p-30 - 1));
}
