//! Brings deleted objects back: it reads them from a scratch copy of the past, and creates them through the live API.

pub mod create;
mod fresh;
pub mod object;
pub mod plan;
pub mod reading;
pub mod search;

#[cfg(test)]
mod tests;
