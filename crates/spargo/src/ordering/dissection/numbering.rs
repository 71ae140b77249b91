//! Numbering a few vertices of a large graph, in a table that stays in the cache.

/// Numbers vertices in the order in which they are first seen.
pub(super) struct Numbering {
    /// Open addressing. A slot holds a vertex's number plus one, and is free if that is at most `forgotten`.
    slots: Vec<u32>,
    forgotten: u32,
    pub vertices: Vec<u32>,
}

impl Numbering {
    /// For up to `capacity` vertices at a time.
    pub fn new(capacity: usize) -> Self {
        Self {
            slots: vec![0; (2 * capacity + 1).next_power_of_two()],
            forgotten: 0,
            vertices: Vec::with_capacity(capacity),
        }
    }

    #[inline]
    pub fn number(&mut self, v: u32) -> usize {
        let mut slot = (u64::from(v).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 32) as usize;
        loop {
            slot &= self.slots.len() - 1;
            match self.slots[slot] {
                held if held <= self.forgotten => break,
                held if self.vertices[held as usize - 1] == v => return held as usize - 1,
                _ => slot += 1,
            }
        }
        self.vertices.push(v);
        self.slots[slot] = self.vertices.len() as u32;
        self.vertices.len() - 1
    }

    /// From here on, a vertex that was seen before gets a new number.
    pub fn forget(&mut self) {
        self.forgotten = self.vertices.len() as u32;
    }
}
