//! The thread pointer on x86-64: the base of the `fs` segment.

use std::arch::{asm, naked_asm};
use std::ffi::c_void;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

const HWCAP2_FSGSBASE: u64 = 2;
const ARCH_SET_FS: usize = 0x1002;
const ARCH_SHSTK_STATUS: usize = 0x5005;
pub(super) const RSEQ_SIGNATURE: u32 = 0x5305_3053;

/// Where `pthread_cond_wait` has an older twin, which works on another structure.
#[cfg(not(target_feature = "crt-static"))]
pub(super) const CONDITION_VERSION: Option<&std::ffi::CStr> = Some(c"GLIBC_2.3.2");

/// Whether the register is written by an instruction. If not, it takes a system call.
static USES_FSGSBASE: AtomicBool = AtomicBool::new(false);
static AVOIDS_FSGSBASE: AtomicBool = AtomicBool::new(false);

/// The oldest version of glibc's symbols on this processor.
#[cfg(not(target_feature = "crt-static"))]
macro_rules! first_version {
    () => {
        "GLIBC_2.2.5"
    };
}

/// The address of a symbol, after an assembler directive about it.
macro_rules! address_of {
    ($directive:expr, $symbol:expr) => {{
        let address: usize;
        // SAFETY: it reads the global offset table.
        unsafe {
            std::arch::asm!(
                $directive,
                concat!("mov {}, qword ptr [rip + ", $symbol, "@GOTPCREL]"),
                out(reg) address,
                options(pure, nomem, nostack, preserves_flags),
            )
        };
        address
    }};
}

/// The body of a function that passes its call on to the operand.
macro_rules! tail_call {
    () => {
        "endbr64\njmp {}"
    };
}

/// The kernel's word counts, and not the processor's: Linux allows the instruction only from 5.9.
pub(super) fn prepare() {
    // SAFETY: the call has no precondition.
    let is_allowed = unsafe { libc::getauxval(libc::AT_HWCAP2) } & HWCAP2_FSGSBASE != 0;
    USES_FSGSBASE.store(is_allowed && !AVOIDS_FSGSBASE.load(Relaxed), Relaxed);
}

/// Takes the older kernels' path from now on, in the whole process.
pub(crate) fn avoid_fsgsbase() {
    AVOIDS_FSGSBASE.store(true, Relaxed);
    USES_FSGSBASE.store(false, Relaxed);
}

pub(super) fn has_shadow_stack() -> bool {
    let mut features = 0u64;
    // SAFETY: the kernel writes one word, or refuses.
    unsafe { libc::syscall(libc::SYS_arch_prctl, ARCH_SHSTK_STATUS, &raw mut features) == 0 && features != 0 }
}

#[inline]
pub(super) fn thread_pointer() -> usize {
    let pointer;
    // SAFETY: by the ABI, a block's first word is its own address.
    unsafe { asm!("mov {}, fs:0", out(reg) pointer, options(nostack, readonly, preserves_flags)) };
    pointer
}

/// Loads `pointer`, calls `function` and loads the old pointer again. The three are one statement, so that
/// the compiler cannot move any use of a thread-local in between.
///
/// # Safety
/// `pointer` is that of a block, and `function` may be called on it with `argument`.
#[inline]
pub(super) unsafe fn call_on(pointer: usize, function: unsafe extern "C" fn(*mut c_void), argument: *mut c_void) {
    // SAFETY: the caller's promise. The call keeps r12 to r14.
    unsafe {
        if USES_FSGSBASE.load(Relaxed) {
            asm!(
                "mov r12, fs:0",
                "wrfsbase rsi",
                "call rdx",
                "wrfsbase r12",
                in("rdi") argument, in("rsi") pointer, in("rdx") function, out("r12") _, clobber_abi("C"),
            );
        } else {
            asm!(
                "mov r12, fs:0",
                "mov edi, {set}", "mov eax, {call}", "syscall",
                "mov rdi, r13", "call rdx",
                "mov rsi, r12", "mov edi, {set}", "mov eax, {call}", "syscall",
                set = const ARCH_SET_FS, call = const libc::SYS_arch_prctl,
                in("r13") argument, in("rsi") pointer, in("rdx") function, out("r12") _, clobber_abi("C"),
            );
        }
    }
}

/// A donor's body. It saves the registers on the stack, stores the stack pointer, and ends the thread behind glibc's
/// back. It returns on the thread that [`revive`] starts.
#[unsafe(naked)]
pub(super) unsafe extern "C" fn donate(order: *mut c_void) -> *mut c_void {
    naked_asm!(
        "endbr64",
        "push rbx", "push rbp", "push r12", "push r13", "push r14", "push r15",
        "push rax", "call {prepare}", "pop rcx",
        "mov [rax], rsp",
        "xor edi, edi", "mov eax, {exit}", "syscall",
        "ud2",
        prepare = sym super::donor::put_affairs_in_order, exit = const libc::SYS_exit,
    )
}

/// Starts a thread that returns from [`donate`]. Gives its id, or an error's number negated.
#[unsafe(naked)]
pub(super) unsafe extern "C" fn revive(
    flags: usize,
    stack_pointer: usize,
    id: *mut i32,
    exit_notice: *mut i32,
    thread_pointer: usize,
) -> isize {
    naked_asm!(
        "mov r10, rcx", "mov eax, {clone}", "syscall",
        "test rax, rax", "jnz 2f",
        "pop r15", "pop r14", "pop r13", "pop r12", "pop rbp", "pop rbx",
        "2: ret",
        clone = const libc::SYS_clone,
    )
}
