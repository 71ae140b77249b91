//! Message passing on graphs: generalised SpMM and SDDMM, a softmax over incoming edges, and their gradients.
//!
//! A [`Message`] is an [`Op`] of two [`Operand`]s, each taken from an edge `e = (u → v)` or from one of its ends.
//!
//! | method of [`Graph`] | computes |
//! |---|---|
//! | [`gspmm`](Graph::gspmm) | `out[v] = reduce message(e)` over the edges into `v`, without storing a message |
//! | [`gsddmm`](Graph::gsddmm) | `out[e] = message(e)` |
//! | [`edge_softmax`](Graph::edge_softmax) | `out[e] = exp s[e] / Σ exp s[f]` over the edges `f` into `v` |
//!
//! ```
//! use spargo::graph::{Graph, Message, Op, Operand::{Edge, Source}, Reduce};
//! use spargo::{Tensor, Vector};
//!
//! // 0 → 2, 1 → 2 and 2 → 0
//! let graph = Graph::from_coo(3, 3, &Vector::from(vec![0, 1, 2]), &Vector::from(vec![2, 2, 0]))?;
//! let x = Tensor::new(&[3, 2], vec![1.0, 2.0, 3.0, 4.0, 5.0, 6.0])?;
//! let w = Tensor::new(&[3], vec![10.0, 1.0, 2.0])?;
//! let y = graph.gspmm(&Message::new(Op::Mul, Source(&x), Edge(&w))?, Reduce::Sum)?;
//! assert_eq!(y.values().as_slice()?, [10.0, 12.0, 0.0, 0.0, 13.0, 24.0]);
//! # Ok::<(), spargo::Error>(())
//! ```
//!
//! An array's first axis counts nodes or edge ids, and the others broadcast as in NumPy. A node with no incoming
//! edge gets 0. Infinities are kept, a NaN propagates, and a tie goes to the lowest edge id.

mod adjacency;
mod backward;
mod cpu;
mod cuda;
mod forward;
mod indices;
mod message;
mod plan;
mod space;
mod structure;
mod walk;

pub use self::{
    message::{Message, Op, Operand, Reduce},
    structure::Graph,
};
