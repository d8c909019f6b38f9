//! Applies the manifests with kubectl, and stands in for the kubelet.

use std::{
    collections::BTreeMap,
    fs,
    io::{Read, Write},
    net::TcpStream,
    os::unix::fs::symlink,
    path::{Path, PathBuf},
    process::Command,
};

use serde_json::{Value, json};
use tempfile::{NamedTempFile, TempDir};

use crate::support::{Mark, Operator, Output, Test, eventually, name, operule, yaml_documents};

pub fn kubectl(t: &Test, args: &[&str]) -> Output {
    let (sandbox, cache) = (t.plane.sandbox(), TempDir::new().unwrap());
    let mut command = Command::new(sandbox.kubectl().expect("kubectl is beside the servers"));
    command
        .env_clear()
        .arg("--kubeconfig")
        .arg(sandbox.kubeconfig())
        .arg("--cache-dir")
        .arg(cache.path());
    Output::of(command.args(args))
}

/// `operule manifests FLAGS | kubectl VERB -f -`.
pub fn pipe(t: &Test, flags: &[&str], verb: &[&str]) -> (Vec<Value>, Output) {
    let manifests = operule(&[&["manifests", "--image=example.com/operule:1"], flags].concat())
        .success()
        .stdout;
    let file = NamedTempFile::new().unwrap();
    fs::write(&file, &manifests).unwrap();
    (
        yaml_documents(&manifests),
        kubectl(t, &[verb, &["-f", file.path().to_str().unwrap()]].concat()),
    )
}

/// The arguments of kubectl in the manual's first command, without `-f -`.
fn documented_apply() -> Vec<&'static str> {
    let (_, rest) = include_str!("../../docs/deploying.md")
        .split_once("| kubectl ")
        .unwrap();
    rest.split_once(" -f -").unwrap().0.split(' ').collect()
}

pub fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_else(|| panic!("{value} is not text"))
}

/// One applied Deployment.
pub struct Installed {
    /// In the operator's namespace; its user is the operator's account.
    pub home: Test,
    pub deployment: Value,
    pub token: String,
    /// The volume of rules, which its pods share.
    pub volume: PathBuf,
    folder: TempDir,
}

impl Installed {
    pub fn new(t: &Test, flags: &[&str]) -> Installed {
        let (objects, applied) = pipe(t, flags, &documented_apply());
        assert_eq!(applied.success().stderr, "", "the API server has warnings");
        Installed::applied(t, &objects)
    }

    pub fn applied(t: &Test, objects: &[Value]) -> Installed {
        let deployment = objects.iter().find(|object| object["kind"] == "Deployment").unwrap();
        let mut home = t.in_namespace(text(&deployment["metadata"]["namespace"]));
        let account = text(&deployment["spec"]["template"]["spec"]["serviceAccountName"]);
        let (path, body) = (home.path("ServiceAccount", account) + "/token", json!({"spec": {}}));
        let reply = t
            .plane
            .request("POST", &path, Some(("application/json", &body)))
            .unwrap();
        home.user = format!("system:serviceaccount:{}:{account}", home.namespace);
        let folder = TempDir::new().unwrap();
        let installed = Installed {
            deployment: home.get("Deployment", name(deployment)),
            token: text(&reply["status"]["token"]).to_owned(),
            volume: folder.path().join("volume"),
            folder,
            home,
        };
        installed.sync();
        // The authorizer learns of bindings through a watch, in the order of their making.
        let last = objects
            .iter()
            .rfind(|object| ["Role", "ClusterRole"].contains(&text(&object["kind"])))
            .unwrap();
        let (rule, namespace) = (
            &last["rules"][0],
            last["metadata"]["namespace"].as_str().unwrap_or_default(),
        );
        let resource = format!("{}.{}", text(&rule["resources"][0]), text(&rule["apiGroups"][0]));
        eventually("the roles are in force", || {
            installed.may(text(&rule["verbs"][0]), &resource, namespace)
        });
        installed
    }

    /// Whether the account has a right on a resource such as `pods.` or `jobs.batch`.
    pub fn may(&self, verb: &str, resource: &str, namespace: &str) -> bool {
        let (resource, group) = resource.split_once('.').unwrap();
        let attributes = json!({"verb": verb, "resource": resource, "group": group, "namespace": namespace});
        let review = json!({"spec": {"user": self.home.user, "resourceAttributes": attributes}});
        let path = "/apis/authorization.k8s.io/v1/subjectaccessreviews";
        self.home
            .plane
            .request("POST", path, Some(("application/json", &review)))
            .unwrap()["status"]["allowed"]
            == true
    }

    #[track_caller]
    pub fn assert_never_forbidden(&self) {
        let mut requests = self.home.requests_since(Mark::START);
        assert!(!requests.is_empty(), "the account made no request");
        requests.retain(|request| request.code == 403);
        assert_eq!(requests, [], "{}", self.home.logs());
    }

    pub fn container(&self) -> &Value {
        &self.deployment["spec"]["template"]["spec"]["containers"][0]
    }

    pub fn mount_path(&self) -> &str {
        text(&self.container()["volumeMounts"][0]["mountPath"])
    }

    /// The container's arguments, but with a free port on loopback.
    pub fn arguments(&self) -> Vec<String> {
        let port = &self.container()["ports"][0]["containerPort"];
        let arguments = list(&self.container()["args"]).iter();
        arguments
            .map(|arg| text(arg).replace(&format!("--listen=:{port}"), "--listen=127.0.0.1:0"))
            .collect()
    }

    /// Brings the volume up to date with the ConfigMaps.
    pub fn sync(&self) {
        let mut files = BTreeMap::new();
        for source in list(&self.deployment["spec"]["template"]["spec"]["volumes"][0]["projected"]["sources"]) {
            let found = self.home.find("ConfigMap", text(&source["configMap"]["name"]));
            assert!(
                found.is_some() || source["configMap"]["optional"] == true,
                "the pod cannot mount {source}"
            );
            let data = found.iter().flat_map(|found| found["data"].as_object().unwrap());
            files.extend(data.map(|(key, value)| (key.clone(), text(value).to_owned())));
        }
        project(&self.volume, &files);
    }

    /// Starts a process with the container's arguments and the account's token.
    pub fn start(&self) -> Pod {
        self.start_through(&self.home.plane.sandbox().url())
    }

    pub fn start_through(&self, server: &str) -> Pod {
        let cluster = json!({"server": server, "certificate-authority": self.home.plane.sandbox().ca_file()});
        let config = json!({
            "clusters": [{"name": "a", "cluster": cluster}],
            "users": [{"name": "a", "user": {"token": self.token}}],
            "contexts": [{"name": "a", "context": {"cluster": "a", "user": "a", "namespace": self.home.namespace}}],
            "current-context": "a",
        });
        let kubeconfig = self.folder.path().join(format!("kubeconfig-{}", fastrand::u64(..)));
        fs::write(&kubeconfig, config.to_string()).unwrap();
        let moved = |argument: &String| argument.replace(self.mount_path(), self.volume.to_str().unwrap());
        let arguments: Vec<String> = self.arguments()[1..].iter().map(moved).collect();
        let flags = arguments
            .iter()
            .map(String::as_str)
            .chain(["--kubeconfig", kubeconfig.to_str().unwrap()]);
        let process = self.home.spawn(&Vec::from_iter(flags));
        process.wait_log("waiting for the Lease");
        Pod {
            endpoint: Endpoint::in_log(&process.log()),
            process,
        }
    }
}

/// Writes a volume as the kubelet does: a new folder, one swap of `..data`, and then a link for each key.
pub fn project(volume: &Path, files: &BTreeMap<String, String>) {
    let (version, data) = (format!("..{}", fastrand::u64(..)), volume.join("..data"));
    fs::create_dir_all(volume.join(&version)).unwrap();
    files
        .iter()
        .for_each(|(key, text)| fs::write(volume.join(&version).join(key), text).unwrap());
    let old = data.canonicalize().ok();
    symlink(&version, volume.join("..data_tmp")).unwrap();
    fs::rename(volume.join("..data_tmp"), &data).unwrap();
    for key in files.keys().filter(|key| !volume.join(key).is_symlink()) {
        symlink(format!("..data/{key}"), volume.join(key)).unwrap();
    }
    let links = fs::read_dir(volume).unwrap().map(|entry| entry.unwrap().path());
    links
        .filter(|link| !link.exists())
        .for_each(|link| fs::remove_file(link).unwrap());
    old.into_iter().for_each(|old| fs::remove_dir_all(old).unwrap());
}

pub struct Pod {
    pub process: Operator,
    pub endpoint: Endpoint,
}

/// The address of `--listen`.
pub struct Endpoint(String);

impl Endpoint {
    pub fn in_log(log: &str) -> Endpoint {
        let line: Value = serde_json::from_str(log.lines().find(|line| line.contains("listening")).unwrap()).unwrap();
        Endpoint(text(&line["address"]).to_owned())
    }

    /// The status code and the body.
    pub fn get(&self, path: &str) -> (u16, String) {
        let (mut stream, mut reply) = (TcpStream::connect(&self.0).unwrap(), String::new());
        write!(stream, "GET {path} HTTP/1.1\r\nHost: pod\r\n\r\n").unwrap();
        stream.read_to_string(&mut reply).unwrap();
        (
            reply[9..12].parse().unwrap(),
            reply.split_once("\r\n\r\n").unwrap().1.to_owned(),
        )
    }

    /// The sum of the samples whose line starts with `operule_` and then `series`.
    pub fn metric(&self, series: &str) -> f64 {
        let (_, metrics) = self.get("/metrics");
        let samples = metrics
            .lines()
            .filter(|line| line.starts_with(&format!("operule_{series}")));
        samples
            .map(|line| line.rsplit_once(' ').unwrap().1.parse::<f64>().unwrap())
            .sum()
    }

    #[track_caller]
    pub fn wait_metric(&self, series: &str, value: u32) {
        eventually(&format!("{series} is {value}"), || {
            self.metric(series) == f64::from(value)
        });
    }
}
