//! Which name TLS verifies when reqwest calls a replica.

use std::{sync::Arc, time::Duration};

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, IsCa, KeyPair};
use reqwest::{Certificate, Client, ClientBuilder};
use tokio::{
    io::{AsyncBufReadExt, AsyncWriteExt, BufReader},
    net::TcpListener,
};
use tokio_rustls::{
    TlsAcceptor,
    rustls::{
        ServerConfig,
        crypto::{CryptoProvider, ring},
        pki_types::PrivatePkcs8KeyDer,
    },
};
use tower_hystrix::{Command, Registry, ReqwestLayer, ReqwestMiddleware};

#[allow(
    deprecated,
    reason = "it builds far more quickly than the default provider"
)]
fn provider() -> CryptoProvider {
    ring::default_provider()
}

/// The one root that the clients trust.
struct Authority(CertifiedIssuer<'static, KeyPair>);

impl Authority {
    fn new() -> Self {
        // It fails only if another test has installed it.
        let _ = provider().install_default();
        let mut params = CertificateParams::default();
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        Self(CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap())
    }

    /// Starts a server with a certificate for `name` alone, and gives its port. It answers with that
    /// port, and the name that the client asked for in its handshake.
    async fn serve(&self, name: &str) -> u16 {
        let (key, params) = (
            KeyPair::generate().unwrap(),
            CertificateParams::new([name.into()]),
        );
        let certificate = params.unwrap().signed_by(&key, &self.0).unwrap();
        let key = PrivatePkcs8KeyDer::from(key.serialize_der()).into();
        let config = ServerConfig::builder_with_provider(provider().into());
        let config = config
            .with_safe_default_protocol_versions()
            .unwrap()
            .with_no_client_auth();
        let config = config.with_single_cert(vec![certificate.into()], key);
        let acceptor = TlsAcceptor::from(Arc::new(config.unwrap()));
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let port = listener.local_addr().unwrap().port();
        tokio::spawn(async move {
            while let Ok((socket, _)) = listener.accept().await {
                let Ok(stream) = acceptor.accept(socket).await else {
                    continue;
                };
                let text = format!("{}:{port}", stream.get_ref().1.server_name().unwrap());
                let (mut stream, mut head) = (BufReader::new(stream), String::new());
                while stream.read_line(&mut head).await.unwrap() > "\r\n".len() {}
                let response = format!("HTTP/1.1 200 OK\r\nconnection: close\r\n\r\n{text}");
                stream.write_all(response.as_bytes()).await.unwrap();
                stream.shutdown().await.unwrap();
            }
        });
        port
    }

    fn trust(&self) -> impl Fn(ClientBuilder) -> ClientBuilder + use<> {
        let root = Certificate::from_der(self.0.der()).unwrap();
        move |builder| builder.tls_certs_only([root.clone()])
    }

    async fn post(&self, stock: &Command, url: &str) -> Result<String, String> {
        let client = ReqwestLayer::new(stock.clone()).balance(stock, self.trust());
        let request = self.trust()(Client::builder()).build().unwrap().post(url);
        match client.send(request).await {
            Ok(response) => Ok(response.text().await.unwrap()),
            Err(error) => Err(format!("{error:#}")),
        }
    }
}

fn stock(addresses: &[String]) -> Command {
    let stock = Registry::adaptive().command("stock");
    stock
        .update(|it| it.timeout(Duration::from_secs(600)))
        .unwrap();
    if !addresses.is_empty() {
        stock.update(|it| it.replicas(addresses)).unwrap();
    }
    stock
}

const ITEM: &str = "https://stock/items/7";

#[tokio::test]
async fn replicas_at_ip_addresses_are_verified_under_the_services_name() {
    let authority = Authority::new();
    let ports = [
        authority.serve("stock").await,
        authority.serve("stock").await,
    ];
    let stock = stock(&ports.map(|port| format!("127.0.0.1:{port}")));
    let middleware = ReqwestMiddleware::new(stock.clone()).balance(&stock, authority.trust());
    let plain = authority.trust()(Client::builder()).build().unwrap();
    let client = reqwest_middleware::ClientBuilder::new(plain)
        .with(middleware)
        .build();
    let mut answers = Vec::new();
    for _ in ports {
        answers.push(client.get(ITEM).send().await.unwrap().text().await.unwrap());
    }
    assert!(
        ports
            .iter()
            .all(|port| answers.contains(&format!("stock:{port}")))
    );
}

#[tokio::test]
async fn a_replica_with_a_name_is_verified_under_that_name() {
    let authority = Authority::new();
    let port = authority.serve("localhost").await;
    let looked_up = stock(&[]);
    looked_up
        .look_up_replicas(&format!("localhost:{port}"))
        .unwrap();
    for (stock, url) in [
        (looked_up, ITEM),
        (stock(&[format!("localhost:{port}")]), ITEM),
        (stock(&[format!("localhost=127.0.0.1:{port}")]), ITEM),
        (
            stock(&[format!("https://localhost:{port}")]),
            "http://stock/items/7",
        ),
    ] {
        assert_eq!(
            authority.post(&stock, url).await,
            Ok(format!("localhost:{port}"))
        );
    }
}

#[tokio::test]
async fn a_certificate_for_another_name_is_refused_and_the_write_goes_elsewhere() {
    let authority = Authority::new();
    let right = authority.serve("stock").await;
    for name in ["payments", "127.0.0.1"] {
        let wrong = format!("127.0.0.1:{}", authority.serve(name).await);
        let error = authority
            .post(&stock(std::slice::from_ref(&wrong)), ITEM)
            .await
            .unwrap_err();
        assert!(error.contains(r#"not valid for name "stock""#), "{error}");

        let stock = stock(&[wrong, format!("127.0.0.1:{right}")]);
        for _ in 0..4 {
            assert_eq!(
                authority.post(&stock, ITEM).await,
                Ok(format!("stock:{right}"))
            );
        }
    }
}
