//! Keeps a binary that is linked statically against glibc from loading its host's libraries.
//!
//! Such a binary runs on any Linux, and as the supervisor in any image. A library from there would bring a second C
//! library, of another version, into the process.

use std::ffi::{c_char, c_int, c_void};

unsafe extern "C" {
    fn __nss_configure_lookup(database: *const c_char, sources: *const c_char) -> c_int;
}

/// Looks names up only in the sources that are part of glibc itself, whatever modules `/etc/nsswitch.conf` names.
pub fn use_built_in_name_services() {
    let from_files = [c"passwd", c"group", c"initgroups", c"services", c"protocols"].map(|name| (name, c"files"));
    for (database, sources) in from_files.into_iter().chain([(c"hosts", c"files dns")]) {
        // SAFETY: both are C strings that outlive the call, and no other thread exists yet.
        let status = unsafe { __nss_configure_lookup(database.as_ptr(), sources.as_ptr()) };
        assert_eq!(status, 0, "glibc has no database {database:?}");
    }
}

/// Takes the place of glibc's, and finds nothing. The HDFS client would otherwise load the host's Kerberos library.
#[unsafe(no_mangle)]
extern "C" fn dlopen(_file: *const c_char, _flags: c_int) -> *mut c_void {
    std::ptr::null_mut()
}
