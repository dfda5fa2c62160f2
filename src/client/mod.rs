//! What users hold: a retrier, with its lock and its labelled keys, and its calls.

mod call;
mod labelled;
mod machine;
mod receipts;
mod retrier;

pub use call::Call;
pub(crate) use machine::Machine;
pub use receipts::{BodySlot, Charge};
pub use retrier::Retrier;
