//! Writing from several slices.

use super::PollFd;
use std::io::{self, IoSlice};
use std::os::fd::AsFd;

/// The most slices that one system call takes.
const IOV_MAX: usize = 1024;

/// The part of `bufs` that one system call can take. It is empty only if they all are.
pub fn for_one_call<'a, 'b>(bufs: &'a [IoSlice<'b>]) -> &'a [IoSlice<'b>] {
    let bufs = &bufs[bufs.iter().take_while(|buf| buf.is_empty()).count()..];
    &bufs[..bufs.len().min(IOV_MAX)]
}

impl<T: AsFd> PollFd<T> {
    /// [`PollFd::write_whole`], for as many of `bufs` as one call takes. `write` is given what is left of them. Parks.
    pub fn write_whole_vectored(
        &self,
        bufs: &[IoSlice<'_>],
        mut write: impl FnMut(&T, &[IoSlice<'_>]) -> io::Result<usize>,
    ) -> io::Result<usize> {
        let bufs = for_one_call(bufs);
        self.write_whole(bufs.iter().map(|buf| buf.len()).sum(), |item, written| match bufs {
            _ if written == 0 => write(item, bufs),
            [only] => write(item, &[IoSlice::new(&only[written..])]),
            _ => {
                let mut unwritten = &mut bufs.to_vec()[..];
                IoSlice::advance_slices(&mut unwritten, written);
                write(item, unwritten)
            }
        })
    }
}
