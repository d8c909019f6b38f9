//! How text from the spec behaves in the scripts: hooks are shell, commands are expanded, and the rest stays text.

use std::{fs, process::Command};

use serde_json::{Value, json};

use super::{cluster::rendered, scratch::Scratch};
use crate::support::{Output, read_yaml, repository};

/// Shell that breaks if it is indented, wrapped carelessly, cut into lines or read as a template.
const AWKWARD_HOOK: &str = r#"# it's a comment with one quote
cat <<EOF >notes.txt
  indented $((1 + 1))
EOF
cat <<-'END' >>notes.txt
	literal $HOME {{ 7*7 }} {% raw %} {# c #} }
	END
greet() {
  echo "hello, $1" \
    'and "goodbye"'
}
case x in
  x) greet "${#PWD}" >/dev/null ;;
esac
export SEEN="yes, twice"
echo noise
echo last # with no newline after it"#;

fn runner(container: Value) -> Scratch {
    Scratch::new(rendered(json!({"containers": [container]})))
}

#[test]
fn awkward_hooks_run_whole_in_the_scripts_own_shell() {
    for quiet in [false, true] {
        for (hook, key, host) in [
            ("init", "wait-0", "demo-0"),
            ("pre", "wait-0", "demo-0"),
            ("brokerPre", "wait-0", "demo-0"),
            ("workerPre", "wait-0", "demo-1"),
            ("servicePre", "start-1", "demo-0"),
        ] {
            let commands = json!({hook: AWKWARD_HOOK, "post": "greet \"$SEEN\" \\"});
            let pod = Scratch::new(rendered(json!({
                "logging": {"quiet": quiet, "strict": true},
                "flux": {"noWaitSocket": true},
                "containers": [{"runFlux": true, "commands": commands}, {"name": "side", "commands": commands}],
            })));
            let run = pod.run(key, host, &[]).success();
            assert!(
                run.stdout.ends_with("hello, yes, twice and \"goodbye\"\n"),
                "{hook}: {run:?}"
            );
            assert_eq!(
                (run.stdout.contains("noise"), run.stdout.contains("last")),
                (!quiet, !quiet),
                "{hook}"
            );
            assert_eq!(
                pod.read("/work/notes.txt"),
                "  indented 2\nliteral $HOME {{ 7*7 }} {% raw %} {# c #} }\n"
            );
        }
    }
}

#[test]
fn quiet_keeps_the_errors_of_init_alone_and_a_hook_may_be_only_a_comment() {
    let commands =
        json!({"init": "echo init >&2", "pre": "echo pre >&2\n", "brokerPre": "# nothing", "workerPre": " "});
    let pod = Scratch::new(rendered(
        json!({"logging": {"quiet": true}, "containers": [{"commands": commands}]}),
    ));
    let lead = pod.run("wait-0", "demo-0", &[]);
    assert_eq!((lead.code, &*lead.stderr), (0, "init\n"));
}

#[test]
fn hooks_may_change_the_command_the_options_and_the_lead() {
    let pre = "command=\"other $fluxuid\"; brokerOptions=\"$brokerOptions -Smine=1\"; mainHost=demo-1; cfg=$workdir";
    let pod = runner(json!({"commands": {"pre": pre}}));
    let promoted = pod.worker();
    let uid = rustix::process::geteuid().as_raw();
    assert_eq!(
        promoted.workload(),
        format!("-Smine=1 flux submit -n1 --quiet --watch other {uid}")
    );
    assert_eq!(promoted.words_after("--config")[0], "/work");
    assert_eq!(pod.lead().workload(), "-Smine=1");

    let pod = runner(json!({"command": "a", "commands": {"brokerPre": "command="}}));
    assert_eq!(pod.lead().steps(), ["flux R", "flux broker"]);
}

#[test]
fn the_command_is_expanded_once_then_split_and_globbed() {
    for (command, words) in [
        (
            "a $EARLY ${LATE:-unset} \\$EARLY $(echo b c)",
            &["a", "early", "unset", "$EARLY", "b", "c"][..],
        ),
        (
            "a 'b c' && d | e >f *.txt",
            &["a", "'b", "c'", "&&", "d", "|", "e", ">f", "input.txt"],
        ),
        ("a \\\n  b\nc\n", &["a", "b", "c"]),
        (r#"a \"b\" "c" $(echo "d e")"#, &["a", "\"b\"", "c", "d", "e"]),
        (
            r#"echo "hello, $EARLY; (world)" it's"#,
            &["echo", "hello,", "early;", "(world)", "it's"],
        ),
    ] {
        let commands = json!({"init": "EARLY=early", "pre": "LATE=late"});
        let lead = runner(json!({"command": command, "commands": commands})).lead();
        assert_eq!(lead.words_after("--watch"), words, "{command}");
        assert_eq!(lead.stdout.contains("commands.script"), command.contains('"'));
    }
}

#[test]
fn a_command_that_the_shell_cannot_read_stops_the_script_with_advice() {
    for command in ["echo \"unfinished", "echo \\"] {
        let lead = runner(json!({"command": command})).run("wait-0", "demo-0", &[]);
        assert!(
            lead.code == 2 && lead.stderr.contains("commands.script") && lead.calls.is_empty(),
            "{lead:?}"
        );
    }
}

#[test]
fn flags_and_the_submit_command_lose_their_quotes_and_are_expanded() {
    let flux = json!({
        "optionFlags": "-o \"cpu-affinity=per-task\"\n--cwd=$workdir --queue=$LATE\n",
        "submitCommand": "flux \"run\" \\\n  --job-name='a b' --env=$LATE\n",
    });
    let container = json!({"command": "app", "commands": {"brokerPre": "LATE=late"}});
    let mut fields = json!({"flux": flux, "containers": [container]});
    let flags = "-n1 -o cpu-affinity=per-task --cwd=/work --queue=late";
    assert_eq!(
        Scratch::new(rendered(&fields)).lead().words_after("run").join("|"),
        format!(
            "--job-name=a b|--env=late|{}|--quiet|--watch|app",
            flags.replace(' ', "|")
        )
    );

    fields["containers"][0]["batch"] = true.into();
    let lead = Scratch::new(rendered(&fields)).lead();
    let submit = &lead.words_after("-c")[0];
    assert!(submit.contains(flags) && !submit.contains('\n'), "{submit}");
}

#[test]
fn the_paths_of_logs_and_python_are_expanded_and_stay_one_word() {
    for (path, wanted) in [
        ("$BASE/out", "/work/out"),
        ("\"${BASE}\"/'a b'", "/work/a b"),
        ("$BASE/a b", "/work/a b"),
        ("~/out", "/work/home/out"),
    ] {
        let commands = json!({"init": "BASE=/work HOME=/work/home", "post": "echo \"$FLUX_OUTPUT_DIR|$PYTHONPATH\""});
        let pod = Scratch::new(rendered(json!({
            "logging": {"quiet": true, "strict": true},
            "flux": {"container": {"pythonPath": path}},
            "containers": [{"logs": path, "commands": commands}],
        })));
        assert_eq!(pod.lead().stdout, format!("output of flux\n{wanted}|:{wanted}\n"));
        assert!(pod.path(wanted).is_dir());
    }
}

#[test]
fn an_odd_quote_in_flags_or_a_path_stops_the_script_and_names_the_field() {
    for (fields, field) in [
        (json!({"flux": {"optionFlags": "-o \"a"}}), "flux.optionFlags"),
        (json!({"flux": {"submitCommand": "flux 'run"}}), "flux.submitCommand"),
        (json!({"flux": {"container": {"pythonPath": "it's"}}}), "pythonPath"),
        (json!({"containers": [{"logs": "it's"}]}), "logs"),
    ] {
        let lead = Scratch::new(rendered(fields)).run("wait-0", "demo-0", &[]);
        assert!(lead.code == 2 && lead.stderr.contains(field), "{lead:?}");
    }
}

#[test]
fn batch_lines_are_expanded_when_the_file_is_written() {
    let command = "echo $WHO \\$LATER \\\"a  b\\\" 'c d'\n  \necho \"e f\"\n";
    let pod = runner(json!({"batch": true, "logs": "/tmp/my logs", "command": command, "commands": {"pre": "WHO=me"}}));
    pod.lead();
    let batch = pod
        .shell(". /mnt/flux/flux-view.sh; ./flux-job.batch", &[("LATER", "later")])
        .success();
    assert_eq!(
        batch.steps(),
        ["flux submit", "flux submit", "flux queue", "flux jobs", "flux job"]
    );
    assert_eq!(
        batch.calls[0][5..],
        ["--output=/tmp/my logs/job-0.out", "echo", "me", "later", "a  b", "c d"]
    );
    assert_eq!(
        batch.calls[1][5..],
        ["--output=/tmp/my logs/job-2.out", "echo", "e", "f"]
    );
}

#[test]
fn a_script_is_written_as_an_unquoted_here_document() {
    let script = "cat <<EOF\n\"$viewbase\" '\\$RANK'\nEOF\ncat <<END\ntwo\nEND\necho \\\n";
    let container = json!({"name": "side", "commands": {"script": script}});
    let mut lead = container.clone();
    lead["runFlux"] = true.into();
    let pod = Scratch::new(rendered(
        json!({"logging": {"quiet": true}, "containers": [lead, container]}),
    ));
    assert_eq!(
        pod.lead().words_after("--watch"),
        ["/bin/bash", "/tmp/custom-entrypoint.sh"]
    );
    assert!(
        pod.read("/tmp/custom-entrypoint.sh")
            .starts_with("cat <<EOF\n\"/mnt/flux\" '$RANK'\nEOF\n")
    );
    assert_ne!(pod.mode("/tmp/custom-entrypoint.sh") & 0o100, 0);

    fs::remove_file(pod.path("/tmp/custom-entrypoint.sh")).unwrap();
    assert_eq!(
        pod.run("start-1", "demo-0", &[("RANK", "4")]).success().stdout,
        "\"/mnt/flux\" '4'\ntwo\n\n"
    );
}

#[test]
fn a_sidecars_command_is_shell_text_and_wins_over_its_script() {
    let side =
        json!({"name": "side", "command": AWKWARD_HOOK, "commands": {"script": "flux script", "post": "flux post"}});
    let pod = Scratch::new(rendered(
        json!({"flux": {"noWaitSocket": true}, "containers": [{"runFlux": true}, side]}),
    ));
    let run = pod.run("start-1", "demo-0", &[]).success();
    assert_eq!(
        (run.steps(), &*run.stdout),
        (vec!["flux post".to_owned()], "noise\nlast\n")
    );
}

const ODD: &str = "a b'c\"d$(touch${IFS}oops)`e`;f*\\é";

fn odd_names() -> Value {
    json!({
        "logging": {"strict": true},
        "archive": {"path": ODD},
        "flux": {
            "container": {"mountPath": format!("/mnt/{ODD}")},
            "connectTimeout": ODD, "topology": ODD, "wrap": ODD,
            "scheduler": {"queuePolicy": ODD}, "bursting": {"hostlist": ODD},
        },
        "containers": [{"command": "x"}],
    })
}

#[test]
fn names_and_paths_stay_text() {
    let pod = Scratch::new(rendered(odd_names()));
    pod.write(&format!("/work/{ODD}"), "");
    let lead = pod.lead();
    assert_eq!(lead.calls[0][3], format!("--hosts={ODD}"));
    for option in ["--wrap", "-Stbon.connect_timeout", "-Stbon.topo", "-Scontent.restore"] {
        assert!(lead.calls[1].contains(&format!("{option}={ODD}")), "{option}: {lead:?}");
    }
    assert!(lead.calls[1].contains(&format!("-Srundir=/mnt/{ODD}/config/run/flux")));
    assert!(!pod.path("/work/oops").exists());
    assert!(!pod.path("/mnt/flux").exists());

    let config: Value = toml::from_str(&pod.read(&format!("/mnt/{ODD}/config/etc/flux/config/broker.toml"))).unwrap();
    assert_eq!(
        config["resource"]["path"],
        format!("/mnt/{ODD}/config/etc/flux/system/R")
    );
    assert_eq!(config["sched-fluxion-qmanager"]["queue-policy"], ODD);
    let connect = pod.shell("/mnt/*/flux-connect.sh", &[]).success();
    assert_eq!(
        connect.words_after("proxy")[0],
        format!("local:///mnt/{ODD}/config/run/flux/local")
    );
}

#[test]
#[ignore = "needs shellcheck"]
fn shellcheck_finds_nothing_in_the_scripts() {
    let mut specs = Vec::new();
    for example in fs::read_dir(repository().join("examples/minicluster")).unwrap() {
        specs.push(read_yaml(example.unwrap().path())[0]["spec"].clone());
    }
    let hooks =
        json!({"init": "id", "pre": "id", "brokerPre": "id", "workerPre": "id", "servicePre": "id", "post": "id"});
    for on in [false, true] {
        for mut runner in [
            json!({"commands": hooks}),
            json!({"command": "echo \"$HOME\"", "launcher": true}),
            json!({"command": "a\nb", "batch": true, "batchRaw": on}),
            json!({"commands": {"script": "echo \\$HOME", "prefix": "nice"}}),
        ] {
            runner["runFlux"] = true.into();
            specs.push(json!({
                "interactive": on,
                "archive": {"path": "/data/old.tar"},
                "logging": {"quiet": on, "strict": on, "timed": on, "debug": on, "zeromq": on},
                "flux": {
                    "container": {"disable": on}, "completeWorkers": on, "noWaitSocket": on, "wrap": "strace,-tt",
                    "optionFlags": if on { "-o \"a=$HOME\"" } else { "" }, "submitCommand": if on { "flux \"run\"" } else { "" },
                    "environment": {"A": "$HOME"}, "brokerConfig": if on { "[access]" } else { "" },
                },
                "containers": [runner, {"name": "a", "command": "id", "commands": hooks}, {"name": "b", "commands": {"script": "id"}}],
            }));
        }
    }
    let directory = tempfile::tempdir().unwrap();
    let mut shellcheck = Command::new("shellcheck");
    for (index, spec) in specs.iter().enumerate() {
        for (key, script) in rendered(spec)
            .as_object()
            .unwrap()
            .iter()
            .filter(|(key, _)| *key != "curve.cert")
        {
            let file = directory.path().join(format!("{index}-{key}.sh"));
            fs::write(&file, script.as_str().unwrap()).unwrap();
            shellcheck.arg(file);
        }
    }
    Output::of(&mut shellcheck).success();
}
