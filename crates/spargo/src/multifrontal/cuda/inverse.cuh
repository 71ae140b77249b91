// What the kernels of a selected inversion share; ../inverse.rs has the mathematics. It needs fronts.cuh.
//
// Z has panels of its own, laid out as the factor's. A front reads the rest of its part from its parent's front, and keeps a copy in its
// update for its children. The square on the diagonal of each tile of Z starts as V = C⁻ᴴ of that square, and is the last to need it.
//
// SIGNED is for `Form::Signed`, and SEEDED for a gradient. Without HERMITIAN, each adjoint is a transpose.

template <class S> S mirror(S x) { return HERMITIAN ? conj(x) : x; }

inline const T* from_lane(const T* address, u32 lane) { return reinterpret_cast<const T*>(from_lane(u64(address), lane)); }

struct Inversion {
    T* panels;
    // For each row of each front, its position in the parent's front.
    const u32* relative;
    const double *scales, *signs;
    // 2 B = U Vᴴ.
    View seed_u, seed_v;
};

static_assert(sizeof(Inversion) == 128);

// The lower triangle of Z in a front, whose rows are given by their `positions` there. Without those, they are its own.
struct Source {
    const T *panel, *update;
    const u32* positions;
    u32 pivots, height;

    u32 position(u32 row) const { return positions ? load_constant(positions + row) : row; }

    // Where the column at a position would start if it had all rows. Its entry at another position is that much further on.
    const T* column(u32 position) const {
        return position < pivots ? panel + u64(position) * height : update + packed(0, position - pivots, height - pivots) - pivots;
    }
};

struct InverseFront : Front {
    const Tree& tree;
    const Inversion& inversion;

    const T* factor(u32 row, u32 column) const { return tree.panels + panel + u64(column) * height() + row; }
    T* inverse(u32 row, u32 column) const { return inversion.panels + panel + u64(column) * height() + row; }

    bool has_children() const { return tree.slabs[first_slab].first_link != tree.slabs[first_slab + slabs()].first_link; }

    // Where Z is in the columns of the pivots.
    Source own() const { return {inverse(0, 0), nullptr, nullptr, pivots, height()}; }

    // Where Z is in the other rows and columns, if there are any.
    Source inherited() const {
        if (rows == 0) return own();
        const Front above = tree.fronts[parent];
        return {inversion.panels + above.panel, tree.updates + above.update, inversion.relative + first_row - pivots, above.pivots, above.height()};
    }

    // Keeps an inherited entry of the lower triangle.
    void keep(u32 row, u32 column, T value) const { tree.updates[update + packed(row - pivots, column - pivots, rows)] = value; }

    // An entry of B. Unless it is SEEDED, that must be within a tile on the diagonal.
    template <class W> W start(u32 row, u32 column) const {
        if (!SEEDED) return as<W>(*inverse(row, column) * Real(SIGNED ? inversion.signs[first_column + column] : 1));
        const u32 i = tree.order[row < pivots ? first_column + row : tree.rows[first_row + (row - pivots)]];
        const u32 j = tree.order[first_column + column];
        W sum = {};
        for (u32 w = 0; w < inversion.seed_u.columns; ++w) sum += as<W>(inversion.seed_u.entry(i, w)) * conj(as<W>(inversion.seed_v.entry(j, w)));
        return sum * Real(0.5);
    }

    // Completes T = Z L from its lower triangle, in the square of `size` that starts at `first`. That gives the lower triangle of the
    // Hermitian H = Lᴴ T, and then T = V H. This thread is number `thread` of so many `threads`, which meet at `barrier`.
    template <class W, class Square, class Room, class Barrier>
    void complete(u32 first, u32 size, Square t, Room h, u32 thread, u32 threads, Barrier barrier) const {
        barrier();
        for (u32 e = thread; e < size * size; e += threads) {
            const u32 i = e / size, j = e % size;
            if (j > i) continue;
            W sum = {};
            for (u32 k = i; k < size; ++k) sum += conj(as<W>(*factor(first + k, first + i))) * t(k, j);
            h(j, i) = conj(sum);
            h(i, j) = i == j ? W(real(sum)) : sum;
        }
        barrier();
        for (u32 e = thread; e < size * size; e += threads) {
            const u32 i = e % size, j = e / size;
            W sum = {};
            for (u32 k = i; k < size; ++k) sum += as<W>(*inverse(first + i, first + k)) * h(k, j);
            t(i, j) = sum;
        }
        barrier();
    }

    void store(u32 row, u32 column, T value) const { *inverse(row, column) = HERMITIAN && row == column ? T(real(value)) : value; }
};
