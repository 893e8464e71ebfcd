//! Keeping a process's exit code when another of its threads begins a TLS handshake at the last moment.
//!
//! The TLS library (AWS-LC) wipes its random generators as the process exits. A thread that then asks for its first
//! random bytes calls `abort`, so a job that had succeeded would end as killed by SIGABRT. Libraries and users start
//! such threads too, so they cannot all be stopped first. Instead, the thread that aborts waits for the exit to win.

use std::sync::Once;

/// An exit that takes longer is taken to be stuck, and the abort goes ahead.
const PATIENCE_SECONDS: u32 = 10;

/// Call it early in a process that uses TLS on several threads. It changes nothing until the process exits.
pub fn guard_exit_code() {
    static GUARDED: Once = Once::new();
    // SAFETY: the handler does not unwind. Handlers run before the libraries' destructors.
    GUARDED.call_once(|| _ = unsafe { libc::atexit(delay_aborts) });
}

extern "C" fn delay_aborts() {
    extern "C" fn wait(_signal: libc::c_int) {
        // SAFETY: it takes only a number.
        unsafe { libc::sleep(PATIENCE_SECONDS) };
    }
    // SAFETY: the handler only sleeps, which a signal handler may do.
    unsafe { libc::signal(libc::SIGABRT, wait as *const () as libc::sighandler_t) };
}

#[cfg(test)]
#[cfg(target_os = "linux")]
mod tests {
    use std::os::unix::process::ExitStatusExt;
    use std::process::Command;
    use std::sync::{Barrier, OnceLock};
    use std::time::{Duration, Instant};
    use std::{env, fs, thread};

    use super::*;

    const IS_GUARDED: &str = "EXIT_TEST_IS_GUARDED";
    static WIPED: Barrier = Barrier::new(2);
    static LATECOMER: OnceLock<libc::pid_t> = OnceLock::new();

    /// Having a priority puts it after the TLS library's destructor.
    #[used]
    #[unsafe(link_section = ".fini_array.00200")]
    static LAST_MOMENT: extern "C" fn() = let_the_latecomer_in;

    extern "C" fn let_the_latecomer_in() {
        let Some(id) = LATECOMER.get() else { return };
        WIPED.wait();
        let in_handler = format!("SigBlk:\t{:016x}", 1 << (libc::SIGABRT - 1));
        let is_held = || fs::read_to_string(format!("/proc/self/task/{id}/status")).unwrap().contains(&in_handler);
        let start = Instant::now();
        while !(is_held() && env::var(IS_GUARDED).is_ok_and(|it| it == "true")) && start.elapsed().as_secs() < 60 {
            thread::sleep(Duration::from_millis(1));
        }
    }

    #[test]
    fn a_thread_that_first_needs_random_bytes_during_the_exit_leaves_the_exit_code_alone() {
        if let Ok(is_guarded) = env::var(IS_GUARDED) {
            if is_guarded == "true" {
                guard_exit_code();
            }
            thread::spawn(|| {
                // SAFETY: it takes nothing.
                LATECOMER.set(unsafe { libc::gettid() }).unwrap();
                WIPED.wait();
                aws_lc_rs::rand::fill(&mut [0; 32]).unwrap();
            });
            LATECOMER.wait();
            std::process::exit(7);
        }
        let end = |is_guarded: bool| {
            let mut again = Command::new(env::current_exe().unwrap());
            again.args(["--exact", thread::current().name().unwrap()]).current_dir(env::temp_dir());
            again.env(IS_GUARDED, is_guarded.to_string()).output().unwrap().status
        };
        assert_eq!(end(true).code(), Some(7));
        assert_eq!(end(false).signal(), Some(libc::SIGABRT), "the TLS library no longer needs the guard");
    }
}
