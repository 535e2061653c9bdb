//! The pages that hold an object. None is ever writable and executable at once.

use std::ops::Range;
use std::{io, ptr, slice};

use crate::link::ImageLayout;

pub struct Pages {
    start: *mut u8,
    bytes: usize,
}

impl Pages {
    /// Writes the object while the pages are writable, and then takes that right from all but its data.
    pub fn load(layout: &ImageLayout) -> io::Result<Pages> {
        let (rights, flags) = (libc::PROT_READ | libc::PROT_WRITE, libc::MAP_PRIVATE | libc::MAP_ANONYMOUS);
        // SAFETY: with no address asked for, the mapping replaces nothing.
        let start = unsafe { libc::mmap(ptr::null_mut(), layout.bytes, rights, flags, -1, 0) };
        if start == libc::MAP_FAILED {
            return Err(io::Error::last_os_error());
        }
        let pages = Pages { start: start.cast(), bytes: layout.bytes };
        // SAFETY: the mapping is new, so it is writable, zeroed, and known to nothing else.
        layout.write(unsafe { slice::from_raw_parts_mut(pages.start, pages.bytes) }).map_err(io::Error::other)?;
        // On AArch64, the kernel brings the instruction cache up to date when a page first becomes executable.
        pages.protect(&layout.code, libc::PROT_READ | libc::PROT_EXEC)?;
        pages.protect(&layout.read_only, libc::PROT_READ)?;
        Ok(pages)
    }

    fn protect(&self, range: &Range<usize>, rights: i32) -> io::Result<()> {
        assert!(range.end <= self.bytes, "a layout's parts lie within its image");
        // SAFETY: the pages are ours, and no reference to them is alive.
        let failed = unsafe { libc::mprotect(self.at(range.start).cast(), range.len(), rights) };
        if failed == 0 { Ok(()) } else { Err(io::Error::last_os_error()) }
    }

    pub fn at(&self, offset: usize) -> *mut u8 {
        self.start.wrapping_add(offset)
    }
}

impl Drop for Pages {
    fn drop(&mut self) {
        // SAFETY: the mapping is ours, and its owner has ended the instance, whose fault handler lies in it.
        unsafe { libc::munmap(self.start.cast(), self.bytes) };
    }
}
