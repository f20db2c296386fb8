//! Partitions and crashes at moments that the seed chooses.

use super::{Host, Network};
use gopark_runtime::{sim, time};
use std::time::Duration;

impl Network {
    /// Splits `hosts` in two and [heals](Network::heal) the network, again and again until `duration` is over. The seed
    /// chooses the sides and the moments. Other hosts reach both sides. Parks, and leaves the network healed.
    ///
    /// ```
    /// use gopark::{net::sim::Network, time::Duration};
    ///
    /// gopark::sim::run(1, || {
    ///     let network = Network::new();
    ///     let (capture, [a, b]) = (network.capture(), ["a", "b"].map(|name| network.add_host(name)));
    ///     network.partition_randomly(&[&a, &b], Duration::from_secs(60));
    ///     assert!(capture.to_string().contains("partition"));
    /// });
    /// ```
    ///
    /// # Panics
    /// If there are fewer than two hosts.
    #[track_caller]
    pub fn partition_randomly(&self, hosts: &[&Host], duration: Duration) {
        assert!(hosts.len() >= 2, "a partition needs at least two hosts");
        in_spells(duration, |spell| {
            let (mut random, mut hosts) = (fastrand::Rng::with_seed(sim::random(..)), hosts.to_vec());
            random.shuffle(&mut hosts);
            let (left, right) = hosts.split_at(random.usize(1..hosts.len()));
            self.partition(left, right);
            time::sleep(spell);
            self.heal();
        });
    }

    /// [Crashes](Host::crash) or [kills](Host::kill) one of `hosts` and restarts it, again and again until `duration`
    /// is over. The seed chooses which, how and when. Parks, and leaves up each that it has brought down.
    ///
    /// # Panics
    /// If there is no host.
    #[track_caller]
    pub fn crash_randomly(&self, hosts: &[&Host], duration: Duration) {
        assert!(!hosts.is_empty(), "there is no host to crash");
        in_spells(duration, |spell| {
            let host = hosts[sim::random(..hosts.len() as u64) as usize];
            if sim::random(..2) == 0 {
                host.crash()
            } else {
                host.kill()
            }
            time::sleep(spell);
            host.restart();
        });
    }
}

/// Fills `duration` with calm and `trouble` in turn. `trouble` is told how long to last.
fn in_spells(duration: Duration, mut trouble: impl FnMut(Duration)) {
    let start = time::now();
    let left = || duration.saturating_sub(time::since(start));
    // Short spells fall inside an exchange, and long ones outlast time-outs. So each scale is as likely as the next.
    let spell = || {
        let longest = duration / (2 << sim::random(..6));
        (longest / 1000 * sim::random(500..=1000) as u32).max(Duration::from_micros(1)).min(left())
    };
    loop {
        time::sleep(spell());
        if left().is_zero() {
            return;
        }
        trouble(spell());
    }
}
