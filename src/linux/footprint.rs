//! Gives back the memory that a start or a piece of work has left behind.

use std::time::Duration;

const EVERY: Duration = Duration::from_secs(30);

pub async fn keep_small() -> std::convert::Infallible {
    loop {
        tokio::time::sleep(EVERY).await;
        release();
    }
}

/// glibc would keep for good the megabytes that the relay needs for seconds. Likewise each page of the program that has
/// ever run would stay mapped. Unmapped, it stays in the kernel's cache, so that no work has to wait for the disk.
#[allow(unsafe_code)]
fn release() {
    #[cfg(target_env = "gnu")]
    {
        use std::ffi::c_int;
        const MADV_DONTNEED: c_int = 4;
        unsafe extern "C" {
            safe static __ehdr_start: u8;
            safe static etext: u8;
            safe fn malloc_trim(pad: usize) -> c_int;
            fn madvise(start: *const u8, length: usize, advice: c_int) -> c_int;
        }
        malloc_trim(0);
        let (start, page) = (&raw const __ehdr_start, rustix::param::page_size());
        let length = ((&raw const etext).addr() - start.addr()) / page * page;
        // SAFETY: nothing up to the end of the code is ever written, so the file gives the same bytes again.
        unsafe { madvise(start, length, MADV_DONTNEED) };
    }
}
