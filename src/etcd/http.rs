//! Single HTTP requests, for health endpoints.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use http_body_util::{BodyExt, Empty, Limited};
use hyper::body::Bytes;
use hyper_util::rt::TokioIo;
use rustls::ClientConfig;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;
use tokio_rustls::client::TlsStream;

use crate::settings::urls::Endpoint;

/// etcd's metrics are the largest answer, at about 200 KiB.
const MAX_BODY: usize = 4 << 20;

pub async fn dial(endpoint: &Endpoint) -> Result<TcpStream> {
    let stream = TcpStream::connect((endpoint.host.as_str(), endpoint.port)).await?;
    stream.set_nodelay(true)?;
    Ok(stream)
}

/// Fails unless the server's certificate is good for `name`.
pub async fn handshake(stream: TcpStream, name: &str, config: ClientConfig) -> Result<TlsStream<TcpStream>> {
    Ok(TlsConnector::from(Arc::new(config)).connect(name.to_owned().try_into()?, stream).await?)
}

/// The status and the body.
pub async fn get(
    endpoint: &Endpoint,
    path: &str,
    tls: impl FnOnce() -> Result<ClientConfig>,
    within: Duration,
) -> Result<(u16, String)> {
    let request = async {
        let stream = dial(endpoint).await?;
        if endpoint.tls {
            send(handshake(stream, &endpoint.host, tls()?).await?, path).await
        } else {
            send(stream, path).await
        }
    };
    tokio::time::timeout(within, request).await.with_context(|| format!("{endpoint} did not answer"))?
}

async fn send(stream: impl AsyncRead + AsyncWrite + Unpin, path: &str) -> Result<(u16, String)> {
    let (mut sender, connection) = hyper::client::conn::http1::handshake(TokioIo::new(stream)).await?;
    let request = http::Request::get(path).header("host", "localhost").header("connection", "close");
    let exchange = async move {
        let response = sender.send_request(request.body(Empty::<Bytes>::new())?).await?;
        let status = response.status().as_u16();
        let body = Limited::new(response.into_body(), MAX_BODY).collect().await.map_err(anyhow::Error::from_boxed)?;
        Ok((status, String::from_utf8_lossy(&body.to_bytes()).into_owned()))
    };
    tokio::join!(exchange, connection).0
}
