//! An API server that is a function, for tests on a paused clock.

use std::{convert::Infallible, sync::Arc};

use futures::stream::{self, BoxStream, StreamExt};
use http::{Method, Request, Response};
use http_body_util::StreamBody;
use hyper::body::{Bytes, Frame};
use kube::client::Body;
use serde_json::Value as Json;

use super::api::Api;

pub struct Call {
    pub method: Method,
    /// With the query.
    pub url: String,
    pub body: Json,
}

pub enum Reply {
    Whole(u16, Json),
    /// A success whose body ends, or breaks, when the stream does.
    Lines(BoxStream<'static, std::io::Result<Json>>),
    Never,
    Disconnect,
}

pub fn api(answer: impl Fn(Call) -> Reply + Send + Sync + 'static) -> Api {
    let answer = Arc::new(answer);
    let service = tower::service_fn(move |request: Request<Body>| {
        let answer = answer.clone();
        async move {
            let (head, body) = request.into_parts();
            let body = serde_json::from_slice(&body.collect_bytes().await.unwrap()).unwrap_or_default();
            let (code, lines) = match answer(Call {
                method: head.method,
                url: head.uri.to_string(),
                body,
            }) {
                Reply::Whole(code, json) => (code, stream::iter([Ok(json)]).boxed()),
                Reply::Lines(lines) => (200, lines),
                Reply::Never => match std::future::pending::<Infallible>().await {},
                Reply::Disconnect => return Err(std::io::Error::other("connection refused")),
            };
            let frames = lines.map(|line| line.map(|json| Frame::data(Bytes::from(format!("{json}\n")))));
            Ok(Response::builder().status(code).body(StreamBody::new(frames)).unwrap())
        }
    });
    Api::new(kube::Client::new(service, "default"))
}
