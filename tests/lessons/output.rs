//! Running a lesson, and reading what it prints.

use crate::launch::example;
use crate::support::watchdog;
use std::fmt;

/// Lines of a lesson's output, with each run of spaces made one.
pub struct Printed(pub Vec<String>);

impl Printed {
    pub fn by(lesson: &'static str) -> Printed {
        let mut command = example(lesson);
        let output = watchdog(|| command.env_remove("GOPARK_DEBUG").output().unwrap());
        assert!(output.status.success() && output.stderr.is_empty(), "{output:?}");
        let text = String::from_utf8(output.stdout).unwrap();
        // The harness shows it if the test fails.
        println!("{text}");
        Printed(text.lines().map(|line| line.split_whitespace().collect::<Vec<_>>().join(" ")).collect())
    }

    /// The lines under the one that starts with `heading`, up to an empty one.
    #[track_caller]
    pub fn part(&self, heading: &str) -> Printed {
        let lines = self.0[self.find(heading) + 1..].iter();
        Printed(lines.take_while(|line| !line.is_empty()).cloned().collect())
    }

    /// The rest of the line that starts with `label`.
    #[track_caller]
    pub fn after(&self, label: &str) -> &str {
        self.0[self.find(label)][label.len()..].trim()
    }

    /// The first `N` numbers after `label`.
    #[track_caller]
    pub fn numbers<const N: usize>(&self, label: &str) -> [usize; N] {
        let numbers = self.after(label).split([' ', ',']).filter_map(|word| word.parse().ok());
        numbers.take(N).collect::<Vec<_>>().try_into().expect("too few numbers")
    }

    #[track_caller]
    fn find(&self, start: &str) -> usize {
        let Some(found) = self.0.iter().position(|line| line.starts_with(start)) else {
            panic!("no line starts with {start:?} in:\n{self}");
        };
        found
    }

    pub fn mentions(&self, words: &str) -> bool {
        self.0.iter().any(|line| line.contains(words))
    }

    /// Checks that lines with these words come in this order. Others may come between them.
    #[track_caller]
    pub fn assert_order(&self, steps: &[&str]) {
        let mut lines = self.0.iter();
        for step in steps {
            assert!(lines.any(|line| line.contains(step)), "{step:?} is missing or out of order in:\n{self}");
        }
    }
}

impl fmt::Display for Printed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.join("\n"))
    }
}
