//! What the scripts do when they run.

use std::fs;

use serde_json::json;

use super::{
    cluster::{rendered, start},
    scratch::{COMPLETE, CONFIG, Scratch},
};
use crate::support::{Test, assert_match, yaml};

/// The broker's options in the base case.
const OPTIONS: &str = "-Scron.directory=/mnt/flux/config/etc/flux/system/cron.d -Stbon.fanout=256 \
    -Srundir=/mnt/flux/config/run/flux -Sstatedir=/mnt/flux/config/var/lib/flux \
    -Slocal-uri=local:///mnt/flux/config/run/flux/local -Slog-stderr-level=6 -Slog-stderr-mode=local";

/// A pod of a MiniCluster `demo` that the operator has made, in a namespace that this leaves empty again.
#[track_caller]
fn pod_of(t: &Test, fields: &str) -> Scratch {
    t.launch("demo", fields);
    let data = t.entrypoints("demo");
    t.delete("MiniCluster", "demo");
    t.eventually("the children are gone", || t.children().is_empty());
    Scratch::new(data)
}

#[test]
fn case_02_the_base_scripts_configure_flux_and_submit_the_command() {
    let (t, _operator) = start();
    let pod = pod_of(&t, "{}");
    assert_eq!(pod.hostlist(), "demo-[0-1]\n");
    let wanted = json!({
        "access": {"allow-guest-user": true, "allow-root-owner": true},
        "resource": {"path": "/mnt/flux/config/etc/flux/system/R"},
        "bootstrap": {
            "curve_cert": "/mnt/flux/config/curve/curve.cert",
            "default_port": 8050,
            "default_bind": "tcp://eth0:%p",
            "default_connect": format!("tcp://%h.demo.{}.svc.cluster.local:%p", t.namespace),
            "hosts": [{"host": "demo-[0-1]"}],
        },
        "archive": {"dbpath": "/mnt/flux/config/var/lib/flux/job-archive.sqlite", "period": "1m", "busytimeout": "50s"},
        "sched-fluxion-qmanager": {"queue-policy": "fcfs"},
    });
    assert_eq!(pod.broker_config(), wanted);

    let broker = format!("flux start -o --config {CONFIG}/etc/flux/config {OPTIONS}");
    let lead = pod.lead();
    assert_eq!(lead.calls[0], ["flux", "R", "encode", "--hosts=demo-[0-1]", "--local"]);
    assert_eq!(
        lead.launch(),
        format!("{broker} flux submit -n1 --quiet --watch echo hi")
    );
    assert_eq!(
        pod.read(&format!("{CONFIG}/etc/flux/system/R")),
        "resources of --hosts=demo-[0-1]\n"
    );
    assert_eq!(pod.worker().launch(), broker);
    assert!(pod.path(COMPLETE).exists() && pod.path("/tmp/fluxout").is_dir());

    let pod = pod_of(&t, "{size: 1, flux: {}}");
    assert_eq!(pod.hostlist(), "demo-[0]\n");
    assert!(pod.lead().launch().contains(" -Stbon.connect_timeout=5s "));
}

#[test]
fn case_03_tasks_decide_the_flags() {
    let (t, _operator) = start();
    for (tasks, flags) in [(0, "-N 4"), (2, "-n2"), (4, "-N 4 -n4"), (8, "-N 4 -n8")] {
        let lead = pod_of(&t, &format!("{{size: 4, tasks: {tasks}}}")).lead();
        assert_eq!(lead.workload(), format!("flux submit {flags} --quiet --watch echo hi"));
    }
}

#[test]
fn case_04_max_size_sizes_the_host_list_and_min_size_the_quorum() {
    let (t, _operator) = start();
    for (name, fields, quorum) in [("demo", "{maxSize: 10}", 2), ("low", "{maxSize: 10, minSize: 1}", 1)] {
        assert_eq!(t.launch(name, fields)["status"]["maximumSize"], 10);
        let pod = Scratch::new(t.entrypoints(name));
        assert_eq!(pod.hostlist(), format!("{name}-[0-9]\n"));
        assert!(pod.worker().launch().contains(&format!(" -Sbroker.quorum={quorum} ")));
    }
}

#[test]
fn case_14_a_batch_submits_each_line_unless_it_is_raw() {
    let (t, _operator) = start();
    let pod = pod_of(&t, r#"containers: [{batch: true, command: "a\n\nb"}]"#);
    let submit = "flux batch -n1 --flags waitable ./flux-job.batch && flux job wait --all";
    assert_eq!(pod.lead().words_after("-Slog-stderr-mode=local"), ["sh", "-c", submit]);
    let batch = "#!/bin/bash
failed=0
trap 'failed=1' ERR
flux submit --flags waitable --error=/tmp/fluxout/job-0.err --output=/tmp/fluxout/job-0.out a
flux submit --flags waitable --error=/tmp/fluxout/job-2.err --output=/tmp/fluxout/job-2.out b
flux queue idle
flux jobs -a
flux job wait --all
exit $failed
";
    assert_eq!(pod.read("/work/flux-job.batch"), batch);
    assert_ne!(pod.mode("/work/flux-job.batch") & 0o100, 0);

    let pod = pod_of(&t, r#"containers: [{batch: true, batchRaw: true, command: "a\n\nb"}]"#);
    pod.worker();
    assert!(!pod.path("/work/flux-job.batch").exists());
    pod.lead();
    assert_eq!(pod.read("/work/flux-job.batch"), "#!/bin/bash\na\n\nb\n");
}

#[test]
fn case_15_no_command_runs_a_bare_broker_and_a_launcher_runs_unsubmitted() {
    let (t, _operator) = start();
    let options = OPTIONS.replace("-Sstatedir", "-Sbroker.rc2_none -Sstatedir");
    let lead = pod_of(&t, "{interactive: true, containers: [{}]}").lead();
    assert_eq!(
        lead.launch(),
        format!("flux broker --config-path {CONFIG}/etc/flux/config {options}")
    );
    assert_eq!(
        pod_of(&t, "containers: [{launcher: true, command: snakemake}]")
            .lead()
            .workload(),
        "snakemake"
    );
}

#[test]
fn case_16_a_strict_worker_retries_unless_workers_complete() {
    let (t, _operator) = start();
    let retried = [
        "flux R",
        "flux start",
        "sleep 15",
        "flux start",
        "sleep 15",
        "flux start",
        "flux after",
    ];
    for (complete, steps) in [(false, &retried[..]), (true, &["flux R", "flux start", "flux after"])] {
        let fields = format!(
            "{{logging: {{strict: true}}, flux: {{completeWorkers: {complete}}},
              containers: [{{command: a, commands: {{post: flux after}}}}]}}"
        );
        assert_eq!(
            pod_of(&t, &fields)
                .run("wait-0", "demo-1", &[("FAILURES", "2")])
                .success()
                .steps(),
            steps
        );
    }
}

#[test]
fn case_17_bursting_extends_the_host_list() {
    let (t, _operator) = start();
    let clusters = "clusters: [{name: b, size: 3}, {}]";
    let pod = pod_of(&t, &format!("{{maxSize: 4, flux: {{bursting: {{{clusters}}}}}}}"));
    assert_eq!(pod.hostlist(), "demo-[0-3],b-[0-2],burst-1-[0-1]\n");

    let lead = "leadBroker: {address: 192.0.2.1, name: root, size: 4}";
    let pod = pod_of(
        &t,
        &format!("{{maxSize: 4, flux: {{bursting: {{{clusters}, {lead}}}}}}}"),
    );
    assert_eq!(pod.hostlist(), "192.0.2.1,root-[1-3],b-[0-2],burst-1-[0-1]\n");
    let hosts = "[{host: 192.0.2.1, bind: 'tcp://eth0:8050', connect: 'tcp://192.0.2.1:8050'},
                  {host: 'root-[1-3],b-[0-2],burst-1-[0-1]'}]";
    assert_eq!(pod.broker_config()["bootstrap"]["hosts"], yaml(hosts));
}

#[test]
fn a_lone_lead_broker_has_no_range_and_a_given_host_list_is_the_whole_list() {
    let lead = "leadBroker: {address: far, name: root, size: 1, port: 30000}";
    let first = "{host: far, bind: 'tcp://eth0:30000', connect: 'tcp://far:30000'}";
    for (bursting, list, hosts) in [
        (lead.to_owned(), "far", first.to_owned()),
        (
            format!("{lead}, hostlist: 'far,a-[1,3]'"),
            "far,a-[1,3]",
            format!("{first}, {{host: 'a-[1,3]'}}"),
        ),
        (
            format!("{lead}, hostlist: farm"),
            "farm",
            format!("{first}, {{host: farm}}"),
        ),
        (
            "hostlist: 'a-[001-003]'".to_owned(),
            "a-[001-003]",
            "{host: 'a-[001-003]'}".to_owned(),
        ),
    ] {
        let pod = Scratch::new(rendered(format!("flux: {{bursting: {{{bursting}}}}}")));
        assert_eq!(pod.hostlist(), format!("{list}\n"));
        assert_eq!(pod.broker_config()["bootstrap"]["hosts"], yaml(&format!("[{hosts}]")));
    }
}

#[test]
fn every_role_runs_with_and_without_strict_and_quiet() {
    for (strict, quiet) in [(false, false), (true, false), (false, true), (true, true)] {
        for (runner, verb) in [
            (json!({"command": "a"}), "flux start"),
            (json!({"command": "a", "batch": true}), "flux start"),
            (json!({"command": "a", "launcher": true}), "flux start"),
            (json!({}), "flux broker"),
        ] {
            let hook = |name: &str| format!("echo {name}\necho {name} again\n");
            let names = ["init", "pre", "brokerPre", "workerPre", "servicePre", "post"];
            let commands: serde_json::Map<_, _> =
                names.iter().map(|name| (name.to_string(), hook(name).into())).collect();
            let mut runner = runner;
            (runner["runFlux"], runner["commands"]) = (true.into(), commands.clone().into());
            let pod = Scratch::new(rendered(json!({
                "interactive": verb == "flux broker",
                "logging": {"strict": strict, "quiet": quiet},
                "containers": [runner, {"name": "side", "command": "flux proxy && echo output of flux", "commands": commands}],
            })));
            let (lead, worker) = (pod.lead(), pod.worker());
            assert!(lead.launch().contains(if quiet { "-level=0 " } else { "-level=6 " }));
            for (run, step, hooks, is_silenced) in [
                (
                    lead,
                    verb,
                    &["init", "pre", "brokerPre", "post"][..],
                    runner["batch"] == true,
                ),
                (worker, "flux start", &["init", "pre", "workerPre", "post"], false),
                (
                    pod.run("start-1", "demo-0", &[]).success(),
                    "flux proxy",
                    &["init", "servicePre", "post"],
                    false,
                ),
            ] {
                assert_eq!(run.steps().last().unwrap(), step);
                if quiet {
                    assert_eq!(
                        run.stdout,
                        if is_silenced { "" } else { "output of flux\n" }.to_owned() + "post\npost again\n"
                    );
                } else {
                    assert_eq!(
                        run.stdout
                            .lines()
                            .filter(|line| names.contains(line))
                            .collect::<Vec<_>>(),
                        hooks
                    );
                }
            }
        }
    }
}

#[test]
fn a_failed_workload_fails_the_lead_only_when_strict() {
    for (fields, code) in [
        ("{}", 0),
        ("logging: {strict: true}", 3),
        ("containers: [{commands: {pre: set -e}}]", 3),
    ] {
        let pod = Scratch::new(rendered(fields));
        let lead = pod.run("wait-0", "demo-0", &[("FAILURES", "1")]);
        assert_eq!((lead.code, pod.path(COMPLETE).exists()), (code, code == 0));
        assert!(lead.stdout.contains("status 3"), "{lead:?}");
    }
}

#[test]
fn every_option_takes_its_place_on_the_command_line() {
    let pod = Scratch::new(rendered(
        "
        interactive: true
        minSize: 1
        archive: {path: /work/old.tar}
        logging: {zeromq: true, debug: true, timed: true, strict: true}
        flux: {disableSocket: true, topology: 'kary:2', connectTimeout: 9s, logLevel: 7, wrap: 'strace,-e,network',
               submitCommand: flux run, optionFlags: '-c 1  -o cpu-affinity=per-task'}
        containers: [{command: app -x, commands: {prefix: \"nice -n $((2 + 3))\\n\"}}]",
    ));
    let broker = format!(
        "-o --config {CONFIG}/etc/flux/config -Scron.directory={CONFIG}/etc/flux/system/cron.d -Stbon.fanout=256 \
         -Srundir={CONFIG}/run/flux -Sbroker.rc2_none -Sstatedir={CONFIG}/var/lib/flux -Stbon.connect_timeout=9s \
         -Stbon.topo=kary:2 -Sbroker.quorum=1 -Stbon.zmqdebug=1 -Slog-stderr-level=7 -Slog-stderr-mode=local"
    );
    let workload = "nice -n 5 flux run -n1 -c 1 -o cpu-affinity=per-task -vvv --quiet --watch app -x";

    let untimed = pod.run("wait-0", "demo-0", &[]);
    assert!(untimed.code == 0 && untimed.stderr.contains("untimed"), "{untimed:?}");
    assert_eq!(
        untimed.launch(),
        format!("flux start --wrap=strace,-e,network {broker} {workload}")
    );

    pod.install("time", "/usr/bin/time");
    pod.write("/work/old.tar", "");
    let broker = broker + " -Scontent.restore=/work/old.tar";
    let timed = pod.lead();
    assert_eq!(timed.calls[1], ["time", "-f", "FLUXTIME fluxstart wall time %E"]);
    assert_eq!(
        timed.words_after("/usr/bin/time")[..2],
        ["-f", "FLUXTIME fluxsubmit wall time %E"]
    );
    assert!(timed.launch().contains(&format!("{broker} /usr/bin/time")) && timed.launch().ends_with(workload));
    assert_eq!(pod.worker().launch(), format!("flux start {broker}"));
}

#[test]
fn the_init_script_copies_the_view_and_may_run_twice() {
    let pod = Scratch::new(rendered("flux: {scheduler: {queuePolicy: easy}}"));
    assert!(pod.init().success().stdout.contains("default_port = 8050"));
    assert_match(&pod.broker_config(), "sched-fluxion-qmanager: {queue-policy: easy}");
    for path in ["etc/flux/system/cron.d", "etc/curve", "var/lib", "run"] {
        assert!(pod.path(&format!("{CONFIG}/{path}")).is_dir(), "{path}");
    }
    for path in ["view/bin/flux", "software/linux/libflux.so", "flux-operator-done.txt"] {
        assert!(pod.path(&format!("/mnt/flux/{path}")).is_file(), "{path}");
    }
    assert!(!pod.path("/mnt/flux/software/software").exists());

    fs::remove_dir_all(pod.path("/opt/views")).unwrap();
    assert_eq!(pod.init().code, 0);
}

#[test]
fn view_setup_gives_hooks_and_visitors_their_environment() {
    let show = "echo $PATH $PYTHONPATH $HOME $USER ${FLUX_RC_EXTRA-none} $fluxpath $pythonversion $software";
    let pod = Scratch::new(rendered(json!({
        "logging": {"quiet": true, "strict": true},
        "flux": {"environment": {"B": "$viewbin and \"more\"", "A": "it's"}},
        "containers": [{"command": "a", "commands": {"post": show}}],
    })));
    let wanted = "output of flux\n/bin:/mnt/flux/view/bin old:/mnt/flux/view/lib/python3.12/site-packages \
        /home/flux-operator flux-operator /mnt/flux/view/etc/flux /mnt/flux/view/bin/flux \
        /mnt/flux/view/bin/python3.12 /mnt/flux/software\n";
    // The second run finds the links of the first, as a restarted container does.
    for _ in 0..2 {
        assert_eq!(
            pod.run("wait-0", "demo-0", &[("HOME", "/"), ("PYTHONPATH", "old")])
                .success()
                .stdout,
            wanted
        );
    }
    assert!(pod.path("/opt/software/linux/libflux.so").exists() && !pod.path("/mnt/flux/view/bin/python").exists());
    assert_eq!(
        fs::read_link(pod.path("/mnt/flux/view/lib/python3")).unwrap(),
        pod.path("/mnt/flux/view/bin/python3.12")
    );

    let visit = pod.shell(
        ". /mnt/flux/flux-view.sh; echo \"$A|$B|$LD_LIBRARY_PATH\"; /mnt/flux/load-fluxion.sh",
        &[],
    );
    assert_eq!(
        visit.stdout,
        "it's|/mnt/flux/view/bin and \"more\"|:/mnt/flux/view/lib\n"
    );
    let modules = [
        "remove sched-simple",
        "load sched-fluxion-resource",
        "load sched-fluxion-qmanager",
    ];
    assert_eq!(
        visit.calls.iter().map(|call| call[2..].join(" ")).collect::<Vec<_>>(),
        modules
    );
    let connect = pod.shell("/mnt/flux/flux-connect.sh", &[]).success();
    assert_eq!(
        connect.launch(),
        format!("flux proxy local://{CONFIG}/run/flux/local bash")
    );

    let pod = Scratch::new(rendered(json!({
        "flux": {"scheduler": {"simple": true}, "container": {"pythonPath": "/opt/py"}},
        "containers": [{"commands": {"post": show}}],
    })));
    assert!(
        pod.run("wait-0", "demo-0", &[("HOME", "h"), ("USER", "u")])
            .stdout
            .contains(" :/opt/py h u none ")
    );
}

#[test]
fn without_a_view_the_image_supplies_flux() {
    let pod = Scratch::new(rendered(
        "{logging: {strict: true}, flux: {container: {disable: true}}}",
    ));
    assert_eq!(fs::read_dir(pod.path("/mnt/flux/software")).unwrap().count(), 0);
    assert!(pod.path("/mnt/flux/view/bin").is_dir() && !pod.path("/mnt/flux/view/bin/flux").exists());
    pod.install("flux", "/bin/flux");
    assert_eq!(pod.lead().workload(), "flux submit -n1 --quiet --watch echo hi");
    assert!(!pod.path("/mnt/flux/flux-view.sh").exists());
}

#[test]
fn a_sidecar_waits_for_the_socket_or_the_end_unless_told_not_to() {
    let containers = "containers: [{runFlux: true}, {name: a, command: 'true && flux proxy ${fluxsocket}'}]";
    let socket = format!("{CONFIG}/run/flux/local");
    for awaited in [&*socket, COMPLETE] {
        let pod = Scratch::new(rendered(containers));
        fs::create_dir(pod.path(&format!("{CONFIG}/run/flux"))).unwrap();
        let run = pod
            .run("start-1", "demo-0", &[("APPEARS", pod.path(awaited).to_str().unwrap())])
            .success();
        assert_eq!(run.steps(), ["sleep 1", "sleep 1", "flux proxy"]);
        assert_eq!(run.words_after("proxy"), [format!("local://{socket}")]);
    }
    let pod = Scratch::new(rendered(format!("{containers}\nflux: {{noWaitSocket: true}}")));
    assert_eq!(pod.run("start-1", "demo-0", &[]).success().steps(), ["flux proxy"]);
}
