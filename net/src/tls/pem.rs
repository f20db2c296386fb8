//! Finding the blocks in PEM text, however it has been saved or pasted. rustls decodes them.
//!
//! rustls's own reader passes over a block that does not start its line, and quotes lines in its errors. Here a
//! block is used or refused by its line's number, and no error holds any of the text.

use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use std::fmt::Display;
use std::io::{self, ErrorKind};

const BEGIN: &str = "-----BEGIN ";
const END: &str = "-----END ";
const DASHES: &str = "-----";

struct Block {
    line: usize,
    label: String,
    /// All that is between the two markers, or what is wrong with them.
    body: Result<String, &'static str>,
}

/// Every certificate in `text`, of which there is at least one.
pub(super) fn certificates(text: &[u8]) -> io::Result<Vec<CertificateDer<'static>>> {
    match each_certificate(text).into_iter().collect::<io::Result<Vec<_>>>()? {
        found if found.is_empty() => Err(nothing_found("certificate", text)),
        found => Ok(found),
    }
}

pub(super) fn each_certificate(text: &[u8]) -> Vec<io::Result<CertificateDer<'static>>> {
    let decode = |block: Block| match &*block.label {
        "CERTIFICATE" | "X509 CERTIFICATE" => Some(block.decode("CERTIFICATE")),
        // What follows the certificate may say that it is not to be trusted.
        "TRUSTED CERTIFICATE" => Some(block.decode("CERTIFICATE").and_then(|der: CertificateDer<'_>| {
            let has_settings = sequence_length(&der) != Some(der.len());
            let advice =
                "is a TRUSTED CERTIFICATE with settings: if it is to be trusted, convert it with `openssl x509`";
            if has_settings { Err(block.refuse(advice)) } else { Ok(der) }
        })),
        _ => block.body.as_ref().err().map(|fault| Err(block.refuse(fault))),
    };
    blocks(text).into_iter().filter_map(decode).collect()
}

/// The first private key in `text`.
pub(super) fn private_key(text: &[u8]) -> io::Result<PrivateKeyDer<'static>> {
    let is_candidate = |block: &Block| block.label.ends_with("PRIVATE KEY") || block.body.is_err();
    let block = blocks(text).into_iter().find(is_candidate).ok_or_else(|| nothing_found("private key", text))?;
    let body = block.body.as_ref().map_err(|fault| block.refuse(fault))?;
    match &*block.label {
        label if label.starts_with("ENCRYPTED") || body.contains("DEK-Info:") => {
            Err(block.refuse("is an encrypted key: decrypt it with `openssl pkey`"))
        }
        label @ ("PRIVATE KEY" | "RSA PRIVATE KEY" | "EC PRIVATE KEY") => block.decode(label),
        _ => Err(block.refuse("is a private key that is not in PKCS #8, PKCS #1 or SEC 1 form")),
    }
}

fn blocks(text: &[u8]) -> Vec<Block> {
    // JSON and environment files keep PEM on one line, with escapes for its line ends.
    let text = String::from_utf8_lossy(text).replace("\\r", " ").replace("\\n", "\r");
    let mut pieces = text.split(BEGIN);
    let mut before = pieces.next().unwrap_or_default();
    let (mut line, mut blocks) = (1, Vec::new());
    for piece in pieces {
        line += before.matches('\n').count();
        let start_of_line = before.rsplit(['\n', '\r']).next().unwrap_or_default();
        before = piece;
        let is_blank = |letter: char| letter.is_whitespace() || "\u{feff}\"'".contains(letter);
        // Files that are joined without a last line end leave one block straight after another.
        let prefix = start_of_line.rsplit(DASHES).next().unwrap_or_default().trim_matches(is_blank);
        if start_of_line.trim_start_matches(is_blank).starts_with('#') {
            continue;
        }
        let (label, rest) = piece.split_once(DASHES).unwrap_or_default();
        let body = match rest.split_once(END) {
            _ if !prefix.is_empty() => Err("has other text before it on its line"),
            Some((body, end)) if end.strip_prefix(label).is_some_and(|end| end.starts_with(DASHES)) => Ok(body.into()),
            _ => Err("has no END line to match its BEGIN line"),
        };
        blocks.push(Block { line, label: label.trim().into(), body });
    }
    blocks
}

impl Block {
    fn decode<T: PemObject>(&self, label: &str) -> io::Result<T> {
        let body = self.body.as_ref().map_err(|fault| self.refuse(fault))?;
        let base64: String = body.split_whitespace().collect();
        let clean = format!("{BEGIN}{label}{DASHES}\n{base64}\n{END}{label}{DASHES}\n");
        T::from_pem_slice(clean.as_bytes()).map_err(|_| self.refuse("is not base64"))
    }

    fn refuse(&self, fault: &str) -> io::Error {
        invalid(format_args!("bad PEM: the block at line {} {fault}", self.line))
    }
}

/// The size of the DER sequence that `der` starts with, if it is one of a certificate's size.
fn sequence_length(der: &[u8]) -> Option<usize> {
    match *der {
        [0x30, 0x81, length, ..] => Some(3 + usize::from(length)),
        [0x30, 0x82, high, low, ..] => Some(4 + usize::from(u16::from_be_bytes([high, low]))),
        _ => None,
    }
}

fn nothing_found(what: &str, text: &[u8]) -> io::Error {
    let hint =
        if text.contains(&0) { ": it is DER, UTF-16 or another binary form, and must be plain text" } else { "" };
    invalid(format_args!("found no {what} in PEM form{hint}"))
}

pub(super) fn invalid(why: impl Display) -> io::Error {
    io::Error::new(ErrorKind::InvalidData, format!("tls: {why}"))
}
