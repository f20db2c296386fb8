//! Forms, which are read whole.

mod multipart;

pub use multipart::{Multipart, Part};

use crate::failure::Failure;
use crate::{Method, Request, StatusCode, fields, header};
use percent_encoding::percent_decode;
use std::fmt;
use std::io::{self, ErrorKind, Read};
use std::sync::Arc;

/// The most that a form may hold in memory, whatever the limit on its body.
const LARGEST: u64 = 32 << 20;
const MOST_FIELDS: usize = 10_000;

/// The fields of a request's body, and after them those of its query. See [`RequestExt::form`](crate::RequestExt::form).
#[derive(Default)]
pub struct Form {
    values: Vec<(String, String)>,
    files: Vec<FormFile>,
}

/// A file that was uploaded in a [`Form`].
#[non_exhaustive]
pub struct FormFile {
    /// The name of its field.
    pub name: String,
    /// As [`Part::file_name`] gives it.
    pub file_name: String,
    /// What the client says that it is.
    pub content_type: Option<String>,
    /// All its bytes.
    pub content: Vec<u8>,
}

/// Kept in a request's extensions, since a body can be read only once.
#[derive(Clone)]
struct Parsed(Result<Arc<Form>, Failure>);

/// Marks a request whose body has been given to a [`Multipart`].
#[derive(Clone)]
struct Streamed;

impl Form {
    /// The first value of `name`.
    pub fn get(&self, name: &str) -> Option<&str> {
        self.get_all(name).next()
    }

    /// Every value of `name`, in order.
    pub fn get_all<'f>(&'f self, name: &str) -> impl Iterator<Item = &'f str> {
        self.iter().filter(move |(known, _)| *known == name).map(|(_, value)| value)
    }

    /// Every name with its value, in order.
    pub fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        self.values.iter().map(|(name, value)| (&**name, &**value))
    }

    /// The first file in the field `name`.
    #[doc(alias = "FormFile")]
    pub fn file(&self, name: &str) -> Option<&FormFile> {
        self.files.iter().find(|file| file.name == name)
    }

    /// Every file, in order.
    pub fn files(&self) -> &[FormFile] {
        &self.files
    }

    /// Parks.
    pub(crate) fn of(request: &mut Request) -> io::Result<&Form> {
        if request.extensions().get::<Parsed>().is_none() {
            let parsed = Form::read(request).map(Arc::new).map_err(|error| Failure::of(&error));
            request.extensions_mut().insert(Parsed(parsed));
        }
        let Parsed(parsed) = request.extensions().get().expect("it has just been inserted");
        parsed.as_deref().map_err(|failure| failure.clone().into())
    }

    fn read(request: &mut Request) -> io::Result<Form> {
        let (mut form, mut room) = (Form::default(), LARGEST);
        let has_form = matches!(*request.method(), Method::POST | Method::PUT | Method::PATCH)
            && request.extensions().get::<Streamed>().is_none();
        match &*fields::media_type(request.headers()) {
            "application/x-www-form-urlencoded" if has_form => {
                check_unencoded(request)?;
                form.add_pairs(&read_within(request.body_mut(), &mut room)?)?;
            }
            "multipart/form-data" if has_form => {
                let mut parts = Multipart::of(request)?;
                while let Some(part) = parts.next_part()? {
                    form.add_part(part, &mut room)?;
                }
            }
            _ => {}
        }
        let query = request.uri().query().unwrap_or_default();
        form.values.extend(form_urlencoded::parse(query.as_bytes()).into_owned());
        Ok(form)
    }

    /// The parser would keep a broken escape and replace what is not UTF-8. Either would change a value in silence.
    fn add_pairs(&mut self, body: &[u8]) -> Result<(), Failure> {
        let is_escape = |after: &[u8]| after.get(..2).is_some_and(|digits| digits.iter().all(u8::is_ascii_hexdigit));
        if !body.split(|&byte| byte == b'%').skip(1).all(is_escape) {
            return Err(Failure::bad_request("the form has a `%` that two hexadecimal digits do not follow"));
        }
        percent_decode(body).decode_utf8().map_err(|_| Failure::bad_request("the form is not UTF-8"))?;
        self.values.extend(form_urlencoded::parse(body).into_owned().take(MOST_FIELDS + 1));
        self.check_count()
    }

    fn add_part(&mut self, mut part: Part<'_>, room: &mut u64) -> io::Result<()> {
        let (name, content) = (part.name().to_owned(), read_within(&mut part, room)?);
        let head_size = part.headers().values().map(|value| value.len() as u64).sum();
        *room = room.checked_sub(head_size).ok_or_else(too_large)?;
        if let Some(file_name) = part.file_name().map(str::to_owned) {
            self.files.push(FormFile { name, file_name, content_type: part.content_type().map(Into::into), content });
        } else {
            let not_text = |_| Failure::bad_request(format!("the form's field {name:?} is not UTF-8"));
            let value = String::from_utf8(content).map_err(not_text)?;
            self.values.push((name, value));
        }
        Ok(self.check_count()?)
    }

    fn check_count(&self) -> Result<(), Failure> {
        match self.values.len() + self.files.len() {
            ..=MOST_FIELDS => Ok(()),
            _ => Err(Failure::too_large("the form has over 10,000 fields".into())),
        }
    }
}

fn too_large() -> Failure {
    Failure::too_large("the form is larger than the limit of 32 MiB".into())
}

/// Parks.
fn read_within(reader: impl Read, room: &mut u64) -> io::Result<Vec<u8>> {
    let mut content = Vec::new();
    reader.take(*room + 1).read_to_end(&mut content)?;
    *room = room.checked_sub(content.len() as u64).ok_or_else(too_large)?;
    Ok(content)
}

fn check_unencoded(request: &Request) -> Result<(), Failure> {
    match fields::members(request.headers(), header::CONTENT_ENCODING).all(|it| it.eq_ignore_ascii_case(b"identity")) {
        true => Ok(()),
        false => Err(unsupported("a form cannot have a Content-Encoding")),
    }
}

fn unsupported(message: &str) -> Failure {
    Failure { kind: ErrorKind::InvalidData, message: message.into(), status: StatusCode::UNSUPPORTED_MEDIA_TYPE }
}

/// Shows the names alone, since a value may be a password.
impl fmt::Debug for Form {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.iter().map(|(name, _)| name)).entries(&self.files).finish()
    }
}

impl fmt::Debug for FormFile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("FormFile").field("name", &self.name).field("file_name", &self.file_name).finish_non_exhaustive()
    }
}
