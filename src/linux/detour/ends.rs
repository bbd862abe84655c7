//! The two ends of TLS in the relay. To the API server it is the member, and to etcd it is the API server. Both keys
//! are the node's own, and only a client that proves to have the API server's is spoken for.

use std::sync::Arc;

use anyhow::{Context, Result};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio_rustls::{TlsAcceptor, TlsConnector};

use crate::etcd::http;
use crate::etcd::tls::{self, Credentials};
use crate::settings::urls::Endpoint;

const HTTP2: &[u8] = b"h2";

pub trait Stream: AsyncRead + AsyncWrite + Unpin + Send {}

impl<T: AsyncRead + AsyncWrite + Unpin + Send> Stream for T {}

pub struct Ends {
    tls: Option<Tls>,
    /// How many of the client's connections may send their streams over one of the relay's.
    pub share: usize,
}

struct Tls {
    acceptor: TlsAcceptor,
    client: Credentials,
    /// What the client dials, and so what a member's certificate must suit.
    name: String,
}

impl Ends {
    pub fn plain(share: usize) -> Self {
        Self { tls: None, share }
    }

    /// `server` is the files of the member's certificate and key. It fails unless the client would accept them.
    pub async fn with_tls(server: (String, String), client: Credentials, name: &str, share: usize) -> Result<Self> {
        let mut config = tls::server_for(&client, &server)?;
        config.alpn_protocols = vec![HTTP2.into()];
        let tls = Tls { acceptor: Arc::new(config).into(), client, name: name.into() };
        let (near, far) = tokio::io::duplex(64 << 10);
        let (dialled, accepted) = tokio::join!(tls.connect(near), tls.acceptor.accept(far));
        dialled.context("the API server would refuse the member's certificate")?;
        accepted?;
        Ok(Self { tls: Some(tls), share })
    }

    pub async fn accept(&self, stream: impl Stream + 'static) -> std::io::Result<Box<dyn Stream>> {
        Ok(match &self.tls {
            Some(tls) => Box::new(tls.acceptor.accept(stream).await?),
            None => Box::new(stream),
        })
    }

    pub async fn dial(&self, member: &Endpoint) -> Result<Box<dyn Stream>> {
        let stream = http::dial(member).await?;
        match &self.tls {
            Some(tls) => tls.connect(stream).await,
            None => Ok(Box::new(stream)),
        }
    }
}

impl Tls {
    async fn connect(&self, stream: impl Stream + 'static) -> Result<Box<dyn Stream>> {
        let mut config = self.client.for_rustls()?;
        config.alpn_protocols = vec![HTTP2.into()];
        Ok(Box::new(TlsConnector::from(Arc::new(config)).connect(self.name.clone().try_into()?, stream).await?))
    }
}
