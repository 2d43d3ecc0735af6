//! A bundle in the hands of a reader who has no holdfs: standard tools, and a browser.

use crate::bundles::export;
use crate::harness::{Host, Project};

#[test]
fn the_commands_in_the_manual_check_a_bundle_without_holdfs() {
    let manual = include_str!("../../../docs/evidence.md");
    let (_, section) = manual.split_once("## Check without holdfs").unwrap();
    let commands = section.split("```sh\n").nth(1).unwrap().split("```").next().unwrap();
    let project = Project::with("holdfs run -- sh -c 'echo marker > .exrc'");
    export(&project, "");
    let scratch = &project.scratch;
    scratch.sh("holdfs verify run.tar | sed -n 's/^key: //p' > signer.pub; cp run.tar good.tar");
    let check = |before: &str| format!("rm -rf run; cp good.tar run.tar; {before}\n{commands}");
    let checked = scratch.sh(&check(""));
    assert!(checked.contains("Good \"holdfs-bundle\" signature"), "{checked}");
    scratch
        .exits(1, &check("sed -i s/^marker$/forged/ run.tar; sed -i s/Evidence/Evidense/ run.tar"));
    scratch.exits(1, &check("put extra x; tar -rf run.tar extra"));
    scratch.exits(255, &check("ssh-keygen -qt ed25519 -N '' -f other; cp other.pub signer.pub"));
}

/// The document that Chromium makes of a page, after it has loaded whatever it would.
fn browse(project: &Project, page: &str) -> String {
    let sandbox = if rustix::process::geteuid().is_root() { "--no-sandbox" } else { "" };
    project.scratch.sh(&format!(
        r#"chromium --headless {sandbox} --disable-gpu --disable-quic --no-first-run \
            --disable-background-networking --disable-component-update --disable-sync \
            --host-resolver-rules='MAP * ~NOTFOUND, EXCLUDE 127.0.0.1' --timeout=5000 \
            --user-data-dir="$(mktemp -d)" --enable-logging=stderr --dump-dom "file://$PWD/{page}" 2> log"#
    ))
}

#[test]
#[ignore = "needs a large program: run `make test-tools`"]
fn markup_from_the_agent_stays_text_and_the_report_loads_nothing() {
    let (project, bait) = (Project::with(""), Host::start());
    let url = format!("http://{}/", bait.address);
    let markup = format!(
        "</code></pre></td></title>\"><img src={url}><script>document.title=6*7</script>\
         <link rel=stylesheet href={url}><meta http-equiv=refresh content=0;url={url}>\u{202e}\u{e0041}\x08"
    );
    std::fs::write(project.scratch.path("markup"), &markup).unwrap();
    // A name cannot have a slash, and a browser takes a backslash for one.
    project.real.sh(r#"holdfs run -- sh -euc '
            name=$(printf %s "$1" | tr / \\\\ | cut -c-200)
            echo "$1" | tee "$name.md" "$name.sh" .exrc; ln -s "$1" link; cat "$name.md"
        ' sh "$(cat ../markup)"
        holdfs reject --yes .exrc"#);
    export(&project, "");
    let document = browse(&project, "out/report.html");
    let log = project.scratch.read("log");
    assert!(bait.is_unvisited() && !log.contains("Content Security Policy"), "{log}");

    let names = document.split('<').skip(1).filter_map(|tag| tag.split([' ', '>']).next());
    let ours = "!DOCTYPE html head meta title style body h1 h2 h3 h4 p a b i br nav main section div \
                span code pre mark dl dt dd ul li table thead tbody tr th td details summary header";
    let foreign =
        names.filter(|it| !ours.split(' ').any(|name| name == it.trim_start_matches('/')));
    assert_eq!(Vec::from_iter(foreign), [""; 0]);
    assert_eq!(document.matches("<meta").count(), 3);
    assert!(
        !document.contains(['\u{202e}', '\u{e0041}', '\x08']) && !document.contains("<title>42")
    );
    let section = |id: &str| {
        let (_, rest) = document.split_once(&format!("<section id=\"{id}\">")).unwrap();
        rest.split_once("</section>").unwrap().0
    };
    let as_text = markup.replace('<', "&lt;").replace('>', "&gt;").replace(
        "\u{202e}\u{e0041}\x08",
        r"<mark>\u{202e}</mark><mark>\u{e0041}</mark><mark>\u{8}</mark>",
    );
    for id in ["summary", "timeline", "changes", "terminal"] {
        assert!(section(id).contains(&as_text), "{id}: {}", section(id));
    }
    assert!(section("changes").contains(r"added <code>&lt;\code&gt;&lt;\pre&gt;"));

    // Were the escaping ever to fail, the policy would hold. Without it, the bait is taken.
    let page =
        project.scratch.read("out/report.html").replace("<main>", &format!("<img src={url}>"));
    std::fs::write(project.scratch.path("bare.html"), page.replace("http-equiv", "name")).unwrap();
    std::fs::write(project.scratch.path("holed.html"), page).unwrap();
    browse(&project, "holed.html");
    assert!(bait.is_unvisited() && project.scratch.read("log").contains("Content Security Policy"));
    std::thread::scope(|scope| {
        scope.spawn(|| browse(&project, "bare.html"));
        bait.accept().expect("GET / ").send("HTTP/1.1 204 No Content\r\n\r\n");
    });
}
