//! The bundles over the objects that the original operators really made, on a real API server.
//!
//! `OPERULE_UPSTREAM` names a folder with `BUNDLE/recorded/*.json`. Each file has the `parents`, `inputs` and `children`
//! of one case, with their `managedFields`. A bundle must take them over, and must make the same from a new parent. Each
//! departure from that is listed in the bundle's file here, with the words in which its page states it.
#![allow(clippy::unwrap_used, clippy::panic, reason = "helpers of tests")]

#[path = "recordings/appworkload.rs"]
mod appworkload;
#[path = "recordings/bundle.rs"]
mod bundle;
#[path = "recordings/compare.rs"]
mod compare;
#[path = "recordings/lemming.rs"]
mod lemming;
#[path = "recordings/minicluster.rs"]
mod minicluster;
#[path = "recordings/recording.rs"]
mod recording;
#[path = "recordings/replay.rs"]
mod replay;
mod support;
#[path = "recordings/virtualdc.rs"]
mod virtualdc;

use bundle::Bundle;
use support::{repository, upstream};

const BUNDLES: [&Bundle; 4] = [
    &appworkload::BUNDLE,
    &lemming::BUNDLE,
    &minicluster::BUNDLE,
    &virtualdc::BUNDLE,
];

#[test]
fn each_difference_is_stated_on_its_bundles_page() {
    for bundle in BUNDLES {
        let page = std::fs::read_to_string(repository().join(format!("docs/{}.md", bundle.name))).unwrap();
        let page = page.split_whitespace().collect::<Vec<_>>().join(" ");
        for difference in bundle.differences {
            let stated = difference.stated;
            assert!(
                page.contains(stated),
                "the page of {} does not say {stated:?}",
                bundle.name
            );
        }
    }
}

#[test]
#[ignore = "needs OPERULE_UPSTREAM"]
fn every_folder_of_recordings_has_a_bundle() {
    for folder in std::fs::read_dir(upstream("")).unwrap() {
        let folder = folder.unwrap();
        let is_replayed = BUNDLES.iter().any(|bundle| folder.file_name() == bundle.name);
        assert!(is_replayed || !folder.path().join("recorded").exists(), "{folder:?}");
    }
}
