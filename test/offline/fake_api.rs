//! An API server that answers from a function, for what needs no real one.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;

use serde_json::{Value, json};
use tempfile::NamedTempFile;

pub fn refusal(code: u16, message: &str) -> (u16, Value) {
    (code, json!({"apiVersion": "v1", "kind": "Status", "status": "Failure", "code": code, "message": message}))
}

/// `answer` gets the path with its query. Returns a kubeconfig.
pub fn serve(mut answer: impl FnMut(&str) -> (u16, Value) + Send + 'static) -> NamedTempFile {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let cluster = json!({"name": "c", "cluster": {"server": format!("http://{}", listener.local_addr().unwrap())}});
    let context = json!({"name": "c", "context": {"cluster": "c"}});
    let mut kubeconfig = NamedTempFile::new().unwrap();
    write!(kubeconfig, "{}", json!({"clusters": [cluster], "contexts": [context], "current-context": "c"})).unwrap();
    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            let head: Vec<_> =
                BufReader::new(&stream).lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
            let Some(path) = head.first().and_then(|line| line.split(' ').nth(1)) else { continue };
            let (code, body) = answer(path);
            let _ = write!(
                stream,
                "HTTP/1.1 {code} X\r\nconnection: close\r\ncontent-type: application/json\r\n\r\n{body}"
            );
        }
    });
    kubeconfig
}
