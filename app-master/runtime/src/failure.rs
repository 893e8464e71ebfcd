//! How a task's work ends early.

use std::backtrace::{Backtrace, BacktraceStatus};
use std::cell::Cell;
use std::panic::{self, AssertUnwindSafe};
use std::sync::Once;

use stokehold_scheduler::TaskFailure;

/// The failure is boxed so that a result fits in registers, which keeps the code that passes it on small.
pub type TaskResult<T> = Result<T, Box<TaskFailure>>;

thread_local! {
    static IN_TASK: Cell<bool> = const { Cell::new(false) };
    static LOCATION: Cell<Option<String>> = const { Cell::new(None) };
}

/// Turns a panic into a failure that says where it happened.
pub fn catch_panic<T>(task: impl FnOnce() -> TaskResult<T>) -> TaskResult<T> {
    static HOOK: Once = Once::new();
    HOOK.call_once(install_hook);
    let was_in_task = IN_TASK.replace(true);
    let outcome = panic::catch_unwind(AssertUnwindSafe(task));
    IN_TASK.set(was_in_task);
    let location = LOCATION.take();
    outcome.unwrap_or_else(|payload| {
        let text = payload.downcast_ref::<&str>().copied();
        let text = text.or(payload.downcast_ref::<String>().map(String::as_str)).unwrap_or("(no message)");
        Err(Box::new(TaskFailure::Panic {
            message: TaskFailure::shorten(text),
            location: location.unwrap_or_else(|| "an unknown place".into()),
        }))
    })
}

/// Only a hook is told a panic's location. The job's error reports a task's panic, so the previous hook prints it
/// only if a backtrace was asked for or the process is about to abort.
fn install_hook() {
    let previous = panic::take_hook();
    panic::set_hook(Box::new(move |panic| {
        if IN_TASK.get() {
            LOCATION.set(panic.location().map(ToString::to_string));
        }
        if !IN_TASK.get() || cfg!(panic = "abort") || Backtrace::capture().status() == BacktraceStatus::Captured {
            previous(panic);
        }
    }));
}
