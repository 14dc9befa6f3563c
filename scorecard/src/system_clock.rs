//! Makes the system's clock give the simulated time. The peers read it in place of tokio's, and
//! tower-resilience takes no other, so its circuit would stay open for the rest of a simulation.

use std::time::Duration;

use crate::sim::clock::ELAPSED;

/// The linker takes this function in place of the C library's.
///
/// # Safety
///
/// `time` must be valid to write.
#[unsafe(no_mangle)]
unsafe extern "C" fn clock_gettime(_: libc::clockid_t, time: *mut libc::timespec) -> libc::c_int {
    // Far from zero, so that a peer can look back from it.
    let now = ELAPSED.get() + Duration::from_secs(1_000_000);
    let now = libc::timespec {
        tv_sec: now.as_secs() as _,
        tv_nsec: now.subsec_nanos() as _,
    };
    // SAFETY: the caller's promise.
    unsafe { time.write(now) };
    0
}
