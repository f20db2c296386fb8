//! PEM as people save and paste it.

use crate::support::{in_child, watchdog};
use crate::{certs, handshake, secure_with, tcp};
use gopark::net::tls::{ClientConfig, Identity, Roots, ServerConfig};

fn text(file: &str) -> String {
    std::fs::read_to_string(certs::path(file)).unwrap()
}

const SPELLINGS: [fn(&str) -> String; 9] = [
    |pem| format!("\u{feff}{pem}"),
    |pem| format!(" \t{pem}"),
    |pem| pem.trim_end().into(),
    |pem| pem.replace('\n', "\r\n"),
    |pem| pem.replace('\n', " \n    "),
    |pem| pem.replace('\n', " "),
    |pem| pem.replace('\n', ""),
    |pem| format!("{pem:?}"),
    |pem| format!("subject=a\nBag Attributes\n{pem}\nthe end\n"),
];

fn trusts(roots: &Roots, identity: &Identity) -> bool {
    let pair = secure_with(tcp(), &ClientConfig::new(roots), &ServerConfig::new(identity));
    gopark::run(|| handshake(&pair).0.is_ok())
}

#[test]
fn every_block_is_used_however_it_is_spelt() {
    watchdog(|| {
        for spell in SPELLINGS {
            let [stranger, ca, chain, key] =
                ["stranger.pem", "ca.pem", "server.pem", "server.key"].map(|file| spell(&text(file)));
            let both = format!("{chain}{key}");
            let identity = Identity::from_pem(&both, &both).unwrap();
            for bundle in [format!("{stranger}{ca}"), format!("{ca}{stranger}")] {
                assert!(trusts(&Roots::from_pem(&bundle).unwrap(), &identity), "{bundle}");
            }
        }
        for label in ["X509 CERTIFICATE", "TRUSTED CERTIFICATE"] {
            let bundle = text("stranger.pem") + &text("ca.pem").replace("CERTIFICATE", label);
            assert!(trusts(&Roots::from_pem(bundle).unwrap(), &certs::identity("server")));
        }
    });
}

#[test]
fn a_block_that_is_commented_out_is_not_trusted_and_a_broken_one_is_named() {
    let (stranger, ca) = (text("stranger.pem"), text("ca.pem"));
    let roots = Roots::from_pem(format!("{stranger}# {}", ca.replace('\n', " "))).unwrap();
    assert!(!watchdog(|| trusts(&roots, &certs::identity("server"))));
    let line = format!("line {}", stranger.lines().count() + 1);
    for broken in
        [ca[..ca.len() / 2].into(), format!("CA={ca}"), ca.replace("MII", "M*I"), ca.replace("END C", "END K")]
    {
        let error = Roots::from_pem(format!("{stranger}{broken}")).unwrap_err();
        assert!(error.to_string().contains(&line), "{error}");
    }
}

#[test]
fn the_file_that_the_environment_names_is_read_the_same_way() {
    let path = std::env::temp_dir().join(format!("gopark-roots-{}", std::process::id()));
    let output = in_child(
        |command| {
            std::fs::write(&path, format!("{}\u{feff}{}", text("stranger.pem"), text("ca.pem"))).unwrap();
            command.env("SSL_CERT_FILE", &path).env_remove("SSL_CERT_DIR")
        },
        || assert!(trusts(&Roots::system().unwrap(), &certs::identity("server"))),
    );
    std::fs::remove_file(path).unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
}

#[test]
fn no_error_or_debug_output_holds_any_of_a_key() {
    let (chain, key, mut random) = (text("server.pem"), text("server.key"), fastrand::Rng::with_seed(1));
    let secret = &key.lines().nth(1).unwrap().as_bytes()[50..60];
    let as_numbers = format!("{secret:?}");
    let check = |output: String| {
        assert!(!output.contains(str::from_utf8(secret).unwrap()), "{output}");
        assert!(!output.contains(as_numbers.trim_matches(['[', ']'])), "{output}");
    };
    check(format!("{:?}", Identity::from_pem_files(certs::path("server.pem"), &key)));
    for _ in 0..2000 {
        let mut mangled = SPELLINGS[random.usize(..SPELLINGS.len())](&key).into_bytes();
        for _ in 0..random.usize(..4) {
            let at = random.usize(..mangled.len());
            mangled.splice(at..(at + random.usize(..8)).min(mangled.len()), random.choice(*b"-\n #:\0"));
        }
        check(format!("{:?}", Identity::from_pem(&chain, &mangled).map(|identity| ServerConfig::new(&identity))));
        check(format!("{:?}", Roots::from_pem(&mangled)));
    }
}
