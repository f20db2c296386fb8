//! The shop's handlers.

use crate::database::Database;
use gopark::http::{Cookie, HeaderValue, Mux, Request, RequestExt, ResponseWriter, SameSite, StatusCode};
use gopark::http::{detect_content_type, file_server, handler_fn, strip_prefix};
use gopark::{defer, fs};
use serde_json::{Value, json};
use std::io::{self, Read, Write};
use std::path::PathBuf;
use std::sync::Arc;
use tokio_postgres::Row;
use tokio_postgres::types::{ToSql, Type};

const LARGEST_PICTURE: u64 = 50 << 20;
const LONGEST_NAME: usize = 200;

pub struct Shop {
    pub database: Database,
    pub pictures: PathBuf,
}

enum Refusal {
    Status(StatusCode, String),
    /// The server finds the status, such as a 413 for a body that is too large.
    Error(io::Error),
}

impl From<io::Error> for Refusal {
    fn from(error: io::Error) -> Refusal {
        Refusal::Error(error)
    }
}

fn refuse(status: StatusCode, why: impl ToString) -> Refusal {
    Refusal::Status(status, why.to_string())
}

fn no_such_product() -> Refusal {
    refuse(StatusCode::NOT_FOUND, "there is no such product")
}

type Answer = Result<Value, Refusal>;

impl Shop {
    pub fn routes(self) -> Mux {
        let shop = Arc::new(self);
        let json = |method: fn(&Shop, &mut ResponseWriter, &mut Request) -> Answer| {
            let shop = shop.clone();
            handler_fn(move |response, request| {
                let value = match method(&shop, response, request) {
                    Ok(value) => value,
                    Err(Refusal::Error(error)) => return Err(error),
                    Err(Refusal::Status(status, why)) => {
                        response.set_status(status);
                        json!({ "error": why })
                    }
                };
                response.headers_mut().insert("content-type", HeaderValue::from_static("application/json"));
                writeln!(response, "{value}")
            })
        };
        let mut mux = Mux::new();
        mux.handle("POST /login", json(Shop::log_in))
            .handle("GET /products", json(Shop::products))
            .handle("POST /products", json(Shop::add_product))
            .handle("GET /products/{id}", json(Shop::product))
            .handle("POST /products/{id}/picture", json(Shop::set_picture))
            .handle("GET /cart", json(Shop::cart))
            .handle("POST /cart", json(Shop::add_to_cart))
            .handle("GET /pictures/", strip_prefix("/pictures", file_server(&shop.pictures).listings(false)))
            .handle("GET /", file_server(concat!(env!("CARGO_MANIFEST_DIR"), "/examples/shop/public")));
        mux
    }

    fn query(
        &self,
        request: &Request,
        sql: &str,
        parameters: &[(&(dyn ToSql + Sync), Type)],
    ) -> Result<Vec<Row>, Refusal> {
        self.database.query(&request.context(), sql, parameters).map_err(|error| {
            tracing::warn!(error = ?error.to_string(), "a query failed");
            refuse(StatusCode::SERVICE_UNAVAILABLE, "the database did not answer")
        })
    }

    fn log_in(&self, response: &mut ResponseWriter, request: &mut Request) -> Answer {
        let (name, token) = (checked_name(request.form_value("name")?.as_deref())?, random_token()?);
        let sql = "WITH swept AS (DELETE FROM sessions WHERE expiry < now()) INSERT INTO sessions VALUES ($1, $2)";
        self.query(request, sql, &[(&token, Type::TEXT), (&name, Type::TEXT)])?;
        response.set_cookie(Cookie::build(("session", token)).path("/").http_only(true).same_site(SameSite::Lax))?;
        Ok(json!({ "name": name }))
    }

    fn customer(&self, request: &Request) -> Result<String, Refusal> {
        let token = request.cookie("session").unwrap_or_default();
        let sql = "SELECT customer FROM sessions WHERE token = $1 AND expiry > now()";
        let rows = self.query(request, sql, &[(&token, Type::TEXT)])?;
        rows.first().map(|row| row.get(0)).ok_or_else(|| refuse(StatusCode::UNAUTHORIZED, "log in first"))
    }

    /// A hundred at a time. `?after=ID` gives the next.
    fn products(&self, _: &mut ResponseWriter, request: &mut Request) -> Answer {
        let after = request.query_value("after").map_or(Ok(0), |id| id.trim().parse::<i64>());
        let after = after.map_err(|_| refuse(StatusCode::BAD_REQUEST, "`after` must be a product's id"))?;
        let rows =
            self.query(request, "SELECT * FROM products WHERE id > $1 ORDER BY id LIMIT 100", &[(&after, Type::INT8)])?;
        Ok(rows.iter().map(product_json).collect())
    }

    fn product(&self, _: &mut ResponseWriter, request: &mut Request) -> Answer {
        let id = product_id(request.path_value("id"))?;
        let rows = self.query(request, "SELECT * FROM products WHERE id = $1", &[(&id, Type::INT8)])?;
        rows.first().map(product_json).ok_or_else(no_such_product)
    }

    fn add_product(&self, response: &mut ResponseWriter, request: &mut Request) -> Answer {
        self.customer(request)?;
        let given: Value = serde_json::from_reader(request.body_mut()).map_err(|error| match error.is_io() {
            true => Refusal::Error(error.into()),
            false => refuse(StatusCode::BAD_REQUEST, format_args!("bad JSON: {error}")),
        })?;
        let (name, cents) =
            (checked_name(given["name"].as_str())?, given["cents"].as_i64().filter(|cents| *cents >= 0));
        let cents =
            cents.ok_or_else(|| refuse(StatusCode::BAD_REQUEST, "`cents` must be a whole number, at least 0"))?;
        let sql = "INSERT INTO products (name, cents) VALUES ($1, $2) RETURNING *";
        let rows = self.query(request, sql, &[(&name, Type::TEXT), (&cents, Type::INT8)])?;
        response.set_status(StatusCode::CREATED);
        Ok(product_json(&rows[0]))
    }

    fn set_picture(&self, response: &mut ResponseWriter, request: &mut Request) -> Answer {
        self.customer(request)?;
        self.product(response, request)?;
        let id = product_id(request.path_value("id"))?;
        request.body_mut().set_limit(LARGEST_PICTURE);
        let mut parts = request.multipart()?;
        let picture = loop {
            match parts.next_part()? {
                Some(part) if part.name() == "picture" => break self.save_picture(id, part)?,
                Some(_) => {}
                None => return Err(refuse(StatusCode::BAD_REQUEST, "the upload has no field `picture`")),
            }
        };
        let sql = "UPDATE products SET picture = $2 WHERE id = $1 RETURNING *";
        let rows = self.query(request, sql, &[(&id, Type::INT8), (&picture, Type::TEXT)])?;
        rows.first().map(product_json).ok_or_else(no_such_product)
    }

    /// Streams it to disk, and returns its URL. The name and the type are ours, so that no upload is served as a page.
    fn save_picture(&self, id: i64, mut content: impl Read) -> Result<String, Refusal> {
        let mut start = Vec::new();
        content.by_ref().take(512).read_to_end(&mut start)?;
        let name = match detect_content_type(&start).strip_prefix("image/") {
            Some(extension @ ("png" | "jpeg" | "gif" | "webp")) => format!("{id}.{extension}"),
            _ => return Err(refuse(StatusCode::UNSUPPORTED_MEDIA_TYPE, "a picture must be a PNG, JPEG, GIF or WebP")),
        };
        // A name with a dot in front is not served.
        let partial = self.pictures.join(format!(".{}", random_token()?));
        defer! { let _ = fs::remove_file(&partial); }
        io::copy(&mut start.chain(content), &mut fs::File::create(&partial)?)?;
        fs::rename(&partial, self.pictures.join(&name))?;
        Ok(format!("/pictures/{name}"))
    }

    fn cart(&self, _: &mut ResponseWriter, request: &mut Request) -> Answer {
        let sql = "SELECT products.*, count FROM carts JOIN products ON id = product WHERE customer = $1 ORDER BY id";
        let rows = self.query(request, sql, &[(&self.customer(request)?, Type::TEXT)])?;
        Ok(rows
            .iter()
            .map(|row| json!({ "product": product_json(row), "count": row.get::<_, i64>("count") }))
            .collect())
    }

    fn add_to_cart(&self, response: &mut ResponseWriter, request: &mut Request) -> Answer {
        let (customer, id) = (self.customer(request)?, product_id(request.form_value("product")?.as_deref())?);
        let sql = "INSERT INTO carts SELECT $1, id, 1 FROM products WHERE id = $2
                   ON CONFLICT (customer, product) DO UPDATE SET count = carts.count + 1 RETURNING count";
        self.query(request, sql, &[(&customer, Type::TEXT), (&id, Type::INT8)])?.first().ok_or_else(no_such_product)?;
        self.cart(response, request)
    }
}

fn product_id(text: Option<&str>) -> Result<i64, Refusal> {
    text.and_then(|text| text.trim().parse().ok()).ok_or_else(no_such_product)
}

fn product_json(row: &Row) -> Value {
    let (name, picture): (&str, Option<&str>) = (row.get("name"), row.get("picture"));
    json!({ "id": row.get::<_, i64>("id"), "name": name, "cents": row.get::<_, i64>("cents"), "picture": picture })
}

fn checked_name(name: Option<&str>) -> Result<String, Refusal> {
    let name = name.map(str::trim).filter(|name| (1..=LONGEST_NAME).contains(&name.len()) && !name.contains('\0'));
    name.map(Into::into).ok_or_else(|| refuse(StatusCode::BAD_REQUEST, "`name` must be text of 1 to 200 bytes"))
}

fn random_token() -> io::Result<String> {
    let half = || getrandom::u64().map_err(|error| io::Error::other(error.to_string()));
    Ok(format!("{:016x}{:016x}", half()?, half()?))
}
