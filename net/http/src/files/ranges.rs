//! Which parts of a file a `Range` asks for (RFC 9110, section 14).

use std::ops::Range;

const MOST_RANGES: usize = 1000;

#[derive(Debug, PartialEq)]
pub(super) enum Unsatisfiable {
    Malformed(&'static str),
    PastTheEnd,
}

/// None of the ranges is empty. If there are none, the whole is to be sent.
pub(super) fn parse(field: &[u8], size: u64) -> Result<Vec<Range<u64>>, Unsatisfiable> {
    const MALFORMED: Unsatisfiable = Unsatisfiable::Malformed("the Range is not of the form bytes=FIRST-LAST");
    let (unit, list) = str::from_utf8(field).ok().and_then(|field| field.split_once('=')).ok_or(MALFORMED)?;
    let specs = Vec::from_iter(list.split(',').map(str::trim).filter(|spec| !spec.is_empty()).take(MOST_RANGES + 1));
    if !unit.trim().eq_ignore_ascii_case("bytes") {
        return Err(MALFORMED);
    } else if specs.len() > MOST_RANGES {
        return Err(Unsatisfiable::Malformed("the Range has over 1,000 ranges"));
    }
    let mut ranges = specs.iter().map(|spec| parse_one(spec, size).ok_or(MALFORMED)).collect::<Result<Vec<_>, _>>()?;
    ranges.retain(|range| !range.is_empty());
    if ranges.is_empty() && !specs.is_empty() && size > 0 {
        return Err(Unsatisfiable::PastTheEnd);
    }
    // Ranges that overlap could make a small request cost many times the file.
    let total = ranges.iter().fold(0u64, |total, range| total.saturating_add(range.end - range.start));
    Ok(if total > size { Vec::new() } else { ranges })
}

fn parse_one(spec: &str, size: u64) -> Option<Range<u64>> {
    let number = |digits: &str| digits.trim().parse::<u64>().ok();
    match spec.split_once('-')? {
        ("", length) => Some(size.saturating_sub(number(length)?)..size),
        (first, "") => Some(number(first)?..size),
        (first, last) => {
            let (first, last) = (number(first)?, number(last)?);
            (first <= last).then(|| first..last.saturating_add(1).min(size))
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ranges_lie_inside_the_file_and_cost_no_more_than_it() {
        const PIECES: [&str; 12] = ["0", "1", "7", "-", "-", "-", ",", ",", " ", "99", "18446744073709551615", "x"];
        let (mut random, mut accepted) = (fastrand::Rng::with_seed(1), 0);
        for _ in 0..50_000 {
            let list = String::from_iter((0..random.usize(..9)).map(|_| PIECES[random.usize(..PIECES.len())]));
            let size = [0, 1, 10, 100, u64::MAX - 1][random.usize(..5)];
            let ranges = parse(format!("bytes={list}").as_bytes(), size).unwrap_or_default();
            assert!(ranges.iter().all(|range| range.start < range.end && range.end <= size), "{list} of {size}");
            assert!(ranges.iter().map(|range| u128::from(range.end - range.start)).sum::<u128>() <= size.into());
            accepted += ranges.len();
        }
        assert!(accepted > 1000);
    }
}
