//! Asking the processor to start loading memory that will be needed shortly.

const LINE: usize = 64;

/// Only a hint: it reads nothing, so any address will do. Stable Rust has it for x86-64 alone.
#[inline]
pub(crate) fn prefetch(start: usize, bytes: usize) {
    for _address in (0..bytes.div_ceil(LINE)).map(|line| start.wrapping_add(line * LINE)) {
        #[cfg(target_arch = "x86_64")]
        // SAFETY: the instruction cannot fault, and every x86-64 processor has it.
        unsafe {
            std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T0 }>(std::ptr::without_provenance(
                _address,
            ));
        }
    }
}
