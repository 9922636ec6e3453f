use std::{io, net::TcpListener};

/// `:PORT` stands for all addresses of both families, or for those of IPv4 on a machine that has no IPv6.
pub fn listen_on(address: &str) -> io::Result<TcpListener> {
    if !address.starts_with(':') {
        return TcpListener::bind(address);
    }
    TcpListener::bind(format!("[::]{address}")).or_else(|_| TcpListener::bind(format!("0.0.0.0{address}")))
}

#[test]
fn a_bare_port_answers_in_each_family_that_the_machine_has() {
    let listener = listen_on(":0").unwrap();
    let port = listener.local_addr().unwrap().port();
    for loopback in ["127.0.0.1", "::1"] {
        let has_family = TcpListener::bind((loopback, 0)).is_ok();
        assert_eq!(std::net::TcpStream::connect((loopback, port)).is_ok(), has_family, "{loopback}");
    }
}
