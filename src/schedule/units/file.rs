//! One unit file, and the link that enables it. Both are on disk before anyone relies on them.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};

use crate::error::{Context, Result};

#[derive(Clone)]
pub struct UnitFile {
    pub name: String,
    folder: PathBuf,
    /// The folder of the target that wants it.
    wants: Option<PathBuf>,
}

impl UnitFile {
    pub fn new(folder: &Path, name: String, wanted_by: Option<&str>) -> Self {
        Self {
            name,
            folder: folder.into(),
            wants: wanted_by.map(|target| folder.join(format!("{target}.wants"))),
        }
    }

    pub fn path(&self) -> PathBuf {
        self.folder.join(&self.name)
    }

    fn link(&self) -> Option<PathBuf> {
        self.wants.as_ref().map(|wants| wants.join(&self.name))
    }

    /// Returns whether it took the place of a different text.
    pub fn write(&self, text: &str) -> Result<bool> {
        let earlier = fs::read(self.path()).ok();
        let is_same = earlier.as_deref() == Some(text.as_bytes());
        let written = if is_same { Ok(()) } else { self.replace(text) };
        written
            .and_then(|()| self.enable())
            .context(format_args!("cannot write {}", self.path().display()))?;
        Ok(earlier.is_some() && !is_same)
    }

    fn replace(&self, text: &str) -> io::Result<()> {
        make_folder(&self.folder)?;
        // systemd warns of a unit that others cannot read.
        crate::sys::files::replace(&self.path(), text.as_bytes(), 0o644)
    }

    fn enable(&self) -> io::Result<()> {
        let Some((wants, link)) = self.wants.as_ref().zip(self.link().filter(|link| !link.is_symlink()))
        else {
            return Ok(());
        };
        make_folder(wants)?;
        symlink(self.path(), link)?;
        File::open(wants)?.sync_all()
    }

    pub fn remove(&self) -> Result<()> {
        self.link().into_iter().chain([self.path()]).try_for_each(|path| match fs::remove_file(&path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
            other => other.context(format_args!("cannot remove {}", path.display())),
        })
    }

    pub fn drift(&self, text: &str) -> Option<String> {
        let fault = match fs::read(self.path()) {
            Err(_) => "is missing",
            Ok(found) if found != text.as_bytes() => "was changed by hand",
            Ok(_) if self.link().is_some_and(|link| !link.is_symlink()) => "is disabled",
            Ok(_) => return None,
        };
        Some(format!("{} {fault}", self.path().display()))
    }
}

/// The daemon's umask would close a folder that it shares with other programs, such as one in /etc.
fn make_folder(folder: &Path) -> io::Result<()> {
    if !folder.is_dir() {
        fs::create_dir_all(folder)?;
        fs::set_permissions(folder, fs::Permissions::from_mode(0o755))?;
    }
    Ok(())
}
