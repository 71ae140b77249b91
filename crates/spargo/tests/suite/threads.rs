//! Ranks that are threads of this process. A rank that waits for a message which never comes fails the test.

use std::{
    sync::{
        Arc, Mutex,
        atomic::{AtomicUsize, Ordering::Relaxed},
        mpsc::{Receiver, Sender, channel},
    },
    time::Duration,
};

use spargo::{
    Result,
    distributed::{Communicator, Ranks},
};

/// Enough for another rank to compile its kernels.
const PATIENCE: Duration = Duration::from_secs(120);

/// The kind of call that sent a message, and its bytes.
type Message = (&'static str, Vec<u8>);

/// What one rank has asked of its communicator.
#[derive(Default)]
pub struct Traffic {
    pub all_to_alls: AtomicUsize,
    pub longest_gather: AtomicUsize,
}

/// All kinds of call share one channel for each pair of ranks, so ranks that are out of step get a message of the wrong kind.
struct Channels {
    rank: usize,
    to: Vec<Sender<Message>>,
    from: Vec<Mutex<Receiver<Message>>>,
    traffic: Arc<Traffic>,
}

impl Channels {
    fn send(&self, kind: &'static str, rank: usize, bytes: &[u8]) {
        self.to[rank].send((kind, bytes.into())).expect("the other rank has left early");
    }

    fn receive(&self, kind: &'static str, rank: usize) -> Vec<u8> {
        let (found, bytes) =
            self.from[rank].lock().unwrap().recv_timeout(PATIENCE).expect("a message never came");
        assert_eq!(found, kind, "ranks {rank} and {} are out of step", self.rank);
        bytes
    }
}

impl Communicator for Channels {
    fn rank(&self) -> usize {
        self.rank
    }

    fn size(&self) -> usize {
        self.to.len()
    }

    fn all_gather(&self, own: &[u8], lengths: &[usize], all: &mut [u8]) -> Result<()> {
        self.traffic.longest_gather.fetch_max(all.len(), Relaxed);
        (0..self.size()).for_each(|rank| self.send("gather", rank, own));
        let parts = Vec::from_iter((0..self.size()).map(|rank| self.receive("gather", rank)));
        assert_eq!(Vec::from_iter(parts.iter().map(Vec::len)), lengths);
        all.copy_from_slice(&parts.concat());
        Ok(())
    }

    fn all_to_all(&self, sent: &[u64], received: &mut [u64]) -> Result<()> {
        self.traffic.all_to_alls.fetch_add(1, Relaxed);
        (0..self.size()).for_each(|rank| self.send("all to all", rank, &sent[rank].to_ne_bytes()));
        for rank in 0..self.size() {
            received[rank] = u64::from_ne_bytes(self.receive("all to all", rank).try_into().unwrap());
        }
        Ok(())
    }

    fn exchange(
        &self,
        sends: &[(usize, &[u8])],
        receives: &mut [(usize, &mut [u8])],
        meanwhile: &mut dyn FnMut(),
    ) -> Result<()> {
        sends.iter().for_each(|&(rank, bytes)| self.send("exchange", rank, bytes));
        meanwhile();
        receives
            .iter_mut()
            .for_each(|(rank, buffer)| buffer.copy_from_slice(&self.receive("exchange", *rank)));
        Ok(())
    }
}

/// Runs `work` on so many ranks, and returns what each gives.
pub fn on_ranks<R: Send>(size: usize, work: impl Fn(&Ranks, &Traffic) -> R + Sync) -> Vec<R> {
    let mut all = Vec::from_iter((0..size).map(|rank| Channels {
        rank,
        to: Vec::new(),
        from: Vec::new(),
        traffic: Arc::default(),
    }));
    for sender in 0..size {
        for receiver in 0..size {
            let (to, from) = channel();
            all[sender].to.push(to);
            all[receiver].from.push(from.into());
        }
    }
    std::thread::scope(|scope| {
        let start = |channels: Channels| {
            let (traffic, work) = (channels.traffic.clone(), &work);
            scope.spawn(move || work(&Ranks::new(channels).unwrap(), &traffic))
        };
        let threads = Vec::from_iter(all.into_iter().map(start));
        threads
            .into_iter()
            .map(|thread| thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
            .collect()
    })
}
