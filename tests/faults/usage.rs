//! What a process uses, as Linux reports it.

use std::fs;

use crate::support::Operator;

#[derive(Clone, Copy, Debug)]
pub struct Usage {
    pub resident_kib: u64,
    pub peak_kib: u64,
    pub threads: u64,
    pub sockets: usize,
}

impl Usage {
    /// `None` where there is no /proc.
    pub fn of(operator: &Operator) -> Option<Usage> {
        let status = fs::read_to_string(format!("/proc/{}/status", operator.id())).ok()?;
        let field = |name: &str| {
            status
                .lines()
                .find_map(|line| line.strip_prefix(name)?.split_whitespace().next()?.parse().ok())
        };
        let files = fs::read_dir(format!("/proc/{}/fd", operator.id())).ok()?;
        let targets = files.filter_map(|file| fs::read_link(file.ok()?.path()).ok());
        Some(Usage {
            resident_kib: field("VmRSS:")?,
            peak_kib: field("VmHWM:")?,
            threads: field("Threads:")?,
            sockets: targets
                .filter(|target| target.to_string_lossy().starts_with("socket:"))
                .count(),
        })
    }
}
