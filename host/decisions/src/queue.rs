//! Which object goes next.
//!
//! An object waits in one *line* of a lane: the lane's common line, or the line of a handler with a `concurrency`. It
//! stands at most once in each lane, so the records bound the queue.
//!
//! One rule picks the next job, over all lines that have room:
//!
//! 1. A turn that has begun goes on. A *turn* is one run of a handler, with the reads and queries that prepare it and
//!    the write that saves its result. After its turn, an object that is still due goes to the back.
//! 2. Otherwise the object that has waited longest goes first, live changes before the backlog.
//! 3. But after seven live turns in a row, in a lane or in one line, the backlog there gets the eighth.
//!
//! So within its class and line, a due object waits for at most one run of each other due object.

use std::collections::BTreeMap;

use wopf_object::Now;

use crate::{
    Key,
    plan::{HandlerId, HandlerPlan, Plan},
    size::in_tree,
};

/// The live turns in a row after which a waiting backlog goes first.
const LIVE_STREAK: u8 = 7;
/// An object that is edited without end could go on being read and queried. Its turn ends after this many jobs.
const MAX_JOBS_IN_TURN: u8 = 8;

/// Daemons queue apart, so that those which wait for an instance hold up nothing else.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Lane {
    Handlers = 0,
    Daemons = 1,
}

impl Lane {
    pub const ALL: [Self; 2] = [Self::Handlers, Self::Daemons];

    pub(crate) fn of(handler: &HandlerPlan) -> Self {
        if handler.is_daemon() { Self::Daemons } else { Self::Handlers }
    }
}

/// Where an object's pending work comes from.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Class {
    /// A watch event or a timer.
    #[default]
    Live,
    /// A list, at start-up or after a watch has lost its place.
    Backlog,
}

/// A position in [`Queue::lines`]. The first two are the lanes' common lines.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct LineId(u8);

impl From<Lane> for LineId {
    fn from(lane: Lane) -> Self {
        Self(lane as u8)
    }
}

/// The part that a job has in a turn.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Part {
    /// A read, or a call of an index, `when` or mapping function.
    Prepare,
    /// A run of a handler.
    Run,
    /// A write of state or of the finalizer, or what must come before it.
    Save,
}

/// What a record asks of one lane.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Need {
    Nothing,
    /// A handler is due, but cannot start just now. If the record has a place, it keeps it.
    Later,
    /// With the handler whose `concurrency` the job counts against, if any.
    Job(Option<HandlerId>, Part),
}

/// How far an object has come in its turn. A job carries it from the queue and back.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Turn {
    /// Rises with each turn that is queued, and so orders them.
    arrival: u64,
    pub lane: Lane,
    class: Class,
    line: LineId,
    jobs: u8,
    has_run: bool,
}

impl Turn {
    /// A daemon's run holds no worker, and its end continues no turn.
    pub fn is_running_daemon(&self) -> bool {
        self.lane == Lane::Daemons && self.has_run
    }

    pub fn waiting(&self, key: Key) -> Waiting {
        Waiting { key, lane: self.lane, line: self.line, class: self.class }
    }

    fn has_room_for(&self, part: Part) -> bool {
        self.jobs < MAX_JOBS_IN_TURN && (!self.has_run || part == Part::Save)
    }
}

/// The order of service within a line.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Rank {
    Begun,
    Waiting(Class),
    /// It keeps its place for [`Need::Later`], and is not served.
    Held,
}

/// Where a record stands. The record keeps it, so that the queue needs no index by key. Every record has room
/// for two, so it is packed.
#[derive(Clone, Copy, Debug)]
#[repr(Rust, packed)]
pub(crate) struct Place {
    line: LineId,
    rank: Rank,
    arrival: u64,
}

impl Place {
    pub fn is_held(self) -> bool {
        self.rank == Rank::Held
    }

    pub fn has_begun(self) -> bool {
        self.rank == Rank::Begun
    }
}

#[derive(Clone, Copy, Debug)]
struct Entry {
    key: Key,
    turn: Turn,
    /// The low bits of the time at which it began to wait.
    since: u32,
}

#[derive(Debug)]
struct Line {
    lane: Lane,
    /// How many of its jobs may run at once, and how many do.
    limit: Option<u32>,
    running: u32,
    entries: BTreeMap<(Rank, u64), Entry>,
    /// The entries that are not held, by class.
    waiting: [usize; 2],
    live_streak: u8,
}

impl Line {
    fn new(lane: Lane, limit: Option<u32>) -> Self {
        Self { lane, limit, running: 0, entries: BTreeMap::new(), waiting: [0; 2], live_streak: 0 }
    }

    fn len(&self) -> usize {
        self.waiting.iter().sum()
    }

    fn can_start(&self) -> bool {
        self.len() > 0 && self.limit.is_none_or(|limit| self.running < limit)
    }

    fn first(&self, rank: Rank) -> Option<&Entry> {
        self.entries.range((rank, 0)..=(rank, u64::MAX)).next().map(|(_, entry)| entry)
    }
}

/// One object that waits for a run or its preparation, for checks of fairness.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Waiting {
    pub key: Key,
    pub lane: Lane,
    pub line: LineId,
    pub class: Class,
}

/// The jobs that have started and not ended.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Running {
    pub jobs: usize,
    /// Those among them that came from a list, and those that are daemons.
    pub of_backlog: usize,
    pub daemons: usize,
}

#[derive(Debug)]
pub(crate) struct Queue {
    lines: Vec<Line>,
    /// By handler.
    line_of_handler: Vec<LineId>,
    running: Running,
    /// By lane.
    live_streaks: [u8; 2],
    arrivals: u64,
}

impl Queue {
    pub fn new(plan: &Plan) -> Self {
        let mut lines = Vec::from(Lane::ALL.map(|lane| Line::new(lane, None)));
        let mut line_of_handler = Vec::new();
        for handler in plan.handlers() {
            let lane = Lane::of(handler);
            line_of_handler.push(match handler.concurrency {
                Some(limit) => {
                    lines.push(Line::new(lane, Some(limit)));
                    LineId(lines.len() as u8 - 1)
                }
                None => lane.into(),
            });
        }
        Self { lines, line_of_handler, running: Running::default(), live_streaks: [0; 2], arrivals: 0 }
    }

    /// Brings a record's place in line with its need. `ended` is the turn of its job in this lane, if that has just ended.
    #[expect(clippy::too_many_arguments)]
    pub fn update(
        &mut self,
        key: Key,
        lane: Lane,
        place: &mut Option<Place>,
        need: Need,
        class: Class,
        ended: Option<Turn>,
        now: Now,
    ) {
        let rank_before = place.map(|place| place.rank);
        let before = self.remove(place);
        let (line, part) = match (need, before) {
            (Need::Job(Some(handler), part), _) => (self.line_of_handler[handler.index()], part),
            (Need::Job(None, part), _) => (lane.into(), part),
            (Need::Later, Some(entry)) => {
                *place = Some(self.insert(Rank::Held, entry));
                return;
            }
            (Need::Later | Need::Nothing, _) => return,
        };
        let since = before.map_or(now.monotonic as u32, |entry| entry.since);
        let so_far = ended.or(before.map(|entry| entry.turn)).filter(|turn| turn.has_room_for(part));
        let has_begun = ended.is_some() || rank_before == Some(Rank::Begun);
        let (rank, turn) = match so_far {
            // A turn may go on in the common line, or in the line whose room its last job had.
            Some(turn) if has_begun && (line == turn.line || self.line(line).limit.is_none()) => {
                (Rank::Begun, Turn { line, ..turn })
            }
            // It keeps its arrival, and starts its count of jobs anew, so that edits which come while it waits for room
            // do not send it to the back. A list does not turn a live entry into backlog.
            Some(turn) if turn.class <= class => (Rank::Waiting(turn.class), Turn { line, jobs: 0, ..turn }),
            // A new turn. An entry of the backlog that has become live also joins the live changes at their back.
            _ => {
                self.arrivals += 1;
                (Rank::Waiting(class), Turn { arrival: self.arrivals, lane, class, line, jobs: 0, has_run: false })
            }
        };
        *place = Some(self.insert(rank, Entry { key, turn, since }));
    }

    /// The object whose job is next. It stays in the queue until [`Queue::start`].
    pub fn next(&self, lane: Lane) -> Option<Key> {
        let open = || self.lines.iter().filter(|line| line.lane == lane && line.can_start());
        let oldest = |rank, is_chosen: &dyn Fn(&Line) -> bool| {
            open()
                .filter(|line| is_chosen(line))
                .filter_map(|line| line.first(rank))
                .min_by_key(|entry| entry.turn.arrival)
        };
        let is_owed = |line: &Line| {
            // The lane may serve any number of turns while a line is full. They do not count against its live changes.
            let counts_lane = line.limit.is_none() || line.waiting[Class::Live as usize] == 0;
            line.live_streak >= LIVE_STREAK || (counts_lane && self.live_streaks[lane as usize] >= LIVE_STREAK)
        };
        let next = oldest(Rank::Begun, &|_| true)
            .or_else(|| oldest(Rank::Waiting(Class::Backlog), &is_owed))
            .or_else(|| oldest(Rank::Waiting(Class::Live), &|_| true))
            .or_else(|| oldest(Rank::Waiting(Class::Backlog), &|_| true));
        next.map(|entry| entry.key)
    }

    /// Takes a record out because its job starts. Returns its turn, and the milliseconds that it waited.
    pub fn start(&mut self, place: &mut Option<Place>, part: Part, now: Now) -> Option<(Turn, u32)> {
        let opens_turn = !place.as_ref()?.has_begun();
        let Entry { mut turn, since, .. } = self.remove(place)?;
        let line = &mut self.lines[usize::from(turn.line.0)];
        line.running += 1;
        for streak in [&mut line.live_streak, &mut self.live_streaks[line.lane as usize]] {
            *streak = match turn.class {
                _ if !opens_turn => *streak,
                Class::Live => streak.saturating_add(1),
                Class::Backlog => 0,
            };
        }
        turn.jobs += 1;
        turn.has_run |= part == Part::Run;
        self.running.jobs += 1;
        self.running.of_backlog += usize::from(turn.class == Class::Backlog);
        self.running.daemons += usize::from(turn.is_running_daemon());
        Some((turn, (now.monotonic as u32).wrapping_sub(since)))
    }

    /// Gives back the room that a job had in its line.
    pub fn finish(&mut self, turn: Turn) {
        self.lines[usize::from(turn.line.0)].running -= 1;
        self.running.jobs -= 1;
        self.running.of_backlog -= usize::from(turn.class == Class::Backlog);
        self.running.daemons -= usize::from(turn.is_running_daemon());
    }

    pub fn running(&self) -> Running {
        self.running
    }

    fn line(&self, line: LineId) -> &Line {
        &self.lines[usize::from(line.0)]
    }

    fn insert(&mut self, rank: Rank, entry: Entry) -> Place {
        let Turn { arrival, class, line: id, .. } = entry.turn;
        let line = &mut self.lines[usize::from(id.0)];
        line.entries.insert((rank, arrival), entry);
        line.waiting[class as usize] += usize::from(rank != Rank::Held);
        Place { line: id, rank, arrival }
    }

    fn remove(&mut self, place: &mut Option<Place>) -> Option<Entry> {
        let Place { line, rank, arrival } = place.take()?;
        let line = &mut self.lines[usize::from(line.0)];
        let entry = line.entries.remove(&(rank, arrival))?;
        line.waiting[entry.turn.class as usize] -= usize::from(rank != Rank::Held);
        Some(entry)
    }

    fn lines_of(&self, lane: Lane) -> impl Iterator<Item = &Line> {
        self.lines.iter().filter(move |line| line.lane == lane)
    }

    /// Whether a job of this lane could start now.
    pub fn has_work(&self, lane: Lane) -> bool {
        self.lines_of(lane).any(Line::can_start)
    }

    pub fn has_backlog(&self) -> bool {
        self.lines_of(Lane::Handlers).any(|line| line.waiting[Class::Backlog as usize] > 0)
    }

    /// The objects that wait in a lane, for a worker or for room in their line.
    pub fn len(&self, lane: Lane) -> usize {
        self.lines_of(lane).map(Line::len).sum()
    }

    pub fn waiting(&self) -> Vec<Waiting> {
        let mut all = Vec::new();
        for line in &self.lines {
            for ((rank, _), Entry { key, turn, .. }) in &line.entries {
                if *rank != Rank::Held && !turn.has_run {
                    all.push(turn.waiting(*key));
                }
            }
        }
        all
    }

    /// Whose entry stands at a place.
    pub fn key_at(&self, place: Place) -> Option<Key> {
        self.line(place.line).entries.get(&(place.rank, place.arrival)).map(|entry| entry.key)
    }

    /// All entries, the held ones too.
    pub fn entries(&self) -> usize {
        self.lines.iter().map(|line| line.entries.len()).sum()
    }

    pub fn bytes(&self) -> usize {
        in_tree::<((Rank, u64), Entry)>(self.entries())
    }
}
