//! What bgctl needs to know about files wherever it keeps or follows them.

use std::fs::{DirBuilder, File, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt, PermissionsExt};
use std::path::Path;

/// NFS, Lustre, GPFS, BeeGFS, Ceph, three kinds of SMB, two of AFS, PanFS, GFS2, OCFS2, WekaFS,
/// OrangeFS, 9P, and FUSE, which is what GlusterFS, sshfs, ceph-fuse and virtiofs show as.
#[rustfmt::skip]
const SHARED: [u32; 17] = [
    0x6969, 0x0bd0_0bd0, 0x4750_4653, 0x1983_0326, 0x00c3_6400, 0x517b, 0xff53_4d42, 0xfe53_4d42,
    0x5346_414f, 0x6b41_4653, 0xaad7_aaea, 0x0116_1970, 0x7461_636f, 0x1803_1977, 0x2003_0528,
    0x0102_1997, 0x6573_5546,
];

/// Whether other machines may write here too. The path need not exist yet.
pub fn is_shared(path: &Path) -> bool {
    let disk = path.ancestors().find_map(|place| rustix::fs::statfs(place).ok());
    disk.is_some_and(|disk| SHARED.contains(&(disk.f_type as u32)))
}

/// After any crash the file is the old one or the new one, whole.
pub fn replace(path: &Path, content: &[u8], mode: u32) -> io::Result<()> {
    let folder = path.with_file_name(".");
    let mut draft = tempfile::NamedTempFile::new_in(&folder)?;
    draft.write_all(content)?;
    draft.as_file().set_permissions(Permissions::from_mode(mode))?;
    draft.as_file().sync_all()?;
    draft.persist(path)?;
    File::open(folder)?.sync_all()
}

/// `None` in place of the error for a file that is not there.
pub fn unless_missing<T>(outcome: io::Result<T>) -> io::Result<Option<T>> {
    match outcome {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        other => other.map(Some),
    }
}

/// For reading and writing by its owner alone. Its folder is made again if that has been deleted.
pub fn open_or_create(path: &Path) -> io::Result<File> {
    let open = || File::options().read(true).write(true).create(true).truncate(false).mode(0o600).open(path);
    if let Some(file) = unless_missing(open())? {
        return Ok(file);
    }
    DirBuilder::new().recursive(true).mode(0o700).create(path.parent().unwrap_or(path))?;
    open()
}

/// Of the current folder's disk. Some file systems report no size at all.
pub fn free_disk() -> u64 {
    let disk = rustix::fs::statvfs(".").ok().filter(|disk| disk.f_blocks > 0);
    disk.map_or(u64::MAX, |disk| disk.f_bavail * disk.f_frsize)
}

/// Then no task is taken, and the database gives its ballast to the rest.
pub fn disk_is_full() -> bool {
    free_disk() < 1 << 20
}

/// Then logs give up their middles.
pub fn disk_is_nearly_full(file: &File) -> bool {
    rustix::fs::fstatvfs(file).is_ok_and(|disk| {
        let reserve = (disk.f_blocks * disk.f_frsize / 20).clamp(2 << 20, 256 << 20);
        disk.f_blocks > 0 && disk.f_bavail * disk.f_frsize < reserve
    })
}
