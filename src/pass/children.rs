//! One child's turn: each of its objects is brought up to date, and ends in a state.

use super::{Pass, batch::Batch, kinds, once, release, wide, wish::Adoption};
use crate::{eval::Expansion, plan::outcome::Outcome, rule::Child};

/// The turn of a child of a living parent. `blocked` says why no child may be touched.
pub async fn take_turn<'a>(pass: &mut Pass<'a>, child: &'a Child, blocked: Option<&str>) -> Outcome<'a> {
    if let Some(chart) = child.chart() {
        return release::take_turn(pass, child, chart, blocked).await;
    }
    let expansion = if child.policy.cleanup.is_some() {
        Vec::new()
    } else {
        kinds::expand(pass, child)
    };
    write_all(pass, child, expansion, blocked, Adoption::AsTheRuleSays).await
}

pub async fn write_all<'a>(
    pass: &mut Pass<'a>,
    child: &'a Child,
    expansion: Expansion<'a>,
    blocked: Option<&str>,
    adoption: Adoption,
) -> Outcome<'a> {
    let options = pass.job.options;
    let expansion = match pass.eval.admit(child, expansion, options.gate, blocked) {
        Ok(expansion) => expansion,
        Err(waiting) => return waiting,
    };
    let mut batch = Batch::new(pass, adoption);
    if child.once.is_some() {
        once::write_all(&mut batch, pass, child, expansion).await;
    } else if wide::suits(child, &expansion) {
        batch.write_side_by_side(pass, expansion).await;
    } else {
        for named in expansion {
            batch.write(pass, named).await;
        }
    }
    batch.finish(pass, child).await
}
