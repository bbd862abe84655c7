//! Keeps a static glibc from loading the machine's name service modules, which are built for another and can crash it.

use std::ffi::{c_char, c_int};

/// Must come before any thread. `passwd` is where the home folder is looked up if HOME is not set.
#[allow(unsafe_code)]
pub fn keep_builtin() {
    unsafe extern "C" {
        fn __nss_configure_lookup(database: *const c_char, services: *const c_char) -> c_int;
    }
    for (database, services) in [(c"hosts", c"files dns"), (c"passwd", c"files")] {
        // SAFETY: both strings are static and end in NUL, and no other thread is looking anything up.
        unsafe { __nss_configure_lookup(database.as_ptr(), services.as_ptr()) };
    }
}
