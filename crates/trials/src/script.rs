//! The faults of one trial. They come in episodes, each with one or two victims, and all are undone at its end.

use std::time::Duration;

use fastrand::Rng;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Party {
    Node(usize),
    Broker(usize),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Step {
    Wait(Duration),
    Kill(Party),
    /// SIGTERM.
    Stop(usize),
    /// Empties the data directory of a node that is down.
    Wipe(usize),
    Start(Party),
    Freeze(Party),
    Thaw(Party),
    /// Packets between the two vanish. Clients always reach every node.
    Cut(Party, Party),
    Heal(Party, Party),
    /// Sets a node's wall clock a year ahead, or right again. Only a simulation can.
    Misdate(usize, bool),
}

pub(crate) struct Cast {
    pub(crate) nodes: usize,
    pub(crate) brokers: usize,
    /// Without a checkpoint store, two lost disks could lose data.
    pub(crate) may_wipe: bool,
}

#[derive(Default)]
pub(crate) struct Script {
    pub(crate) steps: Vec<Step>,
    pub(crate) faults: usize,
}

impl Script {
    /// Its waits add up to `length`, or a little more.
    pub(crate) fn new(rng: &mut Rng, cast: &Cast, length: Duration) -> Self {
        let mut script = Self::default();
        while script.length() < length {
            script.wait(rng, 500..3000);
            let mut undoing = Vec::new();
            let mut victims: Vec<_> = (0..cast.nodes).map(Party::Node).collect();
            if rng.u8(..3) == 0 {
                victims.push(Party::Broker(rng.usize(..cast.brokers)));
                victims.swap_remove(rng.usize(..cast.nodes));
            }
            rng.shuffle(&mut victims);
            if let (Some(&Party::Node(node)), 0) = (victims.last(), rng.u8(..4)) {
                // A node that has not heard the others yet cannot know better.
                script.wait(rng, 2000..2001);
                script.steps.push(Step::Misdate(node, true));
                undoing.push(Step::Misdate(node, false));
            }
            for &victim in &victims[..rng.usize(1..=2)] {
                script.strike(rng, cast, victim, &mut undoing);
                script.faults += 1;
                // Long enough, now and then, for a node to be marked down and replaced.
                let most = if rng.u8(..8) == 0 { 12_000 } else { 2500 };
                script.wait(rng, 100..most);
            }
            // A node cannot start without the log, nor a broker without its peers.
            undoing.sort_by_key(|step| match step {
                Step::Start(Party::Node(_)) => 2,
                Step::Start(Party::Broker(_)) => 1,
                _ => 0,
            });
            script.steps.extend(undoing);
        }
        script
    }

    fn length(&self) -> Duration {
        self.steps.iter().map(|step| if let Step::Wait(time) = step { *time } else { Duration::ZERO }).sum()
    }

    fn wait(&mut self, rng: &mut Rng, ms: std::ops::Range<u64>) {
        self.steps.push(Step::Wait(Duration::from_millis(rng.u64(ms))));
    }

    fn strike(&mut self, rng: &mut Rng, cast: &Cast, victim: Party, undoing: &mut Vec<Step>) {
        let others = |parties: Vec<Party>| parties.into_iter().filter(|&party| party != victim).collect::<Vec<_>>();
        let nodes = others((0..cast.nodes).map(Party::Node).collect());
        let brokers = others((0..cast.brokers).map(Party::Broker).collect());
        let mut cut = |script: &mut Self, from: &[Party]| {
            script.steps.extend(from.iter().map(|&other| Step::Cut(victim, other)));
            undoing.extend(from.iter().map(|&other| Step::Heal(victim, other)));
        };
        match (rng.u8(..10), victim) {
            (0, _) => cut(self, &[nodes, brokers].concat()),
            (1, _) => cut(self, &nodes),
            (2, _) => cut(self, &brokers),
            (3, _) => cut(self, &nodes[rng.usize(..nodes.len())..][..1]),
            (4, _) => {
                // An owner may lose the log just as its peers give up on it, with its lease still running.
                cut(self, &nodes);
                self.wait(rng, 400..900);
                cut(self, &brokers);
            }
            (5 | 6, _) => {
                self.steps.push(Step::Freeze(victim));
                undoing.push(Step::Thaw(victim));
            }
            (choice, _) => {
                self.steps.extend(match victim {
                    Party::Node(node) if choice == 7 => vec![Step::Stop(node)],
                    Party::Node(node) if choice == 8 && cast.may_wipe => vec![Step::Kill(victim), Step::Wipe(node)],
                    _ => vec![Step::Kill(victim)],
                });
                undoing.push(Step::Start(victim));
            }
        }
    }
}
