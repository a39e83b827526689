//! Calls on any value that serde can write.
//!
//! Values travel as CBOR, which describes itself. A more compact format could not carry untagged enums or flattened and
//! skipped fields, and would often read a value of the wrong type without complaint.

use crate::{Error, ErrorKind, Peer, Received, Result, Root, Tag, Team};
use serde::Serialize;
use serde::de::DeserializeOwned;
use std::any::type_name;

/// These need the `serde` feature. If a value cannot be written, or is not of the type that a rank expects, the ranks
/// that were to get it have an error and the team can still be used.
///
/// As in JSON, `Some(None)` and `Some(())` arrive as `None`. Values nest at most 256 levels deep.
///
/// ```
/// # let world = allhands::init()?;
/// let inputs = (world.rank() == 0).then(|| vec!["mesh.h5".to_owned()]);
/// let inputs: Vec<String> = world.bcast_serde(inputs.as_ref(), 0)?;
/// let notes = world.gather_serde(&format!("read {}", inputs[0]), 0)?;
/// assert_eq!(notes.is_some(), world.rank() == 0);
/// # Ok::<(), allhands::Error>(())
/// ```
impl Team {
    /// The root's value. Only the root needs to give one, and it too gets what was sent. An inter-team's bystanders
    /// get their own.
    pub fn bcast_serde<T: Serialize + DeserializeOwned>(&self, value: Option<&T>, root: impl Into<Root>) -> Result<T> {
        let root = root.into();
        let mut bytes = match value {
            _ if !self.is_root(root) && root != Root::Bystander => Vec::new(),
            Some(value) => encode(value),
            None => excuse("it gave None"),
        };
        self.bcast_vec(&mut bytes, root)?;
        decode(&bytes, if let Root::Rank(rank) = root { rank } else { self.rank() })
    }

    /// Every rank's value in rank order on the root, and nothing elsewhere.
    pub fn gather_serde<T>(&self, value: &T, root: impl Into<Root>) -> Result<Option<Vec<T>>>
    where
        T: Serialize + DeserializeOwned,
    {
        self.gather_vecs(&encode(value), root)?.as_deref().map(decode_all).transpose()
    }

    /// Every rank's value, in rank order.
    pub fn allgather_serde<T: Serialize + DeserializeOwned>(&self, value: &T) -> Result<Vec<T>> {
        decode_all(&self.allgather_vecs(&encode(value))?)
    }

    /// Sends a value to [`Team::receive_serde`]. If it cannot be written, both ranks have the error.
    pub fn send_serde<T: Serialize + ?Sized>(&self, value: &T, to: impl Into<Peer>, tag: u32) -> Result<()> {
        let bytes = encode(value);
        self.send(&bytes, to, tag)?;
        check_excuse(&bytes, self.rank())
    }

    /// Receives a value from [`Team::send_serde`], and says who sent it. The count is that of its bytes.
    pub fn receive_serde<T: DeserializeOwned>(
        &self,
        from: impl Into<Peer>,
        tag: impl Into<Tag>,
    ) -> Result<(T, Received)> {
        let (bytes, received) = self.receive_vec(from, tag)?;
        Ok((decode(&bytes, received.rank)?, received))
    }
}

/// The first byte says what follows. A rank that has no value must still take part, or the others would wait for it.
const VALUE: u8 = b'v';
const EXCUSE: u8 = b'e';

fn encode<T: Serialize + ?Sized>(value: &T) -> Vec<u8> {
    let mut bytes = vec![VALUE];
    match ciborium::into_writer(value, &mut bytes) {
        Ok(()) => bytes,
        Err(ciborium::ser::Error::Value(cause)) => excuse(&cause),
        Err(ciborium::ser::Error::Io(cause)) => excuse(&cause.to_string()),
    }
}

fn excuse(cause: &str) -> Vec<u8> {
    [&[EXCUSE], cause.as_bytes()].concat()
}

fn check_excuse(bytes: &[u8], sender: usize) -> Result<()> {
    let [EXCUSE, cause @ ..] = bytes else { return Ok(()) };
    Err(Error::argument(format_args!("rank {sender} could not send its value: {}", String::from_utf8_lossy(cause))))
}

fn decode<T: DeserializeOwned>(bytes: &[u8], sender: usize) -> Result<T> {
    check_excuse(bytes, sender)?;
    let cause = match bytes {
        [VALUE, value @ ..] => match ciborium::from_reader(value) {
            Ok(value) => return Ok(value),
            Err(ciborium::de::Error::Semantic(_, cause)) => cause,
            Err(ciborium::de::Error::RecursionLimitExceeded) => "it nests more than 256 levels deep".to_owned(),
            Err(_) => "it is malformed".to_owned(),
        },
        _ => "it was sent as plain bytes".to_owned(),
    };
    let name = type_name::<T>();
    Err(Error::new(ErrorKind::Mismatch, format_args!("rank {sender}'s value cannot be read as {name}: {cause}")))
}

fn decode_all<T: DeserializeOwned>(all: &[Vec<u8>]) -> Result<Vec<T>> {
    all.iter().enumerate().map(|(sender, bytes)| decode(bytes, sender)).collect()
}
