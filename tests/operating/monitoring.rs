//! The metrics, and the alerts of the manual.

use std::{
    io::{Read, Write},
    net::TcpStream,
};

use regex::Regex;

use crate::*;

/// An operator that has made a pass, so that it has samples of its histograms and counters.
fn busy_operator() -> (RulesDir, Operator) {
    let t = PLANE.test();
    let dir = directory(ONE_CHILD);
    let operator = t.run_dir(&dir, &["--listen", "127.0.0.1:0"]);
    assert_serves(&t, "w");
    t.eventually("the write is counted", || {
        operator.metrics().contains("operule_writes_total{")
    });
    (dir, operator)
}

fn queue_buckets(metrics: &str) -> Vec<String> {
    let bucket = Regex::new(r#"operule_queue_wait_seconds_bucket\{.*\ble="([^"]+)""#).unwrap();
    bucket.captures_iter(metrics).map(|found| found[1].to_owned()).collect()
}

#[test]
fn both_formats_are_served_and_keep_the_released_buckets() {
    let (_dir, operator) = busy_operator();
    let plain = operator.metrics();
    assert_has(
        &plain,
        &["text/plain; version=0.0.4", "# TYPE operule_passes_total counter"],
    );

    let log = operator.log();
    let address = log.split("listening address=").nth(1).unwrap().lines().next().unwrap();
    let mut stream = TcpStream::connect(address).unwrap();
    stream
        .write_all(b"GET /metrics HTTP/1.0\r\nAccept: application/openmetrics-text;version=1.0.0,*/*;q=0.1\r\n\r\n")
        .unwrap();
    let mut open = String::new();
    stream.read_to_string(&mut open).unwrap();
    assert_has(
        &open,
        &["application/openmetrics-text", "# TYPE operule_passes counter", "# EOF"],
    );

    let buckets = queue_buckets(&plain);
    let as_numbers = |bounds: &[String]| Vec::from_iter(bounds.iter().map(|bound| bound.parse::<f64>().unwrap()));
    assert_eq!(as_numbers(&buckets), as_numbers(&queue_buckets(&open)));
    for first in [
        "0.001", "0.004", "0.016", "0.064", "0.256", "1.024", "4.096", "16.384", "65.536", "+Inf",
    ] {
        assert!(buckets.iter().any(|bound| bound == first), "{first}: {buckets:?}");
    }
}

#[test]
#[ignore = "needs promtool"]
fn promtool_accepts_the_metrics() {
    let (dir, operator) = busy_operator();
    dir.write("metrics", operator.metrics().split_once("\r\n\r\n").unwrap().1);
    let metrics = fs::File::open(dir.file("metrics")).unwrap();
    Output::of(Command::new("promtool").args(["check", "metrics"]).stdin(metrics)).success();
}

/// A case in which each parent waits this long, as the operator's own buckets record it.
fn case_of_waits(buckets: &[String], seconds: f64, expected: Value) -> Value {
    let series = |bound: &String| {
        let step = if seconds <= bound.parse().unwrap() { 60 } else { 0 };
        let name = format!(r#"operule_queue_wait_seconds_bucket{{job="a",rule="r",le="{bound}"}}"#);
        json!({"series": name, "values": format!("0+{step}x30")})
    };
    json!({
        "name": format!("every wait is {seconds} s"),
        "interval": "1m",
        "input_series": Vec::from_iter(buckets.iter().map(series)),
        "alert_rule_test": [{"eval_time": "25m", "alertname": "OperuleFallsBehind", "exp_alerts": expected}],
    })
}

#[test]
#[ignore = "needs promtool"]
fn promtool_finds_that_the_alerts_fire_when_they_should() {
    let (dir, operator) = busy_operator();
    let alerts = blocks("docs/operating.md", "yaml")
        .into_iter()
        .find(|block| block.starts_with("groups:"))
        .unwrap();
    dir.write("alerts.yaml", &alerts);

    let mut cases = read_yaml("tests/fixtures/alerts.yaml");
    for alert in yaml(&alerts)["groups"][0]["rules"].as_array().unwrap() {
        let name = &alert["alert"];
        let is_tested = cases.iter().any(|case| case.to_string().contains(&name.to_string()));
        assert!(is_tested || name == "OperuleFallsBehind", "{name} has no test");
    }
    let buckets = queue_buckets(&operator.metrics());
    for seconds in [0.1, 5.0, 14.9] {
        cases.push(case_of_waits(&buckets, seconds, json!([])));
    }
    for seconds in [15.1, 40.0, 1000.0] {
        cases.push(case_of_waits(
            &buckets,
            seconds,
            json!([{"exp_labels": {"job": "a", "rule": "r"}}]),
        ));
    }
    dir.write(
        "cases.yaml",
        &json!({"rule_files": ["alerts.yaml"], "tests": cases}).to_string(),
    );
    Output::of(
        Command::new("promtool")
            .current_dir(dir.path())
            .args(["test", "rules", "cases.yaml"]),
    )
    .success();
}
