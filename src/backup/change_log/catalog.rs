//! What the names of a log's files say: which stretches have no gap, and which files may go.

use std::cmp::Reverse;
use std::fmt;

use super::block::Header;
use super::time_of;
use crate::api::change_log::{Floor, Moment, Stretch};
use crate::ids::ClusterId;

const NAME_END: &str = ".changes";
/// A file that a larger one has replaced stays for so long, since a command may have listed it.
const REPLACED_STAYS: i64 = 900_000;

const CLOCKS_WITHIN: i64 = 60_000;
/// Whatever else fills a disk does not cost the log its last hour.
const SPARED_MILLIS: i64 = 3_600_000;

/// The oldest files, by their sizes, that make up for a `shortage`. None if even all would not.
pub fn to_make_room(mut files: Vec<(Segment, u64)>, shortage: u64, now: i64) -> Vec<Segment> {
    files.retain(|(segment, _)| now - segment.to >= SPARED_MILLIS);
    files.sort_by_key(|(segment, _)| (segment.to, segment.last));
    let mut freed = 0;
    let oldest = files.into_iter().take_while(|(_, size)| {
        freed += size;
        freed - size < shortage
    });
    Some(oldest.map(|(segment, _)| segment).collect()).filter(|_| freed >= shortage).unwrap_or_default()
}

/// One line of revisions. A restore by hand keeps the cluster's id and uses revisions again, and so begins a generation.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Timeline {
    pub cluster: ClusterId,
    pub owner: String,
    pub generation: u32,
}

/// One file.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Segment {
    pub timeline: Timeline,
    /// As in a block's header.
    pub first: i64,
    pub last: i64,
    pub from: i64,
    pub to: i64,
    /// Nodes may share one folder.
    pub writer: String,
}

impl fmt::Display for Segment {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { timeline: Timeline { cluster, owner, generation }, first, last, from, to, writer } = self;
        write!(f, "{cluster}-{owner}-{generation}-{first:012}-{last:012}-{from}-{to}-{writer}{NAME_END}")
    }
}

impl Segment {
    pub fn of(timeline: Timeline, header: &Header, writer: &str) -> Self {
        let Header { first, last, from, to, .. } = *header;
        Self { timeline, first, last, from, to, writer: writer.into() }
    }

    pub fn parse(name: &str) -> Option<Self> {
        let parts: Vec<_> = name.strip_suffix(NAME_END)?.split('-').collect();
        let [cluster, owner, generation, first, last, from, to, writer] = parts[..] else { return None };
        let timeline = Timeline { cluster: cluster.into(), owner: owner.into(), generation: generation.parse().ok()? };
        let [first, last, from, to] = [first, last, from, to].map(|number| number.parse().ok());
        Some(Self { timeline, first: first?, last: last?, from: from?, to: to?, writer: writer.into() })
            .filter(|it| (1..=it.last).contains(&it.first) && it.to_string() == name)
    }

    pub fn is_followed_by(&self, next: &Self) -> bool {
        self.timeline == next.timeline && self.last + 1 == next.first
    }

    /// The file of both.
    pub fn join(&self, next: &Self) -> Self {
        Self { last: next.last, from: self.from.min(next.from), to: self.to.max(next.to), ..self.clone() }
    }

    pub fn stretch(&self) -> Stretch {
        Stretch {
            cluster: self.timeline.cluster.clone(),
            owner: self.timeline.owner.clone(),
            forked: self.timeline.generation > 0,
            first: Moment { revision: self.first, time: time_of(self.from) },
            last: Some(Moment { revision: self.last, time: time_of(self.to) }),
        }
    }
}

/// The files of one stretch, in order. They may overlap, but each ends later than the one before.
#[derive(Clone, Debug, PartialEq)]
pub struct Chain(Vec<Segment>);

impl Chain {
    pub fn segments(&self) -> &[Segment] {
        &self.0
    }

    pub fn start(&self) -> &Segment {
        &self.0[0]
    }

    pub fn end(&self) -> &Segment {
        &self.0[self.0.len() - 1]
    }

    /// As if it were one file.
    pub fn whole(&self) -> Segment {
        self.start().join(self.end())
    }

    pub fn stretch(&self) -> Stretch {
        self.whole().stretch()
    }
}

#[derive(Clone, Debug, Default)]
pub struct Catalog {
    /// The one that ends last is last.
    pub chains: Vec<Chain>,
    /// All that they hold is in a chain too.
    replaced: Vec<Segment>,
}

impl Catalog {
    pub fn of(mut segments: Vec<Segment>) -> Self {
        // A total order, so that two writers never each remove the file that the other relies on.
        segments.sort_by(|a, b| {
            let key = |it: &Segment| (it.first, Reverse(it.last), it.from, it.to);
            (&a.timeline, key(a), &a.writer).cmp(&(&b.timeline, key(b), &b.writer))
        });
        segments.dedup();
        let mut catalog = Self::default();
        for segment in segments {
            let reaches =
                |chain: &&mut Chain| chain.end().timeline == segment.timeline && segment.first <= chain.end().last + 1;
            match catalog.chains.last_mut().filter(reaches) {
                Some(chain) if segment.last <= chain.end().last => catalog.replaced.push(segment),
                Some(chain) => chain.0.push(segment),
                None => catalog.chains.push(Chain(vec![segment])),
            }
        }
        // Within a timeline the revisions decide, since a hole that is filled late has late times.
        let ends: Vec<_> = catalog.chains.iter().map(|chain| chain.end().clone()).collect();
        let end_of = |timeline: &Timeline| ends.iter().filter(|end| end.timeline == *timeline).map(|end| end.to).max();
        catalog.chains.sort_by_cached_key(|chain| (end_of(&chain.end().timeline), chain.end().last));
        catalog
    }

    pub fn wholes(&self) -> Vec<Segment> {
        self.chains.iter().map(Chain::whole).collect()
    }

    pub fn stretches(&self) -> Vec<Stretch> {
        self.chains.iter().map(Chain::stretch).collect()
    }

    /// Two clusters that were written at the same time, so that neither is a restore of the other.
    pub fn rivals(&self) -> Option<[ClusterId; 2]> {
        let all = self.wholes();
        let mut pairs = all.iter().flat_map(|a| all.iter().map(move |b| (a, b)));
        let (a, b) = pairs.find(|(a, b)| {
            a.timeline.owner != b.timeline.owner && a.to.min(b.to) - a.from.max(b.from) > CLOCKS_WITHIN
        })?;
        Some([a, b].map(|it| it.timeline.cluster.clone()))
    }

    /// Where the log of this cluster ends.
    pub fn end_of(&self, cluster: &ClusterId) -> Option<&Segment> {
        let ends = self.chains.iter().map(Chain::end).filter(|end| end.timeline.cluster == *cluster);
        ends.max_by_key(|end| (end.timeline.generation, end.last))
    }

    /// Oldest first, so that a removal which stops halfway leaves no gap. A clock may be wrong, so a file is below the
    /// floor only if its revisions say so too.
    pub fn surplus(&self, floor: Option<&Floor>, now: i64) -> Vec<&Segment> {
        let is_below = |segment: &&Segment| {
            floor.zip(floor.and_then(|floor| self.end_of(&floor.cluster))).is_some_and(|(floor, end)| {
                segment.timeline.cluster == floor.cluster
                    && time_of(segment.to) < floor.taken_at
                    && (segment.last < floor.revision || segment.timeline.generation < end.timeline.generation)
            })
        };
        let replaced = self.replaced.iter().filter(|it| now - it.to >= REPLACED_STAYS || is_below(it));
        replaced.chain(self.chains.iter().flat_map(|chain| chain.0.iter().take_while(is_below))).collect()
    }
}
