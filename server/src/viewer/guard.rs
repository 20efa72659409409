//! Keeps out other users of this machine, and other sites in this user's browser.

use std::sync::Arc;

use axum::extract::{Request, State};
use axum::http::uri::Authority;
use axum::http::{HeaderValue, StatusCode, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};

pub(super) async fn admit(State(token): State<Arc<str>>, request: Request, next: Next) -> Response {
    // A site whose name was pointed at loopback still sends its own name. The port is free, since
    // a tunnel may change it.
    let host = request
        .headers()
        .get(header::HOST)
        .and_then(|host| Authority::try_from(host.as_bytes()).ok());
    if !host.is_some_and(|host| matches!(host.host(), "127.0.0.1" | "localhost" | "[::1]")) {
        return (StatusCode::FORBIDDEN, "The viewer answers only at 127.0.0.1 and localhost.")
            .into_response();
    }
    let given = request.uri().path().split('/').nth(1).unwrap_or_default();
    if !constant_time_eq::constant_time_eq(given.as_bytes(), token.as_bytes()) {
        return (StatusCode::FORBIDDEN, "Open the whole URL that the collector printed.")
            .into_response();
    }
    let mut response = next.run(request).await;
    let headers = [
        (
            header::CONTENT_SECURITY_POLICY,
            "default-src 'self'; base-uri 'none'; frame-ancestors 'none'",
        ),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::REFERRER_POLICY, "no-referrer"),
        (header::CACHE_CONTROL, "no-store"),
    ];
    response
        .headers_mut()
        .extend(headers.map(|(name, value)| (name, HeaderValue::from_static(value))));
    response
}
