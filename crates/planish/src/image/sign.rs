//! The keys that sign images.

use std::fmt;

use ed25519_dalek::Signer;
use p256::pkcs8::DecodePrivateKey;
use planish_image::scheme;

pub const SIGNATURE_BYTES: usize = 64;

/// How an image is signed. Either way the signature has 64 bytes, and depends only on the key and the image.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum SignatureScheme {
    /// As in RFC 8032.
    Ed25519,
    /// ECDSA on P-256 with SHA-256: r and then s, each in 32 big-endian bytes.
    P256,
}

impl SignatureScheme {
    pub(crate) const ALL: [SignatureScheme; 2] = [SignatureScheme::Ed25519, SignatureScheme::P256];

    pub(crate) fn number(self) -> u8 {
        match self {
            SignatureScheme::Ed25519 => scheme::ED25519,
            SignatureScheme::P256 => scheme::P256,
        }
    }
}

impl fmt::Display for SignatureScheme {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.pad(match self {
            SignatureScheme::Ed25519 => "Ed25519",
            SignatureScheme::P256 => "P-256",
        })
    }
}

/// Why a key cannot sign. The message says which can.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}; an image is signed with an unencrypted Ed25519 or P-256 private key in PEM")]
pub struct KeyError(&'static str);

/// A private key, for [`Options::sign`](crate::Options::sign).
#[derive(Clone)]
pub struct SigningKey(Secret);

#[derive(Clone)]
enum Secret {
    Ed25519(Box<ed25519_dalek::SigningKey>),
    P256(p256::ecdsa::SigningKey),
}

/// It shows nothing of the key.
impl fmt::Debug for SigningKey {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_tuple("SigningKey").field(&self.scheme()).finish()
    }
}

impl SigningKey {
    /// Reads a file as OpenSSL writes it: PKCS #8, or for P-256 also SEC 1. Other blocks and text around the key are ignored.
    pub fn from_pem(file: impl AsRef<[u8]>) -> Result<SigningKey, KeyError> {
        let text = String::from_utf8_lossy(file.as_ref());
        let lines =
            Vec::from_iter(text.trim_start_matches('\u{feff}').lines().map(str::trim).filter(|it| !it.is_empty()));
        let is_key = |line: &str, edge: &str| line.starts_with(edge) && line.ends_with("PRIVATE KEY-----");
        let starts = Vec::from_iter((0..lines.len()).filter(|&at| is_key(lines[at], "-----BEGIN ")));
        let block = match starts[..] {
            [start] => lines[start..].split_inclusive(|line| is_key(line, "-----END ")).next().unwrap_or_default(),
            [] if text.contains("PUBLIC KEY-----") => return Err(KeyError("this is a public key")),
            [] => return Err(KeyError("it holds no private key in PEM")),
            _ => return Err(KeyError("it holds several private keys")),
        };
        let pem = block.join("\n") + "\n";
        if block.iter().any(|line| line.starts_with("-----BEGIN ENCRYPTED ") || line.ends_with(",ENCRYPTED")) {
            return Err(KeyError("the key is encrypted, and `openssl pkey` can decrypt it"));
        }
        let p256 = || p256::SecretKey::from_pkcs8_pem(&pem).ok().or_else(|| p256::SecretKey::from_sec1_pem(&pem).ok());
        let ed25519 = ed25519_dalek::SigningKey::from_pkcs8_pem(&pem).map(|key| Secret::Ed25519(key.into()));
        let secret = ed25519.ok().or_else(|| p256().map(|key| Secret::P256(key.into())));
        secret.map(SigningKey).ok_or(KeyError("the key is damaged, or of another kind"))
    }

    /// The kind of signature that it makes.
    pub fn scheme(&self) -> SignatureScheme {
        match self.0 {
            Secret::Ed25519(_) => SignatureScheme::Ed25519,
            Secret::P256(_) => SignatureScheme::P256,
        }
    }

    pub(crate) fn sign(&self, bytes: &[u8]) -> [u8; SIGNATURE_BYTES] {
        match &self.0 {
            Secret::Ed25519(key) => key.sign(bytes).to_bytes(),
            Secret::P256(key) => Signer::<p256::ecdsa::Signature>::sign(key, bytes).to_bytes().into(),
        }
    }
}
