//! Numbers that nobody can guess.

use crate::{Error, Result};

pub(crate) fn random() -> Result<u64> {
    let mut bytes = [0; 8];
    rustix::io::retry_on_intr(|| rustix::rand::getrandom(&mut bytes, rustix::rand::GetRandomFlags::empty()))
        .map_err(|cause| Error::system("get random numbers", cause))?;
    Ok(u64::from_ne_bytes(bytes))
}
