//! The Flux installation that a pod's containers share.

use std::{fs, os::unix::fs::symlink};

use serde_json::json;

use super::{
    cluster::rendered,
    scratch::{CONFIG, IMAGE_SOFTWARE, IMAGE_VIEW, Scratch},
};

const LIBRARY: &str = "/opt/software/linux/libflux.so";
const WITH_SIDECAR: &str = "{logging: {strict: true}, containers: [{runFlux: true}, {name: side, command: 'true'}]}";

#[test]
fn only_the_init_container_copies_the_software() {
    let pod = Scratch::new(rendered(WITH_SIDECAR));
    assert_eq!(pod.read(LIBRARY), "library");
    fs::remove_file(pod.path(LIBRARY)).unwrap();
    pod.lead();
    pod.run("start-1", "demo-0", &[]).success();
    assert!(!pod.path(LIBRARY).exists());
}

#[test]
fn in_an_older_job_each_container_adds_what_is_missing_and_rewrites_nothing() {
    let pod = Scratch::of_older_job(rendered(WITH_SIDECAR));
    assert!(!pod.path(LIBRARY).exists());
    pod.lead();
    assert_eq!(pod.read(LIBRARY), "library");

    pod.write(LIBRARY, "mapped by the broker");
    symlink("nowhere", pod.path("/mnt/flux/software/linux/link")).unwrap();
    pod.run("start-1", "demo-0", &[]).success();
    assert_eq!(pod.read(LIBRARY), "mapped by the broker");
    assert!(pod.path("/opt/software/linux/link").is_symlink());
    assert_eq!(fs::read_dir(pod.path("/opt/software")).unwrap().count(), 1);
}

#[test]
fn any_user_may_write_where_the_broker_must_and_the_broker_makes_what_it_must_own() {
    let pod = Scratch::new(rendered("{}"));
    for path in ["", "run", "var/lib", "etc/flux/system", "etc/flux/system/cron.d"] {
        assert_eq!(pod.mode(&format!("{CONFIG}/{path}")), 0o777, "{path}");
    }
    assert_eq!(pod.mode(&format!("{CONFIG}/etc/flux/config/broker.toml")), 0o666);
    let owned = ["run/flux", "var/lib/flux", "curve"].map(|path| pod.path(&format!("{CONFIG}/{path}")));
    assert!(owned.iter().all(|path| !path.exists()));
    pod.lead();
    assert!(owned.iter().all(|path| path.is_dir()));
}

#[test]
fn flux_is_told_of_the_views_other_packages_unless_it_is_the_images_own() {
    let show = "echo ${FLUX_RC_EXTRA-none} ${FLUX_MODPROBE_PATH_APPEND-none} ${FLUX_MODULE_PATH-none}";
    let pod = Scratch::new(rendered(
        json!({"logging": {"quiet": true, "strict": true}, "containers": [{"commands": {"post": show}}]}),
    ));
    assert_eq!(
        pod.run("wait-0", "demo-0", &[("FLUX_RC_EXTRA", "mine")]).stdout,
        "output of flux\nmine:/mnt/flux/view/etc/flux /mnt/flux/view/etc/flux/modprobe /mnt/flux/view/lib/flux/modules\n"
    );
    pod.install("flux", "/bin/flux");
    assert_eq!(pod.lead().stdout, "output of flux\nnone none none\n");
}

#[test]
fn the_view_keeps_only_the_rc_scripts_that_flux_does_not_run_by_itself() {
    let pod = Scratch::new(rendered("{}"));
    fs::remove_file(pod.path(&format!("{IMAGE_VIEW}/bin/flux"))).unwrap();
    fs::create_dir_all(pod.path(&format!("{IMAGE_VIEW}/etc/flux/rc1.d"))).unwrap();
    for (package, file) in [
        ("core", "bin/flux"),
        ("core", "etc/flux/rc1.d/cron"),
        ("sched", "etc/flux/rc1.d/fluxion"),
    ] {
        let installed = format!("{IMAGE_SOFTWARE}/{package}/{file}");
        pod.write(&installed, "");
        symlink(pod.path(&installed), pod.path(&format!("{IMAGE_VIEW}/{file}"))).unwrap();
    }
    pod.init().success();
    assert!(!pod.path("/mnt/flux/view/etc/flux/rc1.d/cron").exists());
    assert!(pod.path("/mnt/flux/view/etc/flux/rc1.d/fluxion").exists());
}

#[test]
fn a_batch_needs_no_working_directory_that_it_can_write_to() {
    // Not even root may write to this directory.
    let pod = Scratch::new(rendered(
        "containers: [{batch: true, command: a, commands: {pre: cd $SYSTEM}}]",
    ));
    let lead = pod.run("wait-0", "demo-0", &[("SYSTEM", "/proc/sys")]).success();
    assert!(
        lead.words_after("-c")[0].starts_with(
            "flux batch --output=/tmp/fluxout/flux-batch.out -n1 --flags waitable /mnt/flux/flux-job.batch "
        ),
        "{lead:?}"
    );
    assert!(pod.read("/mnt/flux/flux-job.batch").contains("flux submit"));
}
