//! What the errors of files say.

use crate::fixtures::Scratch;
use crate::support::on_all_procs;
use gopark::fs::{self, DirBuilder, File, is_closed};
use std::io::{self, ErrorKind, Read, Seek, SeekFrom, Write};
use std::os::unix::fs::FileExt;
#[cfg(target_os = "linux")]
use std::os::unix::fs::OpenOptionsExt;
use std::time::Instant;

#[track_caller]
fn check<T>(result: io::Result<T>, doing: String, number: i32) {
    let (error, bare) = (result.err().unwrap(), io::Error::from_raw_os_error(number));
    assert_eq!(error.to_string(), format!("{doing}: {bare}"));
    assert_eq!(error.kind(), bare.kind());
    assert_eq!(gopark::os_error(&error), Some(number));
}

#[test]
fn an_error_names_the_operation_and_the_path() {
    on_all_procs(|| {
        let dir = Scratch::new();
        let (path, other) = (dir.join("missing/file"), dir.join("other"));
        check(File::open(&path), format!("open {path:?}"), libc::ENOENT);
        check(fs::write(&path, ""), format!("open {path:?}"), libc::ENOENT);
        check(fs::metadata(&path), format!("stat {path:?}"), libc::ENOENT);
        check(fs::read_dir(&path), format!("open {path:?}"), libc::ENOENT);
        check(fs::remove_dir_all(&path), format!("remove {path:?}"), libc::ENOENT);
        check(DirBuilder::new().create(&path), format!("mkdir {path:?}"), libc::ENOENT);
        check(fs::rename(&path, &other), format!("rename {path:?} {other:?}"), libc::ENOENT);
        check(fs::copy(&path, &other), format!("copy {path:?} {other:?}"), libc::ENOENT);
        check(fs::read(dir.join(".")), format!("read {:?}", dir.join(".")), libc::EISDIR);

        check(File::create(&other).unwrap().read_at(&mut [0], 0), format!("read {other:?}"), libc::EBADF);
        let mut file = File::open(&other).unwrap();
        check(file.write(b"x"), format!("write {other:?}"), libc::EBADF);
        check(file.seek(SeekFrom::Current(-1)), format!("seek {other:?}"), libc::EINVAL);
        let entry = fs::read_dir(dir.join("")).unwrap().next().unwrap().unwrap();
        fs::remove_file(&other).unwrap();
        check(entry.metadata(), format!("lstat {other:?}"), libc::ENOENT);
    });
}

#[test]
fn a_close_and_a_deadline_are_named_and_still_recognised() {
    on_all_procs(|| {
        let (mut reader, _writer) = fs::pipe().unwrap();
        reader.set_deadline(Some(Instant::now())).unwrap();
        let error = reader.read(&mut [0]).unwrap_err();
        assert_eq!((error.kind(), &*error.to_string()), (ErrorKind::TimedOut, "read pipe: i/o timeout"));
        reader.close().unwrap();
        let error = reader.close().unwrap_err();
        assert!(is_closed(&error) && error.to_string().starts_with("close pipe: "), "{error}");
    });
}

#[test]
#[cfg(target_os = "linux")]
fn a_file_opened_with_o_path_is_only_a_name() {
    on_all_procs(|| {
        let dir = Scratch::new();
        fs::write(dir.join("file"), "secret").unwrap();
        for path in [dir.join("file"), dir.fifo()] {
            let mut file =
                File::options().read(true).custom_flags(libc::O_PATH | libc::O_NONBLOCK).open(&path).unwrap();
            file.metadata().unwrap();
            check(file.read(&mut [0]), format!("read {path:?}"), libc::EBADF);
            file.close().unwrap();
        }
    });
}
