//! Parsing `[METHOD ][HOST]/PATH`.

use super::path;
use crate::{Method, normal};
use percent_encoding::percent_decode_str;
use std::sync::Arc;

pub(super) struct Pattern {
    pub(super) text: Arc<str>,
    pub(super) method: Option<Method>,
    /// In lower case. Empty for any host.
    pub(super) host: String,
    /// The path in the router's syntax, without a last wildcard that takes the rest.
    pub(super) route: String,
    /// Whether it also matches everything below `route`, which then ends in a slash.
    pub(super) is_subtree: bool,
    wildcards: Vec<Wildcard>,
    /// The literal segments that have more than one normal form, by position, as the pattern spells them.
    spellings: Vec<(usize, String)>,
}

struct Wildcard {
    name: Arc<str>,
    /// Which segment it stands for.
    position: usize,
    takes_rest: bool,
}

/// The router panics beyond this.
const MAX_WILDCARDS: usize = 25;

impl Pattern {
    pub(super) fn parse(text: &str) -> Result<Pattern, String> {
        let text = text.trim();
        let (method, rest) = match text.split_once(char::is_whitespace).filter(|(first, _)| !first.contains('/')) {
            Some((method, rest)) => {
                let parsed = method.to_ascii_uppercase().parse().map_err(|_| format!("{method:?} is not a method"))?;
                (Some(parsed), rest.trim_start())
            }
            None => (None, text),
        };
        let (host, path) = rest.split_at(rest.find('/').ok_or("it has no path, which would start with a slash")?);
        if host.contains(['{', ' ']) {
            return Err(format!("{host:?} is not a host"));
        }
        if method != Some(Method::CONNECT) && normal::cleaned(&path::respell(path)).is_some() {
            return Err("a path with an empty, `.` or `..` segment can never match".into());
        }
        let mut pattern = Pattern {
            text: text.into(),
            method,
            host: host.to_ascii_lowercase(),
            route: String::new(),
            is_subtree: path.ends_with('/'),
            wildcards: Vec::new(),
            spellings: Vec::new(),
        };
        let last = path.matches('/').count() - 1;
        for (position, segment) in path[1..].split('/').enumerate() {
            pattern.push(segment, position, position == last)?;
        }
        Ok(pattern)
    }

    fn push(&mut self, segment: &str, position: usize, is_last: bool) -> Result<(), String> {
        self.route.push('/');
        if !segment.contains(['{', '}']) {
            let key = path::respell_segment(segment);
            if key.contains(|letter| "!$&'()*+,;=:@".contains(letter)) {
                self.spellings.push((position, normal::escapes(segment).into()));
            }
            self.route.push_str(&key);
            return Ok(());
        }
        let inside = segment.strip_prefix('{').and_then(|rest| rest.strip_suffix('}'));
        let inside = inside.ok_or_else(|| format!("a wildcard must be a whole segment, and {segment:?} is not"))?;
        let (name, takes_rest) = inside.strip_suffix("...").map_or((inside, false), |name| (name, true));
        if (takes_rest || inside == "$") && !is_last {
            return Err(format!("{segment} must come last"));
        }
        if inside == "$" {
            return Ok(());
        }
        if name.is_empty() || !name.chars().all(|letter| letter.is_alphanumeric() || letter == '_') {
            return Err(format!("the name in {segment} must be made of letters, digits and underscores"));
        }
        if self.wildcards.iter().any(|known| *known.name == *name) {
            return Err(format!("it has two wildcards named {name:?}"));
        }
        if self.wildcards.len() == MAX_WILDCARDS {
            return Err(format!("it has more than {MAX_WILDCARDS} wildcards"));
        }
        self.wildcards.push(Wildcard { name: name.into(), position, takes_rest });
        if takes_rest {
            self.is_subtree = true;
        } else {
            self.route.push_str(&format!("{{{position}}}"));
        }
        Ok(())
    }

    /// `path`, which the pattern matches, with its literal segments as the pattern spells them, if that differs.
    pub(super) fn respelt(&self, path: &str) -> Option<String> {
        let is_as_spelt = |(position, spelling): &(usize, String)| path.split('/').nth(position + 1) == Some(spelling);
        if self.spellings.iter().all(is_as_spelt) {
            return None;
        }
        let mut segments: Vec<_> = path.split('/').collect();
        self.spellings.iter().for_each(|(position, spelling)| segments[position + 1] = spelling);
        Some(segments.join("/"))
    }

    /// Each wildcard's name, and what it stands for in `path`, which the pattern matches.
    pub(super) fn values(&self, path: &str) -> Result<Vec<(Arc<str>, String)>, &'static str> {
        let value = |Wildcard { name, position, takes_rest }: &Wildcard| {
            let rest = path[1..].splitn(position + 1, '/').last().unwrap_or_default();
            let text = if *takes_rest { rest } else { rest.split('/').next().unwrap_or_default() };
            let value = percent_decode_str(text).decode_utf8().map_err(|_| "the path is not UTF-8")?;
            // Joined to a folder's name, either would lead out of the folder.
            if value.starts_with('/') || value.split(['/', '\\']).any(|segment| segment == "..") {
                return Err("a value in the path starts with a slash, or has a `..` segment");
            }
            Ok((name.clone(), value.into_owned()))
        };
        self.wildcards.iter().map(value).collect()
    }
}
