//! The one ssh connection to a host.

pub async fn serve() -> crate::error::Result<()> {
    Err(crate::error::Error::failed("not built yet"))
}
