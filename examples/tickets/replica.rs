//! The service. It is ordinary code over TCP, and knows nothing of simulations.
//!
//! To issue a number, a replica claims it from every replica. Each grants only a number above all that it has granted.

use gopark::net::{self, AnyConn, Dialer};
use gopark::sync::WaitGroup;
use gopark::{go, time};
use std::io::{self, BufRead, BufReader, Write};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::time::Duration;

pub const NAMES: [&str; 3] = ["ann", "bob", "cy"];
const PORT: u16 = 7000;
const PEER_PATIENCE: Duration = Duration::from_millis(500);

/// Whose consent a number needs.
#[derive(Clone, Copy)]
pub enum Consent {
    /// The bug. It takes a silent replica for a dead one, but that may be alive behind a partition, and issuing too.
    AllThatAnswer,
    /// The fix. Any two majorities share a replica, which grants a number only once.
    Majority,
}

pub struct Replica {
    pub consent: Consent,
    /// The highest number that it has granted. A real one would keep this on disk.
    pub highest: AtomicU64,
}

impl Replica {
    pub fn serve(self: &Arc<Self>) -> io::Result<()> {
        let (listener, catching_up) = (net::listen("tcp", &format!(":{PORT}"))?, WaitGroup::new());
        for name in NAMES {
            let replica = self.clone();
            catching_up.go(move || replica.catch_up_with(name));
        }
        for conn in listener.incoming() {
            let (replica, conn, catching_up) = (self.clone(), conn?, catching_up.clone());
            go(move || replica.answer(conn, &catching_up));
        }
        Ok(())
    }

    /// Learns what was issued while this one was down. That is why no crash can make it issue a number again.
    fn catch_up_with(&self, replica: &str) {
        while ask(replica, "0", PEER_PATIENCE).map(|highest| self.highest.fetch_max(highest, SeqCst)).is_err() {
            time::sleep(PEER_PATIENCE);
        }
    }

    /// `issue` gets a new number, or no answer. A claim gets the highest number before it, so a lower one is a grant.
    fn answer(&self, mut conn: AnyConn, catching_up: &WaitGroup) -> io::Result<()> {
        let answer = match read_line(&conn)?.as_str() {
            "issue" => {
                catching_up.wait();
                self.issue().ok_or_else(|| io::Error::other("no consent"))?
            }
            claim => self.highest.fetch_max(claim.parse().map_err(io::Error::other)?, SeqCst),
        };
        writeln!(conn, "{answer}")
    }

    fn issue(&self) -> Option<u64> {
        let number = self.highest.load(SeqCst) + 1;
        let claims = NAMES.map(|name| go(move || ask(name, &number.to_string(), PEER_PATIENCE)));
        let answers: Vec<u64> = claims.into_iter().filter_map(|claim| claim.join().ok()?.ok()).collect();
        self.highest.fetch_max(*answers.iter().max()?, SeqCst);
        let grants = answers.iter().filter(|&&before| before < number).count();
        let has_consent = match self.consent {
            Consent::AllThatAnswer => grants == answers.len(),
            Consent::Majority => grants > NAMES.len() / 2,
        };
        has_consent.then_some(number)
    }
}

/// Sends a line to a replica, and reads the number that it answers with.
pub fn ask(replica: &str, question: &str, patience: Duration) -> io::Result<u64> {
    let mut conn = Dialer::new().timeout(patience).dial("tcp", &format!("{replica}:{PORT}"))?;
    conn.set_deadline(Some(time::now() + patience))?;
    writeln!(conn, "{question}")?;
    read_line(&conn)?.parse().map_err(io::Error::other)
}

/// A line with no end was cut short, and `12` must not pass for `123`.
fn read_line(conn: &AnyConn) -> io::Result<String> {
    let mut line = String::new();
    BufReader::new(conn).read_line(&mut line)?;
    Ok(line.strip_suffix('\n').ok_or(io::ErrorKind::UnexpectedEof)?.into())
}
