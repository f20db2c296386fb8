//! Guessing a body's type from its first bytes, by the tables of the WHATWG's MIME Sniffing standard.

pub(crate) const SNIFF_SIZE: usize = 512;

/// What may follow a `<` at the start of a page, in any case, before a space or a `>`.
const TAGS: &str = "!DOCTYPE HTML|HTML|HEAD|SCRIPT|IFRAME|H1|DIV|FONT|TABLE|A|STYLE|TITLE|B|BODY|BR|P|!--";

/// How each type starts. A `_` stands for any byte.
const SIGNATURES: &[(&[u8], &str)] = &[
    (b"%PDF-", "application/pdf"),
    (b"%!PS-Adobe-", "application/postscript"),
    (b"\xFE\xFF__", "text/plain; charset=utf-16be"),
    (b"\xFF\xFE__", "text/plain; charset=utf-16le"),
    (b"\xEF\xBB\xBF_", "text/plain; charset=utf-8"),
    (b"\0\0\x01\0", "image/x-icon"),
    (b"\0\0\x02\0", "image/x-icon"),
    (b"BM", "image/bmp"),
    (b"GIF87a", "image/gif"),
    (b"GIF89a", "image/gif"),
    (b"RIFF____WEBPVP", "image/webp"),
    (b"\x89PNG\r\n\x1A\n", "image/png"),
    (b"\xFF\xD8\xFF", "image/jpeg"),
    (b"FORM____AIFF", "audio/aiff"),
    (b"ID3", "audio/mpeg"),
    (b"OggS\0", "application/ogg"),
    (b"MThd\0\0\0\x06", "audio/midi"),
    (b"RIFF____AVI ", "video/avi"),
    (b"RIFF____WAVE", "audio/wave"),
    (b"\x1A\x45\xDF\xA3", "video/webm"),
    (b"__________________________________LP", "application/vnd.ms-fontobject"),
    (b"\0\x01\0\0", "font/ttf"),
    (b"OTTO", "font/otf"),
    (b"ttcf", "font/collection"),
    (b"wOFF", "font/woff"),
    (b"wOF2", "font/woff2"),
    (b"\x1F\x8B\x08", "application/x-gzip"),
    (b"PK\x03\x04", "application/zip"),
    (b"Rar!\x1A\x07\0", "application/x-rar-compressed"),
    (b"Rar!\x1A\x07\x01\0", "application/x-rar-compressed"),
    (b"\0asm", "application/wasm"),
];

/// The `Content-Type` that the first 512 bytes of `content` suggest. A response that sets none gets this.
///
/// ```
/// assert_eq!(gopark::http::detect_content_type(b"<p>Hello"), "text/html; charset=utf-8");
/// assert_eq!(gopark::http::detect_content_type(b"\0\0"), "application/octet-stream");
/// ```
#[doc(alias = "DetectContentType")]
pub fn detect_content_type(content: &[u8]) -> &'static str {
    let content = &content[..content.len().min(SNIFF_SIZE)];
    if let [b'<', markup @ ..] = content.trim_ascii_start() {
        let is_opened = |tag: &str| match markup.split_at_checked(tag.len()) {
            Some((name, [b' ' | b'>', ..])) => name.eq_ignore_ascii_case(tag.as_bytes()),
            _ => false,
        };
        if TAGS.split('|').any(is_opened) {
            return "text/html; charset=utf-8";
        } else if markup.starts_with(b"?xml") {
            return "text/xml; charset=utf-8";
        }
    }
    let starts_so = |signature: &[u8]| {
        signature.len() <= content.len()
            && signature.iter().zip(content).all(|(want, has)| *want == b'_' || want == has)
    };
    match SIGNATURES.iter().find(|(signature, _)| starts_so(signature)) {
        Some((_, name)) => name,
        None if is_mp4(content) => "video/mp4",
        None if content.iter().any(|byte| matches!(byte, 0..=8 | 0x0B | 0x0E..=0x1A | 0x1C..=0x1F)) => {
            "application/octet-stream"
        }
        None => "text/plain; charset=utf-8",
    }
}

/// It starts with a box of 4-byte words: its size, `ftyp`, a brand, a version, and more brands.
fn is_mp4(content: &[u8]) -> bool {
    let first_box = content.first_chunk().and_then(|size| content.get(..u32::from_be_bytes(*size) as usize));
    match first_box.map(<[u8]>::as_chunks::<4>) {
        Some(([_, [b'f', b't', b'y', b'p'], brand, rest @ ..], [])) => {
            rest.iter().skip(1).chain([brand]).any(|brand| brand.starts_with(b"mp4"))
        }
        _ => false,
    }
}
