//! The space on the disk that holds a folder.

use std::io;
use std::path::Path;

use stokehold_protocol::Memory;

#[derive(Debug, Clone, Copy)]
pub struct DiskSpace {
    pub total: Memory,
    /// For users other than root.
    pub available: Memory,
}

impl DiskSpace {
    pub fn at(folder: &Path) -> io::Result<Self> {
        let disk = nix::sys::statvfs::statvfs(folder)?;
        let bytes =
            |blocks: nix::libc::fsblkcnt_t| Memory((u128::from(blocks) * u128::from(disk.fragment_size())) as u64);
        Ok(Self { total: bytes(disk.blocks()), available: bytes(disk.blocks_available()) })
    }

    /// Whether less is available than a twentieth of the disk, and than `enough`.
    pub fn is_short_of(&self, enough: Memory) -> bool {
        self.available.0 < enough.0.min(self.total.0 / 20)
    }
}
