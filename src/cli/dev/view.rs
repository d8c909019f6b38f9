//! What `dev` shows: one view on a terminal, a line or tree for each change in a pipe, or one result.

use std::{collections::BTreeMap, time::Duration};

use tokio::{
    sync::{mpsc, watch},
    time::Instant,
};

use crate::{
    cli::{
        Failure, Outcome,
        output::{count, one_line, paint, print, table},
        progress,
        screen::Screen,
    },
    cluster::Task,
    engine::records::Records,
    pass::Report,
    plan::rollout::Phase,
};

/// A burst of passes is shown as its last.
const BETWEEN_LOOKS: Duration = Duration::from_millis(100);
/// How long nothing must change for `--once` to exit.
const QUIET_WHEN_READY: Duration = Duration::from_secs(1);
const QUIET_WHEN_NOT_READY: Duration = Duration::from_secs(6);
const GIVE_UP: Duration = Duration::from_secs(180);

/// A parent's tree and summary; `None` once it is gone.
type Shown = Option<(String, &'static str)>;

pub struct View {
    reports: mpsc::UnboundedReceiver<(Task, Shown)>,
    records: watch::Receiver<Records>,
    parents: BTreeMap<Task, Shown>,
}

impl View {
    pub fn new(reports: mpsc::UnboundedReceiver<(Task, Shown)>, records: watch::Receiver<Records>) -> Self {
        Self {
            reports,
            records,
            parents: BTreeMap::new(),
        }
    }

    /// Waits a moment, and returns the parents that have changed.
    async fn look(&mut self) -> Vec<Task> {
        tokio::time::sleep(BETWEEN_LOOKS).await;
        let latest: BTreeMap<_, _> = std::iter::from_fn(|| self.reports.try_recv().ok()).collect();
        let mut changed = Vec::new();
        for (task, now) in latest {
            if self.parents.insert(task.clone(), now.clone()).flatten() != now {
                changed.push(task);
            }
        }
        changed
    }

    /// Runs until it is dropped.
    pub async fn follow(&mut self) {
        let screen = Screen::open();
        let mut rollouts = BTreeMap::new();
        loop {
            let changed = self.look().await;
            match &screen {
                Some(screen) => screen.show(&self.picture(screen.height())),
                None => self.print_changes(&changed, &mut rollouts),
            }
        }
    }

    /// `rollouts` has the last line that was printed for each rule.
    fn print_changes(&self, changed: &[Task], rollouts: &mut BTreeMap<String, String>) {
        for task in changed {
            match &self.parents[task] {
                Some((tree, _)) => print(&format!("{tree}\n")),
                None => print(&format!(
                    "{}  gone  (rule {})\n\n",
                    paint("1", &task.to_string()),
                    task.rule
                )),
            }
        }
        for (rule, record) in self.records.borrow().iter() {
            if record.state == Phase::Complete && !rollouts.contains_key(rule) {
                continue;
            }
            let line = format!(
                "rollout of {rule}  {}  {}\n\n",
                progress::revisions(record),
                progress::line(record)
            );
            if rollouts.insert(rule.clone(), line.clone()).as_ref() != Some(&line) {
                print(&line);
            }
        }
    }

    /// Prints every tree once the `awaited` parents have settled.
    pub async fn show_once_settled(&mut self, awaited: &[Task]) -> Outcome {
        let screen = Screen::open();
        let started = Instant::now();
        let mut changed = started;
        let has_settled = loop {
            if !self.look().await.is_empty() {
                changed = Instant::now();
            }
            if let Some(screen) = &screen {
                screen.show(&self.picture(screen.height()));
            }
            let is_well = self.count(&["progressing", "deleting", "error"]) == 0;
            let quiet = if is_well {
                QUIET_WHEN_READY
            } else {
                QUIET_WHEN_NOT_READY
            };
            let has_settled = awaited.iter().all(|task| self.parents.contains_key(task)) && changed.elapsed() > quiet;
            if has_settled || started.elapsed() > GIVE_UP {
                break has_settled;
            }
        };
        drop(screen);
        self.print_changes(&Vec::from_iter(self.parents.keys().cloned()), &mut BTreeMap::new());
        if !has_settled {
            return Err(Failure::new(format!(
                "the examples did not settle within {} s",
                GIVE_UP.as_secs()
            )));
        }
        let ready = self.count(&["ready"]);
        let progressing = self.count(&["progressing", "deleting"]);
        let errors = self.count(&["error"]);
        print(&format!(
            "Settled: {ready} ready, {progressing} in progress, {errors} with errors.\n"
        ));
        Failure::unless(errors == 0)
    }

    fn count(&self, states: &[&str]) -> usize {
        let parents = self.parents.values().flatten();
        parents.filter(|(_, state)| states.contains(state)).count()
    }

    /// The rules, and below them as much of the parents as fits.
    fn picture(&self, height: usize) -> String {
        let rules = self.rules();
        let room = height.saturating_sub(rules.lines().count() + 1);
        let parents: Vec<_> = self.parents.values().flatten().collect();
        format!("{rules}\n{}", fit(parents, room))
    }

    fn rules(&self) -> String {
        let mut rows = Vec::new();
        for (rule, record) in self.records.borrow().iter().filter(|(_, record)| !record.is_removed) {
            let mut counts = Vec::new();
            for state in Report::SUMMARIES {
                let its_own = self.parents.iter().filter(|(task, _)| *task.rule == **rule);
                let number = its_own
                    .flat_map(|(_, shown)| shown)
                    .filter(|(_, it)| *it == state)
                    .count();
                counts.extend((number > 0).then(|| format!("{number} {state}")));
            }
            rows.push(vec![rule.clone(), progress::revisions(record), counts.join(", ")]);
            if record.state != Phase::Complete || (record.steps.is_some() && record.number > 0) {
                rows.push(vec![String::new(), progress::bar(record)]);
            }
            if let Some(error) = &record.error {
                rows.push(vec![String::new(), paint("31", &one_line(error))]);
            }
        }
        table(&rows)
    }
}

/// Whole trees if they fit. Otherwise a ready parent gets one line, after the others.
fn fit(mut parents: Vec<&(String, &str)>, room: usize) -> String {
    let whole: String = parents.iter().map(|(tree, _)| &**tree).collect();
    if whole.lines().count() <= room {
        return whole;
    }
    parents.sort_by_key(|(_, state)| (*state != "error", *state == "ready"));
    let mut lines: Vec<&str> = Vec::new();
    for (shown, (tree, state)) in parents.iter().enumerate() {
        let left = parents.len() - shown;
        let free = room.saturating_sub(lines.len() + usize::from(left > 1));
        if free == 0 {
            return format!("{}\n… and {}\n", lines.join("\n"), count(left, "more parent"));
        }
        lines.extend(tree.lines().take(if *state == "ready" { 1 } else { free }));
    }
    lines.join("\n")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_does_not_fit_is_shortened_and_errors_come_first() {
        let parents = [("a", "ready"), ("b", "error"), ("c", "ready"), ("d", "ready")];
        let parents = parents.map(|(name, state)| (format!("{name}\n└─ child\n"), state));
        let fitted = |room| fit(parents.iter().collect(), room);
        assert_eq!(fitted(8).lines().count(), 8);
        assert_eq!(fitted(5), "b\n└─ child\na\nc\nd");
        assert_eq!(fitted(4), "b\n└─ child\na\n… and 2 more parents\n");
    }
}
