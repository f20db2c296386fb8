//! The crypto provider: the built-in one's groups and limits, and one that the program installs.

use crate::support::{alone, on_all_procs, on_procs};
use crate::{certs, handshake, secure_with, tcp};
use gopark::net::tls::{ClientConfig, Identity, Provider, Roots, ServerConfig, rustls};
use rustls::NamedGroup::{self, X25519, X25519MLKEM768, secp256r1, secp384r1};
use rustls::crypto::{CryptoProvider, SupportedKxGroup, aws_lc_rs::kx_group};

fn agreed(client: &ClientConfig, server: &ServerConfig) -> NamedGroup {
    let pair = secure_with(tcp(), client, server);
    let (client, server) = handshake(&pair);
    client.and(server).unwrap();
    pair.0.key_exchange_group().unwrap()
}

fn with_groups(groups: &[&'static dyn SupportedKxGroup]) -> CryptoProvider {
    CryptoProvider { kx_groups: groups.into(), ..Provider::default().as_ref().clone() }
}

fn curves(file: &str) -> String {
    format!("{}/tests/tls/curves/{file}", env!("CARGO_MANIFEST_DIR"))
}

#[test]
fn no_large_curve_is_agreed_even_once_rustls_has_installed_its_provider_by_itself() {
    alone(|| {
        let check = || {
            assert_eq!(agreed(&certs::client_config(), &certs::server_config()), X25519MLKEM768);
            let classical = Provider::new(with_groups(&[kx_group::X25519, kx_group::SECP384R1])).unwrap();
            assert_eq!(agreed(&classical.client(&certs::roots("ca")), &certs::server_config()), X25519);
        };
        on_all_procs(check);
        assert!(CryptoProvider::get_default().is_none(), "the choice is the program's");
        #[allow(deprecated, reason = "other crates still call it")]
        let _ = rustls::ClientConfig::builder();
        assert!(CryptoProvider::get_default().is_some());
        on_all_procs(check);
    });
}

#[test]
fn a_client_that_has_only_a_large_curve_is_served() {
    on_all_procs(|| {
        let server = certs::server_config().with_alpn(["x"]);
        let ca = rustls::pki_types::pem::PemObject::from_pem_file(certs::path("ca.pem")).unwrap();
        let mut roots = rustls::RootCertStore::empty();
        roots.add(ca).unwrap();
        for version in rustls::ALL_VERSIONS {
            let builder = rustls::ClientConfig::builder_with_provider(with_groups(&[kx_group::SECP384R1]).into());
            let builder = builder.with_protocol_versions(&[version]).unwrap().with_root_certificates(roots.clone());
            // The other protocols make a hello that takes several reads.
            let protocols = (0..200).map(|n| format!("{n:0200}")).chain(["x".into()]);
            let client = ClientConfig::from(builder.with_no_client_auth()).with_alpn(protocols);
            let pair = secure_with(tcp(), &client, &server);
            handshake(&pair).1.unwrap();
            assert_eq!((pair.1.key_exchange_group(), pair.1.alpn_protocol()), (Some(secp384r1), Some(b"x".into())));
        }
    });
}

#[test]
fn the_provider_that_the_program_installs_is_used() {
    alone(|| {
        let (client, server) = (certs::client_config(), certs::server_config());
        with_groups(&[kx_group::SECP256R1]).install_default().unwrap();
        on_all_procs(|| {
            assert_eq!(
                [agreed(&client, &certs::server_config()), agreed(&certs::client_config(), &server)],
                [secp256r1; 2]
            );
        });
    });
}

#[test]
fn a_provider_may_be_chosen_for_each_config() {
    on_all_procs(|| {
        let large_first = Provider::new(with_groups(&[kx_group::SECP384R1, kx_group::X25519])).unwrap();
        let identity = large_first.identity_from_pem_files(certs::path("server.pem"), certs::path("server.key"));
        assert_eq!(agreed(&certs::client_config(), &large_first.server(&identity.unwrap())), secp384r1);

        let only_p256 = Provider::new(with_groups(&[kx_group::SECP256R1])).unwrap();
        assert_eq!(agreed(&only_p256.client(&certs::roots("ca")), &certs::server_config()), secp256r1);
        let server = large_first.mutual_server(&certs::identity("server"), &certs::roots("ca"));
        let error = handshake(&secure_with(tcp(), &only_p256.client(&certs::roots("ca")), &server)).1.unwrap_err();
        assert!(error.to_string().contains("NoKxGroupsInCommon"), "{error}");
        assert!(Provider::new(with_groups(&[])).is_err());
    });
}

#[test]
fn keys_and_signatures_on_p521_work() {
    for key in ["ca.key", "ca.sec1.key"] {
        Identity::from_pem_files(curves("ca.pem"), curves(key)).unwrap();
    }
    on_procs(2, || {
        let identity = Identity::from_pem_files(curves("server.pem"), curves("server.key")).unwrap();
        agreed(&ClientConfig::new(&Roots::from_pem_file(curves("ca.pem")).unwrap()), &ServerConfig::new(&identity));
    });
}

#[test]
fn a_curve_that_the_provider_lacks_is_named() {
    let error = Identity::from_pem_files(curves("ca.pem"), curves("secp256k1.key")).unwrap_err().to_string();
    assert!(error.contains("secp256k1 key") && error.contains("provider"), "{error}");
}
