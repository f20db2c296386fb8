//! One body, compiled against std's types and against ours, must see the same results and error kinds.

use super::support::{on_all_procs, watchdog};

macro_rules! bodies {
    ($module:ident, $root:ident, $symlink:path) => {
        pub(super) mod $module {
            use crate::fixtures::Scratch;
            use std::io::{self, IoSlice, IoSliceMut, Read, Seek, SeekFrom, Write};
            use std::os::unix::fs::{DirBuilderExt, DirEntryExt, FileExt, MetadataExt, OpenOptionsExt, PermissionsExt};
            #[allow(unused_imports, reason = "our `Command` has these methods as its own")]
            use std::os::unix::process::CommandExt;
            use std::time::{Duration, UNIX_EPOCH};
            use $root::fs::{self, DirBuilder, File, FileTimes, OpenOptions, Permissions};
            use $root::process::{Command, Stdio};

            #[derive(Default)]
            struct Log(Vec<String>);

            impl Log {
                #[track_caller]
                fn note<T: std::fmt::Debug>(&mut self, result: io::Result<T>) {
                    self.0.push(format!("{}: {:?}", self.0.len(), result.map_err(|error| error.kind())));
                }
            }

            pub fn contents() -> Vec<String> {
                let (dir, mut log) = (Scratch::new(), Log::default());
                let path = dir.join("file");
                let mut file = File::create_new(&path).unwrap();
                let (mut first, mut second, mut text) = ([0; 3], [0; 40], String::from(">"));
                log.note(file.write(b"hello"));
                log.note(file.write(b""));
                log.note(file.write_vectored(&[IoSlice::new(b""), IoSlice::new(b", "), IoSlice::new(b"world")]));
                log.note(file.flush().and(file.sync_all()).and(file.sync_data()));
                log.note(file.read(&mut first));
                log.note(file.seek(SeekFrom::End(-5)));
                log.note(file.seek(SeekFrom::Current(-100)));
                log.note(file.read_vectored(&mut [IoSliceMut::new(&mut first), IoSliceMut::new(&mut second)]));
                log.note(Ok((first, second)));
                log.note(file.write_all_at(b"far", 20));
                log.note(file.read_at(&mut second, 10).map(|count| second[..count].to_vec()));
                log.note(file.read_exact_at(&mut second, 0));
                log.note(file.read_at(&mut second, u64::MAX));
                log.note(file.write_at(b"x", u64::MAX));
                log.note(file.stream_position());
                log.note(file.set_len(4).and(file.metadata()).map(|metadata| metadata.len()));
                log.note(file.set_len(u64::MAX));
                log.note(file.try_clone().and_then(|mut other| other.rewind()));
                log.note(file.read_to_string(&mut text).map(|count| (count, text)));
                log.note(OpenOptions::new().append(true).open(&path).and_then(|mut file| file.write(b"\xff")));
                log.note(fs::read(&path));
                log.note(fs::read_to_string(&path));
                log.note(File::open(&path).unwrap().write(b"x"));
                log.note(File::create(&path).unwrap().read(&mut first));
                log.note(fs::read(&path));
                log.note(fs::read("/dev/null"));
                log.note(File::open("/dev/zero").unwrap().read(&mut first).map(|count| (count, first)));
                log.0
            }

            pub fn opening() -> Vec<String> {
                let (dir, mut log) = (Scratch::new(), Log::default());
                let path = dir.join("file");
                for choice in 0..128 {
                    let is_on = |bit: u8| choice >> bit & 1 == 1;
                    let _ = if is_on(6) { fs::write(&path, "old") } else { fs::remove_file(&path) };
                    let mut options = File::options();
                    options.read(is_on(0)).write(is_on(1)).append(is_on(2));
                    options.truncate(is_on(3)).create(is_on(4)).create_new(is_on(5));
                    log.note(options.open(&path).and_then(|file| file.metadata()).map(|metadata| metadata.len()));
                }
                for bad in ["", "nul\0", "missing/file", "file/below", ".", &"long".repeat(100)] {
                    log.note(fs::read(dir.join(bad)));
                    log.note(fs::write(dir.join(bad), "x"));
                    log.note(fs::exists(dir.join(bad)));
                }
                let private = File::options().write(true).create(true).truncate(true).mode(0o600).open(dir.join("own"));
                log.note(private.and_then(|file| file.metadata()).map(|metadata| metadata.mode()));
                log.note(File::options().read(true).custom_flags(libc::O_DIRECTORY).open(&path).map(drop));
                log.0
            }

            pub fn attributes() -> Vec<String> {
                let (dir, mut log) = (Scratch::new(), Log::default());
                let path = dir.join("file");
                let (file, other) = (File::create(&path).unwrap(), File::open(&path).unwrap());
                let at = |seconds| UNIX_EPOCH + Duration::from_secs(seconds);
                let state = || fs::metadata(&path).map(|found| (found.mode(), found.atime(), found.mtime()));
                log.note(file.set_times(FileTimes::new().set_accessed(at(10)).set_modified(at(20))).and(state()));
                log.note(file.set_modified(at(30)).and(state()));
                log.note(file.set_permissions(Permissions::from_mode(0o640)).and(state()));
                log.note(fs::set_permissions(&path, Permissions::from_mode(0o604)).and(state()));
                let tries = || Ok((other.try_lock_shared().is_ok(), other.try_lock().is_ok(), other.unlock()?));
                log.note(file.lock().and_then(|()| tries()));
                log.note(file.lock_shared().and_then(|()| tries()));
                log.note(file.unlock().and_then(|()| tries()));
                log.0
            }

            pub fn names() -> Vec<String> {
                let (dir, mut log) = (Scratch::new(), Log::default());
                let at = |name| dir.join(name);
                log.note(fs::create_dir(at("a/b")));
                log.note(fs::create_dir_all(at("a/b")));
                log.note(fs::create_dir(at("a")));
                log.note(DirBuilder::new().recursive(true).mode(0o700).create(at("a/c/d")));
                log.note(fs::metadata(at("a/c/d")).map(|metadata| metadata.mode()));
                log.note(fs::write(at("file"), "contents"));
                log.note(fs::copy(at("file"), at("a/copy")));
                log.note(fs::copy(at("a"), at("other")));
                log.note(fs::hard_link(at("file"), at("hard")).and(fs::metadata(at("hard"))).map(|it| it.nlink()));
                log.note(fs::rename(at("hard"), at("a/moved")));
                log.note(fs::rename(at("hard"), at("a/moved")));
                log.note($symlink("../file", at("a/link")));
                log.note(fs::read_link(at("a/link")));
                log.note(fs::read_link(at("file")));
                log.note(fs::canonicalize(at("a/link")).map(|path| path.file_name().unwrap().to_owned()));
                log.note(fs::symlink_metadata(at("a/link")).map(|metadata| metadata.is_symlink()));
                let describe = |entry: fs::DirEntry| {
                    assert_eq!(entry.path(), at("a").join(entry.file_name()));
                    assert_eq!(entry.ino(), entry.metadata().unwrap().ino());
                    (entry.file_name(), entry.file_type().unwrap().is_dir())
                };
                let entries = fs::read_dir(at("a")).unwrap().map(|entry| entry.map(describe));
                log.note(entries.collect::<io::Result<std::collections::BTreeSet<_>>>());
                log.note(fs::read_dir(at("file")).map(drop));
                log.note(fs::remove_dir(at("a")));
                log.note(fs::remove_file(at("a")));
                log.note(fs::remove_dir(at("a/b")));
                log.note(fs::remove_dir_all(at("a")));
                log.note(fs::remove_dir_all(at("a")));
                log.note(fs::read_to_string(at("file")));
                log.0
            }

            pub fn commands() -> Vec<String> {
                let mut log = Log::default();
                let shell = |script| {
                    let mut command = Command::new("/bin/sh");
                    command.args(["-c", script]);
                    command
                };
                log.note(shell("echo out; echo err >&2; cat; exit 3").output());
                log.note(shell("echo out; echo err >&2").stderr(Stdio::null()).output());
                log.note(shell("kill -9 $$").status());
                log.note(shell("echo $0 $A $B $C; pwd").arg0("name").current_dir("/").env("A", "1").output());
                let mut command = shell("echo $A $B $C");
                command.env("A", "1").env_clear().envs([("B", "2"), ("C", "3")]).env_remove("C");
                log.note(command.output());
                log.note(Ok(format!("{command:?} {:?} {:?}", command.get_args(), command.get_current_dir())));
                log.note(Ok((command.get_program(), command.get_envs().collect::<Vec<_>>())));
                log.note(shell("kill -0 -$$").process_group(0).status());
                // glibc tells std of these through memory that an emulator does not share.
                if !crate::support::process::is_emulated() {
                    log.note(Command::new("/no/such/program").spawn().map(drop));
                    log.note(Command::new("/").status());
                    log.note(shell("true").current_dir("/no/such/directory").status());
                }
                log.note(Command::new("nul\0").output());
                log.note(Err::<(), _>(Command::new("nul\0").exec()));

                let mut quiet = shell("true");
                log.note(quiet.output());
                log.note(quiet.spawn().and_then(|mut child| Ok((child.stdout.is_some(), child.wait()?))));

                let mut cat = Command::new("cat").stdin(Stdio::piped()).spawn().unwrap();
                log.note(cat.try_wait());
                log.note(cat.kill().and(cat.wait()));
                log.note(cat.kill().and(cat.try_wait()));
                log.note(Command::new("cat").stdin(Stdio::piped()).status());
                log.0
            }
        }
    };
}

bodies!(theirs, std, std::os::unix::fs::symlink);
bodies!(ours, gopark, gopark::fs::symlink);

fn assert_same(theirs: fn() -> Vec<String>, ours: fn() -> Vec<String>) {
    let expected = watchdog(theirs);
    let compare = || {
        let found = ours();
        found.iter().zip(&expected).for_each(|(found, expected)| assert_eq!(found, expected));
        assert_eq!(found.len(), expected.len());
    };
    watchdog(compare);
    on_all_procs(compare);
}

#[test]
fn reading_writing_and_seeking_match_std() {
    assert_same(theirs::contents, ours::contents);
}

#[test]
fn every_combination_of_options_and_every_bad_path_matches_std() {
    assert_same(theirs::opening, ours::opening);
}

#[test]
fn times_permissions_and_locks_match_std() {
    assert_same(theirs::attributes, ours::attributes);
}

#[test]
fn directories_and_links_match_std() {
    assert_same(theirs::names, ours::names);
}

#[test]
fn commands_match_std() {
    assert_same(theirs::commands, ours::commands);
}
