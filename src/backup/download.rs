//! Reads a file from a bucket, and takes it up where a connection broke off.

use std::io::{self, Read};

use futures::StreamExt;
use futures::stream::BoxStream;
use hyper::body::{Buf, Bytes};
use object_store::aws::AmazonS3;
use object_store::{GetOptions, GetRange, GetResult, ObjectMeta, ObjectStore};

use super::s3::refusal;
use super::wait;

pub struct Download {
    store: AmazonS3,
    file: ObjectMeta,
    chunks: BoxStream<'static, object_store::Result<Bytes>>,
    rest: Bytes,
    received: u64,
    /// Where the present request began.
    asked_from: u64,
}

impl Download {
    pub fn new(store: AmazonS3, object: GetResult) -> Self {
        let file = object.meta.clone();
        Self { store, file, chunks: object.into_stream(), rest: Bytes::new(), received: 0, asked_from: 0 }
    }

    /// The client does this too, but only in the first seconds of a request.
    fn resume(&mut self) -> object_store::Result<()> {
        let (range, if_match) = (Some(GetRange::Offset(self.received)), self.file.e_tag.clone());
        let options = GetOptions { range, if_match, ..GetOptions::default() };
        self.chunks = wait(self.store.get_opts(&self.file.location, options))?.into_stream();
        self.asked_from = self.received;
        Ok(())
    }
}

impl Read for Download {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.rest.is_empty() {
            let outcome = match wait(self.chunks.next()) {
                None => return Ok(0),
                Some(Ok(chunk)) => {
                    self.received += chunk.len() as u64;
                    self.rest = chunk;
                    Ok(())
                }
                Some(Err(_)) if self.received > self.asked_from => self.resume(),
                Some(Err(error)) => Err(error),
            };
            outcome.map_err(|error| io::Error::other(refusal(error)))?;
        }
        (&mut self.rest).reader().read(buffer)
    }
}
