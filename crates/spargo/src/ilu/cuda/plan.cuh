// What the analysis writes, and the factorization reads; plan.rs describes the layout.

// The mark on a row whose entries off the diagonal change.
constexpr u32 COUPLED = 1u << 31;

// Where a slice starts.
struct __align__(8) Slice { u32 slot, block; };

// One coupled row of a slice, or with NONE as its member, all of a plain slice.
struct __align__(8) Task { u32 slice, member; };
