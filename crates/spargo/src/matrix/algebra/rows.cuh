// Compressed rows, and the groups of lanes that share a row. It needs only the prelude.

// It is `RowsArgument` in cuda.rs.
struct Rows {
    const u32 *__restrict__ offsets, *__restrict__ columns;
    u32 len;
    // The lanes that share a row: a power of two, up to a warp.
    u32 lanes;
};
static_assert(sizeof(Rows) == 24);

// A row, as one lane of its group sees it. The groups past the last row get an empty one, so that whole warps can shuffle.
struct Row {
    u32 index, begin, end;
    u32 lanes, part;
    bool exists;

    // With `repeats`, so many groups in turn have the same row.
    explicit Row(const Rows& rows, u32 repeats = 1) : lanes(rows.lanes), part(threadIdx.x & (rows.lanes - 1)) {
        const u64 own = group_of(rows) / repeats;
        exists = own < rows.len;
        index = exists ? own : 0;
        begin = exists ? rows.offsets[index] : 0;
        end = exists ? rows.offsets[index + 1] : 0;
    }

    static u64 group_of(const Rows& rows) { return thread_in_grid() >> (__ffs(rows.lanes) - 1); }

    // Whether this lane is the one that writes the row's results.
    bool leads() const { return exists && part == 0; }

    // Every lane of a warp must make these calls together.
    template <class S> S sum(S x) const { return sum_over_lanes(x, lanes); }
    template <class S> S largest(S x) const { return over_lanes(x, [](S a, S b) { return max(a, b); }, lanes); }
    u32 votes(bool holds) const { return __ballot_sync(ALL_LANES, holds) >> (lane() - part) & ALL_LANES >> (WARP - lanes); }

    // Calls `write(k, rank)` for each position k of the row that is kept, where the rank counts the earlier ones that are.
    template <class Keep, class Write> void compact(Keep keep, Write write) const {
        const u32 longest = max_over_lanes(end - begin);
        u32 earlier = 0;
        for (u32 first = 0; first < longest; first += lanes) {
            const u32 k = begin + first + part;
            const bool is_kept = first + part < end - begin && keep(k);
            const u32 kept = votes(is_kept);
            if (is_kept) write(k, earlier + __popc(kept & ((1u << part) - 1)));
            earlier += __popc(kept);
        }
    }
};

// This lane's positions in a row.
#define FOR_EACH_POSITION(k, row) for (u32 k = row.begin + row.part; k < row.end; k += row.lanes)
