// The plan, as in `plan.rs`.

struct alignas(16) Piece { u32 begin, len, row, slot; };
struct Split { u32 begin, len, row, first_slot, parts; };
