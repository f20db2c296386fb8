//! The pages in `docs/lessons`, and those that a lesson writes on request.

use crate::launch::example;
use crate::support::watchdog;
use std::path::{Path, PathBuf};
use std::{fs, process};

fn folder() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("docs/lessons")
}

/// The text and the target of each link.
fn links(page: &str) -> impl Iterator<Item = (&str, &str)> {
    page.match_indices("](").map(|(middle, _)| {
        let (text, target) = (page[..middle].rsplit('[').next(), page[middle + 2..].split([')', '#']).next());
        (text.unwrap(), target.unwrap())
    })
}

/// Whether `source` defines `item`, and mentions its type if it is `Type::function`.
fn defines(source: &str, item: &str) -> bool {
    let words: Vec<_> = source.split(|c: char| !c.is_alphanumeric() && c != '_').collect();
    let (owner, name) = item.rsplit_once("::").unwrap_or((item, item));
    let is_definition = |pair: &[&str]| ["fn", "struct", "enum", "const"].contains(&pair[0]) && pair[1] == name;
    words.contains(&owner) && words.windows(2).any(is_definition)
}

#[test]
fn each_link_leads_to_a_file_that_has_the_item_it_names() {
    let mut items_in_table = 0;
    for page in fs::read_dir(folder()).unwrap().map(|entry| entry.unwrap().path()) {
        for (text, target) in links(&fs::read_to_string(&page).unwrap()).filter(|(_, target)| !target.is_empty()) {
            let source = fs::read_to_string(folder().join(target));
            let source = source.unwrap_or_else(|error| panic!("{page:?} links to {target}: {error}"));
            if let Some(item) = text.strip_prefix('`').and_then(|text| text.strip_suffix('`')) {
                assert!(defines(&source, item), "{page:?} says that {target} has `{item}`");
            }
        }
    }
    let table = fs::read_to_string(folder().join("go-to-gopark.md")).unwrap();
    for row in table.lines().filter(|line| line.starts_with("| `")) {
        let [_, _go, ours, file, _] = row.split('|').collect::<Vec<_>>()[..] else { panic!("a bad row: {row}") };
        let source = fs::read_to_string(folder().join(links(file).next().unwrap().1)).unwrap();
        for item in ours.split('`').skip(1).step_by(2) {
            assert!(defines(&source, item), "`{item}` is not in the file of this row: {row}");
            items_in_table += 1;
        }
    }
    assert!(items_in_table > 50);
}

#[test]
fn a_lesson_keeps_a_page_for_each_experiment_in_the_folder_it_is_given() {
    let pages = Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("lesson-pages-{}", process::id()));
    let mut lesson = example("lesson_read");
    let output = watchdog(|| lesson.arg(&pages).output().unwrap());
    assert!(output.status.success(), "{output:?}");
    for name in ["read-at-once.html", "read-and-park.html"] {
        assert!(fs::read_to_string(pages.join(name)).unwrap().contains("<title>"));
    }
    fs::remove_dir_all(pages).unwrap();
}

#[test]
fn bad_arguments_get_the_reason() {
    let cases =
        [(&["--help"][..], "usage: lesson_read"), (&["a", "b"], "usage"), (&["/dev/null/pages"], "cannot make")];
    for (arguments, reason) in cases {
        let output = example("lesson_read").args(arguments).output().unwrap();
        assert!(!output.status.success() && String::from_utf8_lossy(&output.stderr).contains(reason), "{output:?}");
    }
}
