// Looking up a sparse matrix's entries, and comparing them with their mirror images.

template <class R> R size(R x) { return abs(x) / 2; }
template <class R> R size(Complex<R> z) { return size(z.re) + size(z.im); }

struct Matrix {
    const u32 *__restrict__ offsets, *__restrict__ columns;
    const T* __restrict__ values;
    u32 block_rows, b;

    u64 len() const { return u64(offsets[block_rows]) * b * b; }

    void place_of(u64 position, u32& i, u32& j) const {
        const u32 block = b == 1 ? position : position / (b * b), within = position - u64(block) * b * b;
        i = row_containing(offsets, block_rows, block) * b + within / b;
        j = columns[block] * b + within % b;
    }

    T entry(u32 i, u32 j) const {
        const u32 block = find(columns, offsets[i / b], offsets[i / b + 1], j / b);
        return block == NONE ? T{} : values[(u64(block) * b + i % b) * b + j % b];
    }
};

// As in symmetry.rs.
template <class Entries> bool is_mirrored(const Entries& a, u32 i, u32 j, T value, Real tolerance, bool conjugates = true) {
    const T mirror = conjugates ? conj(a.entry(j, i)) : a.entry(j, i);
    const auto scale = [&] { return min(size(a.entry(i, i)), size(a.entry(j, j))); };
    return value == mirror || size(value - mirror) < tolerance * max(scale(), size(value));
}
