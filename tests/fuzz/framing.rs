//! Fuzzes the server's parsing of HTTP/1. It must not panic, how the bytes were split must not matter, and a body
//! that it accepts must be the one that a plain reading of RFC 9112 finds.
#![no_main]

#[path = "../../net/http/src/server/http1"]
#[allow(dead_code, reason = "the server uses the rest")]
mod server {
    pub mod framing;
    pub mod head;

    /// Each whole request, when `bytes` arrive `step` at a time.
    pub fn requests(bytes: &[u8], step: usize) -> Vec<String> {
        let (mut parser, mut requests) = (head::Parser::new(2000), Vec::new());
        let (mut start, mut end) = (0, 0);
        let read = |end: &mut usize| std::mem::replace(end, (*end + step).min(bytes.len())) < bytes.len();
        loop {
            let mut request = http::Request::new(());
            let head::Parsed { length, mut body } = loop {
                match parser.parse(&bytes[start..end], &mut request) {
                    Ok(Some(parsed)) => break parsed,
                    Ok(None) if read(&mut end) => {}
                    _ => return requests,
                }
            };
            start += length;
            let (body_start, mut content) = (start, Vec::new());
            while !body.has_ended() {
                let Ok(framing) = body.skip_framing(&bytes[start..end]) else { return requests };
                let count = body.take_content(end - start - framing);
                content.extend_from_slice(&bytes[start + framing..][..count]);
                start += framing + count;
                if start == end && !body.has_ended() && !read(&mut end) {
                    return requests;
                }
            }
            super::check_body(request.headers(), &bytes[body_start..start], &content);
            requests.push(format!("{request:?} {content:?} {:?} {start}", body.take_trailers()));
        }
    }
}

fn check_body(headers: &http::HeaderMap, mut wire: &[u8], content: &[u8]) {
    let lengths = Vec::from_iter(headers.get_all("content-length").iter().map(|value| value.to_str().unwrap()));
    if !headers.contains_key("transfer-encoding") {
        assert!(wire == content && lengths.iter().all(|length| length.parse() == Ok(wire.len())));
        return assert!(wire.is_empty() || !lengths.is_empty());
    }
    fn line<'w>(wire: &mut &'w [u8]) -> &'w [u8] {
        let line = wire.split_off(..wire.iter().position(|byte| b"\r\n".contains(byte)).unwrap()).unwrap();
        assert_eq!(wire.split_off(..2).unwrap(), b"\r\n");
        line
    }
    let mut found = Vec::new();
    loop {
        let digits = line(&mut wire).split(|&byte| byte == b';').next().unwrap().trim_ascii_end();
        let size = usize::from_str_radix(str::from_utf8(digits).unwrap(), 16).unwrap();
        if size == 0 {
            break;
        }
        found.extend_from_slice(wire.split_off(..size).unwrap());
        assert!(line(&mut wire).is_empty());
    }
    while !line(&mut wire).is_empty() {}
    assert!(lengths.is_empty() && wire.is_empty() && found == content);
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    if let [step, bytes @ ..] = input {
        assert_eq!(server::requests(bytes, bytes.len()), server::requests(bytes, usize::from(step % 32) + 1));
    }
});
