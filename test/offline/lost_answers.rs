//! Commands behind a load balancer, one of whose API servers does not answer.

use std::sync::{Arc, Mutex};

use serde_json::{Value, json};

use crate::fake_api::{self, refusal};
use crate::{Run, warden};

/// What the API holds, and each write that reached it.
#[derive(Clone)]
struct Store {
    cluster: Value,
    tasks: Vec<Value>,
    writes: usize,
}

impl Store {
    fn answer(&mut self, method: &str, path: &str, mut sent: Value) -> (u16, Value) {
        let list = |items: Value| (200, json!({"metadata": {"resourceVersion": "1"}, "items": items}));
        self.writes += usize::from(method != "GET");
        match method {
            "POST" if self.tasks.iter().any(|task| task["metadata"]["name"] == sent["metadata"]["name"]) => {
                let (code, mut status) = refusal(409, "it exists");
                status["reason"] = "AlreadyExists".into();
                (code, status)
            }
            "POST" => {
                sent["status"] = json!({"phase": "Succeeded", "message": "cp2 is a new member"});
                self.tasks.push(sent.clone());
                (201, sent)
            }
            "PUT" if sent["metadata"]["resourceVersion"] != self.cluster["metadata"]["resourceVersion"] => {
                refusal(409, "it has changed")
            }
            "PUT" => {
                self.cluster = sent;
                self.change_spec(|spec| spec["backup"]["keep"] = 7.into());
                (200, self.cluster.clone())
            }
            _ if path.contains("watch=true") => refusal(400, "nothing changes"),
            _ if path.contains("etcdtasks") => list(json!(self.tasks)),
            _ if path.contains("controllerrevisions") => {
                let data = json!({"formatVersion": 1, "spec": {"args": {"snapshot-count": "5000"}}});
                list(json!([{"metadata": {"name": "one"}, "revision": 1, "data": data}]))
            }
            _ => (200, self.cluster.clone()),
        }
    }

    fn change_spec(&mut self, change: impl FnOnce(&mut Value)) {
        change(&mut self.cluster["spec"]);
        let next = self.cluster["metadata"]["generation"].as_i64().unwrap() + 1;
        self.cluster["metadata"]["generation"] = next.into();
        self.cluster["metadata"]["resourceVersion"] = next.to_string().into();
    }
}

/// Each request takes effect. `is_lost` then gets its method, and says whether its answer is lost.
fn run(args: &[&str], mut is_lost: impl FnMut(&str, &mut Store) -> bool + Send + 'static) -> (Run, Store) {
    let metadata = json!({"name": "cluster", "uid": "u", "generation": 1, "resourceVersion": "1"});
    let cluster = json!({"metadata": metadata, "spec": {"args": {"snapshot-count": "9000"}}});
    let store = Arc::new(Mutex::new(Store { cluster, tasks: Vec::new(), writes: 0 }));
    let served = store.clone();
    let kubeconfig = fake_api::serve_requests(move |method, path, sent| {
        let mut store = served.lock().unwrap();
        let answer = store.answer(method, path, sent);
        (!is_lost(method, &mut store)).then_some(answer)
    });
    let run = warden(&[args, &["--kubeconfig", kubeconfig.path().to_str().unwrap()]].concat(), "");
    (run, store.lock().unwrap().clone())
}

const REPLACE: &[&str] = &["member", "replace", "cp2"];
const UNDO: &[&str] = &["rollout", "undo", "--to-revision", "1"];

#[test]
fn with_two_of_three_answers_lost_a_command_still_works() {
    for (args, said) in [(&["rollout", "pause"][..], "paused"), (&["history"], "REVISION"), (UNDO, "5000")] {
        let mut count = 0;
        let (run, _) = run(args, move |_, _| {
            count += 1;
            count % 3 != 0
        });
        assert!(run.code == 0 && run.out.contains(said), "{args:?}: {}{}", run.out, run.err);
    }
}

#[test]
fn a_task_whose_answer_was_lost_is_made_once_and_followed() {
    let (run, store) = run(REPLACE, |method, store| method == "POST" && store.writes == 1);
    assert_eq!((run.code, run.out.as_str()), (0, "cp2 is a new member\n"), "{}", run.err);
    assert_eq!((store.writes, store.tasks.len()), (2, 1));
}

#[test]
fn a_task_that_is_never_confirmed_is_named() {
    let (run, store) = run(REPLACE, |method, _| method == "POST");
    let name = store.tasks[0]["metadata"]["name"].as_str().unwrap();
    assert!(run.code == 1 && run.err.contains(&format!("`kubectl get etcdtask {name}`")), "{}", run.err);
    assert_eq!((store.writes, store.tasks.len()), (3, 1));
}

#[test]
fn an_undo_tells_its_own_write_from_that_of_someone_else() {
    let (own, store) = run(UNDO, |method, store| method == "PUT" && store.writes == 1);
    assert_eq!((own.code, &store.cluster["spec"]["args"]["snapshot-count"]), (0, &json!("5000")), "{}", own.err);

    let (other, store) = run(UNDO, |method, store| {
        let is_first_write = method == "PUT" && store.writes == 1;
        if is_first_write {
            store.change_spec(|spec| spec["args"]["snapshot-count"] = "7000".into());
        }
        is_first_write
    });
    assert!(other.code == 1 && other.err.contains("someone changed the spec"), "{}", other.err);
    assert_eq!(store.cluster["spec"]["args"]["snapshot-count"], "7000");
}

#[test]
fn an_undo_that_is_never_confirmed_names_its_revision() {
    let (run, _) = run(UNDO, |_, store| store.writes > 0);
    assert!(
        run.code == 1 && run.err.contains("may have gone back; if you ask again, pass `--to-revision 1`"),
        "{}",
        run.err
    );
}

#[test]
fn a_server_that_fails_at_once_is_left_for_another() {
    for (code, message) in [(500, "etcdserver: no leader"), (403, "User \"kubernetes-admin\" cannot patch")] {
        let mut failure = Some(refusal(code, message));
        let kubeconfig =
            fake_api::serve(move |_| failure.take().unwrap_or((200, json!({"metadata": {"name": "cluster"}}))));
        let run = warden(&["rollout", "pause", "--kubeconfig", kubeconfig.path().to_str().unwrap()], "");
        assert_eq!(run.code, 0, "{}", run.err);
    }
}
