// Fronts with at most BUNCH pivots and few rows, of which the lower levels have very many. It needs fronts.cuh.
//
// A warp owns one front, and a lane one row of a slab at a time. A kernel has the parameters `tree`, the `listed` fronts, their
// `count`, and one of its own. It factors the panel slab by slab, and then calls `update_rest`.

using Row = T[BUNCH];

// Rows of the panel that all lanes read, by columns.
using Lines = T[BUNCH][WARP];

struct ThinFront : Front {
    const Tree& tree;

    // Whether this lane has a row in a slab.
    bool has_row(u32 slab) const { return start_of(slab) + lane() < start_of(slab + 1); }

    // This lane's entry of the panel.
    T& entry(u32 slab, u32 column) const { return (tree.panels + panel + start_of(slab) + lane())[column * height()]; }

    void load(Row& x, u32 slab) const {
        UNROLL for (u32 c = 0; c < BUNCH; ++c) x[c] = c < pivots && has_row(slab) ? entry(slab, c) : T{};
    }

    // This lane's row of the panel, with the children's updates added.
    void assemble(Row& x, u32 slab) const {
        load(x, slab);
        tree.extend_add(x, first_slab + slab, first_slab, 0);
    }

    // Entry (i, j) of the update is the children's contribution, less Σ L(i, c) mirrored(L(j, c), slab of j, c) over the finished panel L.
    template <class Mirrored> void update_rest(Lines& lines, Mirrored mirrored) const {
        for (u32 across = 1; across < slabs(); ++across) {
            for (u32 down = across; down < slabs(); ++down) {
                Row x;
                load(x, down);
                if (down == across) {
                    __syncwarp();
                    UNROLL for (u32 c = 0; c < BUNCH; ++c) lines[c][lane()] = mirrored(x[c], across, c);
                    __syncwarp();
                }
                NO_UNROLL for (u32 first = 0; first < WARP && (across - 1) * WARP + first < rows; first += BUNCH) {
                    Row sums = {};
                    tree.extend_add(sums, first_slab + down, first_slab + across, first);
                    UNROLL for (u32 c = 0; c < BUNCH; ++c) {
                        if (c >= pivots) break;
                        UNROLL for (u32 e = 0; e < BUNCH; ++e) sums[e] -= x[c] * lines[c][first + e];
                    }
                    store(sums, (down - 1) * WARP + lane(), (across - 1) * WARP + first);
                }
            }
        }
    }

    // Stores row i of the update in the columns from `first` on, as far as they are in its lower triangle.
    void store(const Row& sums, u32 i, u32 first) const {
        T* at = tree.updates + update + packed(i, first, rows);
        UNROLL for (u32 e = 0; e < BUNCH; ++e) {
            const u32 j = first + e;
            if (j <= i && i < rows) *at = sums[e];
            at += rows - (j + 1);
        }
    }
};
