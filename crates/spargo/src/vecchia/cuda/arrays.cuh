// The samples, and the columns of T.

// Each site's samples are consecutive, and start on a Pair. If none is held out, that range is at their end.
struct Samples {
    const T* values;
    const double* means;
    // Which values are guesses, in the same layout; or null.
    const bool* gaps;
    u64 stride, centers;
    u32 count, sites, held_out_begin, held_out_end;

    const T* of(u32 site) const { return values + site * stride; }
    bool is_gap(u32 site, u32 sample) const { return gaps[site * stride + sample]; }
    bool trains(u32 sample) const { return sample < count && sample - held_out_begin >= held_out_end - held_out_begin; }
};

// Its block has a slot for each neighbour, in order, and then one for its own site, which also pads the block.
struct Column {
    u32 begin, size, diagonal;

    u32 position(u32 slot) const { return slot + 1 >= size ? diagonal : begin + slot + (begin + slot >= diagonal); }
    u32 slot(u32 position) const { return position == diagonal ? size - 1 : position - begin - (position > diagonal); }
};

struct Columns {
    const u32 *offsets, *sites, *diagonals;

    Column operator[](u32 j) const { return {offsets[j], offsets[j + 1] - offsets[j], diagonals[j]}; }
};
