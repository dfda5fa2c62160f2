//! A wasm module's host can pass only pointers into the module's own memory, which it gets here.

use std::alloc::{self, Layout};
use std::ptr;

fn layout(size: usize) -> Option<Layout> {
    Layout::from_size_align(size, align_of::<u64>()).ok().filter(|_| size > 0)
}

/// Zeroed memory that is aligned for any struct. NULL if `size` is 0, or memory is out.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn redial_alloc(size: usize) -> *mut u8 {
    layout(size).map_or(ptr::null_mut(), |layout| alloc::alloc_zeroed(layout))
}

/// Frees what `redial_alloc` gave for this `size`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn redial_dealloc(memory: *mut u8, size: usize) {
    if let Some(layout) = layout(size).filter(|_| !memory.is_null()) {
        alloc::dealloc(memory, layout);
    }
}
