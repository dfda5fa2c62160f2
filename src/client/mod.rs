//! What users hold: a retrier and its calls.

mod call;
mod machine;
mod retrier;

pub use call::Call;
pub(crate) use machine::Machine;
pub use retrier::{Retrier, Usage};
