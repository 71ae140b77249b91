// Cuts the rows into pieces, and gives each a key to be sorted by. A thread owns a row.
//
// The key's low digit falls with the length, so that a warp's pieces end together. Long pieces come first, by how far
// along their row they lie: sources often ascend, and then those that run at once read the same part of the features.
// Short pieces follow in windows of consecutive rows, which keeps a graph's own locality.

u32 sort_key(u32 window, u32 len) { return window * LENGTHS + LENGTHS - 1 - min((len + 3) / 4, LENGTHS - 1); }

// A row's first piece takes the row's place, and further ones are appended. `used` counts those, and the split rows.
// The order in which rows claim them changes no result.
KERNEL(THREADS) cut(const u32* offsets, u32 rows, u32 limit, Piece* pieces, u32* keys, Split* splits, u64* used) {
    const u32 row = thread_in_grid();
    if (row >= rows) return;
    const u32 begin = offsets[row], len = offsets[row + 1] - begin;
    if (len <= limit) {
        pieces[row] = {begin, len, row, NONE};
        keys[row] = sort_key(2 * len > limit ? STAGES / 2 : STAGES + row / WINDOW, len);
        return;
    }
    const u32 parts = (len - 1) / max(limit, u32(sqrt(double(len)))) + 1;
    const u64 before = atomicAdd(used, u64(1) << 32 | (parts - 1));
    const u32 appended = before, split = before >> 32, first_slot = appended + split;
    splits[split] = {begin, len, row, first_slot, parts};
    for (u32 part = 0; part < parts; part++) {
        const u32 start = u64(len) * part / parts, end = u64(len) * (part + 1) / parts;
        const u32 place = part == 0 ? row : rows + appended + part - 1;
        pieces[place] = {begin + start, end - start, row, first_slot + part};
        keys[place] = sort_key((2 * part + 1) * STAGES / (2 * parts), end - start);
    }
}

KERNEL(THREADS) arrange(const Piece* pieces, const u32* order, u32 len, Piece* arranged) {
    const u64 k = thread_in_grid();
    if (k < len) arranged[k] = pieces[order[k]];
}
