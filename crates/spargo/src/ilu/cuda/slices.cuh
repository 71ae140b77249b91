// How a warp divides a slice among its lanes.
//
// B consecutive lanes form a group, which handles one block at a time, a row or a column of it to a lane.
// An array of blocks is stored as B planes: entry (r, c) of block q is at c * plane + q * B + r.

constexpr u32 AREA = B * B;
constexpr u32 GROUPS = WARP / B;

struct Triangle {
    const Slice* starts;
    const u32* rows;     // for each slot, its row, with COUPLED
    const u32* sources;  // for each block, the slot that it multiplies, or NONE
    Stored* values;
    u64 plane, slices;
};

struct Matrix {
    const u32 *offsets, *splits, *columns;
    const T* values;
    T* work;  // replaces the values of coupled rows; it may be the same array

    const T* values_of(u32 marked_row) const { return marked_row & COUPLED ? work : values; }
};

inline u32 group() { return lane() / B; }
inline u32 component() { return lane() % B; }
inline T in_group(T x, u32 component) { return B == 1 ? x : from_lane(x, group() * B + component); }

// Consecutive warps are on different multiprocessors, which spreads each level over the whole GPU.
// The shuffle tells the compiler that the lanes agree, which spares later ones their tests for divergence.
inline u32 warp_in_grid() { return from_lane(threadIdx.x / WARP, 0) * gridDim.x + blockIdx.x; }
inline u32 warps_in_grid() { return blockDim.x / WARP * gridDim.x; }

// A lane's share of a slice. Each row is dealt out among `parts` groups, and part 0 leads.
// At turn t = 0, 1, ... the warp handles `rows * parts` consecutive blocks.
struct Share {
    u32 first, end, rows, parts = 1, part, slot;

    Share(Slice slice, Slice next) : first(slice.block), end(next.block), rows(next.slot - slice.slot) {
        part = group() >= rows;
        if (end - first > rows * DEPTH) {
            parts = min(GROUPS / rows, (end - first - 1) / (rows * DEPTH) + 1);
            part = group() / rows;
        }
        slot = slice.slot + group() - part * rows;
    }

    bool leads() const { return part == 0; }
    bool takes_part() const { return part < parts; }
    bool warp_has(u32 turn) const { return first + turn * rows * parts < end; }
    u32 block(u32 turn) const { return first + turn * rows * parts + group(); }
    bool has(u32 turn) const { return takes_part() && block(turn) < end; }
    u32 entry(u32 turn) const { return turn * parts + part; }

    // In the leading part, the sum over a row's parts.
    T total(T x) const {
        for (u32 distance = 1; distance < parts; distance *= 2) {
            const T other = from_lane(x, lane() + distance * rows * B);
            if (part + distance < parts) x += other;
        }
        return x;
    }
};

// Deals the slices out to the warps in turn. Each slice's bounds are fetched during the one before.
template <class Work> void for_each_slice(const Triangle& triangle, Work work) {
    u32 s = warp_in_grid();
    if (s >= triangle.slices) return;
    Slice slice = triangle.starts[s], next = triangle.starts[s + 1];
    do {
        const Share share(slice, next);
        s += warps_in_grid();
        if (s < triangle.slices) slice = triangle.starts[s], next = triangle.starts[s + 1];
        work(share);
    } while (s < triangle.slices);
}
