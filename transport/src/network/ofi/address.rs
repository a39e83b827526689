//! What a rank publishes.

/// Two strings and the endpoint's name, with a zero byte between them.
pub(super) struct Address<'a> {
    /// The provider with its layers. Different stacks do not understand each other.
    pub(super) provider: &'a str,
    /// `HOST:PORT` of the socket that shows that the process exists.
    pub(super) probe_port: &'a str,
    pub(super) name: &'a [u8],
}

impl<'a> Address<'a> {
    pub(super) fn encode(&self) -> Vec<u8> {
        [self.provider.as_bytes(), self.probe_port.as_bytes(), self.name].join(&0)
    }

    pub(super) fn decode(bytes: &'a [u8]) -> Option<Self> {
        let mut parts = bytes.splitn(3, |&byte| byte == 0);
        let provider = str::from_utf8(parts.next()?).ok()?;
        let probe_port = str::from_utf8(parts.next()?).ok()?;
        Some(Self { provider, probe_port, name: parts.next()? })
    }
}
