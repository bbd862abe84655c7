//! A local copy of some objects, kept current by list and watch.
//!
//! kube-runtime's watcher cannot resume on another server, puts no time limit on a list, and renews an ended watch
//! unseen: with no back-off, and no moment at which to ask `/readyz`.

use std::collections::BTreeMap;
use std::fmt::Debug;
use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use kube::api::{ListParams, WatchEvent, WatchParams};
use kube::{Api, Client, Resource, ResourceExt};
use serde::de::DeserializeOwned;
use tokio::sync::{Notify, watch};
use tokio::time::Instant;

use super::{CALL_WITHIN, Connection};
use crate::api::failure::{Backoff, Failure};

/// The server ends each watch after this long, so a dead one is noticed soon after.
const WATCH_SECONDS: u32 = 30;
/// A watch that has lasted this long has worked, and was not merely waited for.
const SOUND_AFTER: Duration = Duration::from_secs(10);
/// Time for a second try, after one that got no answer.
const FIRST_LIST_WITHIN: Duration = Duration::from_secs(10);

#[derive(Clone, Default)]
pub struct Selector {
    pub labels: Option<String>,
    pub fields: Option<String>,
}

impl Selector {
    pub fn named(name: &str) -> Self {
        Self { labels: None, fields: Some(format!("metadata.name={name}")) }
    }
}

/// The copy itself. It never goes back behind a write of our own.
pub struct Cache<K> {
    objects: BTreeMap<String, K>,
    /// Our own writes that the watch has not caught up with: `None` for a deletion, with the version deleted.
    written: BTreeMap<String, (u64, Option<K>)>,
    /// Counts own writes, so that a list can tell which of them it must already hold.
    writes: u64,
    is_listed: bool,
    /// No list has yet been answered, or been refused for good.
    is_new: bool,
}

/// An API server's versions are etcd's revisions, and Kubernetes guarantees their order for one resource.
fn version<K: Resource>(object: &K) -> u64 {
    object.meta().resource_version.as_deref().and_then(|version| version.parse().ok()).unwrap_or(0)
}

impl<K: Resource + Clone> Cache<K> {
    fn new() -> Self {
        Self { objects: BTreeMap::new(), written: BTreeMap::new(), writes: 0, is_listed: false, is_new: true }
    }

    /// A list replaces everything, which is how objects that vanished while no watch ran are noticed.
    /// One that was asked for before a write of ours may not hold that write.
    fn replace(&mut self, objects: Vec<K>, list_version: u64, writes_before: u64) {
        self.objects = objects.into_iter().map(|object| (object.name_any(), object)).collect();
        let is_complete = writes_before == self.writes;
        self.written.retain(|name, (at, object)| match object {
            _ if is_complete => false,
            Some(_) => *at > list_version,
            None => self.objects.get(name).is_some_and(|listed| version(listed) <= *at),
        });
        (self.is_listed, self.is_new) = (true, false);
    }

    fn apply(&mut self, object: K, is_deleted: bool) {
        let name = object.name_any();
        let is_caught_up =
            |(at, own): &(u64, Option<K>)| version(&object) > *at || version(&object) == *at && own.is_some();
        if self.written.get(&name).is_some_and(is_caught_up) {
            self.written.remove(&name);
        }
        if is_deleted {
            self.objects.remove(&name)
        } else {
            self.objects.insert(name, object)
        };
    }

    fn wrote(&mut self, object: K) {
        self.writes += 1;
        if self.objects.get(&object.name_any()).is_none_or(|known| version(known) < version(&object)) {
            self.written.insert(object.name_any(), (version(&object), Some(object)));
        }
    }

    fn deleted(&mut self, object: &K) {
        self.writes += 1;
        if self.objects.get(&object.name_any()).is_some_and(|known| version(known) <= version(object)) {
            self.written.insert(object.name_any(), (version(object), None));
        }
    }

    /// What we may no longer read would only grow stale. Any other failure may pass.
    fn note_failed_list(&mut self, failure: &Failure) {
        if matches!(failure, Failure::Refused { code: 403, .. }) {
            *self = Self { writes: self.writes, is_new: false, ..Self::new() };
        }
    }

    fn snapshot(&self) -> Option<BTreeMap<String, K>> {
        self.is_listed.then(|| self.with_own_writes())
    }

    fn last_known(&self, age: Duration) -> Option<BTreeMap<String, K>> {
        (!self.is_new || age >= FIRST_LIST_WITHIN).then(|| self.with_own_writes())
    }

    fn with_own_writes(&self) -> BTreeMap<String, K> {
        let mut objects = self.objects.clone();
        for (name, (_, own)) in &self.written {
            match own {
                Some(object) => objects.insert(name.clone(), object.clone()),
                None => objects.remove(name),
            };
        }
        objects
    }
}

pub struct Mirror<K> {
    cache: watch::Sender<Cache<K>>,
    relist: Arc<Notify>,
    task: tokio::task::AbortHandle,
    started: Instant,
}

impl<K> Drop for Mirror<K> {
    fn drop(&mut self) {
        self.task.abort();
    }
}

impl<K: Resource + Clone + Debug + DeserializeOwned + Send + Sync + 'static> Mirror<K> {
    /// `changed` is notified of every change.
    pub fn start(
        connection: &Connection,
        api: fn(Client) -> Api<K>,
        selector: Selector,
        changed: &Arc<Notify>,
    ) -> Self {
        let (cache, relist) = (watch::Sender::new(Cache::new()), Arc::new(Notify::new()));
        let feed =
            Feed { connection: connection.clone(), api, selector, cache: cache.clone(), changed: changed.clone() };
        let asked = relist.clone();
        let task = tokio::spawn(async move {
            let mut backoff = super::backoff();
            loop {
                tokio::select! {
                    () = feed.run(&mut backoff) => {}
                    () = asked.notified() => {}
                }
            }
        });
        Self { cache, relist, task: task.abort_handle(), started: Instant::now() }
    }

    /// By name. `None` until the first list has arrived.
    pub fn objects(&self) -> Option<BTreeMap<String, K>> {
        self.cache.borrow().snapshot()
    }

    /// The copy even while it is withheld, for objects that are written only by compare-and-swap.
    /// `None` only for a short while, before the first list.
    pub fn last_known(&self) -> Option<BTreeMap<String, K>> {
        self.cache.borrow().last_known(self.started.elapsed())
    }

    /// Takes the server's answer to a write.
    pub fn wrote(&self, object: K) {
        self.cache.send_modify(|cache| cache.wrote(object));
    }

    pub fn deleted(&self, object: &K) {
        self.cache.send_modify(|cache| cache.deleted(object));
    }

    /// Lists again, whether or not anything seems to have changed.
    pub fn refresh(&self) {
        self.relist.notify_one();
    }

    /// Withholds the copy until it has been listed again: after a write with no answer, it may be behind that write.
    pub fn distrust(&self) {
        self.cache.send_modify(|cache| cache.is_listed = false);
        self.refresh();
    }
}

struct Feed<K> {
    connection: Connection,
    api: fn(Client) -> Api<K>,
    selector: Selector,
    cache: watch::Sender<Cache<K>>,
    changed: Arc<Notify>,
}

impl<K: Resource + Clone + Debug + DeserializeOwned + Send + Sync + 'static> Feed<K> {
    /// Lists, then watches for as long as the version to resume from is good.
    async fn run(&self, backoff: &mut Backoff) {
        let outcome = async {
            let note = |failure: &Failure| self.cache.send_modify(|cache| cache.note_failed_list(failure));
            let mut resume = self.list().await.inspect_err(note)?;
            loop {
                let began = Instant::now();
                let watched = self.watch(&mut resume).await;
                if began.elapsed() >= SOUND_AFTER {
                    *backoff = super::backoff();
                }
                match watched {
                    Err(Failure::Unanswered(why)) => {
                        tracing::info!("resuming the watch at {resume}: {why}");
                        tokio::time::sleep(backoff.wait()).await;
                    }
                    // A server that ends each watch at once must not be asked in a tight loop.
                    Ok(()) => tokio::time::sleep_until(began + backoff.wait()).await,
                    Err(failure) => return Err(failure),
                }
            }
        };
        let outcome: Result<(), Failure> = outcome.await;
        match outcome {
            Err(Failure::Refused { code: 410, message }) => tracing::info!("listing again after 410 Gone: {message}"),
            Err(failure) => tracing::warn!("listing again: {failure}"),
            Ok(()) => {}
        }
        tokio::time::sleep(backoff.wait()).await;
    }

    /// With no version given, the list is as fresh as a read from etcd.
    async fn list(&self) -> Result<String, Failure> {
        let Selector { labels, fields } = self.selector.clone();
        let params = ListParams { label_selector: labels, field_selector: fields, ..ListParams::default() };
        let writes_before = self.cache.borrow().writes;
        let list = self.connection.call(|client| async move { (self.api)(client).list(&params).await }).await?;
        let resume = list.metadata.resource_version.unwrap_or_default();
        self.cache.send_modify(|cache| cache.replace(list.items, resume.parse().unwrap_or(0), writes_before));
        self.changed.notify_one();
        Ok(resume)
    }

    /// One watch request. `resume` follows the last event or bookmark.
    async fn watch(&self, resume: &mut String) -> Result<(), Failure> {
        let Selector { labels, fields } = self.selector.clone();
        let params = WatchParams { label_selector: labels, field_selector: fields, ..WatchParams::default() }
            .timeout(WATCH_SECONDS);
        let (moved, from) = (self.connection.moved(), resume.clone());
        let events = self
            .connection
            .call(|client| async move { (self.api)(client).watch(&params, &from).await.map(StreamExt::boxed) });
        let mut events = events.await?;
        let follow = async {
            while let Some(event) = events.next().await {
                let (object, is_deleted) = match event.map_err(|error| Failure::Unanswered(error.to_string()))? {
                    WatchEvent::Added(object) | WatchEvent::Modified(object) => (object, false),
                    WatchEvent::Deleted(object) => (object, true),
                    WatchEvent::Bookmark(bookmark) => {
                        *resume = bookmark.metadata.resource_version;
                        continue;
                    }
                    WatchEvent::Error(status) => {
                        return Err(Failure::Refused { code: status.code, message: status.message });
                    }
                };
                *resume = object.resource_version().unwrap_or_default();
                self.cache.send_modify(|cache| cache.apply(object, is_deleted));
                self.changed.notify_one();
            }
            Ok(())
        };
        tokio::select! {
            followed = tokio::time::timeout(Duration::from_secs(WATCH_SECONDS.into()) + CALL_WITHIN, follow) => {
                followed.map_err(|_| Failure::Unanswered("the watch went silent".into()))??;
            }
            () = moved => return Err(Failure::Unanswered("another API server is in use now".into())),
        }

        // A server that has lost its etcd still serves watches from its cache, with nothing new in them.
        let ready =
            http::Request::get("/readyz").body(Vec::new()).map_err(|error| Failure::Unanswered(error.to_string()))?;
        match self.connection.call(|client| async move { client.request_text(ready).await }).await {
            Err(failure @ Failure::Unanswered(_)) => Err(failure),
            Ok(_) | Err(Failure::Stale(_) | Failure::Refused { .. }) => Ok(()),
        }
    }
}

#[cfg(test)]
mod tests {
    use k8s_openapi::api::core::v1::ConfigMap;

    use super::*;

    fn object(name: &str, version: u64) -> ConfigMap {
        let mut object = ConfigMap::default();
        (object.metadata.name, object.metadata.resource_version) = (Some(name.into()), Some(version.to_string()));
        object
    }

    fn listed(objects: Vec<ConfigMap>) -> Cache<ConfigMap> {
        let mut cache = Cache::new();
        assert!(cache.snapshot().is_none());
        cache.replace(objects, 2, 0);
        cache
    }

    fn seen(cache: &Cache<ConfigMap>) -> Vec<String> {
        cache.snapshot().unwrap().iter().map(|(name, object)| format!("{name}@{}", version(object))).collect()
    }

    #[test]
    fn a_new_list_drops_what_vanished_meanwhile() {
        let mut cache = listed(vec![object("a", 1), object("b", 2)]);
        cache.replace(vec![object("b", 7)], 9, 0);
        assert_eq!(seen(&cache), ["b@7"]);
    }

    #[test]
    fn the_last_known_copy_outlasts_a_failed_list_but_not_the_right_to_read() {
        let mut cache = listed(vec![object("a", 1)]);
        cache.is_listed = false;
        for (code, left) in [(500, 1), (429, 1), (403, 0)] {
            cache.note_failed_list(&Failure::Refused { code, message: String::new() });
            assert_eq!((cache.snapshot(), cache.last_known(Duration::ZERO).unwrap().len()), (None, left));
        }
    }

    #[test]
    fn a_first_list_that_may_yet_work_is_waited_for_but_not_for_ever() {
        let is_known = |code, seconds| {
            let mut cache = Cache::<ConfigMap>::new();
            cache.note_failed_list(&Failure::Refused { code, message: String::new() });
            cache.last_known(Duration::from_secs(seconds)).is_some()
        };
        assert_eq!([is_known(429, 9), is_known(429, 10), is_known(403, 0)], [false, true, true]);
    }

    #[test]
    fn a_late_event_does_not_hide_an_own_write() {
        let mut cache = listed(vec![object("a", 1)]);
        cache.wrote(object("a", 5));
        cache.apply(object("a", 3), false);
        assert_eq!(seen(&cache), ["a@5"]);
        cache.apply(object("a", 6), true);
        assert!(seen(&cache).is_empty());
    }

    #[test]
    fn a_late_event_does_not_bring_back_what_we_deleted() {
        let mut cache = listed(vec![object("a", 1)]);
        cache.wrote(object("a", 3));
        cache.deleted(&object("a", 3));
        cache.apply(object("a", 3), false);
        assert!(seen(&cache).is_empty());
        cache.apply(object("a", 4), true);
        cache.apply(object("a", 5), false);
        assert_eq!(seen(&cache), ["a@5"]);
    }

    #[test]
    fn only_a_list_asked_for_after_a_write_outranks_it() {
        let mut cache = listed(vec![object("a", 1)]);
        cache.wrote(object("a", 5));
        cache.replace(vec![object("a", 1)], 4, 0);
        assert_eq!(seen(&cache), ["a@5"]);
        // As after a restore, when versions go back.
        cache.replace(vec![object("a", 1)], 4, 1);
        assert_eq!(seen(&cache), ["a@1"]);
    }
}
