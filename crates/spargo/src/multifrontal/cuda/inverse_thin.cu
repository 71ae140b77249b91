// The start and the end of a selected inversion, and its thin fronts. It needs inverse.cuh and symmetry.cuh.

// Thread j finds row j of V, which mirrors the solution of C x = eⱼ within its tile. A block of C is a slab if SIGNED, and else one entry.
KERNEL(THREADS) invert_squares(Tree tree, Numbering numbering, u32 n, Inversion inversion) {
    constexpr u32 BLOCK = SIGNED ? WARP : 1;
    if (thread_in_grid() >= n) return;
    const InverseFront front = {tree.fronts[numbering.owners[thread_in_grid()]], tree, inversion};
    const u32 row = thread_in_grid() - front.first_column, j = row % TILE, corner = row - j;
    const u32 size = min(TILE, front.pivots - corner);
    const auto c = [&](u32 i, u32 k) { return as<Wide>(load_constant(front.factor(corner + i, corner + k))); };

    // The zeros before entry j are computed too, so that the threads of a tile all read the same entry of C.
    Wide x[TILE];
    NO_UNROLL for (u32 first = 0; first < size; first += BLOCK) {
        const u32 end = min(size, first + BLOCK);
        Wide rests[BLOCK];
        NO_UNROLL for (u32 i = first; i < end; ++i) {
            Wide rest = Wide(i == j);
            _Pragma("unroll 8") for (u32 k = 0; k < first; ++k) rest -= c(i, k) * x[k];
            rests[i - first] = rest;
        }
        NO_UNROLL for (u32 i = first; i < end; ++i) {
            Wide solved = SIGNED ? Wide{} : rests[0] * (1 / real(c(i, i)));
            for (u32 k = first; SIGNED && k < end; ++k) solved += c(i, k) * rests[k - first];
            x[i] = solved;
        }
    }
    for (u32 i = 0; i < size; ++i) *front.inverse(row, corner + i) = as<T>(mirror(x[i]));
}

// Rows of a panel that all lanes read. The padding spreads them over the banks.
using Lines = T[WARP][BUNCH + 2];

// x −= Σ z[e] × lines[first + e], in so many columns.
inline void subtract_lines(T (&x)[BUNCH], const T (&z)[BUNCH], const Lines& lines, u32 first, u32 columns) {
    UNROLL for (u32 left = 0; left < BUNCH; left += 4) {
        if (left >= columns) break;
        UNROLL for (u32 e = 0; e < BUNCH; ++e)
            UNROLL for (u32 c = left; c < left + 4; ++c) x[c] -= z[e] * lines[first + e][c];
    }
}

// A warp owns one front, and a lane one row of a slab at a time. The slab of the pivots needs the others, and comes last.
KERNEL(THREADS) invert_thin(Tree tree, const u32* __restrict__ listed, u32 count, Inversion inversion) {
    __shared__ __align__(16) Lines all_lines[THREADS / WARP];
    if (thread_in_grid() / WARP >= count) return;
    Lines& lines = all_lines[threadIdx.x / WARP];
    const InverseFront front = {tree.fronts[listed[thread_in_grid() / WARP]], tree, inversion};
    const Source inherited = front.inherited();
    const bool has_children = front.has_children();
    const auto fill_lines = [&](bool has_line, auto entry) {
        T line[BUNCH];
        UNROLL for (u32 c = 0; c < BUNCH; ++c) line[c] = has_line && c < front.pivots ? entry(c) : T{};
        __syncwarp();
        UNROLL for (u32 c = 0; c < BUNCH; ++c) lines[lane()][c] = line[c];
        __syncwarp();
    };

    for (u32 down = front.slabs(); down-- > 0;) {
        // 1. Start from B. A lane without a row repeats the last one.
        const u32 end = front.start_of(down + 1), i = min(front.start_of(down) + lane(), end - 1);
        const bool has_row = front.start_of(down) + lane() < end;
        T x[BUNCH];
        UNROLL for (u32 c = 0; c < BUNCH; ++c) x[c] = (SEEDED || down == 0) && c < front.pivots ? front.start<T>(i, c) : T{};

        // 2. Subtract Z(i,k) C(k,:) for each row k below the pivots. Of 32 such rows, each lane looks up where one is.
        const Source source = down == 0 ? front.own() : inherited;
        const u32 position = source.position(i);
        const T* own_column = source.column(position);
        for (u32 top = front.pivots; top < front.height(); top += WARP) {
            const u32 size = min(WARP, front.height() - top);
            const u32 known_position = source.position(top + min(lane(), size - 1));
            const T* known_column = source.column(known_position);
            fill_lines(lane() < size, [&](u32 c) { return *front.factor(top + lane(), c); });
            NO_UNROLL for (u32 first = 0; first < size; first += BUNCH) {
                T z[BUNCH];
                UNROLL for (u32 e = 0; e < BUNCH; ++e) {
                    const u32 other = from_lane(known_position, first + e);
                    const T* other_column = from_lane(known_column, first + e);
                    z[e] = *(other > position ? own_column + other : other_column + position);
                }
                UNROLL for (u32 e = 0; e < BUNCH; ++e) {
                    const u32 k = top + first + e;
                    if (k > i) z[e] = mirror(z[e]);
                    else if (has_children && has_row) front.keep(i, k, z[e]);
                }
                subtract_lines(x, z, lines, first, front.pivots);
            }
        }
        if (SEEDED && down == 0) {
            fill_lines(has_row, [&](u32 c) { return x[c]; });
            const auto t = [&](u32 r, u32 c) -> T& { return lines[r][c]; };
            const auto h = [&](u32 r, u32 c) -> T& { return lines[BUNCH + r][c]; };
            front.complete<T>(0, front.pivots, t, h, lane(), WARP, [] { __syncwarp(); });
            UNROLL for (u32 c = 0; c < BUNCH; ++c) x[c] = lines[i][c];
        }

        // 3. Multiply by C₁₁⁻¹ = Vᴴ.
        fill_lines(lane() < front.pivots, [&](u32 c) { return mirror(*front.inverse(c, lane())); });
        T negated[BUNCH] = {};
        subtract_lines(negated, x, lines, 0, front.pivots);
        UNROLL for (u32 c = 0; c < BUNCH; ++c) if (has_row && c < front.pivots) front.store(i, c, T{} - negated[c]);
        __syncwarp();
    }
}

// Thread v takes the diagonal entry in row v, and the entry at position v of a pattern that has `len`.
KERNEL(THREADS) collect(Tree tree, Numbering numbering, u32 n, Inversion inversion, Matrix pattern, u64 len, u32 is_transposed, T* diagonal, T* entries) {
    tree.panels = inversion.panels;
    const auto entry = [&](u32 i, u32 j) {
        const u32 row = numbering.numbers[i], column = numbering.numbers[j];
        const T value = numbering.entry(tree, max(row, column), min(row, column));
        const T unscaled = SIGNED ? as<T>(as<Wide>(value) * decltype(real(Wide{}))(inversion.scales[i] * inversion.scales[j])) : value;
        return (row < column) != is_transposed ? mirror(unscaled) : unscaled;
    };
    const u64 v = thread_in_grid();
    if (v < n) diagonal[v] = entry(v, v);
    if (v >= len) return;
    u32 i, j;
    pattern.place_of(v, i, j);
    entries[v] = entry(i, j);
}
