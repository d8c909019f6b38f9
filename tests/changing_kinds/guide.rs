//! The guide works as it is shown.

use crate::*;

#[test]
fn the_guide_works_as_it_is_shown() {
    let [before, after, scenario] = &blocks("docs/changing-a-kind.md", "yaml")[..] else {
        unreachable!("the guide has another number of examples")
    };
    let dir = RulesDir::new(&[
        ("released/rules/tenant.yaml", before),
        ("rules/tenant.yaml", after),
        ("tests/rules/tenant/upgrade.yaml", scenario),
    ]);
    dir.run(&["check", "--against", "released"]).success();
    dir.run(&["test"]).success();
    dir.run(&["test", "--sandbox"]).success();

    dir.edit("rules/tenant.yaml", " renamedFrom=size", "");
    let refused = dir.run(&["check", "--against", "released"]);
    assert_eq!(refused.code, 1);
    for line in blocks("docs/changing-a-kind.md", "text")[0].lines() {
        assert_has(&refused.stdout, &[line]);
    }
    for flags in [&["test"][..], &["test", "--sandbox"]] {
        assert_has(&dir.run(flags).stdout, &["would lose data of Tenant default/books"]);
    }
}
