//! The last of the disk is kept for the store, so that what runs can still be cancelled, end and be removed.

use axum::http::StatusCode;
use stokehold_folders::DiskSpace;
use stokehold_protocol::Memory;

use super::Services;
use super::error::{ApiError, ApiResult};

const HEADROOM: Memory = Memory::mebibytes(64);

/// For what adds to the store: submissions, logs and histories. A database has a disk of its own.
pub fn check_store(services: &Services) -> ApiResult<()> {
    if services.lease.is_shared() { Ok(()) } else { check(services) }
}

/// For uploads, which always pass through the data folder.
pub fn check(services: &Services) -> ApiResult<()> {
    let disk = DiskSpace::at(&services.data)?;
    if !disk.is_short_of(HEADROOM) {
        return Ok(());
    }
    let message = format!(
        "the manager's disk is full, with {} left, so it takes nothing new; free some space or lower `retention`",
        Memory(disk.available.0 >> 10 << 10)
    );
    Err(ApiError::new(StatusCode::INSUFFICIENT_STORAGE, message))
}
