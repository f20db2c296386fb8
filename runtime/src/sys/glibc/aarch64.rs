//! The thread pointer on 64-bit Arm: `tpidr_el0`. The functions are described in `x86_64.rs`.

use std::arch::{asm, naked_asm};
use std::ffi::c_void;

const PR_GET_SHADOW_STACK_STATUS: i32 = 74;
pub(super) const RSEQ_SIGNATURE: u32 = 0xd428_bc00;

#[cfg(not(target_feature = "crt-static"))]
pub(super) const CONDITION_VERSION: Option<&std::ffi::CStr> = None;

#[cfg(not(target_feature = "crt-static"))]
macro_rules! first_version {
    () => {
        "GLIBC_2.17"
    };
}

macro_rules! address_of {
    ($directive:expr, $symbol:expr) => {{
        let address: usize;
        // SAFETY: it reads the global offset table.
        unsafe {
            std::arch::asm!(
                $directive,
                concat!("adrp {0}, :got:", $symbol),
                concat!("ldr {0}, [{0}, :got_lo12:", $symbol, "]"),
                out(reg) address,
                options(pure, nomem, nostack, preserves_flags),
            )
        };
        address
    }};
}

/// The hint is `bti c`, in a form that every assembler knows.
macro_rules! tail_call {
    () => {
        "hint #34\nb {}"
    };
}

pub(super) fn prepare() {}

pub(crate) fn avoid_fsgsbase() {}

pub(super) fn has_shadow_stack() -> bool {
    let mut features = 0u64;
    // SAFETY: the kernel writes one word, or refuses.
    unsafe { libc::prctl(PR_GET_SHADOW_STACK_STATUS, &raw mut features, 0usize, 0usize, 0usize) == 0 && features != 0 }
}

#[inline]
pub(super) fn thread_pointer() -> usize {
    let pointer;
    // SAFETY: any code may read the register.
    unsafe { asm!("mrs {}, tpidr_el0", out(reg) pointer, options(nostack, readonly, preserves_flags)) };
    pointer
}

/// # Safety
/// `pointer` is that of a block, and `function` may be called on it with `argument`.
#[inline]
pub(super) unsafe fn call_on(pointer: usize, function: unsafe extern "C" fn(*mut c_void), argument: *mut c_void) {
    // SAFETY: the caller's promise. The call keeps x20.
    unsafe {
        asm!(
            "mrs x20, tpidr_el0",
            "msr tpidr_el0, x1",
            "blr x2",
            "msr tpidr_el0, x20",
            in("x0") argument, in("x1") pointer, in("x2") function, out("x20") _, clobber_abi("C"),
        );
    }
}

#[unsafe(naked)]
pub(super) unsafe extern "C" fn donate(order: *mut c_void) -> *mut c_void {
    naked_asm!(
        "hint #34",
        "stp x29, x30, [sp, #-160]!",
        "stp x19, x20, [sp, #16]", "stp x21, x22, [sp, #32]", "stp x23, x24, [sp, #48]",
        "stp x25, x26, [sp, #64]", "stp x27, x28, [sp, #80]",
        "stp d8, d9, [sp, #96]", "stp d10, d11, [sp, #112]", "stp d12, d13, [sp, #128]", "stp d14, d15, [sp, #144]",
        "bl {prepare}",
        "mov x1, sp", "str x1, [x0]",
        "mov x0, #0", "mov x8, #{exit}", "svc #0",
        "brk #1",
        prepare = sym super::donor::put_affairs_in_order, exit = const libc::SYS_exit,
    )
}

#[unsafe(naked)]
pub(super) unsafe extern "C" fn revive(
    flags: usize,
    stack_pointer: usize,
    id: *mut i32,
    exit_notice: *mut i32,
    thread_pointer: usize,
) -> isize {
    naked_asm!(
        // This processor's `clone` takes the last two the other way round.
        "mov x5, x3", "mov x3, x4", "mov x4, x5",
        "mov x8, #{clone}", "svc #0",
        "cbnz x0, 2f",
        "ldp x19, x20, [sp, #16]", "ldp x21, x22, [sp, #32]", "ldp x23, x24, [sp, #48]",
        "ldp x25, x26, [sp, #64]", "ldp x27, x28, [sp, #80]",
        "ldp d8, d9, [sp, #96]", "ldp d10, d11, [sp, #112]", "ldp d12, d13, [sp, #128]", "ldp d14, d15, [sp, #144]",
        "ldp x29, x30, [sp], #160",
        "2: ret",
        clone = const libc::SYS_clone,
    )
}
