//! The keys: a map behind a mutex.

use gopark::sync::Mutex;
use gopark::time::{self, Duration, Instant};
use std::collections::HashMap;
use std::sync::Arc;

#[derive(Default)]
pub struct Store(Mutex<HashMap<Vec<u8>, Entry>>);

struct Entry {
    /// Shared, so that the lock is not held while a slow client is sent it.
    value: Arc<[u8]>,
    expires: Option<Instant>,
}

impl Entry {
    fn is_live(&self) -> bool {
        self.expires.is_none_or(|at| time::now() < at)
    }
}

impl Store {
    pub fn get(&self, key: &[u8]) -> Option<Arc<[u8]>> {
        self.0.lock().get(key).filter(|entry| entry.is_live()).map(|entry| entry.value.clone())
    }

    pub fn set(&self, key: &[u8], value: &[u8]) {
        let entry = Entry { value: value.into(), expires: None };
        self.0.lock().insert(key.into(), entry);
    }

    /// A missing key counts as 0. The key keeps its expiry.
    pub fn increment(&self, key: &[u8]) -> Result<i64, &'static str> {
        let mut entries = self.0.lock();
        let old = entries.get(key).filter(|entry| entry.is_live());
        let count = old.map_or(Ok(0), |entry| integer(&entry.value))?;
        let count = count.checked_add(1).ok_or("increment would overflow")?;
        let entry = Entry { value: count.to_string().as_bytes().into(), expires: old.and_then(|entry| entry.expires) };
        entries.insert(key.into(), entry);
        Ok(count)
    }

    /// Returns how many of the keys there were.
    pub fn delete(&self, keys: &[Vec<u8>]) -> usize {
        let mut entries = self.0.lock();
        keys.iter().filter_map(|key| entries.remove(key)).filter(Entry::is_live).count()
    }

    /// Returns whether there was such a key. A time that is not above zero ends it at once.
    pub fn expire(&self, key: &[u8], seconds: &[u8]) -> Result<bool, &'static str> {
        let lifetime = Duration::from_secs(integer(seconds)?.try_into().unwrap_or(0));
        let at = time::now().checked_add(lifetime).ok_or("invalid expire time")?;
        let mut entries = self.0.lock();
        let entry = entries.get_mut(key).filter(|entry| entry.is_live());
        Ok(entry.map(|entry| entry.expires = Some(at)).is_some())
    }

    /// Frees the keys that have expired. No command sees them meanwhile.
    pub fn sweep(&self) {
        self.0.lock().retain(|_, entry| entry.is_live());
    }
}

fn integer(text: &[u8]) -> Result<i64, &'static str> {
    str::from_utf8(text).ok().and_then(|text| text.parse().ok()).ok_or("value is not an integer or out of range")
}
