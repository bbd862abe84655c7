//! Single HTTP requests, for health endpoints.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use http_body_util::{BodyExt, Limited};
use reqwest::redirect::Policy;
use reqwest::{Body, Client};
use rustls::ClientConfig;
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
    let client = Client::builder().no_proxy().redirect(Policy::none());
    // By default it wants the system's CAs even for plain HTTP, and a node may have none.
    let client = if endpoint.tls { client.tls_backend_preconfigured(tls()?) } else { client.tls_certs_only([]) };
    let request = client.build()?.get(format!("{endpoint}{path}"));
    let sent = request.header("host", "localhost").header("connection", "close").send();
    let exchange = async {
        // The errors around the cause only repeat the URL.
        let response = sent.await.map_err(|error| anyhow!("{}", anyhow::Error::from(error).root_cause()))?;
        let status = response.status().as_u16();
        let body = Limited::new(Body::from(response), MAX_BODY).collect().await.map_err(anyhow::Error::from_boxed)?;
        Ok((status, String::from_utf8_lossy(&body.to_bytes()).into_owned()))
    };
    tokio::time::timeout(within, exchange).await.with_context(|| format!("{endpoint} did not answer"))?
}
