// The pressure's coupling; `Coupling` in mod.rs says what each kernel computes. It needs rows.cuh.

// A thread owns a cell. It solves blockᵀ w = e by Gauss-Jordan elimination with partial pivoting, and scales w.
KERNEL(THREADS) quasi_impes(Rows a, const T* __restrict__ values, u32 pressure_index, T* weights) {
    const u64 cell = thread_in_grid();
    if (cell >= a.len) return;
    const u32 position = find(a.columns, a.offsets[cell], a.offsets[cell + 1], cell);
    T rows[B][B + 1];
    for (u32 i = 0; i < B; ++i) {
        for (u32 j = 0; j < B; ++j) rows[i][j] = position == NONE ? T(0) : values[(u64(position) * B + j) * B + i];
        rows[i][B] = T(i == pressure_index);
    }
    for (u32 k = 0; k < B; ++k) {
        u32 largest = k;
        for (u32 i = k + 1; i < B; ++i) largest = modulus(rows[i][k]) > modulus(rows[largest][k]) ? i : largest;
        for (u32 j = k; j <= B; ++j) {
            const T moved = rows[largest][j];
            rows[largest][j] = rows[k][j];
            rows[k][j] = moved;
        }
        for (u32 i = 0; i < B; ++i) {
            const T multiple = quotient(rows[i][k], rows[k][k]);
            for (u32 j = k; j <= B && i != k; ++j) rows[i][j] -= multiple * rows[k][j];
        }
    }

    T own[B];
    auto largest = modulus(T(0));
    for (u32 i = 0; i < B; ++i) {
        own[i] = quotient(rows[i][B], rows[i][i]);
        largest = max(largest, modulus(own[i]));
    }
    bool is_sound = true;
    for (u32 i = 0; i < B; ++i) {
        own[i] = own[i] * (1 / largest);
        is_sound &= isfinite(own[i]);
    }
    for (u32 i = 0; i < B; ++i) weights[cell * B + i] = is_sound ? own[i] : T(1);
}

// A group of lanes owns a cell's row.
KERNEL(THREADS) take_columns(Rows a, const T* __restrict__ values, u32 pressure_index, const T* __restrict__ weights, T* columns, T* combined) {
    const Row row(a);
    FOR_EACH_POSITION(k, row) {
        T sum = 0;
        UNROLL for (u32 r = 0; r < B; ++r) {
            const T value = values[(u64(k) * B + r) * B + pressure_index];
            columns[u64(k) * B + r] = value;
            sum += weights[row.index * B + r] * value;
        }
        combined[k] = sum;
    }
}

// A thread owns a cell.
KERNEL(THREADS) combine(u64 cells, const T* __restrict__ weights, const T* __restrict__ r, T* combined) {
    const u64 cell = thread_in_grid();
    if (cell >= cells) return;
    T sum = 0;
    UNROLL for (u32 equation = 0; equation < B; ++equation) sum += weights[cell * B + equation] * r[cell * B + equation];
    combined[cell] = sum;
}

// A thread owns an equation.
KERNEL(THREADS) subtract_pressure(Rows a, const T* __restrict__ columns, const T* __restrict__ r, const T* __restrict__ p, T* remainder) {
    const u64 i = thread_in_grid();
    if (i >= u64(a.len) * B) return;
    T rest = r[i];
    _Pragma("unroll 4") for (u32 k = a.offsets[i / B], end = a.offsets[i / B + 1]; k < end; ++k) rest -= columns[u64(k) * B + i % B] * p[a.columns[k]];
    remainder[i] = rest;
}

// A thread owns a cell.
KERNEL(THREADS) add_pressure(u64 cells, u32 pressure_index, const T* p, T* z) {
    const u64 cell = thread_in_grid();
    if (cell < cells) z[cell * B + pressure_index] += p[cell];
}
