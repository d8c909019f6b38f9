//! A view at the foot of the terminal that updates in place. All other output scrolls by above it.

use console::Term;
use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};
use parking_lot::Mutex;

static OPEN: Mutex<Option<ProgressBar>> = Mutex::new(None);

/// Dropping it takes the view away.
pub struct Screen(ProgressBar);

impl Screen {
    /// `None` unless standard output is a terminal that can do this.
    pub fn open() -> Option<Self> {
        let style = ProgressStyle::with_template("{msg}").ok()?;
        let view = ProgressBar::with_draw_target(None, ProgressDrawTarget::stdout()).with_style(style);
        if view.is_hidden() {
            return None;
        }
        *OPEN.lock() = Some(view.clone());
        Some(Self(view))
    }

    /// How many lines fit.
    pub fn height(&self) -> usize {
        usize::from(Term::stdout().size().0).saturating_sub(1)
    }

    pub fn show(&self, text: &str) {
        let width = usize::from(Term::stdout().size().1);
        let lines = text.lines().take(self.height());
        let lines: Vec<_> = lines.map(|line| console::truncate_str(line, width, "…")).collect();
        let text = lines.join("\n");
        if text != self.0.message() {
            self.0.set_message(text);
            self.0.force_draw();
        }
    }
}

impl Drop for Screen {
    fn drop(&mut self) {
        OPEN.lock().take();
        self.0.finish_and_clear();
    }
}

/// For anything that writes to the terminal.
pub fn above<T>(write: impl FnOnce() -> T) -> T {
    let view = OPEN.lock().clone();
    match view {
        Some(view) => view.suspend(write),
        None => write(),
    }
}
