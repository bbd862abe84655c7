//! What is stored on a node or in etcd, or sent over the keeper's socket.

#[cfg(test)]
mod tests;
