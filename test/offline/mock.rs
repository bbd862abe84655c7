//! An HTTP server on loopback that answers from a function, and keeps what it was asked.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::sync::{Arc, Mutex};

pub struct Mock {
    pub url: String,
    heads: Arc<Mutex<Vec<String>>>,
}

/// A whole response. `headers` each end in CRLF.
pub fn reply(code: u16, headers: &str, body: &str) -> String {
    format!("HTTP/1.1 {code} X\r\nconnection: close\r\n{headers}content-length: {}\r\n\r\n{body}", body.len())
}

impl Mock {
    /// `answer` gets the request line and the headers.
    pub fn start(mut answer: impl FnMut(&str) -> String + Send + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let mock = Self { url: format!("http://{}", listener.local_addr().unwrap()), heads: Arc::default() };
        let heads = mock.heads.clone();
        std::thread::spawn(move || {
            for mut stream in listener.incoming().flatten() {
                let mut reader = BufReader::new(&stream);
                let head: Vec<_> =
                    (&mut reader).lines().map_while(Result::ok).take_while(|it| !it.is_empty()).collect();
                let length = head.iter().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
                let _ = std::io::copy(&mut reader.take(length.unwrap_or(0)), &mut std::io::sink());
                heads.lock().unwrap().push(head.join("\n"));
                let _ = stream.write_all(answer(&head.join("\n")).as_bytes());
            }
        });
        mock
    }

    pub fn asked(&self) -> Vec<String> {
        self.heads.lock().unwrap().clone()
    }
}
