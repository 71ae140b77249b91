// The fronts of a factor, as plan.rs lays them out. It needs view.cuh.
//
// A front's rows are cut into slabs of 32, which start anew after its pivots. Its panel is stored by columns. Its update is
// a lower triangle, packed by columns. Nothing is ever added into another front's memory: each front gathers from its
// children, in their order, so the sums are the same on every run.
//
// A square front is two such triangles: its own lower one, and that of its adjoint.

struct Front {
    u64 panel, update;
    u32 first_column, pivots, first_row, rows, first_slab, parent;

    u32 height() const { return pivots + rows; }
    u32 pivot_slabs() const { return (pivots + WARP - 1) / WARP; }
    u32 slabs() const { return pivot_slabs() + (rows + WARP - 1) / WARP; }
    u32 start_of(u32 slab) const { return slab < pivot_slabs() ? slab * WARP : min(height(), pivots + (slab - pivot_slabs()) * WARP); }

    // The first slab in a row of tiles of this side, which start anew after the pivots too.
    u32 slab_of(u32 tile, u32 side) const {
        const u32 pivot_tiles = (pivots + side - 1) / side;
        return tile < pivot_tiles ? tile * (side / WARP) : pivot_slabs() + (tile - pivot_tiles) * (side / WARP);
    }
};

// A tile of a front, by its row and its column.
struct Task {
    u32 front;
    unsigned short i, j;
};

// The rows of one child that land in a slab. They are consecutive in the child, from `first` on.
struct Link {
    u64 update;
    u32 first_row, rows, first, mask;

    bool has(u32 row) const { return mask >> row & 1; }
    u32 index_of(u32 row) const { return first + __popc(mask & ((1u << row) - 1)); }
};

struct Slab {
    u32 front, first_link;
};

inline u64 packed(u32 row, u32 column, u32 rows) { return u64(column) * (2 * u64(rows) - column - 1) / 2 + row; }

// The columns of a square that a lane gathers at once.
constexpr int BUNCH = 16;

struct Tree {
    const Front* __restrict__ fronts;
    const Slab* __restrict__ slabs;
    const Link* __restrict__ links;
    const u32 *__restrict__ rows, *__restrict__ order;
    T *panels, *updates;
    // What one triangle has of each.
    u64 panels_len, updates_len, slab_count;

    // The same tree with the panels and the updates of triangle 0 or 1.
    Tree triangle(u32 t) const { return {fronts, slabs, links, rows, order, panels + t * panels_len, updates + t * updates_len}; }

    // Adds what the children bring to this lane's row of one slab, in the columns from `first` on of another.
    void extend_add(T (&sums)[BUNCH], u32 row_slab, u32 column_slab, u32 first) const {
        u32 p = slabs[row_slab].first_link, q = slabs[column_slab].first_link;
        const u32 p_end = slabs[row_slab + 1].first_link, q_end = slabs[column_slab + 1].first_link;
        while (p < p_end && q < q_end) {
            const Link down = links[p], across = links[q];
            p += down.update <= across.update;
            q += across.update <= down.update;
            if (down.update != across.update || (across.mask >> first & 0xffff) == 0) continue;
            const u32 i = down.index_of(lane()), wanted = down.has(lane()) ? across.mask >> first : 0;
            u32 j = across.index_of(first);
            const T* at = updates + down.update + packed(i, j, down.rows);
            T terms[BUNCH];
            UNROLL for (int c = 0; c < BUNCH; ++c) {
                terms[c] = wanted >> c & 1 && i >= j ? load_once(at) : T{};
                if (wanted >> c & 1) at += down.rows - ++j;
            }
            UNROLL for (int c = 0; c < BUNCH; ++c) sums[c] += terms[c];
        }
    }
};

// Which triangle of a matrix's pattern stands for the whole, as in entries.rs.
struct StoredTriangle {
    u32 is_upper, is_whole, is_transposed;
};

// From the matrix's rows to the panels.
struct Numbering {
    // The factor's column for each row of the matrix, and the front of each such column.
    const u32 *__restrict__ numbers, *__restrict__ owners;

    // The panels' entry in a row and a column of the factor, on or below the diagonal.
    T& entry(const Tree& tree, u32 row, u32 column) const {
        const Front front = tree.fronts[owners[column]];
        u32 position = row - front.first_column;
        if (position >= front.pivots) position = front.pivots + lower_bound(tree.rows + front.first_row, 0, front.rows, row);
        return tree.panels[front.panel + u64(column - front.first_column) * front.height() + position];
    }
};

static_assert(sizeof(Front) == 40 && sizeof(Link) == 24 && sizeof(Slab) == 8 && sizeof(Task) == 8);
static_assert(sizeof(Tree) == 80 && sizeof(StoredTriangle) == 12 && sizeof(Numbering) == 16);
