//! An API server that answers from a function, for what needs no real one.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};

use serde_json::{Value, json};
use tempfile::NamedTempFile;

pub fn refusal(code: u16, message: &str) -> (u16, Value) {
    (code, json!({"apiVersion": "v1", "kind": "Status", "status": "Failure", "code": code, "message": message}))
}

/// `answer` gets the path with its query. Returns a kubeconfig.
pub fn serve(mut answer: impl FnMut(&str) -> (u16, Value) + Send + 'static) -> NamedTempFile {
    serve_requests(move |_, path, _| Some(answer(path)))
}

/// `answer` gets the method, the path and the body. With `None` the connection is closed unanswered. After a 500 it
/// stays open and gives nothing else, like one to a broken server behind a load balancer.
pub fn serve_requests(
    mut answer: impl FnMut(&str, &str, Value) -> Option<(u16, Value)> + Send + 'static,
) -> NamedTempFile {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let cluster = json!({"name": "c", "cluster": {"server": format!("http://{}", listener.local_addr().unwrap())}});
    let context = json!({"name": "c", "context": {"cluster": "c"}});
    let mut kubeconfig = NamedTempFile::new().unwrap();
    write!(kubeconfig, "{}", json!({"clusters": [cluster], "contexts": [context], "current-context": "c"})).unwrap();
    std::thread::spawn(move || {
        for stream in listener.incoming().flatten() {
            match receive(&stream).and_then(|(method, path, sent)| answer(&method, &path, sent)) {
                Some(failure @ (500, _)) => drop(std::thread::spawn(move || keep_failing(&stream, &failure))),
                Some(answer) => send(&stream, "close", &answer),
                None => {}
            }
        }
    });
    kubeconfig
}

fn keep_failing(stream: &TcpStream, failure: &(u16, Value)) {
    send(stream, "keep-alive", failure);
    while receive(stream).is_some() {
        send(stream, "keep-alive", failure);
    }
}

fn receive(stream: &TcpStream) -> Option<(String, String, Value)> {
    let mut reader = BufReader::new(stream);
    let head: Vec<_> = (&mut reader).lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
    let length = head.iter().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
    let body = serde_json::from_reader(reader.take(length.unwrap_or(0))).unwrap_or_default();
    let mut words = head.first()?.split(' ').map(str::to_owned);
    Some((words.next()?, words.next()?, body))
}

fn send(mut stream: &TcpStream, connection: &str, (code, body): &(u16, Value)) {
    let body = body.to_string();
    let head = format!("connection: {connection}\r\ncontent-type: application/json\r\ncontent-length: {}", body.len());
    let _ = write!(stream, "HTTP/1.1 {code} X\r\n{head}\r\n\r\n{body}");
}
