//! The actions that use TCP, TLS, containers and tokens.

use std::{
    io::{self, Read, Write},
    net::{TcpListener, TcpStream, UdpSocket},
};

use wopf::{Tls, net, prelude::*};

#[wopf::data]
#[serde(rename_all = "camelCase")]
pub enum Action {
    /// Connects to `HOST:PORT` with the standard library, and takes these steps. Says what it has read.
    Tcp(String, Vec<Step>),
    /// Opens so many connections with the SDK, and holds them all. Says what the first one reads within 200 ms.
    Connect(String, u16, usize),
    Listen,
    Udp,
    GetWithTls(String, Pems),
    /// The Pod, the command, how many bytes of input it gets, and its time limit.
    Exec(String, Vec<String>, Option<usize>, u64),
    /// The Pod, the container, the tail and the limit.
    Logs(String, Option<String>, u32, u32),
    Token(String),
    FailWithToken(String),
}

#[wopf::data]
#[serde(rename_all = "camelCase")]
pub enum Step {
    Send(String),
    Receive(usize),
    SendForEver,
    /// Reads until the peer closes, and keeps nothing.
    Drain,
    StartTls(Pems),
    Sleep(u64),
    Get(String),
    /// Leaves the connection open when the handler returns.
    Forget,
}

#[wopf::data]
pub struct Pems {
    ca: Option<String>,
    identity: Option<[String; 2]>,
    name: Option<String>,
}

impl Pems {
    fn to_tls(&self) -> Tls {
        let tls = self.ca.iter().fold(Tls::new(), Tls::ca);
        let tls = self.identity.iter().fold(tls, |tls, [certificate, key]| tls.identity(certificate, key));
        self.name.iter().fold(tls, |tls, name| tls.server_name(name))
    }
}

pub fn perform(action: &Action, cx: &Context) -> Result<Value> {
    Ok(match action {
        Action::Tcp(address, steps) => net::explained(|| talk(TcpStream::connect(address)?, steps, cx))?.into(),
        Action::Connect(host, port, count) => {
            let mut streams = (0..*count).map(|_| cx.connect(host, *port)).collect::<Result<Vec<_>>>()?;
            streams[0].set_timeout(Duration::from_millis(200));
            streams[0].read(&mut [0])?.into()
        }
        Action::Listen => TcpListener::bind("127.0.0.1:0").map(|_| "listening")?.into(),
        Action::Udp => UdpSocket::bind("127.0.0.1:0").map(|_| "bound")?.into(),
        Action::GetWithTls(url, pems) => cx.http("GET", url).tls(&pems.to_tls()).send()?.status.into(),
        Action::Exec(pod, command, input, millis) => {
            let command = cx.pod(pod).exec(command).timeout(Duration::from_millis(*millis));
            let output = input.iter().fold(command, |command, size| command.stdin(vec![b'x'; *size])).run()?;
            let show = |bytes: &[u8]| {
                if bytes.len() > 100 { json!(bytes.len()) } else { json!(String::from_utf8_lossy(bytes)) }
            };
            json!([output.exit_code, show(&output.stdout), show(&output.stderr), output.truncated])
        }
        Action::Logs(pod, container, tail, limit) => {
            let place = container.iter().fold(cx.pod(pod), |place, name| place.container(name));
            place.logs().tail(*tail).limit_bytes(*limit).text()?.into()
        }
        Action::Token(audience) => cx.token(audience)?.into(),
        Action::FailWithToken(audience) => return Err(Error::permanent(format!("it was {}.", cx.token(audience)?))),
    })
}

fn talk(mut stream: TcpStream, steps: &[Step], cx: &Context) -> Result<String> {
    let mut received = String::new();
    for step in steps {
        match step {
            Step::Send(text) => stream.write_all(text.as_bytes())?,
            Step::Receive(length) => _ = (&stream).take(*length as u64).read_to_string(&mut received)?,
            Step::SendForEver => _ = io::copy(&mut io::repeat(b'x'), &mut stream)?,
            Step::Drain => _ = io::copy(&mut stream, &mut io::sink())?,
            Step::StartTls(pems) => net::start_tls(&stream, &pems.to_tls())?,
            Step::Sleep(millis) => cx.sleep(Duration::from_millis(*millis))?,
            Step::Get(url) => _ = cx.http("GET", url).send()?,
            Step::Forget => {
                std::mem::forget(stream);
                break;
            }
        }
    }
    Ok(received)
}
