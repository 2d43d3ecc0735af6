//! Real clients with no proxy variables, or that ignore them.

use std::net::TcpListener;

use super::server::Server;
use crate::harness::names::{PRIVATE_ADDRESS, with_names};
use crate::harness::{Jail, Project};

/// Serves `marker` as `http://one.test/`, and returns a jail that is granted it.
fn jail_with_a_site(project: &Project) -> Jail {
    let listener = TcpListener::bind((PRIVATE_ADDRESS, 80)).unwrap();
    Server::on(listener, |path, _| match path {
        "/" => Some(("text/plain", "marker".into())),
        "/maven/test/parent/1/parent-1.pom" => Some(("text/xml", pom("parent", "").into())),
        _ => None,
    });
    Jail::start(project, &format!("--net one.test --net {PRIVATE_ADDRESS}"))
}

fn pom(name: &str, more: &str) -> String {
    format!(
        "<project><modelVersion>4.0.0</modelVersion><groupId>test</groupId>\
         <artifactId>{name}</artifactId><version>1</version><packaging>pom</packaging>{more}</project>"
    )
}

#[test]
fn curl_and_nodes_fetch_need_no_proxy_variables() {
    with_names(|| {
        let project = Project::with("");
        let mut jail = jail_with_a_site(&project);
        jail.sh("unset {HTTP,HTTPS,ALL,NO}_PROXY {http,https,all,no}_proxy NODE_USE_ENV_PROXY");
        let fetch = "node -e 'fetch(process.argv[1]).then(r => r.text()).then(console.log)'";
        for (client, refusal) in [("curl -sS", "Could not resolve"), (fetch, "ENOTFOUND")] {
            assert_eq!(jail.sh(&format!("{client} http://one.test/")), "marker");
            jail.fails(&format!("{client} http://two.test/"), refusal);
        }
    });
}

#[test]
fn redis_cli_reaches_the_hosts_redis_beside_one_of_the_agents() {
    with_names(|| {
        let project = Project::with("");
        let _redis = project.scratch.spawn("exec redis-server --port 6390 --save ''");
        project.scratch.comes_to("redis-cli -p 6390 set whose host 2>&1 || true", "OK");
        let mut jail = Jail::start(&project, "--net localhost:6390");
        jail.sh("redis-server --port 6391 --save '' --dir /tmp --daemonize yes
            until redis-cli -p 6391 set whose agent; do sleep 0.05; done");
        assert_eq!(
            jail.sh("redis-cli -p 6390 get whose; redis-cli -p 6391 get whose"),
            "host\nagent"
        );
        Jail::start(&project, "").fails("redis-cli -p 6390 get whose", "Connection refused");
    });
}

#[test]
#[ignore = "needs a large program: run `make test-tools`"]
fn java_and_maven_need_no_proxy_settings() {
    with_names(|| {
        let project = Project::with("");
        let mut jail = jail_with_a_site(&project);
        let java = jail.sh(
            r#"cd /tmp; echo 'class Get { public static void main(String[] a) throws Exception {
            new java.net.URL(a[0]).openStream().transferTo(System.out); } }' > Get.java
            java Get.java http://one.test/"#,
        );
        assert!(java.ends_with("marker"), "{java}");
        jail.fails("java Get.java http://two.test/", "UnknownHostException");

        // Fetching a parent takes no plugin. Maven uses plain HTTP only for a mirror.
        let parent = "<parent><groupId>test</groupId><artifactId>parent</artifactId>\
            <version>1</version></parent>";
        let settings = "<settings><mirrors><mirror><id>test</id><mirrorOf>*</mirrorOf>\
            <url>http://one.test/maven</url></mirror></mirrors></settings>";
        jail.sh(&format!(
            "echo '{}' > pom.xml; echo '{settings}' > settings.xml
            mvn -B -s settings.xml -gs settings.xml validate &&
            test -f ~/.m2/repository/test/parent/1/parent-1.pom",
            pom("child", parent)
        ));
    });
}
