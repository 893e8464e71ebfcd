//! Reading and writing files.

mod commit;
mod lines;
mod listing;
mod text;

use std::path::{Path, PathBuf};

/// An absolute path, because executors need not share the driver's working folder.
fn local_path(path: &Path) -> Result<PathBuf, String> {
    let is_scheme = |scheme: &str| !scheme.is_empty() && scheme.bytes().all(|byte| byte.is_ascii_alphanumeric());
    let path = match path.to_str().and_then(|path| path.split_once("://")) {
        Some(("file", path)) => Path::new(path),
        Some((scheme, _)) if is_scheme(scheme) => {
            return Err(format!("{scheme}:// is not supported; use a local path"));
        }
        _ => path,
    };
    std::path::absolute(path).map_err(|error| error.to_string())
}
