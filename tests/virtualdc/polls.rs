//! `PodJobCompleted`, from good and bad replies of the runner.

use std::time::{Duration, Instant};

use serde_json::{Value, json};

use super::{
    runner::{Reply, Runner, jobs},
    site::*,
};
use crate::support::{Mark, Operator, condition};

const JOBS: &str = "PodJobCompleted";
const MIB: usize = 1 << 20;

/// A parent whose second job is reported to be running.
struct Polled {
    site: Site,
    // Dropped before the runner, whose port it uses.
    _operator: Operator,
    runner: Runner,
}

impl Polled {
    fn start() -> Polled {
        let (site, runner) = (Site::new(), Runner::start(Reply::ok(&jobs(&["Completed", "Running"]))));
        let operator = site.run_polling(&runner);
        site.create(Value::Null);
        site.expect(JOBS, false, "Running", "neco_apps_bootstrap");
        Polled {
            site,
            _operator: operator,
            runner,
        }
    }

    /// Asserts that none of these replies is believed, and that a good one after them is.
    #[track_caller]
    fn assert_ignores(&self, replies: impl IntoIterator<Item = Reply>) {
        let before = self.site.parent();
        for (index, reply) in replies.into_iter().enumerate() {
            self.runner.answer(reply);
            // One poll at a time: the second request shows that the first reply has been read.
            self.runner.wait_requests(2);
            assert_eq!(self.site.parent(), before, "after reply {index}");
        }
        self.site.tenant.settle();
        assert_eq!(self.site.parent(), before);
        self.assert_recovers();
    }

    #[track_caller]
    fn assert_recovers(&self) {
        self.runner.answer(Reply::ok(&jobs(&["Failed", "Pending"])));
        self.site.expect(JOBS, false, "Failed", "neco_bootstrap");
    }
}

fn all_completed() -> String {
    jobs(&["Completed", "Completed"])
}

#[test]
fn case_13_a_reply_is_written_once_and_outlasts_refused_connections() {
    let (site, mut runner) = (Site::new(), Runner::start(Reply::ok(&jobs(&[]))));
    let _operator = site.run_polling(&runner);
    site.create(Value::Null);
    site.expect_children();
    runner.wait_requests(2);
    let status_writes = |since: Mark| {
        site.tenant.settle();
        site.tenant
            .writes_since(since)
            .iter()
            .filter(|write| write.subresource == "status")
            .count()
    };

    let before = site.tenant.settle();
    assert_eq!(condition(&site.parent(), JOBS), &Value::Null);
    runner.answer(Reply::ok(&jobs(&["Completed", "Running"])));
    site.expect(JOBS, false, "Running", "neco_apps_bootstrap");
    runner.wait_requests(2);
    assert_eq!(status_writes(before), 1);

    runner.answer(Reply::ok(&all_completed()));
    let completed = site.expect(JOBS, true, "OK", "");
    assert_eq!(
        condition_types(&completed),
        ["PodCreated", "PodAvailable", "ServiceCreated", JOBS]
    );

    let before = site.tenant.settle();
    runner.refuse_connections();
    assert_eq!(status_writes(before), 0);
    assert_eq!(site.parent(), completed);

    // A restarted container begins again.
    runner.answer(Reply::ok(&jobs(&["Pending", "Pending"])));
    runner.listen();
    site.expect(JOBS, false, "Pending", "neco_bootstrap");
}

#[test]
fn case_14_a_failed_command_is_named() {
    let (site, runner) = (
        Site::new(),
        Runner::start(Reply::ok(&jobs(&["Completed", "Completed", "Failed"]))),
    );
    let _operator = site.run_polling(&runner);
    site.create("command: ['false']");

    site.expect(JOBS, false, "Failed", "user_defined_command");
    assert_eq!(
        container(&site.runners.get("Pod", NAME))["args"][2],
        "user_defined_command:false"
    );
}

#[test]
fn the_poll_asks_the_service_by_name_without_credentials() {
    let polled = Polled::start();
    let request = polled.runner.requests()[0].to_lowercase();
    assert!(request.starts_with("get /status http/1.1\r\n"), "{request}");
    assert!(
        request.contains(&format!("\r\nhost: {}\r\n", polled.site.host())),
        "{request}"
    );
    assert!(!request.contains("authorization"), "{request}");
}

#[test]
fn malformed_replies_change_nothing() {
    let bodies = [
        "",
        "<html>starting</html>",
        r#"{"jobs": [{"name": "a", "status": "Completed"}"#,
        "null",
        "7",
        r#"[{"name": "a", "status": "Completed"}]"#,
        "{}",
        r#"{"jobs": null}"#,
        r#"{"jobs": []}"#,
        r#"{"jobs": "Completed"}"#,
        r#"{"jobs": {"name": "a", "status": "Completed"}}"#,
        r#"{"jobs": [null, 1]}"#,
        r#"{"jobs": [{"name": "a"}]}"#,
        r#"{"jobs": [{"name": 1, "status": "Failed"}]}"#,
        r#"{"jobs": [{"name": "a", "status": "Paused"}]}"#,
        r#"{"jobs": [{"name": "a", "status": "Completed"}, {"name": "b", "status": "not a reason"}]}"#,
    ];
    let broken_http = [
        Reply::raw(""),
        Reply::raw(&all_completed()),
        Reply::raw(&format!(
            "HTTP/1.1 200 OK\r\ncontent-length: 9999\r\n\r\n{}",
            all_completed()
        )),
    ];
    Polled::start().assert_ignores(bodies.map(Reply::ok).into_iter().chain(broken_http));
}

#[test]
fn replies_other_than_2xx_change_nothing() {
    let statuses = ["404 Not Found", "500 Internal Server Error", "503 Service Unavailable"];
    Polled::start().assert_ignores(statuses.map(|status| Reply::with_head(status, &all_completed())));
}

#[test]
fn redirects_are_not_followed() {
    let polled = Polled::start();
    let redirect = |status| Reply::with_head(&format!("{status}\r\nlocation: /moved"), &all_completed());
    polled.assert_ignores(["301 Moved Permanently", "302 Found", "307 Temporary Redirect"].map(redirect));
    assert!(
        polled
            .runner
            .requests()
            .iter()
            .all(|request| request.starts_with("GET /status "))
    );
}

#[test]
fn a_reply_may_have_one_mebibyte_and_no_more() {
    let polled = Polled::start();
    let padded = |length: usize| all_completed() + &" ".repeat(length - all_completed().len());
    let unannounced = Reply::raw(&format!(
        "HTTP/1.1 200 OK\r\nconnection: close\r\n\r\n{}",
        padded(MIB + 1)
    ));
    polled.assert_ignores([Reply::ok(&padded(MIB + 1)), unannounced]);

    polled.runner.answer(Reply::ok(&padded(MIB)));
    polled.site.expect(JOBS, true, "OK", "");
}

#[test]
fn a_job_name_too_long_for_a_condition_does_not_block_the_others() {
    let Polled { site, runner, .. } = &Polled::start();
    runner.answer(Reply::ok(
        &json!({"jobs": [{"name": "é".repeat(40_000), "status": "Failed"}]}).to_string(),
    ));
    site.expect_error(NAME, JOBS, "Failed", "ééé");
    site.set_pod_conditions(&["PodScheduled", "Ready"]);
    site.expect("PodAvailable", true, "OK", "");
}

#[test]
fn a_reply_that_never_ends_is_given_up_after_five_seconds() {
    let polled = Polled::start();
    let before = polled.site.parent();
    polled
        .runner
        .answer(Reply::raw(&format!("HTTP/1.1 200 OK\r\n\r\n{}", all_completed())).then_stall());
    polled
        .site
        .tenant
        .eventually("a poll is stalled", || polled.runner.stalled() == 1);
    let stalled = Instant::now();

    polled.runner.wait_requests(1);
    assert!(
        (3..15).contains(&stalled.elapsed().as_secs()),
        "the next poll came after {:?}",
        stalled.elapsed()
    );
    assert_eq!(polled.site.parent(), before);
    polled.assert_recovers();
}

#[test]
fn a_silent_runner_holds_up_neither_passes_nor_deletion() {
    let Polled { site, runner, .. } = &Polled::start();
    runner.answer(Reply::raw("").then_stall());
    site.tenant.eventually("a poll is stalled", || runner.stalled() == 1);

    // Six passes that each waited for a poll would take 25 seconds or more.
    let started = Instant::now();
    for _ in 0..3 {
        site.set_pod_conditions(&["PodScheduled", "Ready"]);
        site.expect("PodAvailable", true, "OK", "");
        site.set_pod_conditions(&["PodScheduled"]);
        site.expect("PodAvailable", false, "NotAvailable", "");
    }
    assert!(
        started.elapsed() < Duration::from_secs(15),
        "the passes took {:?}",
        started.elapsed()
    );
    site.expect(JOBS, false, "Running", "neco_apps_bootstrap");

    site.tenant.delete(KIND, NAME);
    site.tenant.wait_gone(KIND, NAME);
    site.assert_no_children();
}

#[test]
fn polling_ends_with_the_pod_and_the_last_report_stays() {
    let Polled { site, runner, .. } = &Polled::start();
    site.runners.delete("Pod", NAME);
    site.expect("PodAvailable", false, "NotExists", "Pod \"test-vdc\" not found");

    site.tenant.settle();
    let polls = runner.requests().len();
    site.tenant.assert_silent();
    assert_eq!(runner.requests().len(), polls);
    site.expect(JOBS, false, "Running", "neco_apps_bootstrap");
}
