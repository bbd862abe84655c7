//! An API server that answers from a function, for what needs no real one.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;

use serde_json::{Value, json};
use tempfile::NamedTempFile;

pub fn refusal(code: u16, message: &str) -> (u16, Value) {
    (code, json!({"apiVersion": "v1", "kind": "Status", "status": "Failure", "code": code, "message": message}))
}

/// `answer` gets the path with its query. Returns a kubeconfig.
pub fn serve(mut answer: impl FnMut(&str) -> (u16, Value) + Send + 'static) -> NamedTempFile {
    serve_requests(move |_, path, _| Some(answer(path)))
}

/// `answer` gets the method, the path and the body. With `None` the connection is closed unanswered.
pub fn serve_requests(
    mut answer: impl FnMut(&str, &str, Value) -> Option<(u16, Value)> + Send + 'static,
) -> NamedTempFile {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let cluster = json!({"name": "c", "cluster": {"server": format!("http://{}", listener.local_addr().unwrap())}});
    let context = json!({"name": "c", "context": {"cluster": "c"}});
    let mut kubeconfig = NamedTempFile::new().unwrap();
    write!(kubeconfig, "{}", json!({"clusters": [cluster], "contexts": [context], "current-context": "c"})).unwrap();
    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            let mut reader = BufReader::new(&stream);
            let head: Vec<_> =
                (&mut reader).lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
            let Some([method, path, _]) =
                head.first().and_then(|line| <[&str; 3]>::try_from(Vec::from_iter(line.split(' '))).ok())
            else {
                continue;
            };
            let length = head.iter().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
            let sent = serde_json::from_reader(reader.take(length.unwrap_or(0))).unwrap_or_default();
            let Some((code, body)) = answer(method, path, sent) else { continue };
            let _ = write!(
                stream,
                "HTTP/1.1 {code} X\r\nconnection: close\r\ncontent-type: application/json\r\n\r\n{body}"
            );
        }
    });
    kubeconfig
}
