//! A bar on standard error for a long run, if that is a terminal.

use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};
use planfuse::ExecutionContext;

/// A quicker run shows nothing.
const PATIENCE: Duration = Duration::from_millis(500);

/// Calls `run` with a context that moves the bar, and clears the bar afterwards. To print earlier, `run` must call
/// its second argument, which clears the bar too.
pub fn showing<T>(context: ExecutionContext, run: impl FnOnce(&ExecutionContext, &(dyn Fn() + Sync)) -> T) -> T {
    let style = ProgressStyle::with_template("{wide_bar} {human_pos} of {human_len} rows, {eta} left");
    let bar = ProgressBar::hidden().with_style(style.unwrap_or_else(|_| ProgressStyle::default_bar()));
    let (start, moved) = (Instant::now(), bar.clone());
    let context = context.with_progress(move |done, total| {
        if moved.is_hidden() && start.elapsed() > PATIENCE {
            // This target draws nothing unless standard error is a terminal.
            moved.set_draw_target(ProgressDrawTarget::stderr());
        }
        moved.set_length(total);
        moved.set_position(done);
    });
    let outcome = run(&context, &|| bar.finish_and_clear());
    bar.finish_and_clear();
    outcome
}
