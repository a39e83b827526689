//! How rank 0 and a guest show each other that they know the secret, without sending it.
//!
//! Rank 0 sends a [`Challenge`], and the guest answers with a [`Claim`]. Both hold a random number, so that no answer
//! serves twice. Each side signs the two with HMAC-SHA-256, under a label of its own.

use crate::{Result, random};
use bytemuck::{Pod, Zeroable, bytes_of};
use hmac_sha256::HMAC;

pub(super) type Signature = [u8; 32];

/// Names the protocol and its version.
const MARK: [u8; 16] = *b"allhands meet 1\n";

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Challenge {
    mark: [u8; 16],
    nonce: [u64; 2],
}

/// Who a guest says it is.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Claim {
    pub(super) rank: u32,
    pub(super) size: u32,
    nonce: [u64; 2],
    pub(super) signature: Signature,
}

#[derive(Clone, Copy)]
pub(super) enum Signer {
    Host,
    Guest,
}

impl Challenge {
    pub(super) fn new() -> Result<Self> {
        Ok(Self { mark: MARK, nonce: [random()?, random()?] })
    }

    pub(super) fn is_ours(&self) -> bool {
        self.mark == MARK
    }

    pub(super) fn answer(&self, rank: u32, size: u32, secret: &str) -> Result<Claim> {
        let claim = Claim { rank, size, nonce: [random()?, random()?], signature: Signature::default() };
        Ok(Claim { signature: self.sign(&claim, Signer::Guest, secret), ..claim })
    }

    pub(super) fn sign(&self, claim: &Claim, signer: Signer, secret: &str) -> Signature {
        HMAC::mac(self.signed(claim, signer), secret)
    }

    /// Takes the same time wherever the signature is wrong.
    pub(super) fn is_signed(&self, claim: &Claim, signer: Signer, secret: &str, signature: &Signature) -> bool {
        HMAC::verify(self.signed(claim, signer), secret, signature)
    }

    fn signed(&self, claim: &Claim, signer: Signer) -> Vec<u8> {
        [&[signer as u8], bytes_of(self), bytes_of(&Claim { signature: Signature::default(), ..*claim })].concat()
    }
}
