//! Everybody works on the same few names at once.

use crate::harness::Project;

/// Any of these may lose a race and fail. The content says who wrote it, and into which directory.
const CHURN: &str = r#"set +e
    n=0
    until test -e "$SCRATCH/stop"; do
        n=$((n + 1)); dir=shared/$((n % 2))
        mkdir -p $dir
        for name in a.md .exrc .tmp1; do echo $who $n > $dir/$name; echo more >> $dir/$name; done
        mv $dir/.tmp1 $dir/b.md; mv $dir/a.md $dir/Makefile; ln $dir/b.md $dir/c.md
        grep -r '' shared
        case $((n % 5)) in 0) rm -r $dir;; 1) mv -T $dir shared/$((1 - n % 2));; esac
        echo $n >> $who.md
    done > /dev/null 2>&1"#;

#[test]
fn writers_in_both_views_race_the_host_and_decisions_without_deadlock() {
    let project = Project::in_memory("mkdir shared; put .exrc old; git init -q");
    let (real, agent, ide) = (&project.real, project.agent(), project.ide());
    agent.sh("put .exrc unapproved");
    let writers = [(&agent, "a1"), (&agent, "a2"), (&ide, "i1"), (&ide, "i2"), (real, "host")];
    let jobs = writers.map(|(dir, who)| dir.spawn(&format!("who={who}; {CHURN}; echo $n")));
    let mut approved = 0;
    // On a busy machine the writers can outdate many approvals in a row.
    for round in 0..1000 {
        if round >= 20 && approved > 0 {
            break;
        }
        let verb = if round % 3 == 2 { "reject" } else { "approve" };
        let outcome = real.spawn(&format!("holdfs {verb} --yes shared")).wait();
        assert!(matches!(outcome.code, Some(0 | 1)), "{outcome}");
        approved += usize::from(verb == "approve" && outcome.stdout.contains("shared"));
    }
    project.scratch.sh("touch stop");
    for (job, (_, who)) in jobs.into_iter().zip(writers) {
        let rounds = job.wait().succeeded();
        assert_eq!(real.read(format!("{who}.md")), real.sh(&format!("seq {rounds}")));
    }
    assert!(approved > 0);
    assert_eq!(real.sh("cat .exrc; find . -name '.holdfs-*'"), "old");

    // With the queue empty, no view may be left with a stale cache.
    real.sh("holdfs reject --all --yes; holdfs verify");
    let describe = "find shared -type f | sort | xargs -r grep -H ''";
    for view in [agent, ide] {
        view.comes_to(describe, &real.sh(describe));
    }
    project.unmount();
}
