//! Which changes lose what no render can bring back.

use crate::{cluster::dry::Planned, object::marks::generated_keys, plan::policy::object_holds_data};

/// It reads as a sentence after the object's name.
pub fn of(planned: &Planned) -> Option<String> {
    let before = planned.before.as_ref()?;
    let surviving = if planned.is_deleted {
        None
    } else {
        planned.after.as_ref()
    };
    if surviving.is_none() && object_holds_data(&before.kind(), before) {
        return Some("would lose its data, which no undo brings back".to_owned());
    }
    // A certificate that is renewed changes too, and stays generated.
    let survives = |key: &str| {
        surviving
            .is_some_and(|after| after["data"][key] == before["data"][key] || generated_keys(after).any(|it| it == key))
    };
    let lost = Vec::from_iter(generated_keys(before).filter(|key| !survives(key))).join(", ");
    (!lost.is_empty()).then(|| format!("would lose the generated {lost}, which no undo brings back"))
}
