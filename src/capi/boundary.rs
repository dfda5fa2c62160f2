//! The checks on everything that comes from C.

use std::ffi::c_char;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::{ptr, slice};

use super::codes::*;

/// No struct will grow past this, so a greater `size` is one that was never set.
const MAX_STRUCT: usize = 1024;

/// Runs the body of an exported function.
pub fn guard(body: impl FnOnce() -> Checked) -> redial_result {
    match catch_unwind(AssertUnwindSafe(body)) {
        Ok(Ok(())) => REDIAL_OK,
        Ok(Err(code)) => code,
        Err(_) => REDIAL_ERR_PANIC,
    }
}

/// Runs the body of an exported function that has no result code, and gives 0 for an error.
pub fn answer<T: Default>(body: impl FnOnce() -> Checked<T>) -> T {
    catch_unwind(AssertUnwindSafe(body)).ok().and_then(Result::ok).unwrap_or_default()
}

/// Runs the body of an exported function that makes something for the caller to own.
pub unsafe fn output<T: Default>(out: *mut T, make: impl FnOnce() -> Checked<T>) -> redial_result {
    guard(|| {
        let out = reset(out)?;
        make().map(|made| *out = made)
    })
}

pub unsafe fn shared<'a, T>(object: *const T) -> Checked<&'a T> {
    object.as_ref().ok_or(REDIAL_ERR_NULL)
}

pub unsafe fn exclusive<'a, T>(object: *mut T) -> Checked<&'a mut T> {
    object.as_mut().ok_or(REDIAL_ERR_NULL)
}

/// Sets an output to "none" before anything can fail, so that the caller may always free it.
pub unsafe fn reset<'a, T: Default>(out: *mut T) -> Checked<&'a mut T> {
    if !out.is_null() {
        out.write(T::default());
    }
    exclusive(out)
}

pub fn give<T>(object: T) -> *mut T {
    Box::into_raw(Box::new(object))
}

pub unsafe fn free<T>(object: *mut T) {
    if !object.is_null() {
        guard(|| {
            drop(Box::from_raw(object));
            Ok(())
        });
    }
}

pub unsafe fn bytes<'a>(data: *const c_char, len: usize) -> Checked<&'a [u8]> {
    match len {
        0 => Ok(&[]),
        _ if data.is_null() => Err(REDIAL_ERR_NULL),
        _ if isize::try_from(len).is_err() => Err(REDIAL_ERR_ARGUMENT),
        _ => Ok(slice::from_raw_parts(data.cast(), len)),
    }
}

pub fn utf8(bytes: &[u8]) -> Checked<&str> {
    str::from_utf8(bytes).map_err(|_| REDIAL_ERR_UTF8)
}

pub unsafe fn text<'a>(data: *const c_char, len: usize) -> Checked<&'a str> {
    utf8(bytes(data, len)?)
}

/// A `repr(C)` struct that the caller allocates, and that later releases may add fields to.
///
/// # Safety
/// It must start with its size, as a `usize`. One that is read must be valid with any bytes.
pub unsafe trait Growable: Sized {
    /// Its size in the first release of this ABI. Pin this when you add a field, and start the field
    /// at or past the old size: in the old padding, `size` could not tell the two structs apart.
    const FIRST_SIZE: usize = size_of::<Self>();
}

unsafe fn declared_size<T: Growable>(value: *const T) -> Checked<usize> {
    let size = *shared(value.cast::<usize>())?;
    (T::FIRST_SIZE..=MAX_STRUCT).contains(&size).then_some(size).ok_or(REDIAL_ERR_SIZE)
}

/// Fields that an older caller lacks read as 0. Those of a newer caller must be 0, since ignoring
/// them would not do what it asked.
pub unsafe fn read<T: Growable>(from: *const T) -> Checked<T> {
    let size = declared_size(from)?;
    if size == size_of::<T>() {
        return Ok(from.read());
    }
    let known = size.min(size_of::<T>());
    if bytes(from.byte_add(known).cast(), size - known)?.iter().any(|&byte| byte != 0) {
        return Err(REDIAL_ERR_SIZE);
    }
    let mut value: T = std::mem::zeroed();
    ptr::copy_nonoverlapping(from.cast::<u8>(), (&raw mut value).cast(), known);
    Ok(value)
}

/// Fills in the fields that both sides know, and leaves `size` as it is. `make` runs only if its
/// result can be delivered, so that no granted send is lost.
pub unsafe fn fill<T: Growable>(out: *mut T, make: impl FnOnce() -> Checked<T>) -> Checked {
    let size = declared_size(out)?;
    let value = make()?;
    if size < size_of::<T>() {
        ptr::copy_nonoverlapping((&raw const value).cast::<u8>(), out.cast(), size);
    } else {
        out.write(value);
    }
    out.cast::<usize>().write(size);
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A struct to which a later release added `new`.
    #[repr(C)]
    #[derive(Debug, PartialEq)]
    struct Grown {
        size: usize,
        old: usize,
        new: usize,
    }

    unsafe impl Growable for Grown {
        const FIRST_SIZE: usize = std::mem::offset_of!(Self, new);
    }

    #[test]
    fn a_panic_becomes_a_result_code() {
        assert_eq!(guard(|| panic!("a fault in the library")), REDIAL_ERR_PANIC);
    }

    #[test]
    fn an_older_callers_struct_is_neither_read_nor_written_past_its_size() {
        let size = Grown::FIRST_SIZE;
        let mut older = Grown { size, old: 1, new: 99 };
        assert_eq!(unsafe { read(&older) }, Ok(Grown { size, old: 1, new: 0 }));
        assert_eq!(unsafe { fill(&mut older, || Ok(Grown { size: 0, old: 2, new: 3 })) }, Ok(()));
        assert_eq!(older, Grown { size, old: 2, new: 99 });
    }
}
