//! The least that an HTTP server on hyper can cost: it reads the request and sends fixed bytes.

use http_body_util::{BodyExt, Full};
use hyper::body::{Bytes, Incoming};
use hyper::header::{CONTENT_TYPE, HeaderValue};
use hyper::{Request, Response};
use peer_common::launch::{self, Exit, Transport};

/// The answer to the harness's `convert` call, under the first id that it uses.
const REPLY: &str = concat!(
    r#"{"jsonrpc":"2.0","id":1000000000,"result":{"resultType":"complete","#,
    r#""content":[{"type":"text","text":"8.04672"}],"structuredContent":{"result":8.04672}}}"#,
);

async fn reply(request: Request<Incoming>) -> hyper::Result<Response<Full<Bytes>>> {
    request.into_body().collect().await?;
    let mut response = Response::new(Full::from(REPLY));
    let json = HeaderValue::from_static("application/json");
    response.headers_mut().insert(CONTENT_TYPE, json);
    Ok(response)
}

fn main() -> Exit {
    launch::run(async |transport| match transport {
        Transport::Http(address) => launch::serve_http(address, tower::service_fn(reply)).await,
        Transport::Stdio => Err("the floor serves HTTP only: pass `--http ADDR`".into()),
    })
}
