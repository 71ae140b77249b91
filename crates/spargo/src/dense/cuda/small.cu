// Batches of matrices of at most N ≤ 32 rows. N consecutive lanes own a matrix, and each holds one row of it in registers.

using Row = T[N];

// A warp's matrices side by side, a column of each to a line. The padding keeps a transposition free of bank conflicts.
using Lines = T[N][WARP + 1];

inline u32 own_row() { return lane() % N; }
inline u32 leader() { return lane() - own_row(); }

void transpose(Row& x, Lines& lines) {
    __syncwarp();
    UNROLL for (u32 c = 0; c < N; ++c) lines[c][lane()] = x[c];
    __syncwarp();
    UNROLL for (u32 c = 0; c < N; ++c) x[c] = lines[own_row()][leader() + c];
    __syncwarp();
}

// Calls work(c, address) for this lane's entries of the lower triangle, such that consecutive lanes have consecutive
// addresses. In a matrix that is stored by rows, they are of a column.
template <class Work> void for_each_entry(const View& a, u32 matrix, Work work) {
    const u32 i = own_row(), n = matrix < a.count && i < a.rows ? a.rows : 0;
    const bool by_rows = a.by_rows();
    const u32 begin = by_rows ? i : 0, end = by_rows ? n : min(n, i + 1);
    T* at = (by_rows ? a.at(0, i) : a.at(i, 0)) + matrix * a.matrix_step;
    UNROLL for (u32 c = 0; c < N; ++c, at += by_rows ? a.row_step : a.column_step) if (c >= begin && c < end) work(c, at);
}

void load_row(Row& x, const View& a, u32 matrix, Lines& lines) {
    UNROLL for (u32 c = 0; c < N; ++c) x[c] = {};
    for_each_entry(a, matrix, [&](u32 c, const T* at) { x[c] = *at; });
    if (a.by_rows()) transpose(x, lines);
}

KERNEL(THREADS) factor(View a, Status status) {
    __shared__ __align__(16) Lines all_lines[THREADS / WARP];
    Lines& lines = all_lines[threadIdx.x / WARP];
    const u32 matrix = thread_in_grid() / N;
    Row x;
    load_row(x, a, matrix, lines);
    u32 failure = NONE;
    UNROLL for (u32 c = 0; c < N; ++c) {
        if (c >= a.rows) break;
        const auto pivot = from_lane(real(x[c]), leader() + c);
        if (!is_sound_pivot(pivot)) failure = min(failure, c);
        const Root root(pivot);
        lines[c][lane()] = x[c] = own_row() == c ? T{root.value} : x[c] * root.reciprocal;
        __syncwarp();
        UNROLL for (u32 j = c + 1; j < N; ++j) x[j] -= x[c] * conj(lines[c][leader() + j]);
    }
    if (matrix < a.count && own_row() < a.rows) {
        // The diagonal entry is read again, since to keep it would cost a third more registers.
        const T* entry = a.at(own_row(), own_row()) + matrix * a.matrix_step;
        status.check_pivot(real(lines[own_row()][lane()]), real(*entry));
    }
    if (a.by_rows()) {
        UNROLL for (u32 c = 0; c < N; ++c) x[c] = lines[own_row()][leader() + c];
    }
    for_each_entry(a, matrix, [&](u32 c, T* at) { *at = x[c]; });
    if (failure != NONE && matrix < a.count && own_row() == 0) status.report(matrix, failure);
}

// B = L⁻¹ B. The lanes of a matrix take `share` right-hand sides, and `groups` such groups take all.
KERNEL(THREADS) solve(View l, View b, u32 share, u32 groups) {
    __shared__ Lines all_lines[THREADS / WARP];
    const u32 matrix = min(thread_in_grid() / N / groups, u64(l.count)), first = thread_in_grid() / N % groups * share, i = own_row();
    Row x;
    load_row(x, l, matrix, all_lines[threadIdx.x / WARP]);
    auto reciprocal = real(T{1});
    UNROLL for (u32 c = 0; c < N; ++c) if (c == i) reciprocal = real(x[c]);
    reciprocal = 1 / reciprocal;
    for (u32 column = first; column < first + share; ++column) {
        T* at = matrix < l.count && i < b.rows && column < b.columns ? b.at(i, column) + matrix * b.matrix_step : nullptr;
        T rest = at ? *at : T{};
        UNROLL for (u32 c = 0; c + 1 < N; ++c) {
            const T solved = from_lane(rest * reciprocal, leader() + c);
            if (c < i) rest -= l.meaning(x[c]) * solved;
        }
        if (at) *at = rest * reciprocal;
    }
}
