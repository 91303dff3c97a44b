//! The least that a server on hyper or on pipes can cost: it reads a request and sends fixed bytes.

use std::io::{self, BufRead, Write};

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

/// Blocks, with no event loop.
fn reply_to_lines() -> Exit {
    let (mut output, reply) = (io::stdout().lock(), format!("{REPLY}\n"));
    for line in io::stdin().lock().split(b'\n') {
        line?;
        output.write_all(reply.as_bytes())?;
    }
    Ok(())
}

fn main() -> Exit {
    launch::run(async |transport| match transport {
        Transport::Http(address) => launch::serve_http(address, tower::service_fn(reply)).await,
        Transport::Stdio => reply_to_lines(),
    })
}
