// Fronts with few pivots and rows, of which the lower levels have very many. A warp owns one, and a lane one row of a slab at a time.

using Row = T[BUNCH];

// Rows of the panel that all lanes read, by columns.
using Lines = T[BUNCH][WARP];

KERNEL(THREADS) eliminate(Tree tree, const u32* __restrict__ listed, u32 count, Lifting lifting) {
    __shared__ __align__(16) Lines all_lines[THREADS / WARP];
    if (thread_in_grid() / WARP >= count) return;
    Lines& lines = all_lines[threadIdx.x / WARP];
    const Front front = tree.fronts[listed[thread_in_grid() / WARP]];
    const u32 k = front.pivots, m = front.height();
    const auto is_inside = [&](u32 slab) { return front.start_of(slab) + lane() < front.start_of(slab + 1); };
    const auto row_at = [&](u32 slab) { return tree.panels + front.panel + front.start_of(slab) + lane(); };
    Row x;
    const auto load = [&](u32 slab) {
        UNROLL for (u32 c = 0; c < BUNCH; ++c) x[c] = c < k && is_inside(slab) ? row_at(slab)[c * m] : T{};
    };

    // The diagonal of `lines` gets the reciprocals.
    for (u32 slab = 0; slab < front.slabs(); ++slab) {
        load(slab);
        tree.gather(x, front.first_slab + slab, front.first_slab, 0);
        UNROLL for (u32 c = 0; c < BUNCH; ++c) {
            if (c >= k) break;
            if (slab == 0) {
                // The panel still has the matrix's own diagonal entry.
                if (LIFTS && lane() == c) x[c] = T(lifting(real(x[c]), real(row_at(0)[c * m]), true));
                const Root root(from_lane(real(x[c]), c));
                x[c] = lane() == c ? T{root.value} : x[c] * root.reciprocal;
                lines[c][lane()] = lane() == c ? T{root.reciprocal} : x[c];
                __syncwarp();
            } else {
                x[c] = x[c] * real(lines[c][c]);
            }
            if (is_inside(slab)) row_at(slab)[c * m] = x[c];
            UNROLL for (u32 j = c + 1; j < BUNCH; ++j) x[j] -= x[c] * conj(lines[c][j]);
        }
    }

    for (u32 across = 1; across < front.slabs(); ++across) {
        for (u32 down = across; down < front.slabs(); ++down) {
            load(down);
            if (down == across) {
                __syncwarp();
                UNROLL for (u32 c = 0; c < BUNCH; ++c) lines[c][lane()] = x[c];
                __syncwarp();
            }
            const u32 i = (down - 1) * WARP + lane();
            NO_UNROLL for (u32 first = 0, j = (across - 1) * WARP; first < WARP && j < front.rows; first += BUNCH) {
                Row sums = {};
                tree.gather(sums, front.first_slab + down, front.first_slab + across, first);
                UNROLL for (u32 c = 0; c < BUNCH; ++c) {
                    if (c >= k) break;
                    UNROLL for (u32 e = 0; e < BUNCH; ++e) sums[e] -= x[c] * conj(lines[c][first + e]);
                }
                T* at = tree.updates + front.update + packed(i, j, front.rows);
                UNROLL for (u32 e = 0; e < BUNCH; ++e, at += front.rows - ++j) if (j <= i && i < front.rows) *at = sums[e];
            }
        }
    }
}
