// What the two coarsenings share. It needs rows.cuh.

// As `scramble` in random.rs.
inline u32 scramble(u32 x) {
    x = (x + 1) * 0x2c1b3c6d & 0x7fffffff;
    x = (x ^ x >> 15) * 0x297a2d39 & 0x7fffffff;
    return x ^ x >> 14;
}

// As `rank` in random.rs.
inline u64 rank(double size, u32 index) { return u64(__float_as_uint(float(size) * (1 + 0x3p-17f)) >> 8) << 32 | scramble(index); }

// The arrays of a matrix that is being written. It is `Output` in launch.rs.
template <class Value> struct Output {
    const u32* offsets;
    u32* columns;
    Value* values;
};
static_assert(sizeof(Output<double>) == 24);
