//! Whether bytes that match their hash are an etcd database at all.

/// bbolt's. A database begins with two pages that each hold a `Meta`.
const MAGIC: u64 = 0xED0C_DAED;
const PAGE_HEADER: usize = 16;
const CHECKED_BYTES: usize = 56;
/// What `length_in` must be given.
pub const HEAD_BYTES: usize = PAGE_HEADER + CHECKED_BYTES + 8;

/// The length of the database that begins like this. etcd writes both pages of a snapshot afresh, so the first will do.
pub fn length_in(head: &[u8]) -> Option<u64> {
    let meta = head.get(PAGE_HEADER..HEAD_BYTES)?;
    let number =
        |at: usize, length: usize| meta[at..at + length].iter().rfold(0, |sum, byte| sum << 8 | u64::from(*byte));
    let is_meta = number(0, 4) == MAGIC && number(CHECKED_BYTES, 8) == checksum(&meta[..CHECKED_BYTES]);
    let (page_size, pages) = (number(8, 4), number(40, 8));
    is_meta.then(|| page_size.saturating_mul(pages))
}

/// FNV-1a.
fn checksum(bytes: &[u8]) -> u64 {
    bytes.iter().fold(0xcbf2_9ce4_8422_2325, |sum, byte| (sum ^ u64::from(*byte)).wrapping_mul(0x0100_0000_01b3))
}

#[cfg(test)]
pub fn head(length: u64) -> Vec<u8> {
    let meta = [MAGIC | 2 << 32, 4096, 3, 0, 2, length / 4096, 1].map(u64::to_le_bytes).concat();
    [&[0; PAGE_HEADER][..], &meta, &checksum(&meta).to_le_bytes()].concat()
}
