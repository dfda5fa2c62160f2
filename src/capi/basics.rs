//! Versions, time and text.

use std::ffi::c_char;
use std::fmt::Display;
use std::ptr;

use super::boundary::{bytes, output};
use super::codes::redial_result;
use crate::{Now, Printable};

/// The version of the ABI that this header describes, and the number in the soname. It changes only
/// if a program built against an older header would break.
pub const REDIAL_ABI_VERSION: u32 = 1;

/// The most of a body that redial looks at or keeps, in bytes. A driver need not read more to decide.
pub const REDIAL_MAX_BODY: usize = 65536;
const _: () = assert!(REDIAL_MAX_BODY == crate::MAX_BODY);

/// The longest that a driver waits, in all, for a body that a decision needs.
pub const REDIAL_MAX_BODY_WAIT_NS: u64 = 5_000_000_000;
const _: () = assert!(REDIAL_MAX_BODY_WAIT_NS as u128 == crate::MAX_BODY_WAIT.as_nanos());

/// How often a driver sends a refused HTTP/2 stream again at once, within one attempt. After that
/// it is `REDIAL_FAILURE_NOT_SENT`.
pub const REDIAL_MAX_RESENDS: u32 = 16;
const _: () = assert!(REDIAL_MAX_RESENDS == crate::MAX_RESENDS);

/// One reading of the caller's two clocks, from `redial_clock_now` or a clock of your own.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct redial_now {
    /// Measures every wait and deadline. Any origin will do, if all readings given to one retrier
    /// and its calls share it. If it runs backwards, time stands still.
    pub monotonic_ns: u64,
    /// Since 1970-01-01 UTC. It serves only dates, the calendar month and saved state.
    pub unix_ns: i64,
}

impl From<redial_now> for Now {
    fn from(now: redial_now) -> Self {
        Self::from_nanos(now.monotonic_ns, now.unix_ns)
    }
}

/// Bytes that you borrow. They do not end in a NUL, and may hold one. `data` is NULL for "none".
#[repr(C)]
#[derive(Default)]
pub struct redial_bytes {
    pub data: *const c_char,
    pub len: usize,
}

impl redial_bytes {
    pub fn new<T: AsRef<[u8]> + ?Sized>(bytes: Option<&T>) -> Self {
        match bytes.map(T::as_ref) {
            None => Self::default(),
            // An empty slice's own pointer dangles, which Go's collector takes for corruption.
            Some([]) => Self { data: c"".as_ptr(), len: 0 },
            Some(bytes) => Self { data: bytes.as_ptr().cast(), len: bytes.len() },
        }
    }
}

/// UTF-8 text that you own: pass it to `redial_text_free`. A NUL follows its `len` bytes. `data`
/// is NULL for "none".
#[repr(C)]
#[derive(Default)]
pub struct redial_text {
    pub data: *mut c_char,
    pub len: usize,
}

impl redial_text {
    pub fn new(text: impl Display) -> Self {
        let text = format!("{text}\0").into_boxed_str();
        Self { len: text.len() - 1, data: Box::into_raw(text).cast() }
    }
}

/// Puts an error's text where the caller asked for it, if it did, and passes its code on.
pub fn explain(out: Option<&mut redial_text>, error: impl Display, code: i32) -> redial_result {
    if let Some(out) = out {
        *out = redial_text::new(error);
    }
    code
}

/// The `REDIAL_ABI_VERSION` of the library that is linked.
#[unsafe(no_mangle)]
pub extern "C" fn redial_abi_version() -> u32 {
    REDIAL_ABI_VERSION
}

/// The library's release, such as "1.2.3". The string is static.
#[unsafe(no_mangle)]
pub extern "C" fn redial_version() -> *const c_char {
    concat!(env!("CARGO_PKG_VERSION"), "\0").as_ptr().cast()
}

/// Reads the system's clocks, which no other function does. `monotonic_ns` counts from the
/// process's first reading, so don't mix these readings with your own on one retrier.
#[cfg(not(target_family = "wasm"))]
#[unsafe(no_mangle)]
#[allow(clippy::disallowed_methods)]
pub extern "C" fn redial_clock_now() -> redial_now {
    let now = crate::driver::now();
    redial_now { monotonic_ns: now.monotonic_nanos(), unix_ns: now.unix_nanos() }
}

/// A seed that differs from call to call and from process to process. Not for cryptography.
#[cfg(not(target_family = "wasm"))]
#[unsafe(no_mangle)]
#[allow(clippy::disallowed_methods)]
pub extern "C" fn redial_fresh_seed() -> u64 {
    crate::driver::seed()
}

/// Frees the text and sets it to "none", so that freeing it twice is harmless.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn redial_text_free(text: *mut redial_text) {
    if let Some(redial_text { data, len }) = text.as_mut().map(std::mem::take)
        && !data.is_null()
    {
        drop(Box::from_raw(ptr::slice_from_raw_parts_mut(data, len + 1)));
    }
}

/// Makes a server's text, such as a tag or a body, safe for a terminal or a log. Control characters
/// are escaped, bytes that are not UTF-8 become U+FFFD, and text past 500 characters is cut.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn redial_printable(
    text: *const c_char,
    text_len: usize,
    out: *mut redial_text,
) -> redial_result {
    output(out, || {
        Ok(redial_text::new(Printable(&String::from_utf8_lossy(bytes(text, text_len)?))))
    })
}
