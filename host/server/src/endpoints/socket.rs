use std::{io, net::TcpListener};

/// Connections that the kernel holds until the host takes them. Past this, a client tries again only after a second or more.
const BACKLOG: i32 = 1024;

/// `:PORT` stands for all addresses of both families, or for those of IPv4 on a machine that has no IPv6.
pub fn listen_on(address: &str) -> io::Result<TcpListener> {
    let listener = bind(address)?;
    // The standard library has asked for 128.
    rustix::net::listen(&listener, BACKLOG)?;
    Ok(listener)
}

fn bind(address: &str) -> io::Result<TcpListener> {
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

#[test]
fn a_burst_of_connections_waits_to_be_taken() {
    let listener = listen_on("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    let connect = || std::net::TcpStream::connect_timeout(&address, std::time::Duration::from_secs(10));
    let burst: Vec<_> = (0..300).map_while(|_| connect().ok()).collect();
    assert_eq!(burst.len(), 300);
}
