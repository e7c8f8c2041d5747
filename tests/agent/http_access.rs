//! `--web.config.file`: TLS, client certificates and passwords, with real Prometheus and curl as the clients.

use std::fs::{self, File};
use std::path::PathBuf;
use std::process::{Child, Command};

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::support::agent::{Agent, BINARY};
use crate::support::fixture::Fixture;
use crate::support::{eventually, has_program};

const TLS: &str = "tls_server_config:\n  cert_file: server.crt\n  key_file: server.key\n";
const CLIENT_CERTIFICATES: &str = "  client_auth_type: RequireAndVerifyClientCert\n  client_ca_file: ca.crt\n";
const AS_SCRAPER: &str = "--cert scraper.crt --key scraper.key";
/// What curl prints for a status when there is no response.
const NO_RESPONSE: &str = "000";

fn users(user: &str, password: &str) -> String {
    format!("basic_auth_users:\n  {user}: {}\n", bcrypt::hash(password, 4).unwrap())
}

/// A folder with two authorities, their certificates and `web.yaml`.
struct Secrets {
    folder: TempDir,
    node: Fixture,
}

impl Secrets {
    fn new() -> Option<Self> {
        if !has_program("openssl") || !has_program("curl") {
            return None;
        }
        let secrets = Self { folder: tempfile::tempdir().unwrap(), node: Fixture::new() };
        secrets.certificate("ca", "");
        secrets.certificate("other-ca", "");
        for (name, authority, alternative_names) in [
            ("server", "ca", "IP:127.0.0.1"),
            ("renewed", "other-ca", "IP:127.0.0.1"),
            ("scraper", "ca", "DNS:prometheus.test,IP:192.0.2.7,URI:spiffe://test/prometheus"),
            ("neighbour", "ca", "DNS:*.example.test,DNS:neighbour.test"),
            ("stranger", "other-ca", "DNS:prometheus.test"),
        ] {
            let extensions = format!("-addext basicConstraints=CA:FALSE -addext subjectAltName={alternative_names}");
            secrets.certificate(name, &format!("-CA {authority}.crt -CAkey {authority}.key {extensions}"));
        }
        Some(secrets)
    }

    fn certificate(&self, name: &str, options: &str) {
        let key = "-newkey ec -pkeyopt ec_paramgen_curve:P-256 -noenc";
        let words = format!("req -x509 {key} -subj /CN={name} -keyout {name}.key -out {name}.crt {options}");
        let output = self.command("openssl").args(words.split_whitespace()).output().unwrap();
        assert!(output.status.success(), "{output:?}");
    }

    fn command(&self, program: &str) -> Command {
        let mut command = Command::new(program);
        command.current_dir(&self.folder);
        command
    }

    fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    fn configure(&self, yaml: &str) {
        fs::write(self.path("draft"), yaml).unwrap();
        fs::rename(self.path("draft"), self.path("web.yaml")).unwrap();
    }

    fn agent(&self, yaml: &str) -> Agent {
        self.configure(yaml);
        self.node.agent().flag("--web.config.file", self.path("web.yaml")).spawn()
    }

    fn curl(&self, url: &str, options: &str) -> String {
        let words = format!("-q --silent --noproxy * --max-time 60 --cacert ca.crt {options} {url}");
        String::from_utf8(self.command("curl").args(words.split_whitespace()).output().unwrap().stdout).unwrap()
    }

    fn status(&self, url: &str, options: &str) -> String {
        self.curl(url, &format!("--output /dev/null --write-out %{{http_code}} {options}"))
    }

    fn wait_for(&self, status: &str, url: &str, options: &str) {
        eventually(&format!("{status} with {options}"), || (self.status(url, options) == status).then_some(()));
    }
}

fn https(agent: &Agent, path: &str) -> String {
    format!("https://{}{path}", agent.address)
}

struct Prometheus(Child);

impl Drop for Prometheus {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

#[test]
fn prometheus_gets_in_only_with_its_certificate_and_password() {
    let Some(secrets) = Secrets::new().filter(|_| has_program("prometheus")) else { return };
    let agent = secrets.agent(&[TLS, CLIENT_CERTIFICATES, &users("prometheus", "s3cret:ü")].concat());
    let job = |name: &str, certificate: Option<&str>, password: &str| {
        let file = |extension| certificate.map_or(String::new(), |name| format!("{name}.{extension}"));
        json!({
            "job_name": name,
            "scheme": "https",
            "scrape_interval": "2s",
            "tls_config": {"ca_file": "ca.crt", "cert_file": file("crt"), "key_file": file("key")},
            "basic_auth": {"username": "prometheus", "password": password},
            "static_configs": [{"targets": [agent.address]}],
        })
    };
    let jobs = [
        job("right", Some("scraper"), "s3cret:ü"),
        job("wrong-password", Some("scraper"), "guess"),
        job("no-certificate", None, "s3cret:ü"),
        job("foreign-certificate", Some("stranger"), "s3cret:ü"),
    ];
    fs::write(secrets.path("prometheus.yaml"), json!({"scrape_configs": jobs}).to_string()).unwrap();
    let address = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    let mut command = secrets.command("prometheus");
    command.args(["--config.file=prometheus.yaml", "--storage.tsdb.path=data"]);
    command.arg(format!("--web.listen-address={address}")).stderr(File::create(secrets.path("log")).unwrap());
    let _prometheus = Prometheus(command.spawn().unwrap());

    let api = |path: &str| serde_json::from_str::<Value>(&secrets.curl(&format!("http://{address}/api/v1/{path}"), ""));
    for (job, complaint) in [("wrong-password", "401"), ("no-certificate", "403")] {
        eventually(&format!("{job} to get {complaint}"), || {
            let targets = api("targets").ok()?;
            let target = targets["data"]["activeTargets"].as_array()?.iter().find(|it| it["scrapePool"] == job)?;
            target["lastError"].as_str()?.contains(&format!("status {complaint}")).then_some(())
        });
    }
    let jobs_with = |metric: &str| -> Option<Vec<Value>> {
        let answer = api(&format!("query?query={metric}")).ok()?;
        Some(answer["data"]["result"].as_array()?.iter().map(|series| series["metric"]["job"].clone()).collect())
    };
    eventually("every job to have tried", || jobs_with("up").filter(|tried| tried.len() == jobs.len()));
    assert_eq!(eventually("a scrape", || jobs_with("memcliff_build_info").filter(|jobs| !jobs.is_empty())), ["right"]);
}

#[test]
fn only_the_health_checks_are_open() {
    let Some(secrets) = Secrets::new() else { return };
    let agent = secrets.agent(&[TLS, CLIENT_CERTIFICATES, &users("ada", "right")].concat());
    secrets.wait_for("200", &https(&agent, "/-/ready"), "");
    assert_eq!(secrets.status(&https(&agent, "/-/healthy"), ""), "200");
    for path in ["/metrics", "/", "/unknown", "/-/healthy/../../metrics", "/-/ready/"] {
        let url = https(&agent, path);
        assert_eq!(secrets.status(&url, "--path-as-is --user ada:right"), "403", "{path}");
        assert_eq!(secrets.status(&url, &format!("--path-as-is {AS_SCRAPER}")), "401", "{path}");
    }
    let metrics = https(&agent, "/metrics");
    // Twice, since the second verdict is a remembered one.
    for (user, status) in [("ada:right", "200"), ("ada:wrong", "401"), ("eve:right", "401"), ("ada:", "401")].repeat(2)
    {
        assert_eq!(secrets.status(&metrics, &format!("{AS_SCRAPER} --user {user}")), status, "{user}");
    }
    assert_eq!(secrets.status(&metrics, "--cert stranger.crt --key stranger.key --user ada:right"), NO_RESPONSE);
    assert_eq!(secrets.status(&agent.url("/metrics"), "--user ada:right"), NO_RESPONSE);
}

#[test]
fn allowed_names_pick_among_an_authoritys_clients() {
    let Some(secrets) = Secrets::new() else { return };
    for name in ["prometheus.test", "192.0.2.7", "spiffe://test/prometheus"] {
        let names = format!("  client_allowed_sans: [a.example.test, '{name}']\n");
        let agent = secrets.agent(&[TLS, CLIENT_CERTIFICATES, &names].concat());
        assert_eq!(secrets.status(&https(&agent, "/"), AS_SCRAPER), "200", "{name}");
        assert_eq!(secrets.status(&https(&agent, "/"), "--cert neighbour.crt --key neighbour.key"), "403", "{name}");
    }
}

#[test]
fn a_file_cut_short_before_its_allowed_names_admits_nobody_new() {
    let Some(secrets) = Secrets::new() else { return };
    let agent = secrets.agent(&[TLS, CLIENT_CERTIFICATES, "  client_allowed_sans: [prometheus.test]\n"].concat());
    secrets.configure(&[TLS, CLIENT_CERTIFICATES].concat());
    eventually("a complaint", || {
        assert_eq!(secrets.status(&https(&agent, "/"), "--cert neighbour.crt --key neighbour.key"), "403");
        agent.log().contains("removing client_allowed_sans needs a restart").then_some(())
    });
}

#[test]
fn versions_suites_curves_and_headers_take_effect() {
    let Some(secrets) = Secrets::new() else { return };
    let choices = "  max_version: TLS12\n  cipher_suites: [TLS_ECDHE_ECDSA_WITH_AES_256_GCM_SHA384]\n  \
                   curve_preferences: [CurveP256]\nhttp_server_config: {http2: false, headers: {X-Frame-Options: deny}}";
    let agent = secrets.agent(&[TLS, choices].concat());
    let url = https(&agent, "/");
    assert!(secrets.curl(&url, "--head").contains("x-frame-options: deny"));
    for options in ["--tlsv1.3", "--ciphers ECDHE-ECDSA-AES128-GCM-SHA256", "--curves X25519"] {
        assert_eq!(secrets.status(&url, options), NO_RESPONSE, "{options}");
    }
    let agent = secrets.agent(&[TLS, "  min_version: TLS13"].concat());
    assert_eq!(secrets.status(&https(&agent, "/"), ""), "200");
    assert_eq!(secrets.status(&https(&agent, "/"), "--tls-max 1.2"), NO_RESPONSE);
}

#[test]
fn a_renewed_certificate_is_served_once_its_key_is_there() {
    let Some(secrets) = Secrets::new() else { return };
    let agent = secrets.agent(TLS);
    let url = https(&agent, "/");
    fs::rename(secrets.path("renewed.crt"), secrets.path("server.crt")).unwrap();
    eventually("a complaint", || {
        assert_eq!(secrets.status(&url, ""), "200");
        agent.log().contains("not a usable pair").then_some(())
    });
    fs::rename(secrets.path("renewed.key"), secrets.path("server.key")).unwrap();
    secrets.wait_for("200", &url, "--cacert other-ca.crt");
    assert_eq!(secrets.status(&url, ""), NO_RESPONSE);
    assert_eq!(agent.log().matches("keeping the previous").count(), 1);
}

#[test]
fn users_are_reloaded_but_an_emptied_file_opens_nothing() {
    let Some(secrets) = Secrets::new() else { return };
    let agent = secrets.agent(&users("ada", "old"));
    let url = agent.url("/");
    assert_eq!(secrets.status(&url, "--user ada:old"), "200");
    assert_eq!(secrets.status(&url, "--user ada:new"), "401");
    secrets.configure(&users("ada", "new"));
    secrets.wait_for("200", &url, "--user ada:new");
    assert_eq!(secrets.status(&url, "--user ada:old"), "401");

    secrets.configure("");
    eventually("a complaint", || {
        assert_eq!(secrets.status(&url, ""), "401");
        agent.log().contains("removing every user needs a restart").then_some(())
    });
}

#[test]
fn a_bad_file_stops_the_agent_with_the_reason() {
    let Some(secrets) = Secrets::new() else { return };
    let with_tls = |more: &str| [TLS, more].concat();
    for (yaml, reason) in [
        ("rate_limit: {interval: 1s}".to_owned(), "rate_limit"),
        ("basic_auth_users: {ada: plain-secret}".to_owned(), r#""ada" is not a bcrypt hash"#),
        ("http_server_config: {http2: true}".to_owned(), "http2: true is not supported"),
        ("http_server_config: {headers: {Server: x}}".to_owned(), r#""Server" cannot be set"#),
        ("tls_server_config: {cert_file: server.crt}".to_owned(), "key_file is missing"),
        ("tls_server_config: {client_auth_type: RequireAndVerifyClientCert}".to_owned(), "cert_file is missing"),
        (TLS.replace("server.key", "absent.key"), "absent.key: No such file"),
        (TLS.replace("server.key", "scraper.key"), "not a usable pair"),
        (TLS.replace("server.crt", "server.key"), "holds no certificate"),
        (with_tls("  client_ca: inline\n  client_ca_file: ca.crt"), "not both"),
        (with_tls("  client_ca_file: ca.crt"), "without a client_auth_type"),
        (with_tls("  client_auth_type: RequireAnyClientCert"), "RequireAnyClientCert"),
        (with_tls("  client_allowed_sans: [a]"), "needs client_auth_type"),
        (with_tls("  min_version: TLS10"), "TLS10"),
        (with_tls("  cipher_suites: [TLS_RSA_WITH_RC4_128_SHA]"), "TLS_RSA_WITH_RC4_128_SHA"),
    ] {
        secrets.configure(&yaml);
        let mut command = secrets.command("timeout");
        command.args(["60", BINARY, "--web.listen-address=127.0.0.1:0", "--web.config.file=web.yaml"]);
        let output = command.args(secrets.node.flags()).arg("--control.socket=control.sock").output().unwrap();
        let message = String::from_utf8(output.stderr).unwrap();
        assert!(!output.status.success() && message.contains("web.yaml") && message.contains(reason), "{message}");
        assert!(!message.contains("plain-secret") && !message.contains("listening"), "{message}");
    }
}
