// Checking and grouping indices. A thread owns one element.

// Notes the least thread for which a condition holds.
void note_first(bool holds, u32* first) {
    const u32 lanes = __ballot_sync(ALL_LANES, holds), k = thread_in_grid();
    if (lane() + 1 == __ffs(lanes) && k < load_fresh(first)) atomicMin(first, k);
}

// `firsts` starts as NONE, and gets the first index that is out of range and the first that descends.
KERNEL(THREADS) inspect(const Index* given, u32 len, u64 bound, u32* narrowed, u32* firsts) {
    const u64 k = thread_in_grid();
    note_first(k < len && u64(given[k]) >= bound, &firsts[0]);
    note_first(k < len && k > 0 && given[k] < given[k - 1], &firsts[1]);
    if (k < len) narrowed[k] = given[k];
}

// Where each key from 0 to `groups` starts among the sorted ones.
KERNEL(THREADS) find_offsets(const u32* keys, u32 len, u32 groups, u32* offsets) {
    const u64 group = thread_in_grid();
    if (group <= groups) offsets[group] = lower_bound(keys, 0, len, group);
}

KERNEL(THREADS) ungroup(const u32* offsets, u32 groups, u32 len, u32* keys) {
    const u64 k = thread_in_grid();
    if (k < len) keys[k] = row_containing(offsets, groups, k);
}
