//! The router's spelling of paths. Unlike the normal form, it takes `%40` and `@` to be the same, as Go does.

use percent_encoding::{AsciiSet, CONTROLS, percent_decode_str, percent_encode};
use std::borrow::Cow;

/// What stays escaped, with all that is not ASCII: what would mean something to the router, or in a `Location`.
const ESCAPED: &AsciiSet =
    &CONTROLS.add(b'/').add(b'%').add(b'{').add(b'}').add(b'\\').add(b'?').add(b'#').add(b' ').add(b'"');

pub(super) fn respell_segment(segment: &str) -> String {
    percent_encode(&Cow::from(percent_decode_str(segment)), ESCAPED).collect()
}

pub(super) fn respell(path: &str) -> Cow<'_, str> {
    if path.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"/-_.~".contains(&byte)) {
        return path.into();
    }
    path.split('/').map(respell_segment).collect::<Vec<_>>().join("/").into()
}
