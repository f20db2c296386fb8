//! `Limiter`.

use crate::clock::Moment;
use crate::context::{self, Context};
use crate::shim::Lock;
use std::sync::Arc;
use std::time::Duration;

/// Limits how often something happens: Go's `rate.Limiter`. Clones are handles to one limiter.
///
/// It is a bucket of `burst` tokens that starts full, and fills at a steady rate. Each event takes a token. Those that
/// wait are served in order.
///
/// ```
/// use gopark::time::Limiter;
///
/// let logins = Limiter::new(0.1, 2);
/// assert!(logins.allow() && logins.allow());
/// assert!(!logins.allow());
/// ```
#[derive(Clone, Debug)]
#[doc(alias("rate", "RateLimiter"))]
pub struct Limiter(Arc<Lock<Bucket>>);

#[derive(Debug)]
struct Bucket {
    per_second: f64,
    burst: usize,
    /// As of `counted_at`. It is below zero by what those who wait have been promised.
    tokens: f64,
    counted_at: Moment,
    /// When the last of them is due.
    last_due: Moment,
    /// How many wait, and the tokens that those who have given up since one last succeeded could not give back.
    waiters: usize,
    withheld: f64,
}

impl Limiter {
    /// Allows `per_second` events on average, and up to `burst` at once. An infinite rate allows all, and a rate of
    /// zero only the first `burst`.
    ///
    /// # Panics
    /// If `per_second` is negative or not a number.
    #[track_caller]
    pub fn new(per_second: f64, burst: usize) -> Limiter {
        let (per_second, now) = (checked(per_second), Moment::now());
        Limiter(Arc::new(Lock::new(Bucket {
            per_second,
            burst,
            tokens: burst as f64,
            counted_at: now,
            last_due: now,
            waiters: 0,
            withheld: 0.0,
        })))
    }

    /// Allows one event in each `interval` on average, and up to `burst` at once.
    pub fn every(interval: Duration, burst: usize) -> Limiter {
        Limiter::new(interval.as_secs_f64().recip(), burst)
    }

    /// Changes the rate and the burst. Those that already wait keep their times.
    ///
    /// # Panics
    /// As [`Limiter::new`] does.
    #[track_caller]
    #[doc(alias("SetLimit", "SetBurst"))]
    pub fn set(&self, per_second: f64, burst: usize) {
        let per_second = checked(per_second);
        let mut bucket = self.0.lock();
        bucket.fill();
        (bucket.per_second, bucket.burst) = (per_second, burst);
    }

    /// Takes a token if there is one. Never parks.
    #[must_use]
    pub fn allow(&self) -> bool {
        self.allow_many(1)
    }

    /// Takes `count` tokens if there are as many. Never parks.
    #[must_use]
    #[doc(alias = "AllowN")]
    pub fn allow_many(&self, count: usize) -> bool {
        let mut bucket = self.0.lock();
        let now = bucket.fill();
        bucket.reserve(count, now).is_some()
    }

    /// Parks until it has a token.
    ///
    /// # Panics
    /// If the burst is zero, and the rate is finite.
    #[track_caller]
    pub fn wait(&self) {
        self.wait_context(&Context::background(), 1).expect("that context never ends");
    }

    /// Parks until it has `count` tokens.
    ///
    /// # Errors
    /// If `context` ends first, and at once if its deadline would. Its tokens then go back, but those who
    /// wait behind it keep their times.
    ///
    /// # Panics
    /// If `count` is more than the burst, and the rate is finite.
    #[track_caller]
    #[doc(alias = "WaitN")]
    pub fn wait_context(&self, context: &Context, count: usize) -> Result<(), context::Error> {
        context.check()?;
        let mut bucket = self.0.lock();
        let (now, burst, is_finite) = (bucket.fill(), bucket.burst, bucket.per_second.is_finite());
        let due = bucket.reserve(count, context.deadline().map_or(Moment::NEVER, Moment::from));
        bucket.waiters += usize::from(due.is_some());
        drop(bucket);
        assert!(count <= burst || !is_finite, "asked for {count} tokens of a limiter whose burst is {burst}");
        let due = due.ok_or(context::Error::DeadlineExceeded)?;
        let outcome = context.sleep(due.since(now));
        let mut bucket = self.0.lock();
        bucket.waiters -= 1;
        match outcome {
            Ok(()) => bucket.withheld = 0.0,
            Err(_) => bucket.give_back(count, due),
        }
        outcome
    }
}

#[track_caller]
fn checked(per_second: f64) -> f64 {
    assert!(per_second >= 0.0, "a limiter's rate is {per_second}, but must be zero or more");
    per_second
}

impl Bucket {
    /// Adds what has come since the last count, and returns the time.
    fn fill(&mut self) -> Moment {
        let now = Moment::now().max(self.counted_at);
        // An infinite rate over no time is not a number, which `min` passes over.
        self.tokens = (self.burst as f64).min(self.tokens + self.per_second * now.since(self.counted_at).as_secs_f64());
        self.counted_at = now;
        now
    }

    /// Promises `count` tokens, and returns when they will be there, unless that is after `latest`.
    fn reserve(&mut self, count: usize, latest: Moment) -> Option<Moment> {
        if self.per_second.is_infinite() {
            return Some(self.counted_at);
        }
        let missing = count as f64 - self.tokens;
        let seconds = if missing > 0.0 { missing / self.per_second } else { 0.0 };
        let due = self.counted_at + Duration::try_from_secs_f64(seconds).unwrap_or(Duration::MAX);
        (count <= self.burst && due <= latest).then(|| {
            (self.tokens, self.last_due) = (-missing, self.last_due.max(due));
            due
        })
    }

    /// Takes back what was promised for `due`. Later promises have their times, so their share of it stays spent
    /// unless they are all given up too.
    fn give_back(&mut self, count: usize, due: Moment) {
        let promised_since = self.per_second * self.last_due.since(due).as_secs_f64();
        let refund = (count as f64 - promised_since).max(0.0);
        self.tokens += refund;
        self.withheld += count as f64 - refund;
        if self.waiters == 0 {
            self.tokens += std::mem::take(&mut self.withheld);
            self.last_due = self.counted_at;
        } else if due == self.last_due {
            let earlier = Duration::try_from_secs_f64(count as f64 / self.per_second).unwrap_or(Duration::MAX);
            self.last_due = Moment(due.0.saturating_sub(crate::clock::nanos(earlier)));
        }
    }
}
