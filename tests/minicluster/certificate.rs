//! The brokers' CURVE key pair.

use std::process::Command;

use aws_lc_rs::agreement::{PrivateKey, X25519};
use serde_json::{Value, json};

use super::{
    cluster::{KIND, start},
    scratch::{CONFIG, Scratch},
};
use crate::support::Output;

/// The value of `public-key` or `secret-key` in a ConfigMap's certificate.
#[track_caller]
pub fn key<'a>(data: &'a Value, name: &str) -> &'a str {
    let (_, rest) = data["curve.cert"]
        .as_str()
        .unwrap()
        .split_once(&format!("\n    {name} = \""))
        .unwrap();
    rest.split_once("\"\n").unwrap().0
}

#[test]
fn case_18_each_cluster_gets_its_own_key_pair_unless_one_is_given_and_no_log_shows_it() {
    let (t, _operator) = start();
    t.launch("demo", "{}");
    t.launch("other", "{}");
    let (demo, other) = (t.entrypoints("demo"), t.entrypoints("other"));
    let (public, secret) = (key(&demo, "public-key"), key(&demo, "secret-key"));
    assert_eq!((public.len(), secret.len()), (40, 40));
    let derived = PrivateKey::from_private_key(&X25519, &z85::decode(secret).unwrap()).unwrap();
    assert_eq!(z85::encode(derived.compute_public_key().unwrap()), public);
    assert_ne!(secret, key(&other, "secret-key"));
    let layout = format!(
        "metadata\n    name = \"flux-cert-generator\"\n    keygen.hostname = \"demo-0\"\n\
         curve\n    public-key = \"{public}\"\n    secret-key = \"{secret}\"\n"
    );
    assert!(demo["curve.cert"].as_str().unwrap().ends_with(&layout));

    let certificate = "# mine \r\ncurve\n    secret-key = \"$HOME{{ 7*7 }}{%#given-secret\"\n\n ";
    let config = "[mine]\npath = \"$viewbase/\\$kept\"";
    t.launch(
        "given",
        json!({"flux": {"curveCert": certificate, "brokerConfig": config}}),
    );
    let given = t.entrypoints("given");
    assert_eq!(given["curve.cert"], certificate);
    let written = Scratch::new(given.clone()).read(&format!("{CONFIG}/etc/flux/config/broker.toml"));
    assert_eq!(written, "[mine]\npath = \"/mnt/flux/$kept\"\n");

    for (name, data, secret) in [("demo", &demo, secret), ("given", &given, "given-secret")] {
        let pod = Scratch::new(data.clone());
        let runs = [
            pod.init(),
            pod.run("wait-0", &format!("{name}-0"), &[]).success(),
            pod.worker(),
        ];
        let copy = format!("{CONFIG}/curve/curve.cert");
        assert_eq!(
            (pod.read(&copy).into(), pod.mode(&copy) & 0o077),
            (data["curve.cert"].clone(), 0)
        );
        let parent = t.get(KIND, name);
        let mut shown = vec![
            t.logs(),
            parent["status"].to_string(),
            json!(t.events(&parent)).to_string(),
        ];
        shown.extend(runs.map(|run| run.stdout + &run.stderr));
        shown.extend(["flux-view", "wait-0"].map(|script| data[script].to_string()));
        assert_eq!(shown.iter().find(|text| text.contains(secret)), None);
    }
}

#[test]
fn a_refused_config_map_does_not_put_its_key_in_the_log_or_status() {
    let (t, _operator) = start();
    let fields = json!({"flux": {"container": {"name": "not a key"}, "curveCert": "secret-key = \"given-secret\""}});
    t.create(super::cluster::manifest("demo", fields));
    let parent = t.wait_stalled("demo", "not a key");
    t.wait_event(&parent, "not a key");
    assert!(!format!("{} {} {:?}", t.logs(), parent["status"], t.events(&parent)).contains("given-secret"));
}

#[test]
#[ignore = "needs python3 with pyzmq"]
fn libzmq_loads_the_certificate_and_derives_the_same_public_key() {
    let (t, _operator) = start();
    t.launch("demo", "{}");
    let data = t.entrypoints("demo");
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, data["curve.cert"].as_str().unwrap()).unwrap();
    let program = "import sys, zmq, zmq.auth
public, secret = zmq.auth.load_certificate(sys.argv[1])
print(public.decode(), zmq.curve_public(secret).decode())";
    let output = Output::of(Command::new("python3").args(["-c", program]).arg(file.path())).success();
    assert_eq!(output.stdout, format!("{0} {0}\n", key(&data, "public-key")));
}
