//! Who fills the database: every live key of one member, and the writes of some seconds.

mod reading;
pub mod tally;

pub use self::reading::measure;
