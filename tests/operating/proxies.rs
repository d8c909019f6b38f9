//! `proxy-url`, and the proxy of the environment.

use std::{
    io::{self, Read, Write},
    net::{Shutdown, TcpListener, TcpStream},
    sync::Arc,
    thread,
};

use parking_lot::Mutex;

use crate::*;

/// Reads what a client asks of a proxy, answers, and returns the request in words.
type Handshake = fn(&mut TcpStream) -> io::Result<String>;

/// Passes every connection on to the plane's API server, whatever it asks for.
struct Proxy {
    address: String,
    requests: Arc<Mutex<Vec<String>>>,
}

impl Proxy {
    fn start(handshake: Handshake) -> Proxy {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let proxy = Proxy {
            address: listener.local_addr().unwrap().to_string(),
            requests: Arc::default(),
        };
        let requests = proxy.requests.clone();
        thread::spawn(move || {
            for mut client in listener.incoming().flatten() {
                let Ok(request) = handshake(&mut client) else { continue };
                requests.lock().push(request);
                let server = TcpStream::connect(server_address()).unwrap();
                forward(&client, &server);
                forward(&server, &client);
            }
        });
        proxy
    }

    fn first_request(&self) -> Option<String> {
        self.requests.lock().first().cloned()
    }
}

fn server_address() -> String {
    PLANE.sandbox().url().replace("https://", "")
}

fn forward(from: &TcpStream, to: &TcpStream) {
    let mut from = from.try_clone().unwrap();
    let mut to = to.try_clone().unwrap();
    thread::spawn(move || {
        io::copy(&mut from, &mut to).ok();
        to.shutdown(Shutdown::Both).ok();
    });
}

fn take(stream: &mut TcpStream, length: u8) -> io::Result<Vec<u8>> {
    let mut bytes = vec![0; length.into()];
    stream.read_exact(&mut bytes)?;
    Ok(bytes)
}

fn connect(client: &mut TcpStream) -> io::Result<String> {
    let mut head = Vec::new();
    while !head.ends_with(b"\r\n\r\n") {
        head.extend(take(client, 1)?);
    }
    client.write_all(b"HTTP/1.1 200 OK\r\n\r\n")?;
    Ok(String::from_utf8_lossy(&head).into_owned())
}

/// For a client that names the server by a domain.
fn socks(client: &mut TcpStream) -> io::Result<String> {
    let methods = take(client, 2)?[1];
    take(client, methods)?;
    client.write_all(&[5, 0])?;
    let length = take(client, 5)?[4];
    let domain = take(client, length)?;
    take(client, 2)?;
    client.write_all(&[5, 0, 0, 1, 0, 0, 0, 0, 0, 0])?;
    Ok(String::from_utf8_lossy(&domain).into_owned())
}

fn socks_that_wants_a_password(client: &mut TcpStream) -> io::Result<String> {
    take(client, 3)?;
    client.write_all(&[5, 0xff])?;
    Err(io::ErrorKind::PermissionDenied.into())
}

#[test]
fn proxy_url_counts_for_a_loopback_server_and_despite_no_proxy() {
    let proxy = Proxy::start(connect);
    let setup = Setup::of_admin(json!({"proxy-url": format!("http://user:secret@{}", proxy.address)}));
    Output::of(setup.command().env("NO_PROXY", "127.0.0.1")).success();
    assert_has(
        &proxy.first_request().unwrap(),
        &[&format!("CONNECT {}", server_address()), "Basic dXNlcjpzZWNyZXQ="],
    );
}

#[test]
fn the_proxy_of_the_environment_does_not_count_for_a_loopback_server() {
    let proxy = Proxy::start(connect);
    let setup = Setup::of_admin(json!({}));
    Output::of(setup.command().env("HTTPS_PROXY", format!("http://{}", proxy.address))).success();
    assert_eq!(proxy.first_request(), None);
}

#[test]
fn the_operator_works_through_a_socks_proxy() {
    let t = PLANE.test();
    let proxy = Proxy::start(socks);
    let server = PLANE.sandbox().url().replace("127.0.0.1", "localhost");
    let setup = Setup::of_admin(json!({"server": server, "proxy-url": format!("socks5://{}", proxy.address)}));
    let _operator = setup.run(&t);
    assert_serves(&t, "w");
    assert_eq!(proxy.first_request().unwrap(), "localhost");
}

#[test]
fn a_proxy_that_fails_is_named_without_its_password() {
    let proxy = Proxy::start(socks_that_wants_a_password);
    let setup = Setup::of_admin(json!({"proxy-url": format!("socks5://user:hunter2@{}", proxy.address)}));
    let said = setup.fails_with(&[
        &format!("through the proxy {}", proxy.address),
        "cannot log in to a SOCKS proxy",
    ]);
    assert!(!said.contains("hunter2"), "{said}");
}
